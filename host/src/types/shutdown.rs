//! Closing a host: refusing new work, and waiting for what is under way.

use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::error::{Cause, OrInternal, Result};

#[derive(Clone)]
pub(crate) struct Shutdown {
    tracker: TaskTracker,
    /// The embedder's, on which the host's own tasks run.
    pub runtime: Handle,
}

impl Shutdown {
    pub fn new() -> Self {
        Self { tracker: TaskTracker::new(), runtime: Handle::current() }
    }

    pub fn require_open(&self) -> Result<()> {
        match self.tracker.is_closed() {
            true => Err(err!(Unavailable, "the host is shutting down").because(Cause::Closing)),
            false => Ok(()),
        }
    }

    /// Keeps [`close`](Self::close) waiting until the result is dropped.
    pub fn hold_open(&self) -> TaskTrackerToken {
        self.tracker.token()
    }

    /// Does `work` even if the returned future is dropped, and before the host closes.
    pub fn finish<T: Send + 'static, W: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + use<T, W> {
        let task = self.tracker.spawn_on(super::trace::carried(work), &self.runtime);
        async move { task.await.or_internal("a task of the host failed")? }
    }

    /// The same for new work, which is refused if the host is closing.
    pub async fn start<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let _open = self.hold_open();
        self.require_open()?;
        self.finish(work).await
    }

    pub async fn close(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}
