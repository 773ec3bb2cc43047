//! What the tables of sessions, tasks, schedules, jobs, notifications and approvals share: whose a row is, paging,
//! and getting past a damaged row.

use sqlx::any::AnyRow;
use sqlx::{FromRow, Row as _};

use super::Storage;
use super::database::Reader;
use super::query::{Query, Row, decode};
use super::registry::{Expiry, Table};
use super::transaction::Tx;
use crate::types::{Cause, Error, Result, check_id, json, text};

/// How many rows one transaction works through, so that other writers get their turn.
pub(crate) const BATCH: usize = 200;
/// How many rows of a list are read at once. Each may hold megabytes.
pub(crate) const CHUNK: usize = 50;
/// The most memory that the JSON in one page may take once it is parsed.
const MAX_PAGE_WEIGHT: usize = 200 << 20;

/// Whose a row is. A part that its caller lacked is empty.
#[derive(Clone, FromRow)]
pub(crate) struct Owner {
    pub user_id: String,
    pub org: String,
}

impl Owner {
    pub fn user(&self) -> Option<String> {
        Some(self.user_id.clone()).filter(|user| !user.is_empty())
    }

    pub fn org(&self) -> Option<String> {
        Some(self.org.clone()).filter(|org| !org.is_empty())
    }
}

/// The rows that somebody may see: those that have all the values that are set. The default sees all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach<'a> {
    pub user: Option<&'a str>,
    pub org: Option<&'a str>,
    pub group: Option<&'a str>,
    pub conversation: Option<&'a str>,
}

impl<'a> Reach<'a> {
    pub(super) fn tests(self) -> [Test<'a>; 4] {
        [
            ("user_id", self.user),
            ("org", self.org),
            ("group_id", self.group),
            ("conversation", self.conversation),
        ]
    }
}

/// A column, and the value that it must have, if any.
pub(crate) type Test<'a> = (&'static str, Option<&'a str>);

impl Query {
    /// Appends `tests` in a form that no index is used for, so that the statement's own is.
    pub fn filter<'a>(self, tests: impl IntoIterator<Item = Test<'a>>) -> Self {
        let set = tests.into_iter().filter_map(|(column, value)| Some((column, value?)));
        set.fold(self, |query, (column, value)| {
            query.and(&format!(" AND {column} || '' = ?"), value)
        })
    }
}

/// A row of a table whose key is an `id`.
pub(crate) trait Record: Row {
    const TABLE: &'static str;
    /// What one is called.
    const NOUN: &'static str;

    /// Also for what is somebody else's, so that an id gives nothing away.
    fn missing(id: &str) -> Error {
        err!(NotFound, "there is no {} {:?}", Self::NOUN, text::clip(id, 60))
    }
}

/// A row that may be damaged.
pub(crate) struct Stored<R> {
    pub id: String,
    pub row: Result<R>,
}

impl<R: Row> Stored<R> {
    pub(super) fn of(row: &AnyRow) -> Self {
        Self { id: row.try_get("id").unwrap_or_default(), row: decode(row) }
    }
}

impl Query {
    pub async fn stored<'a, R: Row>(self, from: impl Into<Reader<'a>>) -> Result<Vec<Stored<R>>> {
        Ok(self.raw(from).await?.iter().map(Stored::of).collect())
    }
}

pub(super) fn by_id(table: &str, reach: Reach, id: &str) -> Query {
    Query::new(format!("SELECT * FROM {table} WHERE id = $1")).bind(id).filter(reach.tests())
}

async fn fetch<R: Record>(from: Reader<'_>, query: Query, id: &str) -> Result<Stored<R>> {
    check_id(id).map_err(|_| R::missing(id))?;
    query.stored(from).await?.pop().ok_or_else(|| R::missing(id))
}

/// The row, if it is within `reach`.
pub(crate) async fn find<R: Record>(
    from: Reader<'_>,
    reach: Reach<'_>,
    id: &str,
) -> Result<Stored<R>> {
    fetch(from, by_id(R::TABLE, reach, id), id).await
}

/// The same, and nobody else can change it until `tx` ends.
pub(crate) async fn lock<R: Record>(tx: &mut Tx, reach: Reach<'_>, id: &str) -> Result<Stored<R>> {
    fetch(tx.reader(), by_id(R::TABLE, reach, id).then(" {lock}"), id).await
}

pub(super) fn due_query(table: &str, now: i64) -> Query {
    Query::new(format!("SELECT id FROM {table} WHERE due_at <= $1 ORDER BY due_at LIMIT {BATCH}"))
        .bind(&now)
}

/// The ids of the first few rows that a worker must look at.
pub(crate) async fn due<R: Record>(storage: &Storage) -> Result<Vec<String>> {
    due_query(R::TABLE, storage.clock.millis()).column(storage.reader()).await
}

/// Which rows to list, newest first.
#[derive(Clone, Default)]
pub(crate) struct RowFilter<'a> {
    /// The first that is set is found by its index, so the narrowest comes first.
    pub tests: Vec<Test<'a>>,
    /// The bounds on their ids, neither of which is included.
    pub after: Option<&'a str>,
    pub before: Option<&'a str>,
    pub limit: Option<u32>,
}

impl RowFilter<'_> {
    pub(super) fn query(&self, table: &str, before: &str, limit: usize) -> Query {
        let mut query = Query::new(format!("SELECT * FROM {table} WHERE id > $1 AND id < $2"));
        query = query.bind(self.after.unwrap_or_default()).bind(before);
        // The commonest values are left out of their indexes, and are found soon by id.
        let partial = |column: &str| match (column, table) {
            ("org", _) => Some(""),
            ("status", "runs") => Some("completed"),
            _ => None,
        };
        let is_indexed = |(column, value): &Test| value.is_some() && *value != partial(column);
        let mut tests = self.tests.clone();
        if let Some((column, value)) = tests.iter().position(is_indexed).map(|at| tests.remove(at))
        {
            query = query.and(&format!(" AND {column} = ?"), &value);
            if let Some(left_out) = partial(column) {
                query = query.then(&format!(" AND {column} <> '{left_out}'"));
            }
        }
        query.filter(tests).and(" ORDER BY id DESC LIMIT ?", &limit)
    }
}

/// What `read` makes of the sound rows that are selected. Later rows make up for damaged ones, since a short
/// page means the end of the list.
pub(crate) async fn page<R: Record, T>(
    storage: &Storage,
    filter: &RowFilter<'_>,
    read: impl Fn(R, &mut Weight) -> Result<T>,
) -> Result<Vec<T>> {
    let given = filter.tests.iter().map(|(_, value)| *value).chain([filter.before]);
    given.flatten().filter(|value| !value.is_empty()).try_for_each(check_id)?;
    let (mut items, limit) = (Vec::new(), filter.limit.unwrap_or(100) as usize);
    let (mut before, mut weight) = (filter.before.unwrap_or("~").to_owned(), Weight::default());
    while items.len() < limit {
        let wanted = CHUNK.min(limit - items.len());
        let rows = filter.query(R::TABLE, &before, wanted).stored(storage.reader()).await?;
        let is_last = rows.len() < wanted;
        for Stored { id, row } in rows {
            let item = row.and_then(|row| read(row, &mut weight));
            weight.require_fits(items.len())?;
            items.extend(if_sound(storage, &id, item).await?);
            before = id;
        }
        if is_last {
            break;
        }
    }
    storage.sync_commits().await.map(|()| items)
}

/// How much memory the JSON of a page takes so far.
#[derive(Default)]
pub(crate) struct Weight(usize);

impl Weight {
    pub(super) fn add(&mut self, json: &[u8]) {
        self.0 += json::check_json_size(json).unwrap_or(json.len());
    }

    pub fn is_full(&self) -> bool {
        self.0 > MAX_PAGE_WEIGHT
    }

    /// Fails if the item after `items` others has made the page too large. One always fits.
    pub fn require_fits(&self, items: usize) -> Result<()> {
        if items == 0 || !self.is_full() {
            return Ok(());
        }
        let error = err!(TooLarge, "these items are large, and only {items} fit in one page");
        Err(error.because(Cause::PageTooLarge { fits: items as u32 }))
    }
}

/// Passes if a row that cannot be read is itself at fault. With the wrong key, every row looks damaged.
async fn confirm_damage(
    storage: &Storage,
    from: Reader<'_>,
    id: &str,
    error: &Error,
) -> Result<()> {
    storage.vault.confirm_key(from).await?;
    tracing::error!(%error, id, "a damaged row is left out");
    Ok(())
}

/// What was `read` from the row `id`, or nothing if that is damaged, which is logged.
pub(crate) async fn if_sound<T>(storage: &Storage, id: &str, read: Result<T>) -> Result<Option<T>> {
    let Err(error) = read else { return read.map(Some) };
    confirm_damage(storage, storage.reader(), id, &error).await.map(|()| None)
}

/// How long a damaged row is kept for an operator to look at.
const DAMAGE_KEPT_MS: i64 = 90 * 86_400_000;

pub(super) fn set_aside(table: &str, id: &str, now: i64) -> Query {
    let mut update = Query::new(format!("UPDATE {table} SET due_at = NULL"));
    if Table::named(table).is_some_and(|table| table.expiry == Expiry::At) {
        update = update.and(", expires_at = COALESCE(expires_at, ?)", &(now + DAMAGE_KEPT_MS));
    }
    update.and(" WHERE id = ?", id)
}

impl<R: Record> Stored<R> {
    /// What `read` makes of the row. A damaged one is logged, counts as ended and is due no more, or it would
    /// stay first in line and hold up all the others.
    pub async fn unless_damaged<T>(
        self,
        storage: &Storage,
        tx: &mut Tx,
        read: impl FnOnce(R) -> Result<T>,
    ) -> Result<Option<T>> {
        let read = self.row.and_then(read);
        let Err(error) = read else { return read.map(Some) };
        confirm_damage(storage, tx.reader(), &self.id, &error).await?;
        tx.queue(set_aside(R::TABLE, &self.id, storage.clock.millis()));
        Ok(None)
    }
}
