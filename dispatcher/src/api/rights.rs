//! What the caller's token may do.

use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use super::tokens::{Holder, Role};

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(super) struct Rights {
    /// The token's name in the tokens file.
    name: Option<String>,
    /// False if the dispatcher lets every program on its own machine do everything.
    needs_token: bool,
    submit: bool,
    admin: bool,
    /// Where it may submit and steer, if not everywhere.
    lanes: Option<Vec<String>>,
}

impl Rights {
    /// Without a holder, the caller may do everything.
    pub(super) fn new(holder: Option<&Holder>, needs_token: bool) -> Self {
        let lanes = holder.and_then(|holder| holder.submitter.lanes.as_ref());
        Self {
            name: holder.and_then(|holder| holder.submitter.name.clone()),
            needs_token,
            submit: holder.is_none_or(|holder| holder.is(Role::Submit)),
            admin: holder.is_none_or(|holder| holder.is(Role::Admin)),
            lanes: lanes.map(|lanes| lanes.iter().map(ToString::to_string).collect()),
        }
    }
}

/// Show what this token may do
#[utoipa::path(
    get,
    path = "/api/v1/rights",
    operation_id = "show_rights",
    responses((status = 200, description = "Its name, roles and lanes", body = Rights)),
)]
pub(super) async fn view(Extension(rights): Extension<Rights>) -> Json<Rights> {
    Json(rights)
}
