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
use super::{Agenda, Job, Order};
use crate::catalog::EDITS;
use crate::id::new_id;
use crate::store::{Home, Row, Tx, Vault, private_folder, sql};
use crate::{Error, Result, SkillId};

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
}

const RETURNING: &str = "RETURNING *, (SELECT value FROM counters WHERE name = $4) AS edits";

impl Agenda {
    fn lease_time(&self) -> Duration {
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
            approvals: problem.map(|problem| problem.approvals).unwrap_or_default(),
        })
    }

    /// Takes up to `count` jobs that are due or whose lease has run out, the oldest first.
    pub async fn lease_due(&self, count: usize) -> Result<Vec<Leased>> {
        let (store, now) = (&self.catalog.store, self.catalog.clock.millis());
        // An idle worker only reads.
        if count == 0
            || sql("SELECT 1 FROM jobs WHERE due_at <= $1 LIMIT 1")
                .bind(now)
                .optional(&store.pool)
                .await?
                .is_none()
        {
            return Ok(Vec::new());
        }
        let update = format!(
            "WITH taken AS MATERIALIZED (SELECT id FROM jobs WHERE due_at <= $5 ORDER BY due_at LIMIT $6 {})
            UPDATE jobs SET status = 'running', node = $1, fence = $2, due_at = $3, waits_for = NULL WHERE id IN (SELECT id FROM taken)",
            store.skip_locked()
        );
        let update = self.leasing(&update).await?.bind(now).number(count);
        let mut tx = store.write().await?;
        let rows = update.rows(&mut *tx).await?;
        tx.commit().await?;
        let mut taken = Vec::new();
        for row in &rows {
            match self.read_leased(row) {
                Ok(leased) => taken.push(leased),
                Err(error) if Vault::is_damage(&error) => {
                    self.set_aside_job(&row.get::<String>("id")?, &error).await?;
                }
                Err(error) => tracing::error!(%error, "cannot read a job"),
            }
        }
        Ok(taken)
    }

    /// Makes a session's job and takes it, or takes the one that is there unless it is running or dead.
    pub async fn lease_step(
        &self,
        tx: &mut Tx,
        session: &str,
        skill: &SkillId,
        user: &str,
    ) -> Result<Option<Leased>> {
        let upsert = "INSERT INTO jobs (id, skill, user_id, status, failures, node, fence, due_at) VALUES ($5, $6, $7, 'running', 0, $1, $2, $3)
            ON CONFLICT (id) DO UPDATE SET status = 'running', node = $1, fence = $2, due_at = $3, waits_for = NULL
            WHERE jobs.status IN ('queued', 'waiting')";
        let row = self
            .leasing(upsert)
            .await?
            .bind(session)
            .text(skill)
            .bind(user)
            .optional(&mut **tx)
            .await?;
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
        let id = leased.job.id.as_str();
        sql("UPDATE jobs SET failures = 0, sealed_problem = NULL WHERE id = $1")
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

    /// Frees the jobs of processes that used this home folder and have died.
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
                self.free_jobs_of(&name).await?;
            }
        }
        Ok(())
    }

    /// For a host that is closing.
    pub async fn leave(&self) -> Result<()> {
        if self.node.presence.initialized() {
            self.free_jobs_of(&self.node.id).await
        } else {
            Ok(())
        }
    }

    async fn free_jobs_of(&self, node: &str) -> Result<()> {
        let update = sql(
            "UPDATE jobs SET status = 'queued', node = NULL, fence = NULL, due_at = $2 WHERE node = $1 AND due_at IS NOT NULL",
        );
        self.catalog.store.execute(update.bind(node).bind(self.catalog.clock.millis())).await?;
        // Another process may be doing the same.
        let _ = std::fs::remove_file(self.node.folder.join(node));
        Ok(())
    }
}
