//! MCP over streamable HTTP.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use skillhost::{Error, ErrorCode, Host, Principal, Result, ServerSettings};
use tokio::sync::watch;

use super::auth::{credential, header};
use super::{Server, reply};
use crate::mcp::{Mode, Skills};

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
    /// Each tool call holds a receiver.
    calls: watch::Sender<()>,
}

impl Endpoints {
    pub fn new(settings: &ServerSettings, is_local: bool) -> Self {
        let mut config = StreamableHttpServerConfig::default()
            .with_json_response(true)
            .with_max_request_body_bytes(settings.body_kb as usize * 1024);
        match settings.public_url.as_ref().and_then(|url| host_of(&url.to_string())) {
            Some(host) => config.allowed_hosts.push(host),
            None if !is_local => config = config.disable_allowed_hosts(),
            None => {}
        }
        Self { config, by_key: Arc::default(), calls: watch::Sender::new(()) }
    }

    fn of(&self, principal: &Principal, secret: &str, mode: Mode) -> Result<Endpoint> {
        let ((host, caller), slot) = (principal.own_caller()?, (principal.key().id.clone(), mode));
        let new = || {
            let (skills, sessions) = (
                Skills::new(host.clone(), caller, mode, self.calls.clone()),
                Arc::<LocalSessionManager>::default(),
            );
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
        self.calls.closed().await;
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

fn host_of(origin: &str) -> Option<String> {
    url::Url::parse(origin).ok()?.host_str().map(String::from)
}

/// A page's own address is not enough: with DNS rebinding, that is whatever its author likes.
fn check_origin(settings: &ServerSettings, request: &Parts) -> Result<()> {
    let Some(origin) = header(request, "origin") else { return Ok(()) };
    let is_listed = settings
        .public_url
        .iter()
        .chain(&settings.mcp_origins)
        .any(|listed| origin.parse().is_ok_and(|origin: skillhost::Origin| origin == *listed));
    let is_own = origin.strip_prefix("http://") == header(request, "host")
        && host_of(origin)
            .is_some_and(|host| ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()));
    match is_listed || is_own {
        true => Ok(()),
        false => Err(Error::new(
            ErrorCode::Denied,
            "pages of this Origin may not use MCP; list it under `mcp_origins` in config.toml",
        )),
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
    let answer = async {
        check_origin(server.settings(), &request)?;
        let endpoint =
            server.mcp.of(&server.admit(&request).await?, credential(&request)?, mode)?;
        let body = server.read_body(body, server.settings().body_kb as usize * 1024).await?;
        skillhost::internal::check_json_size(&body)?;
        let opens_session = || {
            serde_json::from_slice::<serde_json::Value>(&body)
                .is_ok_and(|message| message["method"] == "initialize")
        };
        if endpoint.sessions.sessions.read().await.len() >= MAX_SESSIONS && opens_session() {
            return Err(Error::new(
                ErrorCode::OverBudget,
                format!("one key may have {MAX_SESSIONS} MCP sessions at most"),
            ));
        }
        Ok(endpoint
            .service
            .handle(Request::from_parts(request, axum::body::Body::from(body)))
            .await
            .into_response())
    };
    let response = answer.await.unwrap_or_else(reply::failure);
    server.metrics.count_request("/mcp", &response, started);
    response
}
