//! Noticing that a caller's skills have changed, once for all of its clients.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use skillhost::{Caller, Host};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Changes(Arc<Mutex<Weak<watch::Receiver<()>>>>);

impl Changes {
    /// Calls `tell` whenever this caller's skills have changed, until that fails. Others' changes go unmentioned.
    pub async fn follow<F: Future<Output = bool>>(
        &self,
        host: &Host,
        caller: &Arc<Caller>,
        tell: impl Fn() -> F,
    ) {
        let shared = self.share(host, caller);
        let mut changes = (*shared).clone();
        changes.mark_unchanged();
        while changes.changed().await.is_ok() && tell().await {}
    }

    /// The watching ends with the last to hold this.
    fn share(&self, host: &Host, caller: &Arc<Caller>) -> Arc<watch::Receiver<()>> {
        let mut current = self.0.lock();
        if let Some(shared) = current.upgrade() {
            return shared;
        }
        let ((sender, receiver), host, caller) = (watch::channel(()), host.clone(), caller.clone());
        tokio::spawn(async move {
            tokio::select! {
                () = watch_offers(&host, &caller, &sender) => {}
                () = sender.closed() => {}
            }
        });
        let shared = Arc::new(receiver);
        *current = Arc::downgrade(&shared);
        shared
    }
}

async fn watch_offers(host: &Host, caller: &Caller, changed: &watch::Sender<()>) {
    let (mut revision, mut known) = (None, None);
    loop {
        revision = Some(host.revision_after(revision).await);
        let offers = host.offers(caller, None, usize::MAX).await.unwrap_or_default();
        let now: Vec<_> =
            offers.into_iter().map(|offer| (offer.manifest.id, offer.manifest.version)).collect();
        if known.as_ref().is_some_and(|known| *known != now) {
            changed.send_replace(());
        }
        known = Some(now);
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
