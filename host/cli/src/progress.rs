//! Showing that a long step is under way.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// From when it has lasted a moment until it is dropped: a spinner at a terminal, and elsewhere a line now and then.
pub struct Progress(Option<(Sender<()>, JoinHandle<()>)>);

impl Progress {
    pub fn start(what: &'static str) -> Self {
        let ((running, ended), start) = (channel(), Instant::now());
        let show = move || {
            let goes_on = |pause| {
                ended.recv_timeout(Duration::from_millis(pause)) == Err(RecvTimeoutError::Timeout)
            };
            if !goes_on(1500) {
                return;
            }
            let style = ProgressStyle::with_template("{spinner} {msg}… {elapsed}")
                .unwrap_or(ProgressStyle::default_spinner());
            let spinner = ProgressBar::new_spinner()
                .with_style(style)
                .with_message(what)
                .with_elapsed(start.elapsed());
            while {
                spinner.tick();
                if spinner.is_hidden() {
                    eprintln!("{what}… {}s", start.elapsed().as_secs());
                }
                goes_on(if spinner.is_hidden() { 15_000 } else { 100 })
            } {}
            spinner.finish_and_clear();
        };
        Self(Some((running, std::thread::spawn(show))))
    }

    pub async fn during<T>(what: &'static str, work: impl Future<Output = T>) -> T {
        let _progress = Self::start(what);
        work.await
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}
