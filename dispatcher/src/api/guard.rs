//! Who may use the API. Whoever can submit a build can run commands on the workers.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use perflane_fleet::Token;
use subtle::ConstantTimeEq;

use super::problem::problem;

#[non_exhaustive]
pub enum Access {
    /// Any program on this machine, but no web page from elsewhere.
    Loopback,
    /// Only who knows this token.
    Private(Token),
}

pub(super) async fn admit(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    match &*access {
        Access::Loopback if !is_local(headers) => problem(
            StatusCode::FORBIDDEN,
            "this dispatcher answers only programs on its own machine, and its own pages",
        ),
        Access::Private(token) if !bears(headers, token) => {
            problem(StatusCode::UNAUTHORIZED, "the token is missing or wrong")
        }
        _ => next.run(request).await,
    }
}

/// A page from elsewhere shows in `Origin` or, if its name was pointed at loopback, in `Host`.
fn is_local(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|v| v.to_str().unwrap_or_default());
    let host = text(header::HOST);
    let is_loopback = |host: &str| {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        })
    };
    let is_ours = |origin: &str| {
        origin
            .strip_prefix("http://")
            .is_some_and(|o| Some(o) == host)
    };
    host.is_none_or(is_loopback) && text(header::ORIGIN).is_none_or(is_ours)
}

fn bears(headers: &HeaderMap, token: &Token) -> bool {
    let given = headers.get(header::AUTHORIZATION);
    let given = given.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    given.is_some_and(|given| given.ct_eq(token.as_str().as_bytes()).into())
}
