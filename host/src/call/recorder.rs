//! Writing run records in batches. When the database falls behind, callers wait. When it takes none, new calls are
//! refused, and the records in hand are kept until it does.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use sqlx::AssertSqlSafe;
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::{RunStatus, Trigger};
use crate::agenda::note_activity;
use crate::catalog::Release;
use crate::store::{Sql, Store, Tx, sql};
use crate::{Caller, Error, ErrorCode, Result, RunId, Scene, SkillId, text};

/// The longest that a record waits in memory, and so the most that a crash can lose.
const WINDOW: Duration = Duration::from_millis(100);
const CAPACITY: usize = 32_768;
/// A user who stays active is noted this often.
const ACTIVITY_MS: i64 = 10_000;
const BATCH: usize = 8192;
const ROWS_PER_STATEMENT: usize = 64;
const COLUMNS: &str = "id, skill, version, tool, user_id, caller, parent, cause, status, error_code, started_at, latency_us, fuel, tokens, origins, reason";

/// A run in the form that is cheapest to make. It holds no input or output.
pub(super) struct Record {
    pub id: RunId,
    pub skill: SkillId,
    pub release: Option<Arc<Release>>,
    pub tool: Option<usize>,
    pub step: Option<String>,
    pub caller: Arc<Caller>,
    pub parent: Option<RunId>,
    pub trigger: Trigger,
    pub status: RunStatus,
    pub error_code: Option<ErrorCode>,
    pub started_at: i64,
    pub latency_us: u64,
    pub fuel: u64,
    pub tokens: u64,
    pub origins: Vec<String>,
    pub reason: Option<String>,
}

impl Record {
    /// Of a call that has not run.
    pub fn new(
        skill: &SkillId,
        caller: Arc<Caller>,
        parent: Option<RunId>,
        trigger: Trigger,
        started_at: i64,
    ) -> Self {
        let (release, tool, error_code, latency_us, fuel, tokens, origins, reason) =
            Default::default();
        let (id, skill, status) = (RunId::new(), skill.clone(), RunStatus::Skipped);
        Self {
            id,
            skill,
            release,
            tool,
            step: None,
            caller,
            parent,
            trigger,
            status,
            error_code,
            started_at,
            latency_us,
            fuel,
            tokens,
            origins,
            reason,
        }
    }

    fn bind(&self, insert: Sql) -> Sql {
        let (release, caller) = (self.release.as_ref(), &self.caller);
        // The user has a column of their own, and the rest is mostly empty.
        let rest = Caller { user: None, tz: None, locale: None, ..(**caller).clone() };
        insert
            .text(self.id)
            .bind(self.skill.as_str())
            .optional_text(release.map(|release| release.version()))
            .bind(
                release
                    .zip(self.tool)
                    .map(|(release, tool)| release.manifest.tools[tool].name.as_str())
                    .or(self.step.as_deref()),
            )
            .bind(caller.user.as_deref())
            .bind(serde_json::to_string(&rest).unwrap_or_default())
            .optional_text(self.parent)
            .text(self.trigger)
            .text(self.status)
            .optional_text(self.error_code)
            .bind(self.started_at)
            .number(self.latency_us)
            .number(self.fuel)
            .number(self.tokens)
            .optional_text((!self.origins.is_empty()).then(|| self.origins.join(" ")))
            // PostgreSQL would refuse the whole batch, at every try.
            .bind(self.reason.as_ref().map(|reason| reason.replace('\0', "")))
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are records")]
enum Message {
    Record(Record),
    /// A user was active at this time.
    Seen(Caller, i64),
    Flush(oneshot::Sender<Result<()>>),
}

pub(crate) struct Recorder {
    records: Queue,
    /// Apart from the records, as another node may hold a user's row locked.
    activity: Queue,
    /// When each organization's user was last noted as active, by a hash that spares a call two copies.
    noted: quick_cache::sync::Cache<u64, i64>,
    hasher: RandomState,
}

impl Recorder {
    /// The task ends once the recorder is dropped and all is written.
    pub(super) fn start(store: Store) -> Self {
        Self {
            records: Queue::start(store.clone()),
            activity: Queue::start(store),
            noted: quick_cache::sync::Cache::new(100_000),
            hasher: RandomState::new(),
        }
    }

    /// Fails while records cannot be written.
    pub fn check(&self) -> Result<()> {
        match &*self.records.writer.fault.borrow() {
            None => Ok(()),
            Some(fault) if fault.code() == ErrorCode::Busy => Err(fault.clone()),
            Some(_) => {
                Err(err!(Busy, "this node cannot record calls, and serves none until it can")
                    .with("retryable", true))
            }
        }
    }

    /// Notes that a user is active in a chat. With a full queue, their next message does.
    pub fn seen(&self, caller: &Caller, now: i64) {
        let Some(user) = caller.user.as_ref().filter(|_| caller.scene != Some(Scene::Background))
        else {
            return;
        };
        let who = self.hasher.hash_one((user, &caller.org));
        if self.noted.get(&who).is_none_or(|noted| now - noted >= ACTIVITY_MS)
            && self.activity.messages.try_send(Message::Seen(caller.clone(), now)).is_ok()
        {
            self.noted.insert(who, now);
        }
    }

    /// Gives the record back if the queue is full.
    pub(super) fn try_queue(&self, record: Record) -> Result<(), Box<Record>> {
        let Ok(slot) = self.records.messages.try_reserve() else { return Err(Box::new(record)) };
        slot.send(Message::Record(record));
        Ok(())
    }

    /// Waits for room, but not for a database that has failed.
    pub(super) async fn queue(&self, record: Record) {
        let Queue { messages, writer } = &self.records;
        let mut fault = writer.fault.subscribe();
        writer.hurry.notify_one();
        let slot = tokio::select! {
            biased;
            slot = messages.reserve() => slot.ok(),
            _ = fault.wait_for(Option::is_some) => None,
        };
        match slot {
            Some(slot) => slot.send(Message::Record(record)),
            // Selection goes on meanwhile, so these would pile up without end.
            None if record.status == RunStatus::Selected => {}
            None => {
                let messages = messages.clone();
                tokio::spawn(async move { messages.send(Message::Record(record)).await.is_ok() });
            }
        }
    }

    pub(super) async fn insert(&self, tx: &mut Tx, records: &[Record]) -> Result<()> {
        self.records.writer.insert(tx, records).await
    }

    /// Returns once all that was queued before is written.
    pub async fn flush(&self) -> Result<()> {
        tokio::try_join!(self.records.flush(), self.activity.flush()).map(drop)
    }
}

struct Queue {
    messages: mpsc::Sender<Message>,
    writer: Arc<Writer>,
}

impl Queue {
    fn start(store: Store) -> Self {
        let (messages, receiver) = mpsc::channel(CAPACITY);
        let writer = Arc::new(Writer {
            many: statement(&store, ROWS_PER_STATEMENT),
            one: statement(&store, 1),
            store,
            hurry: Notify::new(),
            fault: watch::Sender::new(None),
        });
        tokio::spawn(writer.clone().run(receiver));
        Self { messages, writer }
    }

    /// Fails at the next write that does, since nothing behind that one is reached.
    async fn flush(&self) -> Result<()> {
        let ((done, written), mut fault) = (oneshot::channel(), self.writer.fault.subscribe());
        let flush = async {
            let _ = self.messages.send(Message::Flush(done)).await;
            self.writer.hurry.notify_one();
            written.await.unwrap_or_else(|_| {
                Err(err!(Internal, "the runtime that the host was opened on has stopped"))
            })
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

fn statement(store: &Store, rows: usize) -> Arc<str> {
    let width = COLUMNS.split(',').count();
    // SQLite looks a `$n` up among all the others, each time it is bound.
    let mark = |n: usize| if store.is_sqlite() { "?".into() } else { format!("${}", n + 1) };
    let values = text::list(
        (0..rows).map(|row| format!("({})", text::list((row * width..).take(width).map(mark)))),
    );
    // A commit whose answer was lost is tried again.
    format!("INSERT INTO runs ({COLUMNS}) VALUES {values} ON CONFLICT DO NOTHING").into()
}

struct Writer {
    store: Store,
    many: Arc<str>,
    one: Arc<str>,
    hurry: Notify,
    /// Why the last write failed, if it did.
    fault: watch::Sender<Option<Error>>,
}

impl Writer {
    async fn run(self: Arc<Self>, mut messages: mpsc::Receiver<Message>) {
        let (mut received, mut records, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        // In order of user, so that two nodes lock their rows in the same order.
        let mut seen = BTreeMap::new();
        loop {
            // What is left from a failed write is tried again even if no more comes.
            let (room, is_idle) = (
                BATCH.saturating_sub(records.len() + seen.len()),
                records.is_empty() && seen.is_empty(),
            );
            if (is_idle || !messages.is_empty())
                && messages.recv_many(&mut received, room).await == 0
                && is_idle
            {
                return;
            }
            for message in received.drain(..) {
                match message {
                    Message::Record(record) => records.push(record),
                    Message::Seen(caller, at) => {
                        drop(seen.insert([caller.user.clone(), caller.org.clone()], (caller, at)))
                    }
                    Message::Flush(done) => waiting.push(done),
                }
            }
            let written = self.write(&records, &seen).await;
            self.fault.send_replace(written.clone().err());
            waiting.drain(..).for_each(|done| drop(done.send(written.clone())));
            if !written.as_ref().is_err_and(Error::is_retryable) {
                seen.clear();
            }
            match written {
                Ok(()) => records.clear(),
                Err(error) if messages.is_closed() => {
                    return tracing::error!(%error, "run records are lost");
                }
                Err(error) => tracing::error!(%error, "cannot write run records yet"),
            }
            if !records.is_empty() || !seen.is_empty() {
                tokio::time::sleep(10 * WINDOW).await;
            } else if messages.len() < BATCH {
                let _ = tokio::time::timeout(WINDOW, self.hurry.notified()).await;
            }
        }
    }

    async fn write(
        &self,
        records: &[Record],
        seen: &BTreeMap<[Option<String>; 2], (Caller, i64)>,
    ) -> Result<()> {
        if records.is_empty() && seen.is_empty() {
            return Ok(());
        }
        let mut tx = self.store.write().await?;
        self.insert(&mut tx, records).await?;
        for (caller, at) in seen.values() {
            note_activity(&mut tx, caller, *at).await?;
        }
        tx.commit().await
    }

    /// Two sizes of statement only, so that both stay prepared.
    async fn insert(&self, tx: &mut Tx, mut records: &[Record]) -> Result<()> {
        while !records.is_empty() {
            let (statement, count) = if records.len() >= ROWS_PER_STATEMENT {
                (&self.many, ROWS_PER_STATEMENT)
            } else {
                (&self.one, 1)
            };
            let (rows, rest) = records.split_at(count);
            rows.iter()
                .fold(sql(AssertSqlSafe(statement.clone())), |insert, record| record.bind(insert))
                .run(&mut **tx)
                .await?;
            records = rest;
        }
        Ok(())
    }
}
