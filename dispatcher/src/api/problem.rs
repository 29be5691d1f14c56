//! Errors as the API sends them: a status and `{"error": "..."}`.

use axum::Json;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::Error;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProblemBody {
    pub error: String,
}

pub(super) fn problem(status: StatusCode, cause: impl ToString) -> Response {
    let error = cause.to_string();
    (status, Json(ProblemBody { error })).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::NotFound { .. } => StatusCode::NOT_FOUND,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Conflict(_) => StatusCode::CONFLICT,
            error if error.is_infrastructure() => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        problem(status, self)
    }
}

pub(super) async fn no_route(uri: Uri) -> Error {
    Error::not_found("route", uri.path())
}

/// Gives the refusals of the web framework, which are plain text, the shape of our own.
pub(super) async fn as_json(response: Response) -> Response {
    const LONGEST: usize = 16 << 10;
    let kind = response.headers().get(header::CONTENT_TYPE);
    let is_plain = kind.is_none_or(|kind| kind.as_bytes().starts_with(b"text/plain"));
    if !response.status().is_client_error() || !is_plain {
        return response;
    }
    let (parts, body) = response.into_parts();
    let text = axum::body::to_bytes(body, LONGEST)
        .await
        .unwrap_or_default();
    let mut response = match text.is_empty() {
        true => problem(parts.status, parts.status),
        false => problem(parts.status, String::from_utf8_lossy(&text)),
    };
    if let Some(allowed) = parts.headers.get(header::ALLOW) {
        response
            .headers_mut()
            .insert(header::ALLOW, allowed.clone());
    }
    response
}
