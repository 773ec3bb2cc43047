//! Connections: how many, how slow, and how they end.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Server;

/// If a client disconnects, hyper drops its request's future, and that ends its call.
pub async fn accept(server: &Server, listener: TcpListener, router: Router) {
    let settings = server.settings();
    let patience = Duration::from_secs(settings.client_timeout_seconds.into());
    let (room, graceful, mut connections) = (
        Arc::new(Semaphore::new(settings.connections as usize)),
        GracefulShutdown::new(),
        JoinSet::new(),
    );
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(256 * 1024);

    let next = async || (room.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = server.stopping.run_until_cancelled(next()).await {
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        // The kernel ends a connection whose client has stopped reading.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(
            &stream,
            settings.client_timeout_seconds.saturating_mul(1000),
        );
        let connection = graceful.watch(
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone())),
        );
        connections.spawn(async move { drop((connection.await, place)) });
        while connections.try_join_next().is_some() {}
    }
    drop(listener);
    if tokio::time::timeout(Duration::from_secs(settings.drain_seconds.into()), graceful.shutdown())
        .await
        .is_err()
    {
        tracing::warn!("some requests did not end in time, and are cut off");
    }
}
