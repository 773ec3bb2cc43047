//! The triggers that approved versions declare. No other version has a row here.

use semver::Version;
use sqlx::FromRow;

use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::storage::work::BATCH;
use crate::types::{Result, SkillId};

#[derive(FromRow)]
pub(crate) struct TriggerRow {
    /// With `version`, as it is stored, so that a row that cannot be read can still be postponed.
    pub skill: String,
    pub version: String,
    /// Its position in the manifest.
    pub place: i64,
    pub due_at: Option<i64>,
    /// Users who were last seen up to this time are done with. For a cron trigger, it is the time from which
    /// its next slot was worked out.
    pub swept_to: i64,
}

pub(crate) fn insert(tx: &mut Tx, row: &TriggerRow, topic: Option<&str>) {
    tx.queue(sql!(
        "INSERT INTO triggers (skill, version, place, topic, due_at, swept_to) VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
        row.skill, row.version, row.place, topic, row.due_at, row.swept_to
    ));
}

pub(crate) fn remove(tx: &mut Tx, skill: &SkillId, version: &Version) {
    tx.queue(sql!("DELETE FROM triggers WHERE skill = $1 AND version = $2", skill, version));
}

/// The skills of which some version listens for `topic`.
pub(crate) async fn listeners(database: &Database, topic: &str) -> Result<Vec<SkillId>> {
    let skills = sql!("SELECT DISTINCT skill FROM triggers WHERE topic = $1", topic)
        .column::<String>(database)
        .await?;
    Ok(skills.iter().flat_map(|skill| skill.parse()).collect())
}

pub(crate) async fn due(database: &Database, now: i64) -> Result<Vec<TriggerRow>> {
    sql!("SELECT * FROM triggers WHERE due_at <= $1 ORDER BY due_at LIMIT $2", now, BATCH)
        .sound(database)
        .await
}

/// The cron triggers whose next slot was worked out from a time after `time`.
pub(crate) async fn reckoned_after(database: &Database, time: i64) -> Result<Vec<TriggerRow>> {
    let query = sql!(
        "SELECT * FROM triggers WHERE topic IS NULL AND swept_to > $1 AND due_at + 0 IS NOT NULL",
        time
    );
    query.sound(database).await
}

/// Makes those of `topic` due now that are due `after` a time.
pub(crate) async fn hasten(database: &Database, topic: &str, after: i64, now: i64) -> Result<()> {
    let update =
        sql!("UPDATE triggers SET due_at = $3 WHERE due_at > $1 AND topic = $2", after, topic, now);
    database.execute(update).await.map(drop)
}

/// Moves a trigger on from where it was `seen`. Of several workers that try, it succeeds for one.
pub(crate) async fn advance(
    tx: &mut Tx,
    seen: &TriggerRow,
    due_at: Option<i64>,
    swept_to: i64,
) -> Result<bool> {
    let update = sql!(
        "UPDATE triggers SET due_at = $6, swept_to = $7 WHERE skill = $1 AND version = $2 AND place = $3 AND due_at = $4 AND swept_to = $5",
        seen.skill,
        seen.version,
        seen.place,
        seen.due_at,
        seen.swept_to,
        due_at,
        swept_to
    );
    Ok(tx.run(update).await? == 1)
}
