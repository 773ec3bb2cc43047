//! Who is running a job.
//!
//! A worker holds a job under a lease, which it renews. Each lease has a token of its own, and every
//! write for the job checks that token in its transaction, so a worker that was thought dead can
//! change nothing.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::OnceCell;

use super::job::{Job, JobSpec, Problem};
use super::queue::Queue;
use super::slots::{Slot, Slots};
use crate::catalog::ChangeLog;
use crate::config::Settings;
use crate::storage::jobs::{LeasedRow, NewLease};
use crate::storage::work::Stored;
use crate::storage::{self, Home, Storage, Tx, private_folder};
use crate::types::{Cause, Error, JobStatus, Result, new_id};

/// This process, to others.
///
/// It keeps a file in the home folder locked. Whoever can take that lock knows that the process has
/// died, and need not wait for its leases to run out.
struct Node {
    id: String,
    folder: PathBuf,
    presence: OnceCell<File>,
    /// The number of the last edit that the caches are known to reflect.
    edits_seen: AtomicI64,
}

impl Node {
    fn new(home: &Home) -> Self {
        Self {
            id: new_id("node"),
            folder: home.path("nodes"),
            presence: OnceCell::new(),
            edits_seen: AtomicI64::new(-1),
        }
    }

    async fn announce(&self) -> Result<&str> {
        let create = || async {
            private_folder(&self.folder)?;
            let lock = || {
                // Locked before it has its name, or it could be taken for a dead node's.
                let file = tempfile::NamedTempFile::new_in(&self.folder)?;
                file.as_file().lock()?;
                Ok(file.persist(self.folder.join(&self.id))?)
            };
            lock().map_err(|error| Error::file(&self.folder, error))
        };
        self.presence.get_or_try_init(create).await?;
        Ok(&self.id)
    }
}

#[derive(Clone)]
pub(crate) struct Lease {
    pub job: String,
    token: String,
    /// The number of the last edit before the job was taken.
    pub(super) edits: i64,
}

impl Lease {
    /// Fails unless the lease still holds, and keeps it so until `tx` ends.
    pub async fn fence(&self, tx: &mut Tx) -> Result<()> {
        if storage::jobs::holds_lease(tx, &self.job, &self.token).await? {
            Ok(())
        } else {
            Err(self.lost())
        }
    }

    fn lost(&self) -> Error {
        err!(Cancelled, "{} was cancelled, or another worker has taken it over", self.job)
            .because(Cause::LeaseLost)
    }

    pub fn is_loss(error: &Error) -> bool {
        error.cause() == Some(&Cause::LeaseLost)
    }
}

/// A job that this process is to run.
pub(crate) struct Leased {
    pub lease: Lease,
    pub job: Job,
    /// Absent for a session's step.
    pub spec: Option<JobSpec>,
    pub origin: Option<String>,
    /// The requests that it has made so far.
    pub approvals: Vec<String>,
    /// How many times in a row it has waited for a guard.
    pub(super) holds: u64,
    /// Whether an earlier run may have left a journal.
    pub(super) has_journal: bool,
    /// Whether its last run ended with its worker.
    pub(super) was_cut_off: bool,
    /// The bytes in the journals of its user's dead and waiting jobs of its skill.
    pub(super) held_journals: u64,
    /// Absent for a step that runs at its user's request.
    _slot: Option<Slot>,
}

pub(crate) struct Leases {
    storage: Storage,
    settings: Arc<Settings>,
    changes: Arc<ChangeLog>,
    queue: Arc<Queue>,
    node: Node,
}

impl Leases {
    pub(super) fn new(
        storage: Storage,
        settings: Arc<Settings>,
        changes: Arc<ChangeLog>,
        queue: Arc<Queue>,
        home: &Home,
    ) -> Self {
        Self { storage, settings, changes, queue, node: Node::new(home) }
    }

    fn end_of_lease(&self) -> i64 {
        self.storage.clock.after(self.settings.background.lease_time())
    }

    fn read(
        &self,
        LeasedRow { job: row, edits, journals }: LeasedRow,
        token: &str,
        slot: Option<Slot>,
    ) -> Result<Leased> {
        let spec: Option<JobSpec> =
            self.storage.vault.open_optional(&row.id, row.sealed.as_deref())?;
        let problem: Option<Problem> =
            self.storage.vault.open_optional(&row.id, row.sealed_problem.as_deref())?;
        Ok(Leased {
            job: Job::of(&row, spec.as_ref(), problem.as_ref()),
            lease: Lease { job: row.id, token: token.into(), edits: edits.unwrap_or_default() },
            spec,
            origin: row.origin,
            holds: problem.as_ref().map_or(0, |problem| problem.holds),
            approvals: problem.map(|problem| problem.approvals).unwrap_or_default(),
            was_cut_off: row.cut_off,
            has_journal: row.version.is_some(),
            held_journals: journals.map_or(0, i64::unsigned_abs),
            _slot: slot,
        })
    }

    /// Takes as many jobs as `slots` has room for, of those that are due or whose lease has run out.
    pub async fn take_due(&self, slots: &mut Slots) -> Result<Vec<Leased>> {
        loop {
            // An idle worker only reads.
            let chosen = slots.choose(&self.storage).await?;
            if chosen.is_empty() {
                return Ok(Vec::new());
            }
            let taken = self.take(chosen).await?;
            if !taken.is_empty() {
                return Ok(taken);
            }
            // Other workers were first to all of them, and there may be more behind.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    async fn take(&self, chosen: Vec<Slot>) -> Result<Vec<Leased>> {
        let (node, token) = (self.node.announce().await?, new_id("lease"));
        let ids: Vec<_> = chosen.iter().map(|slot| slot.id.as_str()).collect();
        let mut tx = self.storage.write().await?;
        let lease = NewLease { node, token: &token, until: self.end_of_lease() };
        let rows = storage::jobs::lease(&mut tx, &ids, &lease, self.storage.clock.millis()).await?;
        // A lease that a crash undoes is lost like any other, and a job passes the gate before any effect.
        tx.commit_unsynced().await?;
        let mut taken = Vec::new();
        for Stored { id, row } in rows {
            match row.and_then(|row| {
                self.read(row, &token, chosen.iter().find(|slot| slot.id == id).cloned())
            }) {
                Ok(leased) => taken.push(leased),
                Err(error) => self.queue.set_aside(&id, &error).await?,
            }
        }
        Ok(taken)
    }

    /// Makes a stored session's job and takes it, or takes the one that is there unless it is running or dead.
    pub async fn take_step(&self, tx: &mut Tx, session: &str) -> Result<Option<Leased>> {
        let token = new_id("lease");
        let lease = NewLease {
            node: self.node.announce().await?,
            token: &token,
            until: self.end_of_lease(),
        };
        storage::jobs::lease_step(tx, session, &lease)
            .await?
            .map(|row| self.read(row, &token, None))
            .transpose()
    }

    /// Clears a session's job for its next step, which is this worker's unless it is to wait `until` later.
    pub fn next_step(&self, tx: &mut Tx, leased: &mut Leased, until: Option<i64>) {
        let job = &mut leased.job;
        if job.failures > 0 || job.problem.is_some() || leased.was_cut_off {
            storage::jobs::clear_failures(tx, &job.id);
        }
        (job.failures, job.problem, leased.approvals, leased.holds, leased.was_cut_off) =
            Default::default();
        until.into_iter().for_each(|until| storage::jobs::postpone(tx, &job.id, until));
        storage::journal::clear(tx, &job.id);
        leased.has_journal = false;
    }

    /// Does `work` with caches as new as the lease, and renews that meanwhile. If it is lost, `work` is dropped.
    pub async fn while_leased<T>(
        &self,
        lease: &Lease,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.node.edits_seen.load(Ordering::Acquire) < lease.edits {
            self.changes.catch_up().await?;
            self.node.edits_seen.fetch_max(lease.edits, Ordering::Release);
        }
        let renew = async {
            loop {
                // Often enough that a cancelled job stops soon, too.
                tokio::time::sleep(
                    (self.settings.background.lease_time() / 3).min(Duration::from_secs(2)),
                )
                .await;
                match storage::jobs::renew_lease(
                    &self.storage,
                    &lease.job,
                    &lease.token,
                    self.end_of_lease(),
                )
                .await
                {
                    Ok(false) => return Err(lease.lost()),
                    Ok(true) => {}
                    Err(error) => tracing::warn!(%error, "cannot renew a lease"),
                }
            }
        };
        tokio::select! {
            biased;
            outcome = work => outcome,
            lost = renew => lost,
        }
    }

    /// Ends the leases of processes that used this home folder and have died.
    pub async fn take_over_from_departed(&self) -> Result<()> {
        for entry in std::fs::read_dir(&self.node.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_other = name.starts_with("node_") && name != self.node.id;
            if is_other
                && File::options()
                    .write(true)
                    .open(entry.path())
                    .is_ok_and(|file| file.try_lock().is_ok())
            {
                self.free_jobs_of(&name, JobStatus::Running).await?;
            }
        }
        Ok(())
    }

    /// For a host that is closing.
    pub async fn leave(&self) -> Result<()> {
        if self.node.presence.initialized() {
            self.free_jobs_of(&self.node.id, JobStatus::Queued).await
        } else {
            Ok(())
        }
    }

    async fn free_jobs_of(&self, node: &str, status: JobStatus) -> Result<()> {
        storage::jobs::free_node(&self.storage, node, status, self.storage.clock.millis()).await?;
        // Another process may be doing the same.
        let _ = std::fs::remove_file(self.node.folder.join(node));
        Ok(())
    }
}
