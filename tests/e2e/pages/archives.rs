//! The files of archives.

use std::fs;

use serde_json::{Value, json};

use super::MARKUP;
use super::logs::Site;
use crate::support::assert_has;
use crate::trends::LANES;

const FILTER: &str = "//input[@aria-label='Filter by name']";

/// Runs `cmd` in a task's `reports`, and returns the build and the name of its archive.
fn archive_of(site: &Site, cmd: &str) -> (String, String) {
    let _worker = site.rig.worker(&[]);
    let cmd = format!("mkdir -p reports; cd reports; {cmd}");
    let id = site.submit(json!({"tests": ["a"], "cmd": cmd}));
    let build = site.rig.outcome(0, &id);
    let name = build["archives"][0]["artifact"].as_str().unwrap();
    (id, name.to_owned())
}

fn open(site: &Site, (id, name): &(String, String)) {
    let url = site.dispatcher.url();
    site.browser
        .open(&format!("{url}/builds/{id}/archives/{name}"));
}

/// The status, the headers that keep it from being a page, and the text of the first file in view.
fn download(site: &Site) -> Value {
    site.browser.evaluate(
        "fetch(document.querySelector('section a[download]').href).then(async (file) => [file.status,
            ...['content-type', 'content-disposition'].map((name) => file.headers.get(name)), await file.text()])",
    )
}

#[test]
fn folders_lead_to_files_that_are_shown_as_text_or_saved() {
    let Some(site) = Site::start() else { return };
    let browser = &site.browser;
    site.rig.write("page.html", MARKUP);
    let cmd = "mkdir 'a #?%2F'; cp $RIG/page.html 'a #?%2F'; seq 5000 > long.log; head -c 2048 /dev/zero > core";
    let archive = archive_of(&site, cmd);
    open(&site, &archive);
    browser.await_text("3 files");
    browser.click("//a[.='reports/']");
    browser.await_text("2 KiB");
    site.assert_sound();

    browser.click("//a[.='a #?%2F/']");
    browser.click("//a[.='page.html']");
    site.await_line(1, MARKUP);
    let saved = "attachment; filename*=UTF-8''page%2Ehtml";
    assert_eq!(
        download(&site),
        json!([200, "application/octet-stream", saved, MARKUP])
    );
    site.assert_sound();

    browser.click("//a[.='reports']");
    browser.click("//a[.='core']");
    browser.await_text("not a text file");
    browser.click("//a[.='All files']");
    browser.await_text("3 files");
    browser.press(FILTER, "LONG");
    browser.open(browser.evaluate("location.href").as_str().unwrap());
    assert!(!browser.await_text("reports/long.log").contains("core"));
    browser.click("//a[.='reports/long.log']");
    site.await_line(1, "1");
    browser.click("//button[.='End']");
    site.await_line(5000, "5000");
}

#[test]
fn odd_names_stay_text_and_links_are_not_followed() {
    let Some(site) = Site::start() else { return };
    let browser = &site.browser;
    site.rig.write("outside", "not of the archive");
    let cmd = r#"echo 0 > '<img src=x>'; echo 1 > "$(printf 'b\376')"; echo 2 > "$(printf 'b\377')"
        echo 3 > "$(printf 'c\nd"')"; ln -s $RIG/outside link"#;
    let archive = archive_of(&site, cmd);
    let names = [
        ("<img src=x>", 1),
        ("b\u{fffd}", 1),
        ("b\u{fffd}", 2),
        ("c\u{240a}d\"", 1),
    ];
    open(&site, &archive);
    browser.click("//a[.='reports/']");
    browser.await_text("outside, which is not followed");
    site.assert_sound();
    for (content, (name, place)) in names.into_iter().enumerate() {
        browser.click(&format!("(//td/a[.='{name}'])[{place}]"));
        site.await_line(1, &content.to_string());
        assert_eq!(download(&site)[3], format!("{content}\n"));
        browser.click("//a[.='reports']");
    }
    browser.await_text("not followed");
    let link = browser.evaluate(
        "fetch(`/api/v1${location.pathname}`).then((list) => list.json())
            .then(({entries}) => fetch(`/api/v1${location.pathname}/entries/${entries.find((e) => e.target).number}`))
            .then((refusal) => refusal.text())",
    );
    assert_has(link.as_str().unwrap(), "links are not followed");
}

#[test]
fn a_damaged_a_missing_and_an_expired_archive_each_say_so() {
    let Some(site) = Site::start() else { return };
    let (browser, rig) = (&site.browser, &site.rig);
    let archive = archive_of(&site, "echo intact > a; seq 300000 > b");
    let (id, name) = &archive;
    let file = rig.path(&format!(".perflane/artifacts/builds/{id}/{name}"));
    let bytes = fs::read(&file).unwrap();
    fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
    open(&site, &archive);
    browser.await_text("Files may be missing: the archive is damaged");
    browser.click("//a[.='reports/']");
    browser.click("//a[.='a']");
    site.await_line(1, "intact");
    browser.click("//a[.='reports']");
    browser.click("//a[.='b']");
    browser.await_text("This file cannot be shown");

    open(&site, &(id.clone(), "other.tar.gz".into()));
    browser.await_text("there is no archive `other.tar.gz`");
    rig.write("new.yml", format!("{LANES}\nretention: {{artifacts: 1s}}"));
    rig.expect(0, &["lanes", "apply", "new.yml"]);
    rig.await_build(id, |build| build["artifacts_expired"] == true);
    open(&site, &archive);
    browser.await_text("retention has removed the archives");
}
