//! One try to hand a notification to its receiver.

use std::error::Error;
use std::time::Duration;

use perflane_fleet::notify::{Channel, NotifySettings};
use perflane_fleet::{Fleet, Notification, Subject};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, Response, StatusCode};
use url::Url;

use super::credentials::Credentials;
use crate::signature::sign;
use crate::views::BuildResult;

const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// Neither holds more of a URL than its host.
pub(super) enum Fault {
    ForNow(String),
    ForGood(String),
}

impl<E: Error> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::ForNow(error.to_string())
    }
}

struct Message {
    event: String,
    json: Vec<u8>,
    line: String,
}

pub(super) async fn call(fleet: &Fleet, notification: &Notification) -> Result<(), Fault> {
    let (target, lanes) = (&notification.target, fleet.lanes().await?);
    let settings = lanes.map(|lanes| lanes.into_record().settings.notify);
    let settings = settings.unwrap_or_default();
    // The list may have changed since the build was accepted.
    let url = settings.check(target).map_err(Fault::ForGood)?;
    let url = url.ok_or_else(|| Fault::ForGood("it has no URL".into()))?;
    let credentials = Credentials::for_url(settings.credentials.as_deref(), &url)?;
    let message = message(fleet, &notification.subject, &settings).await?;
    let (http, describes) = (client(&url)?, target.kind == Channel::JenkinsDescription);
    let mut request = if describes {
        let url = format!("{}/submitDescription", url.as_str().trim_end_matches('/'));
        let request = http.post(url).form(&[("description", &message.line)]);
        match credentials.login {
            Some((user, api_token)) => request.basic_auth(user, Some(api_token)),
            None => request,
        }
    } else {
        let mut request = http.post(url).header(CONTENT_TYPE, "application/json");
        if let Some(secret) = &credentials.secret {
            request = request.header("X-Perflane-Signature", sign(secret, &message.json));
        }
        request
            .header("X-Perflane-Event", message.event)
            .header("X-Perflane-Delivery", notification.id.as_str())
            .body(message.json)
    };
    if let Some(token) = &target.token {
        request = request.header(AUTHORIZATION, token);
    }
    let response = request.send().await.map_err(unreachable)?;
    match response.status() {
        status if status.is_success() || (describes && is_back_to_build(&response)) => Ok(()),
        status if status.is_redirection() => Err(Fault::ForNow(format!(
            "it answered {status}, and redirects are not followed"
        ))),
        status => Err(Fault::ForNow(format!("it answered {status}"))),
    }
}

async fn message(
    fleet: &Fleet,
    subject: &Subject,
    settings: &NotifySettings,
) -> Result<Message, Fault> {
    Ok(match subject {
        Subject::Build(id) => {
            let result = BuildResult::read(fleet, id, settings.dispatcher_url.as_ref()).await?;
            Message {
                event: "build".into(),
                json: serde_json::to_vec(&result)?,
                line: result.one_line(),
            }
        }
        Subject::Other { event, body } => Message {
            event: event.clone(),
            json: serde_json::to_vec(body)?,
            line: format!("perflane: {event}"),
        },
    })
}

fn client(url: &Url) -> reqwest::Result<Client> {
    let mut http = Client::builder()
        .user_agent("perflane")
        .redirect(Policy::none())
        .timeout(ANSWER_WITHIN);
    if url.scheme() == "http" {
        // Reading the system's certificates would hold up the leader for nothing.
        http = http.tls_certs_only([]);
    }
    let host = url.host_str().unwrap_or_default();
    if host == "localhost" || host.starts_with("127.") {
        http = http.no_proxy();
    }
    http.build()
}

/// Jenkins redirects both when it has saved a description and when it wants a login.
fn is_back_to_build(response: &Response) -> bool {
    let to_build = || {
        let location = response.headers().get(LOCATION)?.to_str().ok()?;
        let (ours, theirs) = (
            response.url().join(".").ok()?,
            response.url().join(location).ok()?,
        );
        Some(ours.path().trim_end_matches('/') == theirs.path().trim_end_matches('/'))
    };
    matches!(response.status(), StatusCode::FOUND | StatusCode::SEE_OTHER)
        && to_build().unwrap_or(true)
}

fn unreachable(error: reqwest::Error) -> Fault {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |cause| (*cause).source());
    Fault::ForNow(format!("no answer: {}", causes.last().unwrap_or(&error)))
}
