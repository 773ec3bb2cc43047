//! The part of the migration to tenants that SQL cannot do: giving each stored row its organization.
//!
//! A row that names an organization keeps it. Any other goes to the one that its owner was last seen in.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;
use sqlx::AssertSqlSafe;

use crate::agenda::BATCH;
use crate::catalog::Catalog;
use crate::store::{Row, Sql, Tx, sql};
use crate::{Caller, Result, Scene, Scope};

/// For each table whose rows hold a caller: where in the encrypted JSON, and the column of a hash that must move too.
const SEALED: [(&str, &str, Option<&str>); 5] = [
    ("sessions", "/session/caller", Some("asked_in")),
    ("tasks", "/caller", None),
    ("schedules", "/order/caller", Some("name_hash")),
    ("jobs", "/caller", None),
    ("outbox", "/0", Some("dedup")),
];

pub(super) async fn assign_migrated_rows(catalog: &Catalog) -> Result<()> {
    if let Some(mut tx) = begin(catalog, "unassigned plain rows").await? {
        assign_owners(&mut tx).await?;
        assign_by_runs(&mut tx).await?;
        tx.commit().await?;
    }
    // Without the key nothing encrypted is read or written either, so these can wait for a host that has it.
    if catalog.vault.check_key().is_ok()
        && let Some(mut tx) = begin(catalog, "unassigned sealed rows").await?
    {
        for (table, pointer, hash) in SEALED {
            assign_sealed(catalog, &mut tx, table, pointer, hash).await?;
        }
        let steps = "UPDATE jobs SET (org, group_id, conversation) = (SELECT org, group_id, conversation FROM sessions WHERE sessions.id = jobs.id)
            WHERE id IN (SELECT id FROM sessions)";
        sql(steps).run(&mut *tx).await?;
        move_idempotency_keys(catalog, &mut tx).await?;
        tx.commit().await?;
    }
    Ok(())
}

/// The transaction for a step that the migration has left to do, unless another host has done it.
async fn begin(catalog: &Catalog, step: &str) -> Result<Option<Tx>> {
    if sql("SELECT 1 FROM counters WHERE name = $1")
        .bind(step)
        .optional(&catalog.store.pool)
        .await?
        .is_none()
    {
        return Ok(None);
    }
    let mut tx = catalog.store.write_at_length().await?;
    let is_ours = sql("DELETE FROM counters WHERE name = $1").bind(step).run(&mut *tx).await? == 1;
    Ok(is_ours.then_some(tx))
}

/// The caller of a run or of a user's last activity, unless it is damaged.
fn caller_of(row: &Row) -> Option<Caller> {
    Some(Caller { user: row.get("user_id").ok()?, ..row.json::<Option<Caller>>("caller").ok()?? })
}

/// Notes where each user and conversation was last seen, and moves their stores, spending and activity there.
async fn assign_owners(tx: &mut Tx) -> Result<()> {
    let seen = "SELECT user_id, caller, MAX(started_at) AS seen_at FROM runs GROUP BY user_id, caller
        UNION ALL SELECT user_id, caller, seen_at FROM users WHERE seen_at IS NOT NULL ORDER BY seen_at";
    let mut callers: Vec<_> =
        sql(seen).rows(&mut **tx).await?.iter().filter_map(caller_of).collect();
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
        sql("UPDATE migrated_owners SET org = $2 WHERE scope = $1")
            .text(owner)
            .bind(org)
            .run(&mut **tx)
            .await?;
    }
    for (table, owner) in [
        ("kv", "kv.scope"),
        ("kv_totals", "kv_totals.scope"),
        ("spending", "'user:' || user_id"),
        ("approvals", "'user:' || user_id"),
        ("artifacts", "'user:' || user_id"),
    ] {
        let org = format!("SELECT org FROM migrated_owners WHERE migrated_owners.scope = {owner}");
        sql(AssertSqlSafe(format!("UPDATE {table} SET org = ({org}) WHERE ({org}) <> ''")))
            .run(&mut **tx)
            .await?;
    }
    // Quiet hours stay where they hold for all organizations.
    for row in sql("SELECT user_id, caller FROM users").rows(&mut **tx).await? {
        let Some(Caller { user, org: Some(org), .. }) = caller_of(&row) else { continue };
        let copy = "INSERT INTO users (user_id, org, caller, seen_at) SELECT user_id, $2, caller, seen_at FROM users WHERE user_id = $1";
        sql(copy).bind(user.as_deref()).bind(org).run(&mut **tx).await?;
        sql("UPDATE users SET caller = NULL, seen_at = NULL WHERE user_id = $1 AND org = ''")
            .bind(user)
            .run(&mut **tx)
            .await?;
    }
    Ok(())
}

/// An update of the rows whose `key` column is `$4`, which leaves them their organization if `caller` names none.
fn place(table: &str, key: &str, caller: &Caller) -> Sql {
    sql(AssertSqlSafe(format!("UPDATE {table} SET org = COALESCE($1, org), group_id = $2, conversation = $3 WHERE {key} = $4")))
        .bind(caller.org.as_deref())
        .bind(caller.group.as_deref())
        .bind(caller.conversation.as_deref())
}

/// Artifacts and approval requests hold no caller, but the runs that made them do.
async fn assign_by_runs(tx: &mut Tx) -> Result<()> {
    let makers = "SELECT id, user_id, caller FROM runs WHERE id IN (SELECT run_id FROM artifacts)";
    let askers = "SELECT id, user_id, (SELECT caller FROM runs WHERE runs.skill = approvals.skill AND error_code = 'approval_required'
        AND COALESCE(runs.user_id, '') = COALESCE(approvals.user_id, '') ORDER BY runs.id DESC LIMIT 1) AS caller FROM approvals";
    for (table, key, query) in [("artifacts", "run_id", makers), ("approvals", "id", askers)] {
        for row in sql(query).rows(&mut **tx).await? {
            let Some(caller) = caller_of(&row).filter(|caller| caller.scopes().count() > 1) else {
                continue;
            };
            place(table, key, &caller).bind(row.get::<String>("id")?).run(&mut **tx).await?;
        }
    }
    Ok(())
}

/// The next rows of `table` after an id, each with `last_org`, where its user was last seen.
async fn batch(tx: &mut Tx, table: &str, after: &mut String) -> Result<Vec<Row>> {
    let query = format!(
        "SELECT *, (SELECT org FROM migrated_owners WHERE scope = 'user:' || user_id AND org <> '') AS last_org
        FROM {table} WHERE id > $1 ORDER BY id LIMIT {BATCH}"
    );
    let rows = sql(AssertSqlSafe(query)).bind(after.as_str()).rows(&mut **tx).await?;
    if let Some(last) = rows.last() {
        *after = last.get("id")?;
    }
    Ok(rows)
}

async fn assign_sealed(
    catalog: &Catalog,
    tx: &mut Tx,
    table: &str,
    pointer: &str,
    hash: Option<&str>,
) -> Result<()> {
    let (vault, mut after) = (&catalog.vault, String::new());
    let set = |column: &str| {
        sql(AssertSqlSafe(format!("UPDATE {table} SET {column} = $1 WHERE id = $2")))
    };
    loop {
        let rows = batch(tx, table, &mut after).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            let id: String = row.get("id")?;
            // A delivered notification and a session's job have no content, and a damaged row shows none.
            let mut content: Value = vault.open_column(&row, "sealed").unwrap_or_default();
            let named =
                content.pointer(pointer).and_then(|caller| Caller::deserialize(caller).ok());
            let mut caller = named.clone().unwrap_or_default();
            caller.org = caller.org.or(row.get("last_org")?);
            if let Some(stored) =
                content.pointer_mut(pointer).filter(|_| named.is_some_and(|named| named != caller))
            {
                *stored = serde_json::json!(caller);
                set("sealed")
                    .bind(vault.seal(&id, &content)?)
                    .bind(id.as_str())
                    .run(&mut **tx)
                    .await?;
            }
            place(table, "id", &caller).bind(id.as_str()).run(&mut **tx).await?;
            if let Some(column) = hash
                && let Some(old) = row.get::<Option<String>>(column)?
            {
                set(column)
                    .bind(vault.within(caller.org_id(), old))
                    .bind(id)
                    .run(&mut **tx)
                    .await?;
            }
        }
    }
}

/// A repeat comes from the same caller as the first call, so a key goes by its run where that is on record.
async fn move_idempotency_keys(catalog: &Catalog, tx: &mut Tx) -> Result<()> {
    let keys = "SELECT id, user_id, (SELECT caller FROM runs WHERE runs.id = run_id) AS caller,
        (SELECT org FROM migrated_owners WHERE scope = 'user:' || user_id) AS last_org FROM idempotency";
    for row in sql(keys).rows(&mut **tx).await? {
        let (vault, old) = (&catalog.vault, row.get::<String>("id")?);
        let org =
            caller_of(&row).map_or(row.get("last_org")?, |caller| caller.org).unwrap_or_default();
        let new = vault.within(&org, old.clone());
        if new == old {
            continue;
        }
        let stored = sql("SELECT sealed FROM idempotency WHERE id = $1")
            .bind(old.as_str())
            .one(&mut **tx)
            .await?;
        let outcome = stored
            .get::<Option<Vec<u8>>>("sealed")?
            .and_then(|sealed| vault.open_bytes(&old, &sealed).ok());
        let sealed = outcome.map(|outcome| vault.seal_bytes(&new, &outcome)).transpose()?;
        sql("UPDATE idempotency SET id = $2, sealed = $3 WHERE id = $1")
            .bind(old)
            .bind(new)
            .bind(sealed)
            .run(&mut **tx)
            .await?;
    }
    Ok(())
}
