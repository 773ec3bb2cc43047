//! sqlx queries that fail with this crate's error and read its text-coded types.

use std::fmt::Display;
use std::str::FromStr;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Decode, Encode, Executor, Row as _, SqlSafeStr, Type};

use super::failed;
use crate::Result;
use crate::error::OrInternal;
use crate::time::timestamp;

pub(crate) fn sql(text: impl SqlSafeStr) -> Sql {
    Sql(sqlx::query(text.into_sql_str()))
}

#[must_use]
pub(crate) struct Sql(Query<'static, Any, AnyArguments>);

impl Sql {
    pub fn bind<'t>(self, value: impl Encode<'t, Any> + Type<Any>) -> Self {
        Self(self.0.bind(value))
    }

    /// Binds a value's text form.
    pub fn text(self, value: impl Display) -> Self {
        self.bind(value.to_string())
    }

    pub fn optional_text(self, value: Option<impl Display>) -> Self {
        self.bind(value.map(|value| value.to_string()))
    }

    pub fn flag(self, value: bool) -> Self {
        self.bind(i64::from(value))
    }

    /// Binds a count, which the database holds as a signed number.
    pub fn number(self, value: impl TryInto<i64>) -> Self {
        self.bind(value.try_into().unwrap_or(i64::MAX))
    }

    /// Returns how many rows changed.
    pub async fn run<'e>(self, on: impl Executor<'e, Database = Any>) -> Result<u64> {
        Ok(self.0.execute(on).await.map_err(failed)?.rows_affected())
    }

    pub async fn rows<'e>(self, on: impl Executor<'e, Database = Any>) -> Result<Vec<Row>> {
        Ok(self.0.fetch_all(on).await.map_err(failed)?.into_iter().map(Row).collect())
    }

    /// All rows, each read by `read`.
    pub async fn all<'e, T>(
        self,
        on: impl Executor<'e, Database = Any>,
        read: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.rows(on).await?.iter().map(read).collect()
    }

    pub async fn optional<'e>(self, on: impl Executor<'e, Database = Any>) -> Result<Option<Row>> {
        Ok(self.rows(on).await?.into_iter().next())
    }

    pub async fn one<'e>(self, on: impl Executor<'e, Database = Any>) -> Result<Row> {
        self.optional(on)
            .await?
            .ok_or_else(|| err!(Internal, "database: a row that must exist is missing"))
    }
}

pub(crate) struct Row(AnyRow);

impl Row {
    pub fn get<T: for<'r> Decode<'r, Any> + Type<Any>>(&self, column: &str) -> Result<T> {
        self.0.try_get(column).or_internal("database")
    }

    pub fn flag(&self, column: &str) -> Result<bool> {
        Ok(self.get::<i64>(column)? != 0)
    }

    /// The column `user_id`, where it is empty for none.
    pub fn user(&self) -> Result<Option<String>> {
        Ok(Some(self.get::<String>("user_id")?).filter(|user| !user.is_empty()))
    }

    /// The column `org`, where it is empty for none.
    pub fn org(&self) -> Result<Option<String>> {
        Ok(Some(self.get::<String>("org")?).filter(|org| !org.is_empty()))
    }

    pub fn number(&self, column: &str) -> Result<u64> {
        Ok(self.optional_number(column)?.unwrap_or_default())
    }

    pub fn optional_number(&self, column: &str) -> Result<Option<u64>> {
        Ok(self.get::<Option<i64>>(column)?.map(i64::unsigned_abs))
    }

    pub fn time(&self, column: &str) -> Result<Timestamp> {
        self.get(column).map(timestamp)
    }

    pub fn optional_time(&self, column: &str) -> Result<Option<Timestamp>> {
        Ok(self.get::<Option<i64>>(column)?.map(timestamp))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, column: &str) -> Result<T> {
        self.get::<String>(column)?.parse().or_internal("unreadable data in the database")
    }

    pub fn optional_parse<T: FromStr<Err: Display>>(&self, column: &str) -> Result<Option<T>> {
        self.get::<Option<String>>(column)?
            .map(|text| text.parse())
            .transpose()
            .or_internal("unreadable data in the database")
    }

    /// A column of JSON text. SQL's null reads as JSON's.
    pub fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        let text: Option<String> = self.get(column)?;
        serde_json::from_str(text.as_deref().unwrap_or("null"))
            .or_internal("unreadable data in the database")
    }
}
