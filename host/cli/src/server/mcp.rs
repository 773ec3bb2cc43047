//! MCP over streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::model::ServerJsonRpcMessage;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::de::IgnoredAny;
use skillhost::config::ServerSettings;
use skillhost::{Error, ErrorCode, Host, Principal, Result};
use tokio_util::task::TaskTracker;

use super::auth::credential;
use super::cors::{self, host_of};
use super::{Server, reply};
use crate::mcp::{Envelope, Mode, Skills};

/// Of protocol revisions before 2026-07-28, for one key. They end after five idle minutes.
const MAX_SESSIONS: usize = 1000;

#[derive(Clone)]
struct Endpoint {
    service: StreamableHttpService<Skills, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
}

pub struct Endpoints {
    config: StreamableHttpServerConfig,
    /// One for each key, so that a session's id is of no use with another.
    by_key: Arc<Mutex<HashMap<(String, Mode), Endpoint>>>,
    /// The tool calls in hand.
    calls: TaskTracker,
}

impl Endpoints {
    pub fn new(settings: &ServerSettings, address: Option<std::net::SocketAddr>) -> Self {
        let mut config = StreamableHttpServerConfig::default()
            .with_json_response(true)
            .with_max_request_body_bytes(settings.body_kb as usize * 1024);
        match settings.public_url.as_ref().and_then(|url| host_of(&url.to_string())) {
            Some(host) => config.allowed_hosts.push(host),
            None if !address.is_some_and(|address| address.ip().is_loopback()) => {
                config = config.disable_allowed_hosts()
            }
            None => {}
        }
        Self { config, by_key: Arc::default(), calls: TaskTracker::new() }
    }

    fn of(&self, principal: &Principal, secret: &str, mode: Mode) -> Result<Endpoint> {
        let ((host, caller), slot) = (principal.own_caller()?, (principal.key().id.clone(), mode));
        let new = || {
            let skills = Skills::new(host.clone(), caller, mode, self.calls.clone());
            // By default each result stays in memory for a minute after it is sent, however many there are.
            let mut sessions = LocalSessionManager::default();
            sessions.session_config.completed_cache_ttl = Duration::ZERO;
            let sessions = Arc::new(sessions);
            let streams = self.config.cancellation_token.child_token();
            let config = self.config.clone().with_cancellation_token(streams.clone());
            let (revoked, all, slot) =
                (until_revoked(host.clone(), secret.into()), self.by_key.clone(), slot.clone());
            tokio::spawn(async move {
                streams.run_until_cancelled(revoked).await;
                streams.cancel();
                all.lock().remove(&slot);
            });
            Endpoint {
                service: StreamableHttpService::new(
                    move || Ok(skills.new_session()),
                    sessions.clone(),
                    config,
                ),
                sessions,
            }
        };
        Ok(self.by_key.lock().entry(slot.clone()).or_insert_with(new).clone())
    }

    /// Lets the calls in hand be answered, and then ends the streams that would stay open for ever.
    pub async fn close(&self) {
        self.calls.close();
        self.calls.wait().await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.config.cancellation_token.cancel();
    }
}

async fn until_revoked(host: Host, secret: String) {
    let mut revision = host.revision_after(None).await;
    while !host
        .authenticate(&secret)
        .await
        .is_err_and(|error| error.code() == ErrorCode::Unauthenticated)
    {
        revision = host.revision_after(Some(revision)).await;
    }
}

pub(super) async fn all_tools(State(server): State<Arc<Server>>, request: Request) -> Response {
    serve(&server, request, Mode::All).await
}

pub(super) async fn search(State(server): State<Arc<Server>>, request: Request) -> Response {
    serve(&server, request, Mode::Search).await
}

async fn serve(server: &Server, request: Request, mode: Mode) -> Response {
    let (started, (request, body)) = (Instant::now(), request.into_parts());
    let response = match cors::check_origin(server.settings(), &request) {
        Err(refusal) => reply::failure(refusal),
        Ok(origin) => {
            let mut response = match origin.is_some() && request.method == Method::OPTIONS {
                true => cors::preflight(),
                false => answer(server, request, body, mode).await.unwrap_or_else(reply::failure),
            };
            origin.into_iter().for_each(|origin| cors::allow(origin, &mut response));
            response
        }
    };
    server.metrics.count_request("/mcp", &response, started);
    response
}

async fn answer(server: &Server, mut request: Parts, body: Body, mode: Mode) -> Result<Response> {
    let endpoint = server.mcp.of(&server.admit(&request).await?, credential(&request)?, mode)?;
    let body = server.read_body(body, server.settings().body_kb as usize * 1024).await?;
    if request.method == Method::POST {
        match server.room.parse(body.clone()).await {
            // The library keeps the request's parts until its call has ended, which may be after this returns.
            Ok((IgnoredAny, share)) => drop(request.extensions.insert(share)),
            Err(error) => return Ok(refuse(envelope(body).await, error)),
        }
        let is_full = endpoint.sessions.sessions.read().await.len() >= MAX_SESSIONS;
        if is_full && envelope(body.clone()).await.method.as_deref() == Some("initialize") {
            return Err(Error::new(
                ErrorCode::OverBudget,
                format!("one key may have {MAX_SESSIONS} MCP sessions at most"),
            ));
        }
    }
    Ok(endpoint
        .service
        .handle(Request::from_parts(request, Body::from(body)))
        .await
        .into_response())
}

async fn envelope(body: Bytes) -> Envelope {
    tokio::task::spawn_blocking(move || Envelope::read(&body[..])).await.unwrap_or_default()
}

/// With the status that the API would give, and the body that JSON-RPC asks for.
fn refuse(envelope: Envelope, error: Error) -> Response {
    let (head, _) = reply::failure(error.clone()).into_parts();
    let answer = ServerJsonRpcMessage::error(envelope.refusal(error), envelope.id);
    Response::from_parts(head, reply::json(answer).into_body())
}
