//! What is to happen later: schedules, jobs with their journals, and the outbox.
//!
//! This module stores them and runs nothing, so that capabilities can write here while `background`
//! and `workflow`, which run skills, sit above the call path.

mod firing;
mod jobs;
mod journal;
mod leases;
mod outbox;

mod schedules;
mod setbacks;
mod users;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

pub use jobs::{Job, JobStatus};
pub(crate) use jobs::{Order, Overlap};
pub(crate) use journal::{Effect, Entry, Journal};
pub(crate) use leases::{Lease, Leased};
pub use outbox::{Notification, NotificationKind};

pub use schedules::{NewSchedule, Schedule};
pub use setbacks::Retry;
pub(crate) use setbacks::Setback;
use sqlx::AssertSqlSafe;
pub(crate) use users::{lock_user, note_activity};

use crate::catalog::{Actor, Catalog};
use crate::store::{Home, Row, Sql, Tx, Vault, sql};
use crate::{Error, Result, SkillId, text};

/// How many rows one transaction works through, so that other writers get their turn.
pub(crate) const BATCH: usize = 200;

pub(crate) struct Agenda {
    pub catalog: Arc<Catalog>,
    node: leases::Node,
    /// The time of the last look for what is due. Before the first, the clock may have shown any.
    pub looked_at: AtomicI64,
}

/// Which sessions, tasks, schedules, jobs or notifications to list, newest first.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Filter<S = ()> {
    /// Of this skill.
    pub skill: Option<SkillId>,
    /// Of this user.
    pub user: Option<String>,
    /// With this status or stage.
    pub status: Option<S>,
    /// Older than the one with this id, for the next page.
    pub before: Option<String>,
    /// At most this many; 100 by default.
    pub limit: Option<u32>,
}

impl<S> Default for Filter<S> {
    fn default() -> Self {
        Self { skill: None, user: None, status: None, before: None, limit: None }
    }
}

/// A table of things that have an id and a user.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub name: &'static str,
    /// What one row is called.
    pub noun: &'static str,
}

impl Table {
    /// Also for what is somebody else's, so that an id gives nothing away.
    pub fn missing(self, id: &str) -> Error {
        err!(NotFound, "there is no {} {:?}", self.noun, text::clip(id, 60))
    }

    fn by_id(self, statement: &str, actor: Option<&Actor>, id: &str) -> Result<Sql> {
        actor.map(Actor::check).transpose()?;
        crate::caller::check_id(id).map_err(|_| self.missing(id))?;
        let statement = statement
            .replace("{table}", self.name)
            .replace("{test}", "id = $1 AND ($2 IS NULL OR user_id = $2)");
        Ok(sql(AssertSqlSafe(statement)).bind(id).bind(actor.and_then(Actor::user)))
    }

    /// The row, if `actor` may see it. The host itself is no actor.
    pub async fn find(self, catalog: &Catalog, actor: Option<&Actor>, id: &str) -> Result<Row> {
        let query = self.by_id("SELECT * FROM {table} WHERE {test}", actor, id)?;
        query.optional(&catalog.store.pool).await?.ok_or_else(|| self.missing(id))
    }

    /// The same, and nobody else can change it until `tx` ends.
    pub async fn lock(self, tx: &mut Tx, actor: Option<&Actor>, id: &str) -> Result<Row> {
        let query =
            self.by_id("UPDATE {table} SET user_id = user_id WHERE {test} RETURNING *", actor, id)?;
        query.optional(&mut **tx).await?.ok_or_else(|| self.missing(id))
    }

    pub async fn page<S: serde::Serialize>(
        self,
        catalog: &Catalog,
        actor: &Actor,
        filter: &Filter<S>,
    ) -> Result<Vec<Row>> {
        actor.check()?;
        let conditions = [
            ("skill =", filter.skill.as_ref().map(SkillId::to_string)),
            ("user_id =", filter.user.clone()),
            ("user_id =", actor.user().map(String::from)),
            ("status =", serde_json::json!(filter.status).as_str().map(String::from)),
            ("id <", filter.before.clone()),
        ];
        let (tests, values): (Vec<_>, Vec<_>) =
            conditions.into_iter().filter_map(|(test, value)| Some((test, value?))).unzip();
        values.iter().try_for_each(|value| crate::caller::check_id(value))?;
        let tests: String =
            tests.iter().zip(2..).map(|(test, n)| format!(" AND {test} ${n}")).collect();
        let query = sql(AssertSqlSafe(format!(
            "SELECT * FROM {} WHERE 1 = 1{tests} ORDER BY id DESC LIMIT $1",
            self.name
        )));
        values
            .into_iter()
            .fold(query.number(filter.limit.unwrap_or(100)), Sql::bind)
            .rows(&catalog.store.pool)
            .await
    }

    /// The ids of the first few rows that a worker must look at.
    pub async fn due(self, catalog: &Catalog) -> Result<Vec<String>> {
        let query = sql(AssertSqlSafe(format!(
            "SELECT id FROM {} WHERE due_at <= $1 ORDER BY due_at LIMIT {BATCH}",
            self.name
        )));
        query.bind(catalog.clock.millis()).all(&catalog.store.pool, |row| row.get("id")).await
    }

    /// What was `read` from `row`. A damaged row is logged and is due no more, or it would stay first in line
    /// and hold up all the others.
    pub async fn unless_damaged<T>(
        self,
        catalog: &Catalog,
        tx: &mut Tx,
        row: &Row,
        read: Result<T>,
    ) -> Result<Option<T>> {
        match read {
            Err(error) if Vault::is_damage(&error) => {
                catalog.vault.confirm_key(tx).await?;
                tracing::error!(%error, "a {} is set aside", self.noun);
                let update = format!("UPDATE {} SET due_at = NULL WHERE id = $1", self.name);
                sql(AssertSqlSafe(update)).bind(row.get::<String>("id")?).run(&mut **tx).await?;
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}

impl Agenda {
    pub fn new(catalog: Arc<Catalog>, home: &Home) -> Self {
        Self { catalog, node: leases::Node::new(home), looked_at: i64::MAX.into() }
    }

    /// The pause after so many failures in a row. Up to a quarter is added at random, so that what
    /// failed together does not come back together.
    pub fn backoff(&self, failures: u64) -> Duration {
        let first = Duration::from_millis(self.catalog.settings.background.backoff_ms.into());
        let pause =
            (first * (1 << failures.saturating_sub(1).min(20))).min(Duration::from_hours(1));
        pause + pause * u32::from(crate::store::random::<1>()[0]) / 1024
    }
}
