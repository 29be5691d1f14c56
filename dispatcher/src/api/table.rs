//! The table of routes. One entry serves a route, guards it and describes it in OpenAPI, so that
//! the three cannot disagree.

use std::sync::Arc;

use axum::routing::{MethodRouter, get};
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, Paths};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use super::guard::{self, Access, Guard, Need};
use super::problem::ProblemBody;
use crate::dispatcher::Dispatcher;

const SCHEME: &str = "token";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "perflane",
        description = "Submit builds to a fleet, follow them and steer it."
    ),
    components(schemas(ProblemBody))
)]
struct Preamble;

pub(super) struct Table {
    router: OpenApiRouter<Dispatcher>,
    dispatcher: Dispatcher,
    access: Arc<Access>,
}

impl Table {
    pub(super) fn new(dispatcher: Dispatcher, access: Access) -> Self {
        let mut preamble = Preamble::openapi();
        // utoipa takes these from the manifest, where they are empty.
        (preamble.info.license, preamble.info.contact) = (None, None);
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        let components = preamble.components.get_or_insert_default();
        components.add_security_scheme(SCHEME, bearer);
        Self {
            router: OpenApiRouter::with_openapi(preamble),
            dispatcher,
            access: Arc::new(access),
        }
    }

    pub(super) fn api(self, need: Need, route: UtoipaMethodRouter<Dispatcher>) -> Self {
        let (schemas, mut paths, handler) = route;
        for operation in operations(&mut paths) {
            let rest = operation.description.take().unwrap_or_default();
            let description = format!("{rest}\n\nIt takes {}.", need.describe());
            operation.description = Some(description.trim_start().to_owned());
            operation.security = Some(vec![SecurityRequirement::new(SCHEME, [""; 0])]);
        }
        let handler = self.guarded(need, handler);
        self.open((schemas, paths, handler))
    }

    /// A route that needs no API token.
    pub(super) fn open(mut self, mut route: UtoipaMethodRouter<Dispatcher>) -> Self {
        for operation in operations(&mut route.1) {
            let body = Content::new(Some(Ref::from_schema_name("ProblemBody")));
            let refusal = ResponseBuilder::new().description("Why it was not done");
            let refusal = refusal.content("application/json", body).build();
            let responses = &mut operation.responses.responses;
            responses.insert("default".into(), refusal.into());
        }
        self.router = self.router.routes(route);
        self
    }

    /// A route for whoever may read, which is no part of the API's description.
    pub(super) fn page(mut self, path: &str, handler: MethodRouter<Dispatcher>) -> Self {
        let handler = self.guarded(Need::Read, handler);
        self.router = self.router.route(path, handler);
        self
    }

    fn guarded(&self, need: Need, handler: MethodRouter<Dispatcher>) -> MethodRouter<Dispatcher> {
        let guard = Guard {
            dispatcher: self.dispatcher.clone(),
            access: Arc::clone(&self.access),
            need,
        };
        handler.route_layer(middleware::from_fn_with_state(guard, guard::admit))
    }

    pub(super) fn into_router(self) -> Router {
        let (router, description) = self.router.split_for_parts();
        let description = Arc::new(description);
        let describe = move || std::future::ready(Json(Arc::clone(&description)));
        let router = router.route("/api/v1/openapi.json", get(describe));
        router.with_state(self.dispatcher)
    }
}

fn operations(paths: &mut Paths) -> impl Iterator<Item = &mut Operation> {
    let items = paths.paths.values_mut();
    let methods = items.flat_map(|i| [&mut i.get, &mut i.put, &mut i.post, &mut i.delete]);
    methods.flatten()
}
