//! How builds come in and answers go out: tokens, webhooks, callbacks and personal builds.

mod callbacks;
mod examples;
pub(crate) mod fakes;
mod personal;
mod tokens;
mod webhooks;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;

const BUILD: &str = "project: p\ntasks: [{name: t, cmd: 'true'}]";

fn http() -> Client {
    let builder = Client::builder().no_proxy().tls_certs_only([]);
    builder.build().unwrap()
}

/// The status, and the body if it is JSON.
async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    (status, response.json().await.unwrap_or_default())
}
