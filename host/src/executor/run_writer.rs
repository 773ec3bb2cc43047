//! Writing run records in batches. When the database falls behind, callers wait. When it takes none, new calls are
//! refused, and the records in hand are kept until it does.
//!
//! A call that has used a capability waits for its record. All that wait at the same time share one commit, which is
//! also their output gate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::record::RunRecord;
use crate::catalog::Release;
use crate::storage::run_totals::Tally;
use crate::storage::{self, Epoch, Storage};
use crate::types::{Caller, Error, ErrorCode, Result, RunIds, RunStatus, SkillId, Trigger};

/// The longest that a record waits in memory, and so the most that a crash can lose.
const WINDOW: Duration = Duration::from_millis(100);
/// The same for the totals.
const TOTALS_WINDOW: Duration = Duration::from_secs(10);
const CAPACITY: usize = 32_768;
/// How many records one transaction writes, so that other writers get their turn.
const BATCH: usize = 2048;

#[allow(clippy::large_enum_variant, reason = "nearly all are records")]
enum Message {
    Record(RunRecord),
    Flush(oneshot::Sender<Result<()>>),
}

/// A record whose call waits for it.
struct Urgent {
    record: RunRecord,
    committed: oneshot::Sender<Result<Epoch>>,
    _in_flight: TaskTrackerToken,
}

pub(crate) struct RunWriter {
    ids: RunIds,
    queue: Queue,
    awaited: mpsc::UnboundedSender<Urgent>,
}

impl RunWriter {
    /// Its tasks end once it is dropped and all is written.
    pub(super) fn start(storage: Storage) -> Self {
        let ((messages, queued), (awaited, to_commit)) =
            (mpsc::channel(CAPACITY), mpsc::unbounded_channel());
        let writer =
            Arc::new(Writer { storage, hurry: Notify::new(), fault: watch::Sender::new(None) });
        let queue = Queue { messages, writer: writer.clone() };
        tokio::spawn(writer.run(queued));
        tokio::spawn(queue.clone().commit_in_groups(to_commit));
        Self { ids: RunIds::new(), queue, awaited }
    }

    /// For a call that starts now.
    pub(super) fn new_record(
        &self,
        skill: &SkillId,
        caller: Arc<Caller>,
        trigger: Trigger,
    ) -> RunRecord {
        let now = self.queue.writer.storage.clock.millis();
        RunRecord::new(self.ids.next(now), skill, caller, trigger, now)
    }

    /// Fails while records cannot be written.
    pub(super) fn check(&self) -> Result<()> {
        match &*self.queue.writer.fault.borrow() {
            None => Ok(()),
            Some(fault) if fault.code() == ErrorCode::Busy => Err(fault.clone()),
            Some(_) => {
                Err(err!(Busy, "this node cannot record calls, and serves none until it can")
                    .retryable())
            }
        }
    }

    /// Queues a record. If there is no room, the result waits for some, but not for a database that has failed.
    pub(super) fn queue(&self, record: RunRecord) -> Option<impl Future<Output = ()> + use<>> {
        self.queue.push(record)
    }

    /// Commits a record, and returns the epoch in which that reached the disk. If that fails, it is queued.
    pub(super) async fn commit(
        &self,
        record: RunRecord,
        in_flight: TaskTrackerToken,
    ) -> Result<Epoch> {
        let (committed, outcome) = oneshot::channel();
        let _ = self.awaited.send(Urgent { record, committed, _in_flight: in_flight });
        outcome.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// With no release, it records the model's tokens for a plan, or for a message that got no skill.
    pub async fn record_selection(
        &self,
        release: Option<&Arc<Release>>,
        caller: &Caller,
        trigger: Trigger,
        reason: &str,
        tokens: u64,
        started: Instant,
    ) {
        let selector = || "skillhost/selector".parse().expect("the id is a constant");
        let skill = release.map_or_else(selector, |release| release.manifest.id.clone());
        let record = RunRecord {
            status: RunStatus::Selected,
            release: release.cloned(),
            reason: Some(reason.into()),
            tokens,
            latency_us: started.elapsed().as_micros() as u64,
            ..self.new_record(&skill, Arc::new(caller.clone()), trigger)
        };
        if let Some(room) = self.queue(record) {
            room.await;
        }
    }

    /// Returns once all that was queued before is written, with its totals. Fails at the next write that does, since
    /// nothing behind that one is reached.
    pub async fn flush(&self) -> Result<()> {
        let Queue { messages, writer } = &self.queue;
        let ((done, written), mut fault) = (oneshot::channel(), writer.fault.subscribe());
        let flush = async {
            let _ = messages.send(Message::Flush(done)).await;
            writer.hurry.notify_one();
            written.await.unwrap_or_else(|_| Err(stopped()))
        };
        let failure = async {
            loop {
                // The sender is in `self`, so this does not fail.
                let _ = fault.changed().await;
                if let Some(error) = fault.borrow_and_update().clone() {
                    return error;
                }
            }
        };
        tokio::select! { flushed = flush => flushed, error = failure => Err(error) }
    }
}

fn stopped() -> Error {
    err!(Internal, "the runtime that the host was opened on has stopped")
}

#[derive(Clone)]
struct Queue {
    messages: mpsc::Sender<Message>,
    writer: Arc<Writer>,
}

impl Queue {
    fn push(&self, record: RunRecord) -> Option<impl Future<Output = ()> + use<>> {
        if let Ok(room) = self.messages.try_reserve() {
            room.send(Message::Record(record));
            return None;
        }
        Some(Box::pin(self.clone().push_when_there_is_room(record)))
    }

    async fn push_when_there_is_room(self, record: RunRecord) {
        let mut fault = self.writer.fault.subscribe();
        self.writer.hurry.notify_one();
        let room = tokio::select! {
            biased;
            room = self.messages.clone().reserve_owned() => room.ok(),
            _ = fault.wait_for(Option::is_some) => None,
        };
        match room {
            Some(room) => drop(room.send(Message::Record(record))),
            // Selection goes on meanwhile, so these would pile up without end.
            None if record.status == RunStatus::Selected => {}
            None => drop(tokio::spawn(async move {
                self.messages.send(Message::Record(record)).await.is_ok()
            })),
        }
    }

    async fn commit_in_groups(self, mut awaited: mpsc::UnboundedReceiver<Urgent>) {
        let mut group = Vec::new();
        while awaited.recv_many(&mut group, BATCH).await > 0 {
            let commit = async {
                let mut tx = self.writer.storage.write().await?;
                // Those that came while it waited for its turn.
                group.extend(std::iter::from_fn(|| awaited.try_recv().ok()).take(BATCH));
                storage::runs::insert_all(
                    &mut tx,
                    &group.iter().map(|call| call.record.row()).collect::<Vec<_>>(),
                )
                .await?;
                let epoch = tx.epoch().await?;
                tx.commit().await.map(|()| epoch)
            };
            let outcome = commit.await;
            for Urgent { record, committed, _in_flight } in group.drain(..) {
                if let Some(room) = self.push(RunRecord { is_stored: outcome.is_ok(), ..record }) {
                    room.await;
                }
                let _ = committed.send(outcome.clone());
            }
        }
    }
}

struct Writer {
    storage: Storage,
    hurry: Notify,
    /// Why the last write failed, if it did.
    fault: watch::Sender<Option<Error>>,
}

impl Writer {
    async fn run(self: Arc<Self>, mut messages: mpsc::Receiver<Message>) {
        let (mut received, mut records, mut flushes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut tally, mut totals_due) = (Tally::default(), None);
        loop {
            // What is left from a failed write is tried again even if no more comes.
            if records.is_empty() || !messages.is_empty() {
                let receive =
                    messages.recv_many(&mut received, BATCH.saturating_sub(records.len()));
                match totals_due {
                    Some(due) => drop(tokio::time::timeout_at(due, receive).await),
                    None => drop(receive.await),
                }
            }
            let is_last = messages.is_closed() && messages.is_empty();
            for message in received.drain(..) {
                match message {
                    Message::Record(record) => {
                        tally.count(&record.row());
                        records.extend(Some(record).filter(|record| !record.is_stored));
                    }
                    Message::Flush(done) => flushes.push(done),
                }
            }
            let mut written = self.write(&records).await.map(|()| records.clear());
            self.fault.send_replace(written.clone().err());
            let now = tokio::time::Instant::now();
            if written.is_ok()
                && (is_last || !flushes.is_empty() || totals_due.is_some_and(|due| due <= now))
            {
                (written, totals_due) = (tally.store(&self.storage).await, None);
            }
            if !tally.is_empty() {
                totals_due.get_or_insert(now + TOTALS_WINDOW);
            }
            flushes.drain(..).for_each(|done| drop(done.send(written.clone())));
            match written {
                Ok(()) if is_last => return,
                Ok(()) if messages.len() < BATCH => {
                    drop(tokio::time::timeout(WINDOW, self.hurry.notified()).await)
                }
                Ok(()) => {}
                Err(error) if messages.is_closed() => {
                    return tracing::error!(%error, "run records are lost");
                }
                Err(error) => {
                    tracing::error!(%error, "cannot write run records yet");
                    tokio::time::sleep(10 * WINDOW).await;
                }
            }
        }
    }

    async fn write(&self, records: &[RunRecord]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut tx = self.storage.write_in_bulk().await?;
        storage::runs::insert_all(&mut tx, &records.iter().map(RunRecord::row).collect::<Vec<_>>())
            .await?;
        tx.commit().await
    }
}
