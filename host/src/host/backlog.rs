//! Counting what waits, and dropping what piled up while a skill was disabled.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Operator;
use crate::store::sql;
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

    /// Cancels the held jobs and sessions, and deletes the undelivered notifications, of a disabled
    /// skill (`publisher/name`) or of all a disabled publisher's (`publisher`). Schedules stay, without
    /// the firings that they have missed. Returns how many things were dropped.
    ///
    /// Fails with `illegal_transition` unless it is disabled, and for a skill while all of its publisher is.
    pub async fn discard_backlog(&self, target: &str) -> Result<u64> {
        let (pattern, disabled) = match target.contains('/') {
            true => (
                target.parse::<SkillId>()?.to_string(),
                "SELECT 1 FROM skills WHERE skill = $1 AND disabled IS NOT NULL",
            ),
            false => (
                id::check_name(target).map(|()| format!("{target}/%"))?,
                "SELECT 1 FROM disabled_publishers WHERE publisher = $1",
            ),
        };
        if let Some((publisher, _)) = target.split_once('/') {
            self.catalog().require_publisher_enabled(publisher).await?;
        }
        while self.host.fire_due().await? {}
        let mut edit = self.catalog().edit(&self.actor).await?;
        let is_disabled = sql(disabled).bind(target).optional(&mut *edit.tx).await?.is_some();
        ensure!(is_disabled, IllegalTransition, "{target} is not disabled, so it has no backlog");

        let open = |statement: &'static str| sql(statement).bind(pattern.as_str());
        let sessions: Vec<String> =
            open("SELECT id FROM sessions WHERE skill LIKE $1 AND expires_at IS NULL")
                .all(&mut *edit.tx, |row| row.get("id"))
                .await?;
        for id in &sessions {
            self.host.workflows.cancel_in(&mut edit.tx, id).await?;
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
        .await?;
        Ok((sessions.len() + jobs.len()) as u64 + messages)
    }
}
