//! The database and the home folder. Each module keeps its own queries, written once for SQLite and
//! PostgreSQL.

mod clock;
mod dump;
mod home;
mod query;
mod vault;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use dump::{dump, load};
pub(crate) use home::{Home, create_private, private_folder};
pub(crate) use query::{Row, Sql, sql};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::Migrator;
use sqlx::{Any, AnyConnection, AnyPool, Connection, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};
pub(crate) use vault::{Vault, random};

use crate::Result;

static SQLITE: Migrator = sqlx::migrate!("migrations/sqlite");
static POSTGRES: Migrator = sqlx::migrate!("migrations/postgres");

/// `FULL` makes a commit survive a power cut; `secure_delete` makes erased data leave the file.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 20000; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";

#[derive(Clone)]
pub(crate) struct Store {
    pub pool: AnyPool,
    /// SQLite has one writer, and makes the others sleep and retry. Here they queue instead.
    sqlite_writer: Option<Arc<Mutex<()>>>,
    /// For the home's own database: a file that each of its users holds a shared lock on.
    pub in_use: Option<Arc<std::fs::File>>,
}

impl Store {
    /// Connects and brings the schema up to date.
    pub async fn open(home: &Home, url: Option<&str>) -> Result<Self> {
        let store = Self::connect(home, url).await?;
        store.migrate(home, store.newest_schema()).await?;
        Ok(store)
    }

    pub async fn connect(home: &Home, url: Option<&str>) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let in_use = url.is_none().then(|| home.use_database().map(Arc::new)).transpose()?;
        let url = url.map_or_else(|| home.database_url(), |url| Ok(url.to_owned()))?;
        let options =
            AnyPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(10));
        let sqlite = url.starts_with("sqlite:");
        let (options, url) = if sqlite {
            let options = options.test_before_acquire(false).after_connect(|connection, _| {
                Box::pin(async move { sqlx::raw_sql(PRAGMAS).execute(connection).await.map(drop) })
            });
            let url = if url.contains('?') { url } else { format!("{url}?mode=rwc") };
            // The pool would try again until its time is up, and then not say what was wrong.
            let mut first = AnyConnection::connect(&url).await.map_err(query::failed)?;
            sqlx::raw_sql(PRAGMAS).execute(&mut first).await.map_err(query::failed)?;
            first.close().await.map_err(query::failed)?;
            (options, url)
        } else {
            let postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
            ensure!(postgres, InvalidInput, "a database URL starts with postgres:// or sqlite:");
            ensure!(
                cfg!(feature = "postgres"),
                InvalidInput,
                "PostgreSQL needs the crate's `postgres` feature"
            );
            (options, url)
        };
        let pool = options.connect(&url).await.map_err(|error| match error {
            sqlx::Error::PoolTimedOut => {
                err!(Internal, "cannot reach the database: nothing answers at its host and port")
            }

            error => err!(Internal, "cannot reach the database: {error}"),
        })?;
        Ok(Self { pool, in_use, sqlite_writer: sqlite.then(Arc::default) })
    }

    pub fn is_sqlite(&self) -> bool {
        self.sqlite_writer.is_some()
    }

    /// Ends a query whose rows the transaction will change, and which other nodes must pass over.
    pub fn skip_locked(&self) -> &'static str {
        if self.is_sqlite() { "" } else { "FOR UPDATE SKIP LOCKED" }
    }

    fn migrator(&self) -> &'static Migrator {
        if self.is_sqlite() { &SQLITE } else { &POSTGRES }
    }

    pub fn newest_schema(&self) -> i64 {
        self.migrator().iter().map(|migration| migration.version).max().unwrap_or_default()
    }

    pub async fn migrate(&self, home: &Home, version: i64) -> Result<()> {
        // sqlx locks PostgreSQL while it migrates, but not SQLite.
        let _lock = home.lock().await?;
        if self.is_sqlite() {
            sql("PRAGMA journal_mode = WAL").run(&self.pool).await?;
        }
        self.migrator().run_to(version, &self.pool).await.map_err(|error| match error {
            sqlx::migrate::MigrateError::VersionMissing(_) => {
                err!(Internal, "a newer skillhost has used this database; upgrade this one")
            }
            sqlx::migrate::MigrateError::Execute(error) => query::failed(error),
            error => err!(Internal, "cannot prepare the database: {error}"),
        })
    }

    /// Starts a transaction that writes. Dropping it rolls back.
    pub async fn write(&self) -> Result<Tx> {
        let (turn, begin) = match &self.sqlite_writer {
            // A SQLite transaction that reads first may fail at its first write, whatever the timeout.
            Some(writer) => (Some(writer.clone().lock_owned().await), "BEGIN IMMEDIATE"),
            None => (None, "BEGIN"),
        };
        Ok(Tx { inner: self.pool.begin_with(begin).await.map_err(query::failed)?, _turn: turn })
    }

    /// Runs one writing statement, and returns how many rows it changed.
    pub async fn execute(&self, statement: Sql) -> Result<u64> {
        let mut tx = self.write().await?;
        let changed = statement.run(&mut *tx).await?;
        tx.commit().await?;
        Ok(changed)
    }

    /// Reads every page of a SQLite database, and fails if one is damaged.
    pub async fn check_pages(&self) -> Result<()> {
        if !self.is_sqlite() {
            return Ok(());
        }
        let finding: String =
            sql("PRAGMA quick_check(1)").one(&self.pool).await?.get("quick_check")?;
        if finding == "ok" { Ok(()) } else { Err(query::damaged(finding.replace('\n', " "))) }
    }

    /// Makes deleted rows leave SQLite's write-ahead log too.
    pub async fn purge_log(&self) -> Result<()> {
        if self.is_sqlite() {
            sql("PRAGMA wal_checkpoint(TRUNCATE)").run(&self.pool).await?;
        }
        Ok(())
    }
}

pub(crate) struct Tx {
    inner: Transaction<'static, Any>,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        self.inner.commit().await.map_err(query::failed)
    }

    /// Adds to a counter and returns the sum. Others who touch it wait until this transaction ends.
    pub async fn count(&mut self, name: &str, by: i64) -> Result<i64> {
        let statement = "INSERT INTO counters (name, value) VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET value = counters.value + $2 RETURNING value";
        sql(statement).bind(name).bind(by).one(&mut **self).await?.get("value")
    }
}

impl Deref for Tx {
    type Target = AnyConnection;

    fn deref(&self) -> &AnyConnection {
        &self.inner
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut AnyConnection {
        &mut self.inner
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_databases_have_one_schema() {
        let texts = |migrator: &Migrator| {
            migrator.iter().map(|m| m.sql.as_str().to_owned()).collect::<Vec<_>>()
        };
        let postgres: Vec<_> = texts(&POSTGRES)
            .iter()
            .map(|sql| sql.replace("BYTEA", "BLOB").replace(" COLLATE \"C\"", ""))
            .collect();
        assert_eq!(postgres, texts(&SQLITE));
    }
}
