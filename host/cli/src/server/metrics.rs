//! Prometheus metrics, and the log of requests.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use skillhost::{Error, ErrorCode, KeyRole, Result, RunEnd};

use super::{Server, reply};

pub struct Metrics {
    requests: Family<[(&'static str, Label); 2], Counter>,
    request_seconds: Histogram,
    calls: Family<[(&'static str, Label); 3], Counter>,
    call_seconds: Histogram,
    fuel: Counter,
    tokens: Counter,
}

/// A label's value, which is written out only when the metrics are read. None holds a stranger's free text.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
enum Label {
    Route(&'static str),
    Status(StatusCode),
    Skill(skillhost::SkillId),
    Run(skillhost::RunStatus),
    Error(Option<ErrorCode>),
}

impl prometheus_client::encoding::EncodeLabelValue for Label {
    fn encode(&self, out: &mut prometheus_client::encoding::LabelValueEncoder) -> std::fmt::Result {
        use std::fmt::Write;
        match self {
            Self::Route(route) => out.write_str(route),
            Self::Status(status) => out.write_str(status.as_str()),
            Self::Skill(skill) => out.write_str(skill.as_str()),
            Self::Run(status) => write!(out, "{status}"),
            Self::Error(code) => code.iter().try_for_each(|code| write!(out, "{code}")),
        }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.000_05, 4.0, 11));
        let (requests, calls, fuel, tokens) = Default::default();
        Self { requests, request_seconds: seconds(), calls, call_seconds: seconds(), fuel, tokens }
    }
}

impl Metrics {
    pub fn count_run(&self, run: RunEnd) {
        self.calls
            .get_or_create(&[
                ("skill", Label::Skill(run.skill.clone())),
                ("status", Label::Run(run.status)),
                ("error", Label::Error(run.error_code)),
            ])
            .inc();
        self.call_seconds.observe(run.latency_us as f64 / 1e6);
        self.fuel.inc_by(run.fuel);
        self.tokens.inc_by(run.tokens);
    }

    /// The route, and never the path, which holds ids.
    pub(super) fn count_request(&self, route: &'static str, response: &Response, started: Instant) {
        let (status, seconds) = (response.status(), started.elapsed().as_secs_f64());
        self.requests
            .get_or_create(&[("route", Label::Route(route)), ("status", Label::Status(status))])
            .inc();
        self.request_seconds.observe(seconds);
        match status.is_success() {
            true => tracing::debug!(route, status = status.as_u16(), seconds, "request"),
            false => tracing::info!(
                route,
                status = status.as_u16(),
                code = response.extensions().get::<ErrorCode>().map(ToString::to_string),
                seconds,
                "request"
            ),
        }
    }
}

pub(super) async fn scrape(State(server): State<Arc<Server>>, request: Request) -> Response {
    let text = async {
        server.admit(&request.into_parts().0).await?.require(KeyRole::Monitor)?;
        render(&server).await
    };
    text.await.map_or_else(reply::failure, |text| {
        reply::bytes("application/openmetrics-text; version=1.0.0; charset=utf-8", text)
    })
}

async fn render(server: &Server) -> Result<String> {
    let (metrics, backlog) = (&server.metrics, server.host.operator("metrics").backlog().await?);
    let mut registry = Registry::with_prefix("skillhost");
    registry.register("http_requests", "Requests to this node", metrics.requests.clone());
    registry.register(
        "http_request_seconds",
        "Time to answer a request",
        metrics.request_seconds.clone(),
    );
    registry.register("calls", "Calls, steps and jobs on this node", metrics.calls.clone());
    registry.register("call_seconds", "Their latency", metrics.call_seconds.clone());
    registry.register("fuel", "Their fuel", metrics.fuel.clone());
    registry.register("tokens", "Their model tokens", metrics.tokens.clone());
    for (name, help, value) in [
        (
            "free_places",
            "Calls that could start on this node without waiting",
            server.host.free_slots() as u64,
        ),
        ("due_jobs", "Jobs that a worker could take now", backlog.due_jobs),
        ("dead_jobs", "Jobs that only a person can retry", backlog.dead_jobs),
        (
            "pending_notifications",
            "Notifications that are not yet acknowledged",
            backlog.notifications,
        ),
        ("escalated_tasks", "Tasks that a person must decide", backlog.escalated_tasks),
        ("drafts", "Versions that wait for review", backlog.drafts),
    ] {
        registry.register(name, help, ConstGauge::new(value as i64));
    }
    let mut text = String::new();
    encode(&mut text, &registry)
        .map_err(|error| Error::new(ErrorCode::Internal, error.to_string()))?;
    Ok(text)
}
