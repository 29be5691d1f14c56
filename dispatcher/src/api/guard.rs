//! Who may use the API. Whoever can submit a build can run commands on the workers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{RawPathParams, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use perflane_fleet::Token;
use perflane_fleet::records::BisectionId;
use perflane_scheduler::{BuildId, LaneName};

use super::problem::problem;
use super::rights::Rights;
use super::tokens::{Holder, Role, Tokens, same_secret};
use crate::dispatcher::Dispatcher;
use crate::error::Error;
use crate::intake::Submitter;

#[non_exhaustive]
pub enum Access {
    /// Any program on this machine, but no web page from elsewhere.
    Loopback,
    /// Only callers that send this token.
    Private(Token),
    /// The holders of these tokens, each within its roles.
    Tokens(Tokens),
}

/// What a route asks of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Read,
    Submit,
    Admin,
    /// To run a build that someone else may have submitted.
    Rerun,
    /// To look at the build or bisection that `{id}` names.
    Follow,
    /// To cancel, retry or resume it.
    Steer,
    /// To put the build that `{id}` names before those of others.
    Manage,
    /// To pause or resume the lane that `{id}` names.
    ManageLane,
}

impl Need {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Read => "a token with the role read",
            Self::Submit => "a token with the role submit",
            Self::Admin => "a token with the role admin, for all lanes",
            Self::Rerun => "a token with the roles read and submit",
            Self::Follow => "a token with the role read, or the one that submitted the build",
            Self::Steer => "an admin token for the build's lane, or the one that submitted it",
            Self::Manage => "an admin token for the build's lane",
            Self::ManageLane => "an admin token for the lane",
        }
    }
}

#[derive(Clone)]
pub(super) struct Guard {
    pub(super) dispatcher: Dispatcher,
    pub(super) access: Arc<Access>,
    pub(super) need: Need,
}

/// Lets a request through with its [`Submitter`] and [`Rights`] as extensions.
pub(super) async fn admit(
    State(guard): State<Guard>,
    path: RawPathParams,
    mut request: Request,
    next: Next,
) -> Response {
    let holder = match identify(&guard.access, request.headers()) {
        Ok(holder) => holder,
        Err(Refusal::Foreign(cause)) => return problem(StatusCode::FORBIDDEN, cause),
        Err(Refusal::Unknown) => return ask_for_token(),
    };
    let needs_token = !matches!(*guard.access, Access::Loopback);
    let rights = Rights::new(holder.as_deref(), needs_token);
    let mut submitter = Submitter::default();
    if let Some(holder) = holder {
        let allowance = match request.method().is_safe() {
            true => &holder.reads,
            false => &holder.changes,
        };
        if let Err(wait) = allowance.spend(Instant::now()) {
            let seconds = wait.as_secs() + 1;
            let cause = format!("this token has made too many requests; try again in {seconds} s");
            let refusal = problem(StatusCode::TOO_MANY_REQUESTS, cause);
            return ([(header::RETRY_AFTER, seconds)], refusal).into_response();
        }
        let id = path.iter().find(|(name, _)| *name == "id");
        let id = BuildId(id.map_or("", |(_, id)| id).to_owned());
        if let Err(error) = guard.permit(&holder, &id).await {
            return error.into_response();
        }
        submitter = holder.submitter.clone();
    }
    request.extensions_mut().insert(submitter);
    request.extensions_mut().insert(rights);
    next.run(request).await
}

impl Guard {
    async fn permit(&self, holder: &Holder, id: &BuildId) -> Result<(), Error> {
        let submitter = &holder.submitter;
        let permitted = match self.need {
            Need::Read => holder.is(Role::Read),
            Need::Submit => holder.is(Role::Submit),
            Need::Rerun => holder.is(Role::Read) && holder.is(Role::Submit),
            Need::Admin => holder.is(Role::Admin) && submitter.lanes.is_none(),
            Need::Manage => {
                holder.is(Role::Admin)
                    && submitter
                        .may_use(&self.dispatcher.build(id).await?.lane)
                        .is_ok()
            }
            Need::ManageLane => {
                holder.is(Role::Admin) && submitter.may_use(&LaneName(id.0.clone())).is_ok()
            }
            Need::Follow if holder.is(Role::Read) => true,
            Need::Follow | Need::Steer => {
                let (owner, lane) = match BisectionId::parse(&id.0) {
                    Some(_) => {
                        let bisection = self.dispatcher.bisection(&id.0).await?.into_record();
                        (bisection.submitter, bisection.lane)
                    }
                    None => {
                        let build = self.dispatcher.build(id).await?.into_record();
                        (build.submitter, build.lane)
                    }
                };
                (holder.is(Role::Submit) && owner == submitter.name)
                    || (holder.is(Role::Admin) && submitter.may_use(&lane).is_ok())
            }
        };
        let refusal = || Error::Forbidden(format!("this takes {}", self.need.describe()));
        permitted.then_some(()).ok_or_else(refusal)
    }
}

enum Refusal {
    Foreign(&'static str),
    Unknown,
}

/// None for a caller who may do everything.
fn identify(access: &Access, headers: &HeaderMap) -> Result<Option<Arc<Holder>>, Refusal> {
    let given = || presented(headers).ok_or(Refusal::Unknown);
    match access {
        Access::Loopback if is_local(headers) && is_same_origin(headers) => Ok(None),
        Access::Loopback => Err(Refusal::Foreign(
            "this dispatcher answers only programs on its own machine, and its own pages",
        )),
        // A browser adds a remembered login to the requests of any page.
        _ if !is_same_origin(headers) => Err(Refusal::Foreign(
            "this dispatcher answers no web page but its own",
        )),
        Access::Private(token) if same_secret(&given()?, token.as_str()) => Ok(None),
        Access::Private(_) => Err(Refusal::Unknown),
        Access::Tokens(tokens) => Ok(Some(tokens.holder_of(&given()?).ok_or(Refusal::Unknown)?)),
    }
}

/// The challenge makes a browser ask for the token, as the password of any user.
fn ask_for_token() -> Response {
    let challenge = HeaderValue::from_static(r#"Basic realm="perflane""#);
    let cause = "the token is missing or wrong; commands read it from PERFLANE_TOKEN";
    let refusal = problem(StatusCode::UNAUTHORIZED, cause);
    ([(header::WWW_AUTHENTICATE, challenge)], refusal).into_response()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|v| v.to_str().unwrap_or_default())
}

/// In DNS rebinding, `Host` holds the foreign page's name.
fn is_local(headers: &HeaderMap) -> bool {
    text(headers, "host").is_none_or(|host| {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
        })
    })
}

/// A proxy may have changed `Host`, so the browser's own header is checked too.
fn is_same_origin(headers: &HeaderMap) -> bool {
    text(headers, "origin").is_none_or(|origin| {
        let host = origin.split_once("://").map(|(_, host)| host);
        (host.is_some() && host == text(headers, "host"))
            || text(headers, "sec-fetch-site") == Some("same-origin")
    })
}

/// The token of a Bearer header, or of a Basic one: its password or, if it has none, its user.
pub(super) fn presented(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, rest) = text(headers, "authorization")?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(rest.trim().into()),
        "basic" => {
            let login = String::from_utf8(BASE64.decode(rest.trim()).ok()?).ok()?;
            let (user, password) = login.split_once(':').unwrap_or((&login, ""));
            Some(if password.is_empty() { user } else { password }.into())
        }
        _ => None,
    }
}
