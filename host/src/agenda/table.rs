//! What the tables of sessions, tasks, schedules, jobs and notifications share: whose a row is, paging,
//! and getting past a damaged row.

use sqlx::AssertSqlSafe;

use super::BATCH;
use crate::caller::check_id;
use crate::catalog::{Actor, Catalog};
use crate::store::{Row, Sql, Tx, sql};
use crate::time::days;
use crate::{Caller, Error, Result, SkillId, text};

/// Which sessions, tasks, schedules, jobs or notifications to list, newest first.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Filter<S = ()> {
    /// Of this skill.
    pub skill: Option<SkillId>,
    /// Of this user.
    pub user: Option<String>,
    /// Of this organization.
    pub org: Option<String>,
    /// With this status or stage.
    pub status: Option<S>,
    /// Older than the one with this id, for the next page.
    pub before: Option<String>,
    /// At most this many; 100 by default.
    pub limit: Option<u32>,
}

impl<S> Default for Filter<S> {
    fn default() -> Self {
        Self { skill: None, user: None, org: None, status: None, before: None, limit: None }
    }
}

/// An insert in which `{owner}` stands for the columns that say whose a row is. `$1` to `$4` are their values.
pub(crate) fn owned(statement: &str, caller: &Caller) -> Sql {
    sql(AssertSqlSafe(statement.replace("{owner}", "user_id, org, group_id, conversation")))
        .bind(caller.user_id())
        .bind(caller.org_id())
        .bind(caller.group.as_deref())
        .bind(caller.conversation.as_deref())
}

/// A statement in which `{reach}` holds for the rows that `actor` may see. Its own values begin at `$5`.
/// The host itself is no actor, and sees all.
pub(crate) fn reachable(statement: &str, actor: Option<&Actor>) -> Result<Sql> {
    const REACH: &str = "($1 IS NULL OR NULLIF(user_id, '') = $1) AND ($2 IS NULL OR org = $2)
        AND ($3 IS NULL OR group_id = $3) AND ($4 IS NULL OR conversation = $4)";
    actor.map(Actor::check).transpose()?;
    let values = actor.map_or([None; 4], |actor| actor.confinement().map(|(_, value)| value));
    Ok(values.into_iter().fold(sql(AssertSqlSafe(statement.replace("{reach}", REACH))), Sql::bind))
}

/// Passes if a row that cannot be read is itself at fault. With the wrong key, every row looks damaged.
async fn confirm_damage(catalog: &Catalog, tx: &mut Tx, row: &Row, error: &Error) -> Result<()> {
    catalog.vault.check_key()?;
    catalog.vault.confirm_key(tx).await?;
    tracing::error!(%error, id = row.get::<String>("id").ok(), "a damaged row is left out");
    Ok(())
}

/// Those of `rows` that can be read. The others are logged.
pub(crate) async fn sound<T>(
    catalog: &Catalog,
    rows: &[Row],
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    for row in rows {
        match read(row) {
            Ok(item) => items.push(item),
            Err(error) => {
                confirm_damage(catalog, &mut catalog.store.write().await?, row, &error).await?
            }
        }
    }
    Ok(items)
}

/// Up to `limit` sound rows of `table` that pass all `tests` that have a value, newest first. Later rows make
/// up for damaged ones, since a short page means the end of the list.
pub(crate) async fn sound_page<T>(
    catalog: &Catalog,
    table: &str,
    tests: Vec<(String, Option<String>)>,
    mut before: Option<String>,
    limit: Option<u32>,
    read: impl Fn(&Row) -> Result<T>,
) -> Result<Vec<T>> {
    let (mut items, limit) = (Vec::new(), limit.unwrap_or(100) as usize);
    loop {
        // Only the tests that are set, or the database could not use its index.
        let set = tests.iter().cloned().chain([("id < ?".into(), before)]);
        let (clauses, values): (Vec<_>, Vec<_>) =
            set.filter_map(|(test, value)| Some((test, value?))).unzip();

        let clauses: String = clauses
            .iter()
            .zip(2..)
            .map(|(test, n)| format!(" AND {}", test.replace('?', &format!("${n}"))))
            .collect();
        let wanted = limit - items.len();
        let query = sql(AssertSqlSafe(format!(
            "SELECT * FROM {table} WHERE 1 = 1{clauses} ORDER BY id DESC LIMIT $1"
        )));
        let rows = values
            .into_iter()
            .fold(query.number(wanted), Sql::bind)
            .rows(&catalog.store.pool)
            .await?;
        items.extend(sound(catalog, &rows, &read).await?);
        match rows.last() {
            Some(last) if rows.len() == wanted && items.len() < limit => {
                before = Some(last.get("id")?)
            }
            _ => return Ok(items),
        }
    }
}

/// A table of things that have an id and an owner.
#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub name: &'static str,
    /// What one row is called.
    pub noun: &'static str,
    /// Whether its rows have an `expires_at`.
    pub expires: bool,
}

impl Table {
    /// Also for what is somebody else's, so that an id gives nothing away.
    pub fn missing(self, id: &str) -> Error {
        err!(NotFound, "there is no {} {:?}", self.noun, text::clip(id, 60))
    }

    pub(super) fn by_id(self, statement: &str, actor: Option<&Actor>, id: &str) -> Result<Sql> {
        let statement =
            statement.replace("{table}", self.name).replace("{test}", "id = $5 AND {reach}");
        let statement = reachable(&statement, actor)?;
        check_id(id).map_err(|_| self.missing(id))?;
        Ok(statement.bind(id))
    }

    /// The row, if `actor` may see it. The host itself is no actor.
    pub async fn find(self, catalog: &Catalog, actor: Option<&Actor>, id: &str) -> Result<Row> {
        let query = self.by_id("SELECT * FROM {table} WHERE {test}", actor, id)?;
        query.optional(&catalog.store.pool).await?.ok_or_else(|| self.missing(id))
    }

    /// The same, and nobody else can change it until `tx` ends.
    pub async fn lock(self, tx: &mut Tx, actor: Option<&Actor>, id: &str) -> Result<Row> {
        let query =
            self.by_id("UPDATE {table} SET user_id = user_id WHERE {test} RETURNING *", actor, id)?;
        query.optional(&mut **tx).await?.ok_or_else(|| self.missing(id))
    }

    pub async fn page<S: serde::Serialize, T>(
        self,
        catalog: &Catalog,
        actor: &Actor,
        filter: &Filter<S>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        actor.check()?;
        let status = serde_json::json!(filter.status);
        let asked = [
            ("skill", filter.skill.as_ref().map(SkillId::as_str)),
            ("user_id", filter.user.as_deref()),
            ("org", filter.org.as_deref()),
            ("status", status.as_str()),
        ];
        let given =
            asked.iter().map(|(_, value)| *value).chain([filter.before.as_deref(), actor.user()]);
        given.flatten().try_for_each(check_id)?;
        let test = |(column, value): (&str, Option<&str>)| {
            (format!("{column} = ?"), value.map(String::from))
        };
        let tests = asked.into_iter().chain(actor.confinement()).map(test).collect();
        sound_page(catalog, self.name, tests, filter.before.clone(), filter.limit, read).await
    }

    /// The ids of the first few rows that a worker must look at.
    pub async fn due(self, catalog: &Catalog) -> Result<Vec<String>> {
        let query = sql(AssertSqlSafe(format!(
            "SELECT id FROM {} WHERE due_at <= $1 ORDER BY due_at LIMIT {BATCH}",
            self.name
        )));
        query.bind(catalog.clock.millis()).all(&catalog.store.pool, |row| row.get("id")).await
    }

    /// What was `read` from `row`. A damaged row is logged and is due no more, or it would stay first in line
    /// and hold up all the others. It counts as ended, and is kept for as long as a task that has.
    pub async fn unless_damaged<T>(
        self,
        catalog: &Catalog,
        tx: &mut Tx,
        row: &Row,
        read: Result<T>,
    ) -> Result<Option<T>> {
        let Err(error) = read else { return read.map(Some) };
        confirm_damage(catalog, tx, row, &error).await?;
        let expiry = catalog.clock.after(days(catalog.settings.retention.tasks_days));
        let end = if self.expires {
            format!(", expires_at = COALESCE(expires_at, {expiry})")
        } else {
            String::new()
        };
        let update = format!("UPDATE {} SET due_at = NULL{end} WHERE id = $1", self.name);
        sql(AssertSqlSafe(update)).bind(row.get::<String>("id")?).run(&mut **tx).await?;
        Ok(None)
    }
}
