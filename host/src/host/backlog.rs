//! Counting what waits, and dropping what piled up while a skill was disabled.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Operator;
use crate::store::{Vault, sql};
use crate::{JobStatus, Result, SkillId, id};

/// How much waits for a worker, a reader or a person.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Backlog {
    /// Jobs that a worker could take now.
    pub due_jobs: u64,
    /// Jobs that run again only if a person retries them.
    pub dead_jobs: u64,
    /// Notifications that are not yet acknowledged.
    pub notifications: u64,
    /// Tasks that a person must decide.
    pub escalated_tasks: u64,
    /// Versions that wait for review.
    pub drafts: u64,
    /// Calls that wait for approval.
    pub approvals: u64,
}

impl Operator {
    /// Counts what waits.
    pub async fn backlog(&self) -> Result<Backlog> {
        let statement = "SELECT (SELECT COUNT(*) FROM jobs WHERE due_at <= $1) AS due, (SELECT COUNT(*) FROM jobs WHERE status = 'dead') AS dead,
        (SELECT COUNT(*) FROM outbox WHERE due_at IS NOT NULL) AS messages, (SELECT COUNT(*) FROM tasks WHERE status = 'escalated') AS tasks,
        (SELECT COUNT(*) FROM versions WHERE state = 'draft') AS drafts,
        (SELECT COUNT(*) FROM approvals WHERE state = 'pending' AND expires_at > $1) AS approvals";
        let row = sql(statement)
            .bind(self.catalog().clock.millis())
            .one(&self.catalog().store.pool)
            .await?;
        Ok(Backlog {
            due_jobs: row.number("due")?,
            dead_jobs: row.number("dead")?,
            notifications: row.number("messages")?,
            escalated_tasks: row.number("tasks")?,
            drafts: row.number("drafts")?,
            approvals: row.number("approvals")?,
        })
    }

    /// Like [`enable`](Self::enable), but first cancels the jobs and sessions that were held, and deletes the undelivered
    /// notifications. Schedules stay, without the firings that they have missed.
    ///
    /// Also fails with `illegal_transition` unless the skill is disabled.
    pub async fn enable_discarding_backlog(&self, skill: &SkillId) -> Result<()> {
        self.catalog().require_publisher_enabled(skill.publisher()).await?;
        let disabled = "SELECT 1 FROM skills WHERE skill = $1 AND disabled IS NOT NULL";
        self.discard(skill.as_str(), disabled, skill.as_str()).await?;
        self.enable(skill).await
    }

    /// Like [`enable_discarding_backlog`](Self::enable_discarding_backlog), for a disabled publisher.
    pub async fn enable_publisher_discarding_backlog(&self, publisher: &str) -> Result<()> {
        id::check_name(publisher)?;
        let disabled = "SELECT 1 FROM disabled_publishers WHERE publisher = $1";
        self.discard(publisher, disabled, &format!("{publisher}/%")).await?;
        self.enable_publisher(publisher).await
    }

    /// Drops what is held for the skills like `pattern`, if the query `disabled` finds `target`.
    async fn discard(&self, target: &str, disabled: &'static str, pattern: &str) -> Result<()> {
        while self.host.background().fire_due().await? {}
        let mut edit = self.catalog().edit(&self.actor).await?;
        let is_disabled = sql(disabled).bind(target).optional(&mut *edit.tx).await?.is_some();
        ensure!(is_disabled, IllegalTransition, "{target} is not disabled, so it has no backlog");

        let open = |statement: &'static str| sql(statement).bind(pattern);
        let sessions: Vec<String> =
            open("SELECT id FROM sessions WHERE skill LIKE $1 AND expires_at IS NULL")
                .all(&mut *edit.tx, |row| row.get("id"))
                .await?;
        for id in &sessions {
            match self.host.workflows.cancel_in(&mut edit.tx, id).await {
                // It cannot go on anyway, and its job is ended below.
                Err(error) if Vault::is_damage(&error) => {}
                cancelled => drop(cancelled?),
            }
        }
        let jobs: Vec<String> =
            open("SELECT id FROM jobs WHERE skill LIKE $1 AND expires_at IS NULL")
                .all(&mut *edit.tx, |row| row.get("id"))
                .await?;
        for id in &jobs {
            self.host.agenda().end_job(&mut edit.tx, id, JobStatus::Cancelled).await?;
        }
        let messages = open("DELETE FROM outbox WHERE skill LIKE $1 AND status = 'pending'")
            .run(&mut *edit.tx)
            .await?;
        edit.commit(
            "discard-backlog",
            target,
            None,
            json!({"sessions": sessions.len(), "jobs": jobs.len(), "notifications": messages}),
        )
        .await
    }
}
