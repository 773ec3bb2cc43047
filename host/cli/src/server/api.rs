//! Declaring a route once, for both the router and the OpenAPI document.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequestParts, Query, RawPathParams, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use skillhost::capability::Artifact;
use skillhost::{Error, KeyRole, Operator, Principal, ProgressListener, Result, SkillId, Version};

use skillhost::types::TraceId;

use super::openapi::{Document, Operation};
use super::{Server, events, reply};
use crate::room::Share;
use crate::{arguments, invalid};

/// For a route that takes nothing, or answers nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// A request that has passed its key and role.
pub struct Call {
    pub principal: Principal,
    parameters: RawPathParams,
    server: Arc<Server>,
    /// For a route that takes a file.
    pub upload: Bytes,
    /// Set if the client asks for events, and the route has them.
    pub progress: Option<ProgressListener>,
}

impl Call {
    pub fn text(&self, name: &str) -> &str {
        self.parameters.iter().find(|(known, _)| *known == name).map_or("", |(_, value)| value)
    }

    pub fn parse<T: FromStr<Err = Error>>(&self, name: &str) -> Result<T> {
        self.text(name).parse()
    }

    pub fn skill(&self) -> Result<SkillId> {
        format!("{}/{}", self.text("publisher"), self.text("name")).parse()
    }

    pub fn version(&self) -> Result<Version> {
        arguments::version(self.text("version"))
    }

    /// Cancelled when the shutdown begins.
    pub fn stopping(&self) -> &tokio_util::sync::CancellationToken {
        &self.server.stopping
    }

    pub fn operator(&self) -> Result<Operator> {
        self.principal.operator()
    }
}

#[derive(Default)]
pub struct Api {
    router: Router<Arc<Server>>,
    document: Document,
}

/// A route that lacks only its handler. That gets the JSON body; or for GET, DELETE and uploads, the query.
pub struct Route<'a> {
    api: &'a mut Api,
    operation: Operation,
}

impl Api {
    /// `line` is a method and a path.
    pub fn route(&mut self, role: KeyRole, line: &'static str, summary: &'static str) -> Route<'_> {
        let (method, path) = line.split_once(' ').expect("a route is a method and a path");
        let method = method.parse().expect("a route has a valid method");
        Route {
            api: self,
            operation: Operation {
                line,
                method,
                path,
                summary,
                role,
                upload: None,
                attachments: 0,
                reports_progress: false,
            },
        }
    }

    pub(super) fn finish(self) -> (Router<Arc<Server>>, Bytes) {
        (self.router, self.document.finish().to_string().into())
    }
}

/// What a handler is.
pub trait Handler<I, O>: Clone + Send + Sync + 'static {
    fn handle(&self, call: Call, input: I) -> impl Future<Output = Result<O>> + Send;
}

impl<I, O, H, F> Handler<I, O> for H
where
    H: Fn(Call, I) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Result<O>> + Send,
{
    fn handle(&self, call: Call, input: I) -> impl Future<Output = Result<O>> + Send {
        self(call, input)
    }
}

/// A handler with its types erased. It takes the JSON body, if the route has one.
type AnyHandler =
    Arc<dyn Fn(Call, Parts, Option<Bytes>) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

/// What a handler takes.
pub trait Input: DeserializeOwned + JsonSchema + Send + 'static {}

impl<I: DeserializeOwned + JsonSchema + Send + 'static> Input for I {}

impl Route<'_> {
    /// The body is a file of up to `limit` bytes.
    pub fn upload(mut self, limit: usize) -> Self {
        self.operation.upload = Some(limit);
        self
    }

    /// The body may also hold this many bytes of files, in base64.
    pub fn attachments(mut self, limit: usize) -> Self {
        self.operation.attachments = limit / 3 * 4 + 1024;
        self
    }

    /// With `Accept: text/event-stream`, it answers with the skill's progress and then its result, as events.
    pub fn with_progress(mut self) -> Self {
        self.operation.reports_progress = true;
        self
    }

    /// It answers with a tar archive.
    pub fn archive<I: Input>(self, handler: impl Handler<I, std::fs::File>) {
        self.api.document.add::<I, Nothing>(&self.operation, super::openapi::Body::File);
        self.mount(handler, reply::archive);
    }

    pub fn json<I: Input, O: Serialize + JsonSchema + 'static>(self, handler: impl Handler<I, O>) {
        self.api.document.add::<I, O>(&self.operation, super::openapi::Body::Json);
        self.mount(handler, reply::json);
    }

    /// It answers `{}`.
    pub fn action<I: Input>(self, handler: impl Handler<I, ()>) {
        self.api.document.add::<I, Nothing>(&self.operation, super::openapi::Body::Json);
        self.mount(handler, |()| reply::json(Nothing {}));
    }

    pub fn download<I: Input>(self, handler: impl Handler<I, (Artifact, Vec<u8>)>) {
        self.api.document.add::<I, Nothing>(&self.operation, super::openapi::Body::File);
        self.mount(handler, reply::download);
    }

    fn mount<I: Input, O: 'static>(self, handler: impl Handler<I, O>, respond: fn(O) -> Response) {
        self.serve(Arc::new(move |call, request, json| {
            let handler = handler.clone();
            Box::pin(async move {
                let (input, _share) = input(&call.server, &request, json).await?;
                handler.handle(call, input).await.map(respond)
            })
        }));
    }

    /// Not generic, or it would be compiled once for each route.
    fn serve(self, handler: AnyHandler) {
        let (path, filter) = (
            self.operation.path,
            MethodFilter::try_from(self.operation.method.clone())
                .expect("a route has a usual method"),
        );
        let operation = Arc::new(self.operation);
        let serve = move |State(server): State<Arc<Server>>, request: Request| async move {
            let (started, (mut request, body)) = (Instant::now(), request.into_parts());
            let received = receive(&server, &operation, &mut request, body).await;
            let line = operation.line;
            let trace =
                super::auth::header(&request, "traceparent").and_then(TraceId::from_traceparent);
            let handler =
                move |call, request, json| TraceId::scope(trace, handler(call, request, json));
            let finish = move |server: &Server, answer: Result<Response>| {
                let response = answer.unwrap_or_else(reply::failure);
                server.metrics.count_request(line, &response, started);
                response
            };
            match received {
                Ok((call, json)) if operation.reports_progress && events::are_wanted(&request) => {
                    events::stream(move |progress| async move {
                        finish(
                            &server,
                            handler(Call { progress: Some(progress), ..call }, request, json).await,
                        )
                    })
                }
                Ok((call, json)) => finish(&server, handler(call, request, json).await),
                Err(refusal) => finish(&server, Err(refusal)),
            }
        };
        self.api.router = std::mem::take(&mut self.api.router).route(path, on(filter, serve));
    }
}

/// Nothing of the body is read before the key and its role have passed. Returns the JSON body, if the route has one.
async fn receive(
    server: &Arc<Server>,
    operation: &Operation,
    request: &mut Parts,
    body: Body,
) -> Result<(Call, Option<Bytes>)> {
    let principal = server.admit(request).await?;
    principal.require(operation.role)?;
    let parameters = RawPathParams::from_request_parts(request, &())
        .await
        .map_err(|error| invalid(error.body_text()))?;
    let limit = operation
        .upload
        .unwrap_or(server.settings().body_kb as usize * 1024 + operation.attachments);
    let body = if matches!(operation.method, Method::GET | Method::DELETE) {
        Bytes::new()
    } else {
        server.read_body(body, limit).await?
    };
    let (upload, json) =
        if operation.takes_json() { (Bytes::new(), Some(body)) } else { (body, None) };
    Ok((Call { principal, parameters, server: server.clone(), upload, progress: None }, json))
}

async fn input<I: Input>(
    server: &Server,
    request: &Parts,
    json: Option<Bytes>,
) -> Result<(I, Share)> {
    let Some(json) = json else {
        return Query::try_from_uri(&request.uri)
            .map(|query| (query.0, Share::default()))
            .map_err(|error| invalid(error.body_text()));
    };
    if request.uri.query().is_some_and(|query| !query.is_empty()) {
        return Err(invalid("this route takes no query; put those fields in its JSON body"));
    }
    let is_empty = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json).is_empty();
    let parsed = server.room.parse(if is_empty { Bytes::from_static(b"{}") } else { json }).await;
    parsed.map_err(|error| error.about("the body"))
}
