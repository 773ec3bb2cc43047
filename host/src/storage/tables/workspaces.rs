//! The files that scripts keep between runs.

use serde_json::json;
use sqlx::FromRow;

use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::types::{Caller, Digest, Result, SkillId};

/// One skill's workspace for one user in one conversation.
#[derive(Clone)]
pub(crate) struct WorkspaceKey {
    pub id: String,
    pub skill: SkillId,
    user: String,
    org: String,
}

impl WorkspaceKey {
    /// Callers with no user cannot be told apart, so they have none.
    pub fn new(skill: &SkillId, caller: &Caller) -> Option<Self> {
        let (user, org) = (caller.user.clone()?, caller.org_id().to_owned());
        // Outside a conversation, nothing says that two agents may see the same files.
        let agent = caller.agent.as_ref().filter(|_| caller.conversation.is_none());
        let chat = (caller.in_group(), &caller.group, &caller.conversation, agent);
        let owner = json!([skill, user, org, chat]).to_string();
        Some(Self { id: Digest::of(owner.as_bytes()).hex(), skill: skill.clone(), user, org })
    }
}

#[derive(FromRow)]
pub(crate) struct FileRow {
    pub path: String,
    /// None for a folder.
    pub size: Option<i64>,
    pub modified: i64,
}

pub(crate) async fn list(database: &Database, key: &WorkspaceKey) -> Result<Vec<FileRow>> {
    sql!(
        "SELECT path, size, modified FROM workspace_files WHERE workspace = $1 ORDER BY path",
        key.id
    )
    .all(database.synced())
    .await
}

pub(crate) async fn read(
    database: &Database,
    key: &WorkspaceKey,
    path: &str,
) -> Result<Option<Vec<u8>>> {
    sql!("SELECT content FROM workspace_files WHERE workspace = $1 AND path = $2", key.id, path)
        .value(database.synced())
        .await
}

/// How many bytes the skill keeps for the same user in their other conversations.
pub(crate) async fn size_of_others(from: Reader<'_>, key: &WorkspaceKey) -> Result<u64> {
    let query = sql!(
        "SELECT CAST(SUM(size) AS BIGINT) FROM workspaces WHERE skill = $1 AND user_id = $2 AND org = $3 AND id <> $4",
        key.skill,
        key.user,
        key.org,
        key.id
    );
    query.count(from).await
}

/// Creates it or prolongs its life. Other writers then wait until the transaction ends.
pub(crate) fn keep(tx: &mut Tx, key: &WorkspaceKey, expires_at: i64) {
    tx.queue(sql!(
        "INSERT INTO workspaces (id, skill, user_id, org, size, expires_at) VALUES ($1, $2, $3, $4, 0, $5)
        ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
        key.id,
        key.skill,
        key.user,
        key.org,
        expires_at
    ));
}

pub(crate) async fn put(
    tx: &mut Tx,
    key: &WorkspaceKey,
    row: &FileRow,
    content: &[u8],
) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO workspace_files (workspace, path, size, modified, content) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (workspace, path) DO UPDATE SET size = excluded.size, modified = excluded.modified, content = excluded.content",
        key.id,
        row.path,
        row.size,
        row.modified,
        content
    );
    tx.run(upsert).await.map(drop)
}

pub(crate) fn remove(tx: &mut Tx, key: &WorkspaceKey, path: &str) {
    tx.queue(sql!("DELETE FROM workspace_files WHERE workspace = $1 AND path = $2", key.id, path));
}

/// Brings its size up to date, and returns that. Each file and folder counts `overhead` bytes more than it holds.
pub(crate) async fn measure(tx: &mut Tx, key: &WorkspaceKey, overhead: u64) -> Result<u64> {
    let query = sql!(
        "SELECT CAST(SUM(COALESCE(size, 0) + $2) AS BIGINT) FROM workspace_files WHERE workspace = $1",
        key.id,
        overhead
    );
    let size = query.count(tx.reader()).await?;
    tx.queue(sql!("UPDATE workspaces SET size = $2 WHERE id = $1", key.id, size));
    Ok(size)
}

/// In one organization, or in all.
pub(crate) async fn of_user(
    database: &Database,
    user: &str,
    org: Option<&str>,
) -> Result<Vec<WorkspaceKey>> {
    let query = sql!("SELECT id, org, skill FROM workspaces WHERE user_id = $1", user)
        .filter([("org", org)]);
    let rows = query.by_skill::<(String, String)>(database).await?.into_iter();
    Ok(rows.map(|(skill, (id, org))| WorkspaceKey { id, skill, user: user.into(), org }).collect())
}
