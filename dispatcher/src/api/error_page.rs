//! Refusals as a person sees them who has opened an address in a browser.

use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use quick_xml::escape::escape;

use super::problem::ProblemBody;

/// The page holds its own style, as whoever sees it may have no token to fetch a style sheet with.
const TEMPLATE: &str = include_str!("error_page.html");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    base-uri 'none'; frame-ancestors 'none'";
const LONGEST_REFUSAL: usize = 1 << 20;

/// Some HTTP libraries ask for `text/html` by default. Where programs call, only a browser's whole
/// list of types gets a page.
fn wants_page(request: &Request) -> bool {
    let path = request.uri().path();
    let is_for_programs = path.starts_with("/api/") || ["/metrics", "/healthz"].contains(&path);
    let wanted = match is_for_programs {
        true => "text/html,application/xhtml+xml",
        false => "text/html",
    };
    let accepted = request.headers().get(header::ACCEPT);
    request.method().is_safe()
        && accepted.is_some_and(|types| types.as_bytes().starts_with(wanted.as_bytes()))
}

pub(super) async fn for_browsers(request: Request, next: Next) -> Response {
    let wants_page = wants_page(&request);
    let response = next.run(request).await;
    let status = response.status();
    if !wants_page || !(status.is_client_error() || status.is_server_error()) {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let body = to_bytes(body, LONGEST_REFUSAL).await.unwrap_or_default();
    let problem = serde_json::from_slice::<ProblemBody>(&body);
    let cause = problem.map_or_else(|_| status.to_string(), |problem| problem.error);
    let (title, advice) = describe(status);
    // The cause goes in last, so that nothing in it is taken for a placeholder.
    let page = (TEMPLATE.replace("{title}", title))
        .replace("{advice}", advice)
        .replace("{cause}", &escape(cause));
    parts.headers.remove(header::CONTENT_LENGTH);
    for (name, value) in [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        parts.headers.insert(name, HeaderValue::from_static(value));
    }
    Response::from_parts(parts, page.into())
}

fn describe(status: StatusCode) -> (&'static str, &'static str) {
    match status {
        StatusCode::UNAUTHORIZED => (
            "A token is needed",
            "Reload this page to log in. Give any user name, and your token as the password.",
        ),
        StatusCode::FORBIDDEN => (
            "Not allowed",
            "A browser remembers a token until it is closed. To use another, open a private window.",
        ),
        StatusCode::NOT_FOUND => (
            "Nothing is at this address",
            "Check the address. Retention removes old builds and their artifacts.",
        ),
        _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
            ("Not available just now", "Reload this page in a moment.")
        }
        _ => ("This cannot be shown", "Check the address."),
    }
}
