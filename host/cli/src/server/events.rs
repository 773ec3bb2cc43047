//! A call's progress, and then its result, as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::request::Parts;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use skillhost::ProgressListener;

use super::auth::header;

/// Under the idle timeouts of the usual proxies.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub fn are_wanted(request: &Parts) -> bool {
    header(request, "accept")
        .is_some_and(|accept| accept.to_lowercase().contains("text/event-stream"))
}

/// The work runs within the response, so that a client who disconnects ends it.
pub fn stream<F: Future<Output = Response> + Send + 'static>(
    work: impl FnOnce(ProgressListener) -> F,
) -> Response {
    // A call makes a limited number of reports, and a session of steps. A client that falls further behind misses some.
    let (sender, reports) = tokio::sync::mpsc::channel(1024);
    let work = Box::pin(work(ProgressListener::new(move |report| drop(sender.try_send(report)))));
    let events = stream::unfold(Some((reports, Ok(work))), async |state| {
        let (mut reports, mut work): (_, Result<_, Response>) = state?;
        loop {
            let report = match &mut work {
                Ok(running) => tokio::select! {
                    Some(report) = reports.recv() => Some(report),
                    response = running => {
                        work = Err(response);
                        continue;
                    }
                },
                Err(_) => reports.try_recv().ok(),
            };
            return Some(match (report, work) {
                (None, Err(response)) => (last_event(response).await, None),
                (report, work) => (
                    Event::default().event("progress").data(serde_json::json!(report).to_string()),
                    Some((reports, work)),
                ),
            });
        }
    });
    let events =
        Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    ([("x-accel-buffering", "no")], events).into_response()
}

/// With the body that the route would otherwise answer with.
async fn last_event(response: Response) -> Event {
    let name = if response.status().is_success() { "result" } else { "error" };
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Event::default().event(name).data(String::from_utf8_lossy(&body))
}
