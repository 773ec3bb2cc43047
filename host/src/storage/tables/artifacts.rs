//! The files that runs have made, and those that were uploaded. An upload has an empty `skill`.

use sqlx::FromRow;

use crate::storage::columns::{Int, Text};
use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::storage::work::Reach;
use crate::types::{Caller, Digest, Result, RunId};

#[derive(FromRow)]
pub(crate) struct ArtifactRow {
    pub name: String,
    pub media_type: String,
    #[sqlx(try_from = "Text")]
    pub digest: Digest,
    #[sqlx(try_from = "Int")]
    pub size: u64,
}

#[derive(FromRow)]
pub(crate) struct WithContent {
    #[sqlx(flatten)]
    pub artifact: ArtifactRow,
    pub content: Vec<u8>,
}

/// How many bytes a skill keeps for one caller.
pub(crate) async fn size_held(tx: &mut Tx, skill: &str, caller: &Caller, now: i64) -> Result<u64> {
    let query = sql!(
        "SELECT CAST(SUM(size) AS BIGINT) FROM artifacts WHERE skill = $1 AND user_id = $2 AND org = $3 AND expires_at > $4",
        skill,
        caller.user_id(),
        caller.org_id(),
        now
    );
    query.count(tx).await
}

pub(crate) async fn size_uploaded(
    tx: &mut Tx,
    caller: &Caller,
    overhead: u64,
    now: i64,
) -> Result<u64> {
    let query = sql!(
        "SELECT CAST(SUM(size + $4) AS BIGINT) FROM artifacts WHERE skill = '' AND user_id = $1 AND org = $2 AND expires_at > $3",
        caller.user_id(),
        caller.org_id(),
        now,
        overhead
    );
    query.count(tx).await
}

/// The run that has made an artifact.
pub(crate) struct Maker<'a> {
    pub run: RunId,
    pub skill: &'a str,
    pub caller: &'a Caller,
}

pub(crate) async fn insert(
    tx: &mut Tx,
    maker: &Maker<'_>,
    row: &ArtifactRow,
    content: &[u8],
    expires_at: i64,
) -> Result<()> {
    let (Maker { run, skill, caller }, ArtifactRow { name, media_type, digest, size }) =
        (maker, row);
    let insert = sql!(
        "INSERT INTO artifacts (run_id, skill, user_id, org, group_id, conversation, name, media_type, digest, size, expires_at, content)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
        run, skill, caller.user_id(), caller.org_id(), caller.group, caller.conversation, name, media_type, digest, size,
        expires_at, content
    );
    tx.run(insert).await.map(drop)
}

pub(crate) async fn of_run(database: &Database, run: RunId, now: i64) -> Result<Vec<ArtifactRow>> {
    let query = sql!(
        "SELECT name, media_type, digest, size FROM artifacts WHERE run_id = $1 AND expires_at + 0 > $2 ORDER BY name",
        run,
        now
    );
    query.sound(database.synced()).await
}

/// Any that has this digest, and is within `reach`.
pub(crate) async fn find(
    from: Reader<'_>,
    reach: Reach<'_>,
    digest: Digest,
    now: i64,
) -> Result<Option<WithContent>> {
    let query = match reach.user {
        Some(user) => sql!(
            "SELECT * FROM artifacts WHERE digest = $1 AND user_id = $3 AND expires_at + 0 > $2",
            digest,
            now,
            user
        ),
        None => {
            sql!("SELECT * FROM artifacts WHERE digest = $1 AND expires_at + 0 > $2", digest, now)
        }
    };
    query.filter(reach.tests()).then(" LIMIT 1").optional(from).await
}

/// A file as its handle names it.
#[derive(FromRow)]
pub(crate) struct Named {
    pub run_id: String,
    #[sqlx(flatten)]
    pub artifact: ArtifactRow,
}

/// One within `reach` that has this name, and whose digest starts with these digits.
pub(crate) async fn named(
    from: Reader<'_>,
    caller: &Caller,
    digits: &str,
    name: &str,
    now: i64,
) -> Result<Option<Named>> {
    let query = sql!(
        "SELECT run_id, name, media_type, digest, size FROM artifacts WHERE digest >= $1 AND digest < $2 AND name = $3 AND expires_at + 0 > $4",
        format!("sha256:{digits}"),
        format!("sha256:{digits}g"),
        name,
        now
    );
    // In a group only that group's files count. Callers with no user are told apart by their chat alone.
    let (is_anyone, text) = (caller.user.is_none(), |id| Option::unwrap_or_default(id));
    let tests = [
        ("user_id", Some(caller.user_id())),
        ("org", Some(caller.org_id())),
        (
            "COALESCE(group_id, '')",
            (is_anyone || caller.group.is_some()).then(|| text(caller.group.as_deref())),
        ),
        ("COALESCE(conversation, '')", is_anyone.then(|| text(caller.conversation.as_deref()))),
    ];
    query.filter(tests).then(" LIMIT 1").optional(from).await
}

pub(crate) async fn content(from: Reader<'_>, file: &Named) -> Result<Option<Vec<u8>>> {
    sql!(
        "SELECT content FROM artifacts WHERE run_id = $1 AND name = $2",
        file.run_id,
        file.artifact.name
    )
    .value(from)
    .await
}

/// Removes the caller's earlier upload of the same file in the same chat.
pub(crate) async fn remove_upload(tx: &mut Tx, caller: &Caller, row: &ArtifactRow) -> Result<()> {
    let delete = sql!(
        "DELETE FROM artifacts WHERE digest = $1 AND user_id = $2 AND name = $3 AND skill || '' = '' AND org = $4
        AND COALESCE(group_id, '') = $5 AND COALESCE(conversation, '') = $6",
        row.digest, caller.user_id(), row.name, caller.org_id(), caller.group.as_deref().unwrap_or_default(),
        caller.conversation.as_deref().unwrap_or_default()
    );
    tx.run(delete).await.map(drop)
}

/// All of one user's that are within `reach`.
pub(crate) async fn of_user(database: &Database, reach: Reach<'_>, now: i64) -> Result<Vec<Named>> {
    let query = sql!(
        "SELECT run_id, name, media_type, digest, size FROM artifacts WHERE user_id = $1 AND expires_at + 0 > $2",
        reach.user,
        now
    );
    query.filter(reach.tests()).sound(database).await
}
