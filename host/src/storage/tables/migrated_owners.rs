//! Which organization has what a user or a conversation stored before data was keyed by organization.

use crate::storage::database::{Database, Reader};
use crate::types::{Result, Scope};

pub(crate) async fn any(database: &Database) -> Result<bool> {
    sql!("SELECT 1 FROM migrated_owners WHERE scope > '' LIMIT 1").exists(database).await
}

/// Nothing if `owner` had no data then, and no organization if none has opened it yet.
pub(crate) async fn org_of(from: Reader<'_>, owner: &Scope) -> Result<Option<Option<String>>> {
    sql!("SELECT org FROM migrated_owners WHERE scope = $1", owner).value(from).await
}

/// Gives the data of `owner` to `org` unless another was first, and returns the organization that has it.
pub(crate) async fn assign(database: &Database, owner: &Scope, org: &str) -> Result<String> {
    let mut tx = database.write_synced().await?;
    let take = sql!(
        "INSERT INTO migrated_owners (scope, org) VALUES ($1, $2)
        ON CONFLICT (scope) DO UPDATE SET org = $2 WHERE migrated_owners.org IS NULL",
        owner,
        org
    );
    if tx.run(take).await? == 1 {
        tx.queue(sql!(
            "UPDATE kv SET org = $2 WHERE (skill, scope, org) IN (SELECT skill, scope, org FROM kv_totals WHERE scope = $1 AND org = '')",
            owner, org
        ));
        tx.queue(sql!("UPDATE kv_totals SET org = $2 WHERE scope = $1 AND org = ''", owner, org));
    }
    let keeper = org_of(tx.reader(), owner).await?.flatten().unwrap_or_default();
    tx.commit().await.map(|()| keeper)
}
