//! Finding what is an organization's, where no column names it.

use std::collections::BTreeSet;

use super::database::{Database, Reader};
use super::query::Query;
use super::registry::{OwnedBy, TABLES};
use super::transaction::Tx;
use crate::types::{Result, Scope};

/// The organization's own scope, and each within it that anything is set for.
pub(crate) async fn scopes(mut from: Reader<'_>, org: &str) -> Result<Vec<Scope>> {
    let tables = TABLES.iter().filter(|table| table.owners.contains(&OwnedBy::Scope));
    let columns = tables
        .map(|table| (table.name, "scope"))
        .chain([("skills", "owner"), ("user_scopes", "scope")]);
    let mut found = BTreeSet::new();
    for (table, column) in columns.collect::<Vec<_>>() {
        found.extend(
            Query::new(format!("SELECT DISTINCT {column} FROM {table} WHERE {column} LIKE '%@%'"))
                .column::<String>(&mut from)
                .await?,
        );
    }
    let within = found
        .iter()
        .flat_map(|scope| scope.parse::<Scope>())
        .filter(|scope| scope.within() == Some(org));
    Ok(within.chain([Scope::Org(org.into())]).collect())
}

/// The users who have been seen there, or for whom anything is stored there.
pub(crate) async fn users(database: &Database, org: &str) -> Result<BTreeSet<String>> {
    let mut users = BTreeSet::new();
    for table in TABLES.iter().filter(|table| {
        [OwnedBy::Org, OwnedBy::User].iter().all(|owner| table.owners.contains(owner))
    }) {
        let query = format!(
            "SELECT DISTINCT user_id FROM {} WHERE org = $1 AND org <> '' AND user_id > ' '",
            table.name
        );
        users.extend(Query::new(query).bind(org).column::<String>(database).await?);
    }
    let scopes =
        [scopes(database.reader(), org).await?, store_owners(database, org).await?].concat();
    users.extend(scopes.iter().filter_map(|scope| scope.user().map(String::from)));
    Ok(users)
}

/// The users and conversations that have a store there.
pub(crate) async fn store_owners(database: &Database, org: &str) -> Result<Vec<Scope>> {
    let owners =
        sql!("SELECT DISTINCT scope || '' FROM kv_totals WHERE org = $1 AND org <> ''", org)
            .column::<String>(database)
            .await?;
    Ok(owners.iter().flat_map(|scope| scope.parse()).collect())
}

/// Deletes the samples and remembered results of its runs. Call it while those are still on record.
pub(crate) async fn erase_results(tx: &mut Tx, org: &str) -> Result<u64> {
    let samples = tx.run(scan!("DELETE FROM samples WHERE run_id IN (SELECT id FROM runs WHERE org = $1 AND org <> '')", org)).await?;
    Ok(samples + tx.run(scan!("DELETE FROM idempotency WHERE run_id IN (SELECT id FROM runs WHERE org = $1 AND org <> '')", org)).await?)
}

/// Undoes [`remember`](super::scopes::remember).
pub(crate) fn forget_scope(tx: &mut Tx, scope: &Scope) {
    tx.queue(sql!(
        "DELETE FROM user_scopes WHERE user_id = $1 AND scope = $2",
        scope.user(),
        scope
    ));
}
