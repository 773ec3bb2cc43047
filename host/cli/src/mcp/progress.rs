//! A skill's progress reports as MCP's notifications.

use serde_json::json;
use skillhost::ProgressListener;
use skillhost::capability::ProgressReport;
use tokio::sync::mpsc::{Receiver, Sender, channel};

use super::{Context, typed};

pub struct Reports<'a> {
    context: &'a Context,
    /// Set if the request has a progress token.
    channel: Option<(Sender<ProgressReport>, Receiver<ProgressReport>)>,
    last: f64,
}

impl<'a> Reports<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            channel: context.meta.get_progress_token().map(|_| channel(1024)),
            last: -1.0,
        }
    }

    pub fn listener(&self) -> Option<ProgressListener> {
        let sender = self.channel.as_ref()?.0.clone();
        Some(ProgressListener::new(move |report| drop(sender.try_send(report))))
    }

    /// Runs `work`, and sends all its reports before it returns.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let Self { context, channel: Some((_, reports)), last } = self else { return work.await };
        let (done, is_done) = tokio::sync::oneshot::channel();
        let work = async {
            let outcome = work.await;
            let _ = done.send(());
            outcome
        };
        let forward = async {
            let mut is_done = is_done;
            while let Some(report) = tokio::select! { biased; report = reports.recv() => report, _ = &mut is_done => None }
            {
                // MCP's number must rise with each notification, whatever the skill says.
                *last = report.percent.map_or(0.0, f64::from).max(*last + 0.001);
                let total = report.percent.map(|_| last.max(100.0));
                let token = context.meta.get_progress_token();
                let notice = json!({"progressToken": token, "progress": *last, "total": total, "message": report.message});
                let _ = context.peer.notify_progress(typed(notice)).await;
            }
        };
        tokio::join!(work, forward).0
    }
}
