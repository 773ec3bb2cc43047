//! Who is running a job.
//!
//! A worker holds a job under a lease, which it renews. Each lease has a token of its own, and every
//! write for the job checks that token in its transaction, so a worker that was thought dead can
//! change nothing.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use sqlx::AssertSqlSafe;
use tokio::sync::OnceCell;

use super::setbacks::Problem;
use super::slots::Slot;
use super::{Agenda, Job, Order, Slots};
use crate::catalog::EDITS;
use crate::id::new_id;
use crate::store::{Home, Row, Tx, private_folder, sql};
use crate::{Error, Result, text};

/// This process, to others.
///
/// It keeps a file in the home folder locked. Whoever can take that lock knows that the process has
/// died, and need not wait for its leases to run out.
pub(super) struct Node {
    id: String,
    folder: PathBuf,
    presence: OnceCell<File>,
    /// The number of the last edit that the caches are known to reflect.
    edits_seen: AtomicI64,
}

impl Node {
    pub fn new(home: &Home) -> Self {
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
        let touch = sql("UPDATE jobs SET failures = failures WHERE id = $1 AND fence = $2");
        let held =
            touch.bind(self.job.as_str()).bind(self.token.as_str()).run(&mut **tx).await? == 1;
        if held { Ok(()) } else { Err(self.lost()) }
    }

    fn lost(&self) -> Error {
        err!(Cancelled, "{} was cancelled, or another worker has taken it over", self.job)
            .with("lease_lost", true)
    }

    pub fn is_loss(error: &Error) -> bool {
        error.details().contains_key("lease_lost")
    }
}

/// A job that this process is to run.
pub(crate) struct Leased {
    pub lease: Lease,
    pub job: Job,
    /// Absent for a session's step.
    pub order: Option<Order>,
    pub origin: Option<String>,
    /// The requests that it has made so far.
    pub approvals: Vec<String>,
    /// How many times in a row it has waited for a guard.
    pub(super) holds: u64,
    /// Whether its last run ended with its worker.
    pub(super) was_cut_off: bool,
    /// Absent for a step that runs at its user's request.
    _slot: Option<Slot>,
}

const RETURNING: &str = "RETURNING *, (SELECT value FROM counters WHERE name = $4) AS edits";

impl Agenda {
    pub(super) fn lease_time(&self) -> Duration {
        Duration::from_secs(self.catalog.settings.background.lease_seconds.into())
    }

    /// `statement` gets the node, a new token and the lease's end as `$1` to `$3`, and may go on from `$5`.
    async fn leasing(&self, statement: &str) -> Result<crate::store::Sql> {
        let statement = sql(AssertSqlSafe(format!("{statement} {RETURNING}")));
        Ok(statement
            .bind(self.node.announce().await?)
            .bind(new_id("lease"))
            .bind(self.catalog.clock.after(self.lease_time()))
            .bind(EDITS))
    }

    fn read_leased(&self, row: &Row) -> Result<Leased> {
        let problem: Option<Problem> = self.catalog.vault.open_column(row, "sealed_problem")?;
        Ok(Leased {
            lease: Lease {
                job: row.get("id")?,
                token: row.get("fence")?,
                edits: row.get::<Option<i64>>("edits")?.unwrap_or_default(),
            },
            job: self.read_job(row)?,
            order: self.catalog.vault.open_column(row, "sealed")?,
            origin: row.get("origin")?,
            holds: problem.as_ref().map_or(0, |problem| problem.holds),
            approvals: problem.map(|problem| problem.approvals).unwrap_or_default(),
            was_cut_off: row.flag("cut_off")?,
            _slot: None,
        })
    }

    /// Takes as many jobs as `slots` has room for, of those that are due or whose lease has run out.
    pub async fn lease_due(&self, slots: &mut Slots) -> Result<Vec<Leased>> {
        loop {
            // An idle worker only reads.
            let chosen = slots.choose(&self.catalog).await?;
            if chosen.is_empty() {
                return Ok(Vec::new());
            }
            let taken = self.lease(chosen).await?;
            if !taken.is_empty() {
                return Ok(taken);
            }
            // Other workers were first to all of them, and there may be more behind.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// A job that is still `running` has lost its worker, which counts as a failure.
    async fn lease(&self, mut chosen: Vec<Slot>) -> Result<Vec<Leased>> {
        let store = &self.catalog.store;
        let update = format!(
            "UPDATE jobs SET failures = failures + CASE WHEN status = 'running' THEN 1 ELSE 0 END,
                cut_off = CASE WHEN status = 'running' THEN 1 ELSE cut_off END,
                status = 'running', node = $1, fence = $2, due_at = $3, waits_for = NULL
            WHERE id IN (SELECT id FROM jobs WHERE id IN ({}) AND due_at + 0 <= $5 {})",
            text::list((6..).take(chosen.len()).map(|n| format!("${n}"))),
            store.skip_locked(),
        );
        let update = self.leasing(&update).await?.bind(self.catalog.clock.millis());
        let update = chosen.iter().fold(update, |update, slot| update.bind(slot.job.as_str()));
        let mut tx = store.write().await?;
        let rows = update.rows(&mut *tx).await?;
        tx.commit().await?;
        let mut taken = Vec::new();
        for row in &rows {
            let id: String = row.get("id")?;
            let slot =
                chosen.iter().position(|slot| slot.job == id).map(|at| chosen.swap_remove(at));
            match self.read_leased(row) {
                Ok(leased) => taken.push(Leased { _slot: slot, ..leased }),
                Err(error) => self.set_aside_job(&id, &error).await?,
            }
        }
        Ok(taken)
    }

    /// Makes a stored session's job and takes it, or takes the one that is there unless it is running or dead.
    pub async fn lease_step(&self, tx: &mut Tx, session: &str) -> Result<Option<Leased>> {
        let upsert = "INSERT INTO jobs (id, skill, user_id, org, group_id, conversation, status, failures, node, fence, due_at)
            SELECT id, skill, user_id, org, group_id, conversation, 'running', 0, $1, $2, $3 FROM sessions WHERE id = $5
            ON CONFLICT (id) DO UPDATE SET status = 'running', node = $1, fence = $2, due_at = $3, waits_for = NULL
            WHERE jobs.status IN ('queued', 'waiting')";
        let row = self.leasing(upsert).await?.bind(session).optional(&mut **tx).await?;
        row.map(|row| self.read_leased(&row)).transpose()
    }

    /// Clears a session's job for its next step, which is this worker's unless it is to wait `until` later.
    pub async fn next_step(
        &self,
        tx: &mut Tx,
        leased: &mut Leased,
        until: Option<i64>,
    ) -> Result<()> {
        (leased.job.failures, leased.job.problem, leased.approvals) = Default::default();
        (leased.holds, leased.was_cut_off) = Default::default();
        let id = leased.job.id.as_str();
        sql("UPDATE jobs SET failures = 0, cut_off = 0, sealed_problem = NULL WHERE id = $1")
            .bind(id)
            .run(&mut **tx)
            .await?;
        if let Some(until) = until {
            let release = sql(
                "UPDATE jobs SET status = 'queued', node = NULL, fence = NULL, due_at = $2 WHERE id = $1",
            );
            release.bind(id).bind(until).run(&mut **tx).await?;
        }
        super::journal::clear(tx, id).await
    }

    /// Does `work` with caches as new as the lease, and renews that meanwhile. If it is lost, `work` is dropped.
    pub async fn while_leased<T>(
        &self,
        lease: &Lease,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.node.edits_seen.load(Ordering::Acquire) < lease.edits {
            self.catalog.catch_up().await?;
            self.node.edits_seen.fetch_max(lease.edits, Ordering::Release);
        }
        let renew = async {
            loop {
                // Often enough that a cancelled job stops soon, too.
                tokio::time::sleep((self.lease_time() / 3).min(Duration::from_secs(2))).await;
                let update = sql("UPDATE jobs SET due_at = $3 WHERE id = $1 AND fence = $2")
                    .bind(lease.job.as_str())
                    .bind(lease.token.as_str());
                match self
                    .catalog
                    .store
                    .execute(update.bind(self.catalog.clock.after(self.lease_time())))
                    .await
                {
                    Ok(0) => return Err(lease.lost()),
                    Ok(_) => {}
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
                self.free_jobs_of(&name, "UPDATE jobs SET node = NULL, fence = NULL, due_at = $2 WHERE node = $1 AND due_at IS NOT NULL").await?;
            }
        }
        Ok(())
    }

    /// For a host that is closing.
    pub async fn leave(&self) -> Result<()> {
        if self.node.presence.initialized() {
            self.free_jobs_of(&self.node.id, "UPDATE jobs SET status = 'queued', node = NULL, fence = NULL, due_at = $2 WHERE node = $1 AND due_at IS NOT NULL").await
        } else {
            Ok(())
        }
    }

    async fn free_jobs_of(&self, node: &str, update: &'static str) -> Result<()> {
        self.catalog
            .store
            .execute(sql(update).bind(node).bind(self.catalog.clock.millis()))
            .await?;
        // Another process may be doing the same.
        let _ = std::fs::remove_file(self.node.folder.join(node));
        Ok(())
    }
}
