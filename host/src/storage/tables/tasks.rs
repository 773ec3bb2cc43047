//! Tasks, and their artifacts.

use sqlx::FromRow;

use crate::storage::transaction::Tx;
use crate::storage::work::Record;
use crate::types::{Caller, Result, SkillId};

#[derive(FromRow)]
pub(crate) struct TaskRow {
    pub id: String,
    pub status: String,
    pub due_at: Option<i64>,
    pub expires_at: Option<i64>,
    pub sealed: Vec<u8>,
}

impl Record for TaskRow {
    const TABLE: &str = "tasks";
    const NOUN: &str = "task";
}

/// `workflow` is the skill that does it, if one does.
pub(crate) fn insert(tx: &mut Tx, row: &TaskRow, workflow: Option<&SkillId>, caller: &Caller) {
    tx.queue(sql!(
        "INSERT INTO tasks (id, skill, user_id, org, group_id, conversation, status, due_at, expires_at, sealed)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        row.id, workflow, caller.user_id(), caller.org_id(), caller.group, caller.conversation, row.status, row.due_at,
        row.expires_at, row.sealed
    ));
}

pub(crate) fn update(tx: &mut Tx, row: &TaskRow) {
    tx.queue(sql!(
        "UPDATE tasks SET status = $2, due_at = $3, expires_at = $4, sealed = $5 WHERE id = $1",
        row.id,
        row.status,
        row.due_at,
        row.expires_at,
        row.sealed
    ));
}

pub(crate) async fn count_open(tx: &mut Tx, caller: &Caller) -> Result<u64> {
    let query = sql!(
        "SELECT COUNT(*) FROM tasks WHERE user_id = $1 AND org = $2 AND expires_at IS NULL",
        caller.user_id(),
        caller.org_id()
    );
    query.count(tx).await
}

pub(crate) fn put_artifact(tx: &mut Tx, task: &str, name: &str, content: &[u8]) {
    tx.queue(sql!(
        "INSERT INTO task_artifacts (task, name, content) VALUES ($1, $2, $3) ON CONFLICT (task, name) DO UPDATE SET content = $3",
        task, name, content
    ));
}

pub(crate) async fn artifact(tx: &mut Tx, task: &str, name: &str) -> Result<Vec<u8>> {
    let content =
        sql!("SELECT content FROM task_artifacts WHERE task = $1 AND name = $2", task, name)
            .value(tx)
            .await?;
    content.ok_or_else(|| err!(Internal, "database: the content of a task's artifact is missing"))
}
