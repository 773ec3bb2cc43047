//! Dropping what piled up while a skill was disabled.

use serde_json::json;

use super::Operator;
use crate::store::sql;
use crate::{JobStatus, Result, SkillId, id};

impl Operator {
    /// Cancels the held jobs and sessions, and deletes the undelivered notifications, of a disabled
    /// skill (`publisher/name`) or of all a disabled publisher's (`publisher`). Schedules stay, without
    /// the firings that they have missed. Returns how many things were dropped.
    ///
    /// Fails with `illegal_transition` unless it is disabled.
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
