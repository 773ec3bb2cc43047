//! Where versions came from, how far they are rolled out, and who signed them.

use semver::Version;
use serde_json::Value;
use sqlx::FromRow;

use crate::storage::columns::Text;
use crate::storage::database::{Database, Reader};
use crate::storage::transaction::Tx;
use crate::types::{Result, SkillId};

/// A version with one of its JSON columns.
#[derive(FromRow)]
pub(crate) struct Described {
    #[sqlx(try_from = "Text")]
    pub skill: SkillId,
    #[sqlx(try_from = "Text")]
    pub version: Version,
    #[sqlx(try_from = "Text")]
    pub json: Value,
}

pub(crate) async fn source(
    from: Reader<'_>,
    skill: &SkillId,
    version: &Version,
) -> Result<Option<String>> {
    sql!(
        "SELECT source FROM versions WHERE skill = $1 AND version = $2 AND source IS NOT NULL",
        skill,
        version
    )
    .value(from)
    .await
}

/// Those that have one.
pub(crate) async fn sources(database: &Database) -> Result<Vec<Described>> {
    scan!("SELECT skill, version, source AS json FROM versions WHERE source IS NOT NULL")
        .sound(database)
        .await
}

pub(crate) fn set_source(tx: &mut Tx, skill: &SkillId, version: &Version, source: &Value) {
    tx.queue(sql!(
        "UPDATE versions SET source = $3 WHERE skill = $1 AND version = $2",
        skill,
        version,
        source
    ));
}

/// Those that have one.
pub(crate) async fn rollouts(database: &Database) -> Result<Vec<Described>> {
    sql!("SELECT skill, version, rollout AS json FROM versions WHERE rollout > ''")
        .sound(database)
        .await
}

pub(crate) fn set_rollout(tx: &mut Tx, skill: &SkillId, version: &Version, rollout: &Value) {
    tx.queue(sql!(
        "UPDATE versions SET rollout = $3 WHERE skill = $1 AND version = $2",
        skill,
        version,
        rollout
    ));
}

#[derive(FromRow)]
pub(crate) struct Signature {
    pub key_id: String,
    pub signature: Vec<u8>,
}

pub(crate) async fn signatures(
    database: &Database,
    skill: &SkillId,
    version: &Version,
) -> Result<Vec<Signature>> {
    sql!(
        "SELECT key_id, signature FROM signatures WHERE skill = $1 AND version = $2",
        skill,
        version
    )
    .all(database)
    .await
}

/// Whether any of a publisher's versions has been approved.
pub(crate) async fn has_served(database: &Database, publisher: &str) -> Result<bool> {
    let super::skills::Range(first, last) = super::skills::Range::of_publisher(publisher);
    sql!("SELECT 1 FROM versions WHERE skill >= $1 AND skill <= $2 AND state || '' = 'approved' LIMIT 1", first, last).exists(database).await
}
