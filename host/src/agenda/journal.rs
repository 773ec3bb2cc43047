//! The record of a step's or a job's host calls, from which a second run is answered.
//!
//! An entry is matched by its position and by a hash of its request. Reads stay in memory until just
//! before the next effect: if the process dies sooner, nothing outside has depended on them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use semver::Version;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Lease, Retry};
use crate::catalog::Catalog;
use crate::error::OrInternal;
use crate::sandbox::Tape;
use crate::settings::MIB;
use crate::store::{Tx, random, sql};
use crate::{Digest, Error, Result};

const MAX_ENTRIES: i64 = 50_000;
const MAX_BYTES: usize = 64 * MIB;

/// What a host call does to the world.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing, or a write to the database that takes its entry along by [`Entry::store`].
    Local,
    /// It asks another service, and changes nothing there.
    Fetch,
    /// A change that does no harm if it is made twice.
    Repeatable,
    /// A change that must not be. If it is begun and its end is not on record, a person decides.
    Once,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    /// It changed nothing, so a retry may do it afresh.
    Read,
    Begun,
    Done,
    /// It was begun, and a person chose not to repeat it.
    Skipped,
}

display_as_serialized!(State);

#[derive(Clone)]
struct Line {
    seq: i64,
    state: State,
    request: [u8; 32],
    answer: Vec<u8>,
}

struct Book {
    catalog: Arc<Catalog>,
    lease: Lease,
    version: OnceLock<Version>,
    /// Names the step or the job.
    key: String,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    /// From earlier runs, by position.
    recorded: HashMap<String, Line>,
    unwritten: Vec<(String, Line)>,
    last_seq: i64,
    bytes: usize,
    /// Why the run must end, whatever the guest would make of it.
    halt: Option<Error>,
}

/// One instance's part of the journal.
#[derive(Clone)]
pub(crate) struct Journal {
    book: Arc<Book>,
    /// The position of the skill call that it is within, and a dot.
    prefix: String,
    next: Arc<AtomicU32>,
}

/// The place of one host call in the journal, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Entry(Option<Arc<Slot>>);

struct Slot {
    book: Arc<Book>,
    position: String,
    request: [u8; 32],
    recorded: Option<Line>,
    stored: AtomicBool,
    /// What to call it if a person must decide about it.
    name: OnceLock<String>,
}

impl Journal {
    /// `step` numbers a session's steps.
    pub async fn open(catalog: &Arc<Catalog>, lease: &Lease, step: u32) -> Result<Self> {
        let mut pages = Pages::default();
        for row in sql("SELECT * FROM journal WHERE job = $1")
            .bind(lease.job.as_str())
            .rows(&catalog.store.pool)
            .await?
        {
            let (position, seq): (String, i64) = (row.get("position")?, row.get("seq")?);
            let plain = catalog
                .vault
                .open_bytes(&format!("{}/{position}", lease.job), &row.get::<Vec<u8>>("sealed")?)?;
            let (request, answer) = plain
                .split_first_chunk()
                .ok_or_else(|| err!(Internal, "a journal entry is cut short"))?;
            (pages.last_seq, pages.bytes) = (pages.last_seq.max(seq), pages.bytes + answer.len());
            pages.recorded.insert(
                position,
                Line { seq, state: row.parse("state")?, request: *request, answer: answer.into() },
            );
        }
        let (catalog, lease, version, key) =
            (catalog.clone(), lease.clone(), OnceLock::new(), format!("{}/{step}", lease.job));
        Ok(Self {
            book: Arc::new(Book { catalog, lease, version, key, pages: pages.into() }),
            prefix: String::new(),
            next: Arc::default(),
        })
    }

    /// Names the version that runs the job. Once anything is written, no other does.
    pub fn pin(&self, version: &Version) {
        self.book.version.get_or_init(|| version.clone());
    }

    /// The same in every run of this step or job.
    pub fn effect_key(&self) -> String {
        format!("{}/{}", self.book.key, self.prefix)
    }

    /// Fails once the run must end.
    pub fn check(&self) -> Result<()> {
        self.book.pages.lock().halt.clone().map_or(Ok(()), Err)
    }

    /// Takes the next position. Fails if an earlier run made another request there.
    pub fn entry(&self, request: &impl Serialize) -> Result<Entry> {
        self.entry_at(self.reserve(), request)
    }

    /// The next position, for a request that is not yet whole.
    pub fn reserve(&self) -> String {
        format!("{}{}", self.prefix, self.next.fetch_add(1, Relaxed))
    }

    pub fn entry_at(&self, position: String, request: &impl Serialize) -> Result<Entry> {
        self.check()?;
        let request = *Digest::of(&postcard::to_stdvec(request).or_internal("journal")?).as_bytes();
        let recorded = self.book.pages.lock().recorded.remove(&position);
        if let Some(line) = recorded.as_ref().filter(|line| line.request != request) {
            let error = err!(
                Conflict,
                "when it was run again, the skill's host call {position} was not the one on record; `skillhost job retry {}` goes on from there, and may repeat what followed",
                self.book.lease.job
            );
            return Err(self.book.halt(error.with("journal", "mismatch").with("seq", line.seq)));
        }
        Ok(Entry(Some(Arc::new(Slot {
            book: self.book.clone(),
            position,
            request,
            recorded,
            stored: AtomicBool::new(false),
            name: OnceLock::new(),
        }))))
    }
}

impl Tape for Journal {
    fn now(&self) -> u64 {
        let now = || self.book.catalog.clock.now().as_nanosecond() as u64;
        // WASI's clocks cannot fail. The journal has halted, which ends the run before any effect.
        self.entry(&"wasi.now")
            .and_then(|entry| entry.observe(|| Ok(now())))
            .unwrap_or_else(|_| now())
    }

    fn seed(&self) -> [u8; 32] {
        self.entry(&"wasi.seed")
            .and_then(|entry| entry.observe(|| Ok(random())))
            .unwrap_or_else(|_| random())
    }
}

impl Entry {
    pub fn named(self, name: impl FnOnce() -> String) -> Self {
        if let Some(slot) = self.0.as_ref().filter(|slot| slot.recorded.is_some()) {
            slot.name.get_or_init(name);
        }
        self
    }

    /// The journal for a skill that this host call calls.
    pub fn within(&self) -> Option<Journal> {
        self.0.as_ref().map(|slot| Journal {
            book: slot.book.clone(),
            prefix: format!("{}.", slot.position),
            next: Arc::default(),
        })
    }

    /// The recorded answer, or else that of `read`.
    pub fn observe<T: Serialize + DeserializeOwned>(
        &self,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(slot) = &self.0 else { return read() };
        if let Some(line) = &slot.recorded {
            return decode(&line.answer);
        }
        let outcome = read();
        slot.note(State::Read, encode(outcome.as_ref())?)?;
        outcome
    }

    /// The recorded answer, or else that of `work`, which `took_effect` tells from a refusal by the other side.
    pub async fn answer<T: Serialize + DeserializeOwned>(
        self,
        effect: Effect,
        work: impl Future<Output = Result<T>>,
        took_effect: fn(&T) -> bool,
    ) -> Result<T> {
        let Some(slot) = &self.0 else { return work.await };
        let book = &slot.book;
        match slot.recorded.as_ref().map(|line| (line.state, &line.answer)) {
            Some((State::Read | State::Done, answer)) => return decode(answer),
            Some((State::Skipped, _)) => {
                return Err(Error::failure(
                    "outcome_unknown",
                    "this was cut off, and a person chose not to repeat it",
                    false,
                ));
            }
            Some((State::Begun, _)) => {
                let job = &book.lease.job;
                let error = err!(
                    Conflict,
                    "{} was cut off, and may have had its effect; check, then do it again with `skillhost job retry {job}`, or not with `--skip`",
                    slot.name.get().map_or("a host call", String::as_str)
                );
                return Err(book.halt(error.with("journal", "unknown_outcome")));
            }
            None => {}
        }
        if effect == Effect::Once {
            slot.note(State::Begun, Vec::new())?;
        }
        let changes = matches!(effect, Effect::Once | Effect::Repeatable);
        if changes {
            book.flush().await?;
        }
        let outcome = work.await;
        // A skill that this one called may have halted the run, and then its failure is no answer.
        book.pages.lock().halt.clone().map_or(Ok(()), Err)?;
        match (slot.stored.load(Relaxed), &outcome) {
            (true, Ok(_)) => {}
            // The commit failed, so what is on record is unknown.
            (true, Err(error)) => return Err(book.halt(error.clone())),
            // It stays begun, so that no retry sends it again unasked.
            (false, Err(error))
                if effect == Effect::Once && error.details().contains_key("may_have_happened") => {}
            (false, _) => {
                let done = changes && outcome.as_ref().is_ok_and(took_effect);
                slot.note(if done { State::Done } else { State::Read }, encode(outcome.as_ref())?)?;
                if effect != Effect::Local {
                    book.flush().await?;
                }
            }
        }
        outcome
    }

    /// Commits a write to the database together with its entry, so that both happen or neither.
    pub async fn store<T: Serialize>(&self, mut tx: Tx, answer: T) -> Result<T> {
        if let Some(slot) = &self.0 {
            slot.stored.store(true, Relaxed);
            slot.note(State::Done, encode(Ok(&answer))?)?;
            slot.book.write(&mut tx).await?;
        }
        tx.commit().await.map(|()| answer)
    }
}

impl Slot {
    fn note(&self, state: State, answer: Vec<u8>) -> Result<()> {
        let mut pages = self.book.pages.lock();
        (pages.last_seq, pages.bytes) = (pages.last_seq + 1, pages.bytes + answer.len());
        if pages.last_seq > MAX_ENTRIES || pages.bytes > MAX_BYTES {
            let error = err!(
                TooLarge,
                "one step or job may make {MAX_ENTRIES} host calls with {MAX_BYTES} bytes of answers at most"
            );
            return Err(pages.halt.get_or_insert(error).clone());
        }
        let line = Line { seq: pages.last_seq, state, request: self.request, answer };
        pages.unwritten.push((self.position.clone(), line));
        Ok(())
    }
}

impl Book {
    fn halt(&self, error: Error) -> Error {
        self.pages.lock().halt.get_or_insert(error).clone()
    }

    /// In a task of its own: it takes the lines of all requests in flight, and the guest may drop the one that asked.
    async fn flush(self: &Arc<Self>) -> Result<()> {
        let book = self.clone();
        let flush = async move {
            let write = async {
                let mut tx = book.catalog.store.write().await?;
                book.write(&mut tx).await?;
                tx.commit().await
            };
            write.await.map_err(|error| book.halt(error))
        };
        tokio::spawn(flush).await.or_internal("journal")?
    }

    async fn write(&self, tx: &mut Tx) -> Result<()> {
        let job = self.lease.job.as_str();
        self.lease.fence(tx).await?;
        sql("UPDATE jobs SET version = $2 WHERE id = $1 AND version IS NULL")
            .bind(job)
            .optional_text(self.version.get())
            .run(&mut **tx)
            .await?;
        let lines = std::mem::take(&mut self.pages.lock().unwritten);
        for (position, line) in lines {
            let sealed = self.catalog.vault.seal_bytes(
                &format!("{job}/{position}"),
                &[&line.request[..], &line.answer].concat(),
            )?;
            let upsert = "INSERT INTO journal (job, position, seq, state, sealed) VALUES ($1, $2, $3, $4, $5)
                ON CONFLICT (job, position) DO UPDATE SET seq = $3, state = $4, sealed = $5";
            sql(upsert)
                .bind(job)
                .bind(position)
                .bind(line.seq)
                .text(line.state)
                .bind(sealed)
                .run(&mut **tx)
                .await?;
        }
        Ok(())
    }
}

/// An error's details are free-form, which only JSON can hold.
fn encode<T: Serialize>(outcome: Result<&T, &Error>) -> Result<Vec<u8>> {
    postcard::to_stdvec(&outcome.map_err(|error| serde_json::json!(error).to_string()))
        .or_internal("journal")
}

fn decode<T: DeserializeOwned>(answer: &[u8]) -> Result<T> {
    match postcard::from_bytes::<Result<T, String>>(answer).or_internal("journal")? {
        Ok(value) => Ok(value),
        Err(json) => Err(serde_json::from_str(&json).or_internal("journal")?),
    }
}

pub(super) fn needs_a_person(error: &Error) -> bool {
    error.details().contains_key("journal")
}

pub(super) async fn clear(tx: &mut Tx, job: &str) -> Result<()> {
    sql("DELETE FROM journal WHERE job = $1").bind(job).run(&mut **tx).await.map(drop)
}

/// Forgets what followed the last effect, so that a retry meets the world anew instead of the same
/// failure. With nothing left, any version may run the job.
pub(super) async fn trim(tx: &mut Tx, job: &str) -> Result<()> {
    for statement in [
        "DELETE FROM journal WHERE job = $1 AND seq > (SELECT COALESCE(MAX(seq), 0) FROM journal WHERE job = $1 AND state <> 'read')",
        "UPDATE jobs SET version = NULL WHERE id = $1 AND NOT EXISTS (SELECT 1 FROM journal WHERE job = $1)",
    ] {
        sql(statement).bind(job).run(&mut **tx).await?;
    }
    Ok(())
}

/// Carries out a person's decision about a dead job.
pub(super) async fn settle(
    tx: &mut Tx,
    job: &str,
    retry: Retry,
    problem: Option<&Error>,
) -> Result<()> {
    if let Some(seq) =
        problem.filter(|error| needs_a_person(error)).and_then(|error| error.detail::<i64>("seq"))
    {
        sql("DELETE FROM journal WHERE job = $1 AND seq >= $2")
            .bind(job)
            .bind(seq)
            .run(&mut **tx)
            .await?;
    }
    let statement = match retry {
        Retry::Repeat => "DELETE FROM journal WHERE job = $1 AND state = 'begun'",
        Retry::Skip => "UPDATE journal SET state = 'skipped' WHERE job = $1 AND state = 'begun'",
    };
    let settled = sql(statement).bind(job).run(&mut **tx).await?;
    ensure!(
        settled > 0 || retry == Retry::Repeat,
        InvalidInput,
        "the job {job} has no effect of unknown outcome to skip"
    );
    trim(tx, job).await
}
