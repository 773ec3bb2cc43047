//! `serve`: the HTTP API, MCP over HTTP, the console and the metrics, on one port.

mod api;
mod auth;
mod body;
mod connect;
mod console;
mod cors;
mod events;
mod hooks;
mod listen;
mod mcp;
mod metrics;
mod openapi;
mod page;
mod reply;

mod routes;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
pub use metrics::Metrics;
use skillhost::config::ServerSettings;
use skillhost::{Error, ErrorCode, Host};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::room::Room;

/// What all requests share.
struct Server {
    host: Host,
    metrics: Arc<Metrics>,
    limiter: auth::Limiter,
    mcp: mcp::Endpoints,
    /// The bytes of bodies, as they were sent.
    bodies: Arc<tokio::sync::Semaphore>,
    room: Room,
    /// Cancelled when the shutdown begins.
    stopping: CancellationToken,
}

impl Server {
    fn settings(&self) -> &ServerSettings {
        &self.host.settings().server
    }

    fn is_https(&self) -> bool {
        self.settings().public_url.as_ref().is_some_and(|url| url.to_string().starts_with("https:"))
    }
}

/// Serves until `stopping` is cancelled, and then until the requests in hand are answered.
pub async fn serve(
    host: Host,
    metrics: Arc<Metrics>,
    listener: TcpListener,
    stopping: CancellationToken,
) {
    let mcp = mcp::Endpoints::new(&host.settings().server, listener.local_addr().ok());
    let (bodies, room) = (body::room(&host.settings().server), Room::new(host.settings()));
    let server = Arc::new(Server {
        host,
        metrics,
        limiter: auth::Limiter::default(),
        mcp,
        bodies,
        room,
        stopping,
    });
    let (api, description) = routes::all().finish();
    let router = Router::new()
        .merge(api)
        .merge(console::routes())
        .merge(connect::routes())
        .route("/hooks/{address}", post(hooks::receive))
        .route("/healthz", get(health))
        .route("/openapi.json", get(async move || reply::bytes("application/json", description)))
        .route("/metrics", get(metrics::scrape))
        .route("/mcp", any(mcp::all_tools))
        .route("/mcp/search", any(mcp::search))
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .with_state(server.clone());
    tokio::join!(listen::accept(&server, listener, router), async {
        server.stopping.cancelled().await;
        server.mcp.close().await;
    });
}

/// Alive; or with `?ready=true`, able to serve.
async fn health(State(server): State<Arc<Server>>, request: Request) -> Response {
    let wants_ready = request
        .uri()
        .query()
        .is_some_and(|query| query.split('&').any(|pair| pair == "ready=true" || pair == "ready"));
    if wants_ready && (server.stopping.is_cancelled() || server.host.ready().await.is_err()) {
        return (
            axum::http::StatusCode::SERVICE_UNAVAILABLE,
            reply::bytes("application/json", r#"{"status":"unready"}"#),
        )
            .into_response();
    }
    reply::bytes("application/json", r#"{"status":"ok"}"#)
}

async fn unknown(State(server): State<Arc<Server>>, request: Request) -> Response {
    let refusal = server.admit(&request.into_parts().0).await.err();
    reply::failure(refusal.unwrap_or_else(|| {
        Error::new(ErrorCode::NotFound, "there is no such route; see /openapi.json")
    }))
}

async fn wrong_method() -> Response {
    let error = Error::new(ErrorCode::NotFound, "this path has no such method; see /openapi.json");
    (axum::http::StatusCode::METHOD_NOT_ALLOWED, reply::failure(error)).into_response()
}
