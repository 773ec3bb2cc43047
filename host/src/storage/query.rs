//! A statement with its values.

use std::borrow::Cow;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, Arguments, Decode, FromRow, Row as _, Type};

use super::columns::{Param, Value};
use super::database::{Dialect, Reader};
use super::fault;
use crate::types::{OrInternal, Result, SkillId};

/// A statement that finds its rows by an index, as a test checks. Its values are `$1`, `$2` and so on.
///
/// `{lock}` after a `SELECT` keeps other nodes from its rows until the transaction ends, and `{skip_locked}` also
/// passes over the rows that they hold. SQLite needs neither, as it has one writer.
macro_rules! sql {
    ($text:literal $(, $value:expr)* $(,)?) => {
        $crate::storage::query::Query::new($text)$(.bind(&$value))*
    };
}

/// A statement whose job is to read a whole table, or that runs only in an upgrade.
macro_rules! scan {
    ($($statement:tt)+) => {
        sql!($($statement)+)
    };
}

/// A row that sqlx can read.
pub(crate) trait Row: for<'r> FromRow<'r, AnyRow> + Send {}

impl<R: for<'r> FromRow<'r, AnyRow> + Send> Row for R {}

#[must_use]
#[derive(Clone)]
pub(super) struct Query {
    pub text: Cow<'static, str>,
    pub values: Vec<Value>,
}

impl Query {
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub fn bind(mut self, value: &(impl Param + ?Sized)) -> Self {
        self.values.push(value.value());
        self
    }

    /// Appends `text`, in which `?` stands for `value`.
    pub fn and(mut self, text: &str, value: &(impl Param + ?Sized)) -> Self {
        let mark = format!("${}", self.values.len() + 1);
        self.text.to_mut().push_str(&text.replace('?', &mark));
        self.bind(value)
    }

    /// Appends `text`, which has no value.
    pub fn then(mut self, text: &str) -> Self {
        self.text.to_mut().push_str(text);
        self
    }

    pub fn text_for(&self, dialect: Dialect) -> String {
        let (lock, skip_locked) = match dialect {
            _ if !self.text.contains('{') => return self.text.to_string(),
            Dialect::Sqlite => ("", ""),
            Dialect::Postgres => ("FOR UPDATE", "FOR UPDATE SKIP LOCKED"),
        };
        self.text.replace("{lock}", lock).replace("{skip_locked}", skip_locked)
    }

    pub fn prepare(
        self,
        dialect: Dialect,
    ) -> Result<sqlx::query::Query<'static, Any, AnyArguments>> {
        let (text, mut arguments) = (self.text_for(dialect), AnyArguments::default());
        for value in self.values {
            match value {
                Value::Int(number) => arguments.add(number),
                Value::Text(text) => arguments.add(text),
                Value::Bytes(bytes) => arguments.add(bytes),
            }
            .or_internal("database")?;
        }
        Ok(sqlx::query_with(sqlx::AssertSqlSafe(text), arguments))
    }

    pub async fn raw<'a>(self, from: impl Into<Reader<'a>>) -> Result<Vec<AnyRow>> {
        from.into().fetch(self).await
    }

    /// Fails if a row is damaged.
    pub async fn all<'a, R: Row>(self, from: impl Into<Reader<'a>>) -> Result<Vec<R>> {
        self.raw(from).await?.iter().map(decode).collect()
    }

    /// The rows that are not damaged. Use it only where a missing row allows nothing more.
    pub async fn sound<'a, R: Row>(self, from: impl Into<Reader<'a>>) -> Result<Vec<R>> {
        Ok(self.raw(from).await?.iter().filter_map(sound).collect())
    }

    /// [`sound`](Self::sound) rows, each with its column `skill`.
    pub async fn by_skill<'a, R: Row>(
        self,
        from: impl Into<Reader<'a>>,
    ) -> Result<Vec<(SkillId, R)>> {
        let pair = |row: &AnyRow| {
            Some((row.try_get::<String, _>("skill").ok()?.parse().ok()?, sound(row)?))
        };
        Ok(self.raw(from).await?.iter().filter_map(pair).collect())
    }

    pub async fn optional<'a, R: Row>(self, from: impl Into<Reader<'a>>) -> Result<Option<R>> {
        self.raw(from).await?.first().map(decode).transpose()
    }

    pub async fn one<'a, R: Row>(self, from: impl Into<Reader<'a>>) -> Result<R> {
        let row = self.optional(from).await?;
        row.ok_or_else(|| err!(Internal, "database: a row that must exist is missing"))
    }

    pub async fn exists<'a>(self, from: impl Into<Reader<'a>>) -> Result<bool> {
        Ok(!self.raw(from).await?.is_empty())
    }

    /// The first column of each row.
    pub async fn column<'a, T: Column>(self, from: impl Into<Reader<'a>>) -> Result<Vec<T>> {
        let rows = self.raw(from).await?;
        rows.iter().map(|row| row.try_get(0).or_internal(UNREADABLE)).collect()
    }

    /// The first column of the first row.
    pub async fn value<'a, T: Column>(self, from: impl Into<Reader<'a>>) -> Result<Option<T>> {
        Ok(self.column(from).await?.into_iter().next())
    }

    /// A count or a sum, where null is zero.
    pub async fn count<'a>(self, from: impl Into<Reader<'a>>) -> Result<u64> {
        Ok(self.value::<Option<i64>>(from).await?.flatten().map_or(0, i64::unsigned_abs))
    }
}

pub(super) trait Column: for<'r> Decode<'r, Any> + Type<Any> + Send {}

impl<T: for<'r> Decode<'r, Any> + Type<Any> + Send> Column for T {}

const UNREADABLE: &str = "unreadable data in the database";

pub(super) fn decode<R: Row>(row: &AnyRow) -> Result<R> {
    R::from_row(row).or_internal(UNREADABLE)
}

/// Nothing for a damaged row, which is logged.
pub(super) fn sound<R: Row>(row: &AnyRow) -> Option<R> {
    decode(row).inspect_err(|error| fault::log_damage(row, error)).ok()
}

/// All of `rows`, or the refusal for `subject` if one is damaged.
pub(super) fn all_or_refuse<R: Row>(
    rows: &[AnyRow],
    table: &str,
    subject: impl std::fmt::Display,
) -> Result<Vec<R>> {
    let refusal = || fault::damaged_catalog(table, &subject);
    rows.iter().map(|row| sound(row).ok_or_else(refusal)).collect()
}
