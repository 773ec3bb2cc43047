//! The example messages that were added to skills.

use semver::Version;
use sqlx::FromRow;

use crate::storage::Reader;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Result, SkillId};

#[derive(FromRow)]
pub(crate) struct ExampleRow {
    pub skill: String,
    version: String,
    pub message: String,
}

impl ExampleRow {
    /// That for which it was drafted. An operator's has none.
    pub fn version(&self) -> Option<Version> {
        self.version.parse().ok()
    }
}

pub(crate) async fn of_skill(from: Reader<'_>, skill: &SkillId) -> Result<Vec<ExampleRow>> {
    sql!("SELECT * FROM examples WHERE skill = $1 ORDER BY version, place", skill).all(from).await
}

pub(crate) async fn all(database: &Database) -> Result<Vec<ExampleRow>> {
    scan!("SELECT * FROM examples ORDER BY skill, version, place").all(database).await
}

/// Sets a version's drafts, or with none the operator's examples.
pub(crate) fn replace(tx: &mut Tx, skill: &SkillId, version: Option<&Version>, texts: &[String]) {
    let version = version.map(Version::to_string).unwrap_or_default();
    tx.queue(sql!("DELETE FROM examples WHERE skill = $1 AND version = $2", skill, &version));
    for (message, place) in texts.iter().zip(0_i64..) {
        tx.queue(sql!(
            "INSERT INTO examples (skill, version, place, message) VALUES ($1, $2, $3, $4)",
            skill,
            &version,
            place,
            message
        ));
    }
}

/// Returns how many there were.
pub(crate) async fn remove(tx: &mut Tx, skill: &SkillId, message: &str) -> Result<u64> {
    tx.run(sql!("DELETE FROM examples WHERE skill = $1 AND message = $2", skill, message)).await
}
