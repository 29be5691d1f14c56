//! Wrong addresses, wrong tokens, and other sites.

use axum::response::Html;
use axum::routing::get;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use super::usable::{assert_text_stayed_text, assert_usable};
use super::{TOKEN, on_servers, with_token};
use crate::rig::ONE_LANE;
use crate::support::assert_has;

#[test]
fn a_wrong_address_or_token_gets_a_page_and_a_program_still_gets_json() {
    let Some((rig, browser)) = on_servers() else {
        return;
    };
    let tokens = format!(
        "tokens: [{{name: ops, role: admin, token: {TOKEN}}}, \
         {{name: ci, role: submit, token: the-secret-of-the-ci}}]"
    );
    rig.write("tokens.yml", tokens);
    let dispatcher = rig.dispatcher(ONE_LANE, &["--tokens=tokens.yml"]);
    let url = dispatcher.url();
    browser.open_with_token(&url, TOKEN);
    let markup = "%3Cb%3E%3Cimg%20src=x%3E";

    for (path, words) in [
        ("/biulds".into(), "Nothing is at this address"),
        (
            format!("/api/v1/builds/{markup}"),
            "no build `<b><img src=x>`",
        ),
        (format!("/builds/{markup}"), "no build `<b><img src=x>`"),
        ("/builds/%FF".into(), "This cannot be shown"),
        ("/builds?status=green".into(), "Start this page afresh"),
    ] {
        browser.open(&format!("{url}{path}"));
        let text = browser.await_text(words);
        assert!(!text.contains("{\"error\""), "{text}");
        assert_text_stayed_text(&browser);
        assert_usable(&browser);
    }

    // A headless browser cannot dismiss the login, after which it would show this answer.
    let ask = |path: &str, token: &str, accept: &str| {
        Runtime::new().unwrap().block_on(async {
            let request = reqwest::Client::new().get(format!("{url}{path}"));
            let request = request.basic_auth("any", Some(token));
            let answer = request.header(ACCEPT, accept).send().await.unwrap();
            let (status, headers) = (answer.status().as_u16(), answer.headers().clone());
            (status, headers, answer.text().await.unwrap())
        })
    };
    let of_browser = "text/html,application/xhtml+xml,*/*;q=0.8";
    let (status, headers, page) = ask("/", "wrong", of_browser);
    assert_eq!(
        (status, headers.contains_key(WWW_AUTHENTICATE)),
        (401, true)
    );
    assert_has(&page, "your token as the password");
    let (status, _, page) = ask("/", "the-secret-of-the-ci", of_browser);
    assert_eq!(status, 403);
    assert_has(&page, "<h1>Not allowed</h1>");
    let of_java = "text/html, image/gif, image/jpeg, */*; q=0.2";
    for (path, accept) in [("/", "*/*"), ("/api/v1/fleet", of_java)] {
        assert_eq!(
            ask(path, "wrong", accept).1[CONTENT_TYPE],
            "application/json"
        );
    }
}

#[test]
fn another_site_can_neither_act_with_a_remembered_login_nor_frame_a_page() {
    let Some((rig, browser)) = with_token() else {
        return;
    };
    let dispatcher = rig.dispatcher(ONE_LANE, &["--tokens=tokens.yml"]);
    let (url, id) = (
        dispatcher.url(),
        rig.submit(&[&rig.gated_build("b", &["a"])]),
    );
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let elsewhere = format!("http://{}", listener.local_addr().unwrap());
    let cancel = format!("{url}/api/v1/builds/{id}/cancel");
    let page = Html(format!(
        "<meta name=referrer content=no-referrer><iframe src={url}></iframe>
         <form method=post action={cancel}><button>Win</button></form>"
    ));
    let site = axum::Router::new().route("/", get(async move || page));
    runtime.spawn(axum::serve(listener, site).into_future());
    browser.open_with_token(&url, TOKEN);
    browser.await_text(&id);

    browser.open(&elsewhere);
    let sent = browser.evaluate(&format!(
        "Promise.all(['{cancel}', '{url}/api/v1/lanes/main/pause'].map((to) =>
            fetch(to, {{method: 'POST', mode: 'no-cors', credentials: 'include'}}).catch(() => {{}})))
            .then((all) => all.length)"
    ));
    browser.click("//button");

    browser.await_text("answers no web page but its own");
    assert_eq!(sent, 2);
    assert_has(&browser.errors().to_string(), "frame-ancestors");
    assert_eq!(rig.json(0, &["status", &id])["cancel_reason"], json!(null));
    assert_eq!(rig.json(0, &["lanes", "show"])["lanes"][0]["paused"], false);
}
