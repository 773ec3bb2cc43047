//! The database's clock, which is the one that all nodes share.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use sqlx::{Any, Executor};

use super::database::Database;
use super::fault::failed;
use crate::types::Result;
use crate::types::time::Clock;

const COMPARE_EVERY: Duration = Duration::from_secs(10);

/// Counts on from the database's time by the monotonic clock, which nobody can set.
struct Follower {
    started: Instant,
    /// The time at `started`, in microseconds.
    origin: AtomicI64,
}

impl Follower {
    fn elapsed(&self) -> i64 {
        self.started.elapsed().as_micros() as i64
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_microsecond(self.origin.load(Relaxed) + self.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The database read its clock at some instant during the query, so this moves only as far as it must.
    async fn compare(&self, database: &Database) -> Result<()> {
        let mut connection = database.0.readers.acquire().await.map_err(failed)?;
        let before = self.elapsed();
        let time = database.microseconds(&mut *connection).await?;
        let origin = self.origin.load(Relaxed).clamp(time - self.elapsed(), time - before);
        self.origin.store(origin, Relaxed);
        Ok(())
    }
}

impl Database {
    async fn microseconds(&self, on: impl Executor<'_, Database = Any>) -> Result<i64> {
        let query = match self.is_sqlite() {
            true => "SELECT CAST(unixepoch('subsec') * 1000000 AS BIGINT) AS now",
            false => {
                "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT) AS now"
            }
        };
        sqlx::query_scalar(query).fetch_one(on).await.map_err(failed)
    }

    /// The database's time now, as it stores times.
    pub(super) async fn server_time(&self) -> Result<i64> {
        Ok(self.microseconds(&self.0.readers).await? / 1000)
    }

    /// A clock that shows the database's time without a query, whatever this machine's shows.
    pub(super) async fn follow_clock(&self) -> Result<Clock> {
        if self.is_sqlite() {
            return Ok(Clock(Arc::new(Timestamp::now)));
        }
        let origin = Timestamp::now().as_microsecond().into();
        let follower = Arc::new(Follower { started: Instant::now(), origin });
        follower.compare(self).await?;
        let (in_use, database) = (Arc::downgrade(&follower), self.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(COMPARE_EVERY).await;
                let Some(follower) = in_use.upgrade() else { return };
                if let Err(error) = follower.compare(&database).await {
                    tracing::debug!(%error, "cannot read the database's clock");
                }
            }
        });
        Ok(Clock(Arc::new(move || follower.now())))
    }
}
