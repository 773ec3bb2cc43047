//! The part of the migration to tenants that SQL cannot do: giving each stored row its organization.
//!
//! A row that names an organization keeps it. Any other goes to the one that its owner was last seen in.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use sqlx::any::AnyRow;
use sqlx::{FromRow, Row as _};

use crate::storage::columns::Text;
use crate::storage::database::Database;
use crate::storage::fault::failed;
use crate::storage::query::Query;
use crate::storage::transaction::Tx;
use crate::storage::vault::Vault;
use crate::storage::work::BATCH;
use crate::storage::{Storage, counters};
use crate::types::{Caller, Result, Scene, Scope};

/// For each table whose rows hold a caller: where in the encrypted JSON, and the column of a hash that must move too.
const SEALED: [(&str, &str, Option<&str>); 5] = [
    ("sessions", "/session/caller", Some("asked_in")),
    ("tasks", "/caller", None),
    ("schedules", "/order/caller", Some("name_hash")),
    ("jobs", "/caller", None),
    ("outbox", "/0", Some("dedup")),
];

pub(crate) async fn assign_tenants(storage: &Storage) -> Result<()> {
    if let Some(mut tx) = begin(storage, "unassigned plain rows").await? {
        assign_owners(&mut tx).await?;
        assign_by_runs(&mut tx).await?;
        tx.commit().await?;
    }
    // Without the key nothing encrypted is read or written either, so these can wait for a host that has it.
    if storage.vault.check_key().is_ok()
        && let Some(mut tx) = begin(storage, "unassigned sealed rows").await?
    {
        for (table, pointer, hash) in SEALED {
            assign_sealed(&storage.vault, &mut tx, table, pointer, hash).await?;
        }
        tx.queue(scan!(
            "UPDATE jobs SET (org, group_id, conversation) = (SELECT org, group_id, conversation FROM sessions WHERE sessions.id = jobs.id)
            WHERE id IN (SELECT id FROM sessions)"
        ));
        move_idempotency_keys(&storage.vault, &mut tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// The transaction for a step that the migration has left to do, unless another host has done it.
async fn begin(database: &Database, step: &str) -> Result<Option<Tx>> {
    if counters::get(database.reader(), step).await? == 0 {
        return Ok(None);
    }
    let mut tx = database.write_at_length().await?;
    let is_ours = tx.run(scan!("DELETE FROM counters WHERE name = $1", step)).await? == 1;
    Ok(is_ours.then_some(tx))
}

/// A run or a user's last activity, or a row that is found with one.
#[derive(FromRow)]
struct Sighting {
    #[sqlx(default)]
    id: String,
    user_id: Option<String>,
    #[sqlx(try_from = "Text")]
    caller: Option<Caller>,
    /// Where the user was last seen.
    #[sqlx(default)]
    last_org: Option<String>,
}

impl Sighting {
    fn caller(&self) -> Option<Caller> {
        let user = self.user_id.clone().filter(|user| !user.is_empty());
        Some(Caller { user, ..self.caller.clone()? })
    }
}

/// Notes where each user and conversation was last seen, and moves their stores, spending and activity there.
async fn assign_owners(tx: &mut Tx) -> Result<()> {
    let seen = scan!(
        "SELECT user_id, caller, MAX(started_at) AS seen_at FROM runs GROUP BY user_id, caller
        UNION ALL SELECT user_id, caller, seen_at FROM users WHERE seen_at IS NOT NULL ORDER BY seen_at"
    );
    let mut callers: Vec<_> =
        seen.sound(&mut *tx).await?.iter().filter_map(Sighting::caller).collect();
    // A job says less of where its user is than a chat does. A call with no organization, such as an operator's
    // try, says nothing against one that named it.
    let is_job = |caller: &Caller| caller.scene == Some(Scene::Background);
    callers.retain(|caller| caller.org.is_some() || !is_job(caller));
    callers.sort_by_key(|caller| (caller.org.is_some(), !is_job(caller)));
    let mut orgs = HashMap::new();
    for caller in &callers {
        let owners = caller
            .scopes()
            .filter(|scope| matches!(scope, Scope::User(_) | Scope::Conversation(_)));
        orgs.extend(owners.map(|owner| (owner, caller.org_id())));
    }
    for (owner, org) in orgs {
        tx.run(scan!("UPDATE migrated_owners SET org = $2 WHERE scope = $1", owner, org)).await?;
    }
    for (table, owner) in [
        ("kv", "kv.scope"),
        ("kv_totals", "kv_totals.scope"),
        ("spending", "'user:' || user_id"),
        ("approvals", "'user:' || user_id"),
        ("artifacts", "'user:' || user_id"),
    ] {
        let org = format!("SELECT org FROM migrated_owners WHERE migrated_owners.scope = {owner}");
        tx.queue(Query::new(format!("UPDATE {table} SET org = ({org}) WHERE ({org}) <> ''")));
    }
    // Quiet hours stay where they hold for all organizations.
    for seen in scan!("SELECT user_id, caller FROM users").sound::<Sighting>(&mut *tx).await? {
        let Some(Caller { user, org: Some(org), .. }) = seen.caller() else { continue };
        tx.queue(scan!(
            "INSERT INTO users (user_id, org, caller, seen_at) SELECT user_id, $2, caller, seen_at FROM users WHERE user_id = $1",
            user, org
        ));
        tx.run(scan!(
            "UPDATE users SET caller = NULL, seen_at = NULL WHERE user_id = $1 AND org = ''",
            user
        ))
        .await?;
    }
    Ok(())
}

/// An update of the rows whose `key` column is `id`, which leaves them their organization if `caller` names none.
fn place(table: &str, key: &str, id: &str, caller: &Caller) -> Query {
    let update = format!(
        "UPDATE {table} SET org = COALESCE($1, org), group_id = $2, conversation = $3 WHERE {key} = $4"
    );
    Query::new(update).bind(&caller.org).bind(&caller.group).bind(&caller.conversation).bind(id)
}

/// Artifacts and approval requests hold no caller, but the runs that made them do.
async fn assign_by_runs(tx: &mut Tx) -> Result<()> {
    let makers =
        scan!("SELECT id, user_id, caller FROM runs WHERE id IN (SELECT run_id FROM artifacts)");
    let askers = scan!(
        "SELECT id, user_id, (SELECT caller FROM runs WHERE runs.skill = approvals.skill AND error_code = 'approval_required'
            AND COALESCE(runs.user_id, '') = approvals.user_id ORDER BY runs.id DESC LIMIT 1) AS caller FROM approvals"
    );
    for (table, key, query) in [("artifacts", "run_id", makers), ("approvals", "id", askers)] {
        for seen in query.sound::<Sighting>(&mut *tx).await? {
            if let Some(caller) = seen.caller().filter(|caller| caller.scopes().count() > 1) {
                tx.run(place(table, key, &seen.id, &caller)).await?;
            }
        }
    }
    Ok(())
}

async fn assign_sealed(
    vault: &Vault,
    tx: &mut Tx,
    table: &str,
    pointer: &str,
    hash: Option<&str>,
) -> Result<()> {
    let set = |column: &str, id: &str| {
        Query::new(format!("UPDATE {table} SET {column} = $2 WHERE id = $1")).bind(id)
    };
    let mut id = String::new();
    loop {
        let batch = format!(
            "SELECT *, (SELECT org FROM migrated_owners WHERE scope = 'user:' || user_id AND org <> '') AS last_org
            FROM {table} WHERE id > $1 ORDER BY id LIMIT {BATCH}"
        );
        let rows = Query::new(batch).bind(&id).raw(&mut *tx).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            let text = |column: &str| AnyRow::try_get::<String, _>(&row, column).ok();
            id = row.try_get("id").map_err(failed)?;
            // A delivered notification and a session's job have no content, and a damaged row shows none.
            let sealed = row.try_get::<Vec<u8>, _>("sealed").ok();
            let mut content: Value =
                vault.open_optional(&id, sealed.as_deref()).unwrap_or_default();
            let named =
                content.pointer(pointer).and_then(|caller| Caller::deserialize(caller).ok());
            let mut caller = named.clone().unwrap_or_default();
            caller.org = caller.org.or(text("last_org"));
            if let Some(stored) =
                content.pointer_mut(pointer).filter(|_| named.is_some_and(|named| named != caller))
            {
                *stored = serde_json::json!(caller);
                tx.queue(set("sealed", &id).bind(&vault.seal(&id, &content)?));
            }
            if let Some((column, old)) = hash.zip(hash.and_then(text)) {
                tx.queue(set(column, &id).bind(&vault.within(caller.org_id(), old)));
            }
            tx.run(place(table, "id", &id, &caller)).await?;
        }
    }
}

/// A repeat comes from the same caller as the first call, so a key goes by its run where that is on record.
async fn move_idempotency_keys(vault: &Vault, tx: &mut Tx) -> Result<()> {
    let keys = scan!(
        "SELECT id, user_id, (SELECT caller FROM runs WHERE runs.id = run_id) AS caller,
            (SELECT org FROM migrated_owners WHERE scope = 'user:' || user_id) AS last_org FROM idempotency"
    );
    for Sighting { id: old, caller, last_org, .. } in keys.sound(&mut *tx).await? {
        let new = vault
            .within(&caller.map_or(last_org, |caller| caller.org).unwrap_or_default(), old.clone());
        if new == old {
            continue;
        }
        let stored = scan!("SELECT sealed FROM idempotency WHERE id = $1", old)
            .value::<Option<Vec<u8>>>(&mut *tx);
        let outcome =
            stored.await?.flatten().and_then(|sealed| vault.open_bytes(&old, &sealed).ok());
        let sealed = outcome.map(|outcome| vault.seal_bytes(&new, &outcome)).transpose()?;
        tx.queue(scan!(
            "UPDATE idempotency SET id = $2, sealed = $3 WHERE id = $1",
            old,
            new,
            sealed
        ));
    }
    Ok(())
}
