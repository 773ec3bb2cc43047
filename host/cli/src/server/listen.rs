//! Connections: how many, how slow, and how they end.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::Request;
use axum::http::request::Parts;
use axum::response::Response;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use skillhost::Host;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::auth::credential;

/// Bounds a request's head, which is all that a client with no key can make a node hold.
const BUFFER: usize = 64 * 1024;
/// How long a new connection has to show a key before a full node may close it.
const TIME_TO_SHOW_KEY: Duration = Duration::from_millis(250);
/// A client that sent a request more recently than this is likely to be sending its next.
const IDLE_AFTER: Duration = Duration::from_secs(1);

/// What a connection is doing, which decides whether a full node may close it.
#[derive(Clone, Copy)]
enum Activity {
    /// It has shown no valid key since it was opened.
    Keyless { opened: Instant },
    /// Its first request is being authenticated, or a request with a key is being served.
    Busy,
    /// It has shown a key, and its last request was answered.
    Idle { since: Instant },
}

struct Connection {
    activity: Arc<Mutex<Activity>>,
    /// Closes it once the answer in hand is sent.
    closing: CancellationToken,
    task: AbortHandle,
}

#[derive(Default)]
struct Connections {
    tasks: JoinSet<()>,
    open: HashMap<Id, Connection>,
}

/// If a client disconnects, hyper drops its request's future, and that ends its call.
pub async fn accept(server: &Server, listener: TcpListener, router: Router) {
    let settings = server.settings();
    // The database, compiled code and skills' own requests need file descriptors too.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let limit = u64::from(settings.connections).min(files / 2) as usize;
    let mut connections = Connections::default();

    let serve = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    connections.make_room(limit).await;
                    connections.start(server, stream, router.clone());
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! { biased; () = server.stopping.cancelled() => {}, () = serve => {} }
    drop(listener);
    let drain = async { while connections.tasks.join_next().await.is_some() {} };
    if tokio::time::timeout(Duration::from_secs(settings.drain_seconds.into()), drain)
        .await
        .is_err()
    {
        tracing::warn!("some requests did not end in time, and are cut off");
    }
}

impl Connections {
    fn start(&mut self, server: &Server, stream: TcpStream, router: Router) {
        let patience = server.settings().client_timeout_seconds;
        let _ = stream.set_nodelay(true);
        // The kernel ends a connection whose client has stopped reading.
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, patience.saturating_mul(1000));

        let activity = Arc::new(Mutex::new(Activity::Keyless { opened: Instant::now() }));
        let client = Arc::new(Client {
            host: server.host.clone(),
            router: TowerToHyperService::new(router),
            activity: activity.clone(),
            has_asked: AtomicBool::new(false),
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(Duration::from_secs(patience.into()))
            .max_buf_size(BUFFER)
            .serve_connection(
                TokioIo::new(stream),
                service_fn(move |request| client.clone().serve(request)),
            );
        let closing = server.stopping.child_token();
        let told_to_close = closing.clone();
        let task = self.tasks.spawn(async move {
            let mut connection = pin!(connection);
            if told_to_close.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
        self.open.insert(task.id(), Connection { activity, closing, task });
    }

    /// Returns once fewer than `limit` are open.
    async fn make_room(&mut self, limit: usize) {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.forget(ended);
            }
            if self.open.len() < limit {
                return;
            }
            self.shed();
            let next = self.tasks.join_next_with_id();
            if let Ok(Some(ended)) = tokio::time::timeout(Duration::from_millis(5), next).await {
                self.forget(ended);
            }
        }
    }

    fn forget(&mut self, ended: Result<(Id, ()), JoinError>) {
        self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }

    /// Closes the oldest connection with no key. If all have one, it closes the one that has been idle longest.
    fn shed(&self) {
        let candidates = self.open.values().filter_map(|connection| {
            let rank = match *connection.activity.lock() {
                Activity::Keyless { opened } => (false, opened),
                Activity::Idle { since } if !connection.closing.is_cancelled() => (true, since),
                _ => return None,
            };
            Some((rank, connection))
        });
        match candidates.min_by_key(|(rank, _)| *rank) {
            Some(((false, opened), keyless)) if opened.elapsed() >= TIME_TO_SHOW_KEY => {
                keyless.task.abort()
            }
            Some(((true, since), idle)) if since.elapsed() >= IDLE_AFTER => idle.closing.cancel(),
            _ => {}
        }
    }
}

/// Serves one connection's requests, and keeps its [`Activity`] up to date.
struct Client {
    host: Host,
    router: TowerToHyperService<Router>,
    activity: Arc<Mutex<Activity>>,
    has_asked: AtomicBool,
}

impl Client {
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        let (head, body) = request.into_parts();
        let before = *self.activity.lock();
        if let Activity::Keyless { .. } = before {
            // Only once, or a stream of bad keys would keep the connection from being closed.
            if !self.has_asked.swap(true, Ordering::Relaxed) {
                *self.activity.lock() = Activity::Busy;
            }
            if !self.has_key(&head).await {
                *self.activity.lock() = before;
                return self.router.call(Request::from_parts(head, body)).await;
            }
        }
        *self.activity.lock() = Activity::Busy;
        let response = self.router.call(Request::from_parts(head, body)).await;
        *self.activity.lock() = Activity::Idle { since: Instant::now() };
        response
    }

    async fn has_key(&self, head: &Parts) -> bool {
        let Ok(key) = credential(head) else { return false };
        self.host.authenticate(key).await.is_ok()
    }
}
