//! Erasing one user.

use serde_json::json;
use sqlx::AssertSqlSafe;

use super::Operator;
use crate::catalog::Change;
use crate::store::{Tx, sql};
use crate::{Error, Result, Scope};

/// Tables with a column `scope`, and tables with a column `user_id`. All have a column `skill`.
const BY_SCOPE: [&str; 7] =
    ["bindings", "preferences", "grants", "secrets", "allowances", "kv", "kv_totals"];
const BY_USER: [&str; 11] = [
    "spending",
    "runs",
    "approvals",
    "idempotency",
    "artifacts",
    "samples",
    "schedules",
    "jobs",
    "outbox",
    "sessions",
    "tasks",
];
/// What a skill consists of, with the table that says who owns it last.
const OF_SKILL: [&str; 6] =
    ["triggers", "vectors", "signatures", "version_files", "versions", "skills"];
const FORGOTTEN: &str = "user:(forgotten)";

impl Operator {
    /// Erases a user's stored data, files, secrets, grants, bindings, preferences, runs, artifacts, sessions, tasks,
    /// schedules, jobs, notifications and own skills, in every organization,
    /// and takes their id out of the audit log. Returns how many records were deleted.
    ///
    /// What a skill wrote to a conversation's or a shared store is not the user's, and stays. Stop
    /// making calls for the user first: one that is still running leaves its record afterwards.
    pub async fn forget(&self, user: &str) -> Result<u64> {
        let scope = Scope::User(user.into());
        scope.check()?;
        self.host.path.recorder.flush().await?;
        let mut edit = self.catalog().edit(&self.actor).await?;
        let delete = |table: &str, test: &str| {
            sql(AssertSqlSafe(format!("DELETE FROM {table} WHERE {test}")))
        };
        let mut deleted = forget_in_organizations(&mut edit.tx, user).await?;
        for table in BY_SCOPE {
            deleted += delete(table, "scope = $1").text(&scope).run(&mut *edit.tx).await?;
        }
        for table in BY_USER {
            deleted += delete(table, "user_id = $1").bind(user).run(&mut *edit.tx).await?;
        }
        // Grants in wider scopes go too, or they would serve whoever next publishes under that id.
        for table in BY_SCOPE.iter().chain(&BY_USER).chain(&OF_SKILL) {
            deleted += delete(table, "skill IN (SELECT skill FROM skills WHERE owner = $1)")
                .text(&scope)
                .run(&mut *edit.tx)
                .await?;
        }
        delete(
            "blobs",
            "NOT EXISTS (SELECT 1 FROM version_files WHERE version_files.digest = blobs.digest)",
        )
        .run(&mut *edit.tx)
        .await?;
        delete("migrated_owners", "scope = $1").text(&scope).run(&mut *edit.tx).await?;
        for table in ["users", "api_keys", "events"] {
            delete(table, "user_id = $1").bind(user).run(&mut *edit.tx).await?;
        }
        delete("journal", "job NOT IN (SELECT id FROM jobs)").run(&mut *edit.tx).await?;
        delete("task_artifacts", "task NOT IN (SELECT id FROM tasks)").run(&mut *edit.tx).await?;
        for statement in [
            "UPDATE audit SET scope = $2 WHERE scope = $1",
            "UPDATE audit SET actor = $2 WHERE actor = $1",
            "UPDATE changes SET scope = $2 WHERE scope = $1",
        ] {
            sql(statement).text(&scope).bind(FORGOTTEN).run(&mut *edit.tx).await?;
        }
        edit.changed(Change::Everything)
            .commit("forget", "", None, json!({"records": deleted}))
            .await?;

        let files = self.host.path.services.home.user_files(user);
        match tokio::fs::remove_dir_all(&files).await {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                return Err(Error::file(&files, error));
            }
            _ => self.catalog().store.purge_log().await?,
        }
        Ok(deleted)
    }
}

/// Does for the scopes `user@ORG:ID` what [`Operator::forget`] does for `user:ID`.
async fn forget_in_organizations(tx: &mut Tx, user: &str) -> Result<u64> {
    // It finds more than this user's. To PostgreSQL a backslash would be an escape.
    let pattern = format!("user@%:{}", user.replace('\\', "_"));
    let mut deleted = 0;
    for table in BY_SCOPE.iter().chain(&["audit", "changes"]) {
        let query = format!("SELECT DISTINCT scope FROM {table} WHERE scope LIKE $1");
        let scopes = sql(AssertSqlSafe(query)).text(&pattern).rows(&mut **tx).await?;
        let scopes = scopes.iter().filter_map(|row| row.parse::<Scope>("scope").ok());
        for scope in scopes.filter(|scope| scope.user() == Some(user)).collect::<Vec<_>>() {
            if BY_SCOPE.contains(table) {
                let delete = format!("DELETE FROM {table} WHERE scope = $1");
                deleted += sql(AssertSqlSafe(delete)).text(scope).run(&mut **tx).await?;
            } else {
                let update = format!("UPDATE {table} SET scope = $2 WHERE scope = $1");
                sql(AssertSqlSafe(update)).text(scope).bind(FORGOTTEN).run(&mut **tx).await?;
            }
        }
    }
    Ok(deleted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_that_can_name_a_user_is_covered() {
        let schema = concat!(
            include_str!("../../migrations/sqlite/0001_initial.sql"),
            include_str!("../../migrations/sqlite/0002_tenants.sql"),
            include_str!("../../migrations/sqlite/0003_preferences.sql"),
        );
        let mut personal: Vec<_> = schema
            .split("CREATE TABLE ")
            .skip(1)
            .filter_map(|table| table.split_once(");")?.0.split_once(" ("))
            .filter(|(_, columns)| {
                columns.contains("scope TEXT") || columns.contains("user_id TEXT")
            })
            .map(|(name, _)| name)
            .collect();
        let mut covered = [
            &BY_SCOPE[..],
            &BY_USER,
            &["audit", "changes", "users", "api_keys", "events", "migrated_owners"],
        ]
        .concat();
        personal.sort();
        personal.dedup();
        covered.sort();
        assert_eq!(personal, covered);
    }
}
