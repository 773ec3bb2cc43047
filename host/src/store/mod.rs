//! The database and the home folder. Each module keeps its own queries, written once for SQLite and
//! PostgreSQL.

mod clock;
mod dump;
mod fault;
mod home;
#[cfg(feature = "postgres")]
mod postgres;
mod query;
mod rekey;
mod schema;
mod vault;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use dump::{dump, load};
pub(crate) use fault::failed;
pub(crate) use home::{Home, create_private, private_folder};
pub(crate) use query::{Row, Sql, sql};
use sqlx::any::AnyPoolOptions;
use sqlx::{Any, AnyConnection, AnyPool, AssertSqlSafe, Connection, Transaction};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
pub(crate) use vault::{Vault, random};

use crate::Result;
use crate::error::OrInternal;

/// `FULL` makes a commit survive a power cut; `secure_delete` makes erased data leave the file.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 20000; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON";
/// The server takes a frozen node's locks away, and nobody waits long for one meanwhile.
const BEGIN_BOUNDED: &str =
    "BEGIN; SET LOCAL lock_timeout = '3s'; SET LOCAL idle_in_transaction_session_timeout = '5s'";
const CONNECTIONS: u32 = 10;
/// Writers may wait for locks, so they leave some connections to readers.
const POSTGRES_WRITERS: usize = 8;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a write waits behind those of its own process.
const TURN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct Store {
    pub pool: AnyPool,
    /// One connection for the change log and for readiness, which no call can take.
    pub watch: AnyPool,
    is_sqlite: bool,
    /// SQLite has one writer, and makes the others sleep and retry. Here they queue instead.
    writers: Arc<Semaphore>,
    /// For the home's own database: a file that each of its users holds a shared lock on.
    pub in_use: Option<Arc<std::fs::File>>,
    #[cfg(feature = "postgres")]
    tunnel: Option<Arc<postgres::Tunnel>>,
}

/// A database that has been seen to answer.
struct Endpoint {
    url: String,
    /// What each new connection runs first.
    setup: Option<String>,
    #[cfg(feature = "postgres")]
    tunnel: Option<Arc<postgres::Tunnel>>,
}

impl Endpoint {
    async fn sqlite(url: &str) -> Result<Self> {
        let url = if url.contains('?') { url.into() } else { format!("{url}?mode=rwc") };
        // The pool would try again until its time is up, and then not say what was wrong.
        let mut first = AnyConnection::connect(&url).await.map_err(failed)?;
        sqlx::raw_sql(PRAGMAS).execute(&mut first).await.map_err(failed)?;
        first.close().await.map_err(failed)?;
        Ok(Self {
            url,
            setup: Some(PRAGMAS.into()),
            #[cfg(feature = "postgres")]
            tunnel: None,
        })
    }

    async fn reach(url: &str) -> Result<Self> {
        match url.split_once(':') {
            Some(("sqlite", _)) => Self::sqlite(url).await,
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => postgres::endpoint(url).await,
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => {
                Err(err!(InvalidInput, "PostgreSQL needs the crate's `postgres` feature"))
            }
            _ => Err(err!(InvalidInput, "a database URL starts with postgres:// or sqlite:")),
        }
    }

    fn pool(&self, options: AnyPoolOptions) -> Result<AnyPool> {
        let setup = self.setup.clone();
        let options =
            options.acquire_timeout(ACQUIRE_TIMEOUT).after_connect(move |connection, _| {
                let setup = setup.clone();
                Box::pin(async move {
                    let Some(setup) = setup else { return Ok(()) };
                    sqlx::raw_sql(AssertSqlSafe(setup)).execute(connection).await.map(drop)
                })
            });
        options.connect_lazy(&self.url).or_internal("the database's URL")
    }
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
        let (endpoint, is_sqlite) = (Endpoint::reach(&url).await?, url.starts_with("sqlite:"));
        let options = || AnyPoolOptions::new().test_before_acquire(!is_sqlite);
        // The pool would wait for ever to get back a connection whose server has vanished.
        let watch = options().max_connections(1).after_release(|connection, _| {
            Box::pin(async move {
                let answer = tokio::time::timeout(ACQUIRE_TIMEOUT, connection.ping()).await;
                answer.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map(|()| true)
            })
        });
        Ok(Self {
            pool: endpoint.pool(options().max_connections(CONNECTIONS))?,
            watch: endpoint.pool(watch)?,
            is_sqlite,
            writers: Arc::new(Semaphore::new(if is_sqlite { 1 } else { POSTGRES_WRITERS })),
            in_use,
            #[cfg(feature = "postgres")]
            tunnel: endpoint.tunnel,
        })
    }

    pub async fn close(&self) {
        self.watch.close().await;
        self.pool.close().await;
        #[cfg(feature = "postgres")]
        self.tunnel.iter().for_each(|tunnel| tunnel.close());
    }

    pub fn is_sqlite(&self) -> bool {
        self.is_sqlite
    }

    /// Ends a query whose rows the transaction will change, and which other nodes must pass over.
    pub fn skip_locked(&self) -> &'static str {
        if self.is_sqlite() { "" } else { "FOR UPDATE SKIP LOCKED" }
    }

    /// Starts a transaction that writes. Dropping it rolls back. PostgreSQL ends one that waits 3 seconds for a lock,
    /// or stands idle for 5.
    pub async fn write(&self) -> Result<Tx> {
        self.begin(BEGIN_BOUNDED).await
    }

    /// As [`write`](Self::write) without those limits, for the work of restoring or upgrading, which others wait for.
    pub async fn write_at_length(&self) -> Result<Tx> {
        self.begin("BEGIN").await
    }

    async fn begin(&self, on_postgres: &'static str) -> Result<Tx> {
        let turn = tokio::time::timeout(TURN_TIMEOUT, self.writers.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| fault::passing(fault::CROWDED, "a write got no turn"))?;
        let _turn = turn.or_internal("database")?;
        // A SQLite transaction that reads first may fail at its first write, whatever the timeout.
        let begin = if self.is_sqlite { "BEGIN IMMEDIATE" } else { on_postgres };
        Ok(Tx { inner: self.pool.begin_with(begin).await.map_err(failed)?, _turn })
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
        if finding == "ok" { Ok(()) } else { Err(fault::damaged(finding.replace('\n', " "))) }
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
    _turn: OwnedSemaphorePermit,
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        self.inner.commit().await.map_err(failed)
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
