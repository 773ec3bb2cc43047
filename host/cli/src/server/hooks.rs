//! Inbound webhooks. A signature stands in the place of an API key.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Path, Request, State};
use axum::response::Response;

use super::api::Nothing;
use super::{Server, reply};

/// What a job's input may have.
const MAX_BODY: usize = 64 * 1024;

pub(super) async fn receive(
    State(server): State<Arc<Server>>,
    Path(address): Path<String>,
    request: Request,
) -> Response {
    let (started, (head, body)) = (Instant::now(), request.into_parts());
    let received = async {
        let body = server.read_body(body, MAX_BODY).await?;
        server.host.receive_webhook(&address, &head.headers, &body).await
    };
    // The sender is an outsider, and learns nothing of the jobs.
    let response = received.await.map_or_else(reply::failure, |_| reply::json(Nothing {}));
    server.metrics.count_request("POST /hooks/{address}", &response, started);
    response
}
