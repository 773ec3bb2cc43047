//! Runs over time, for charts.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::CallPath;
use crate::store::sql;
use crate::time::timestamp;
use crate::{Result, SkillId};

const INTERVALS: i64 = 48;

/// The runs that began in one stretch of time.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Interval {
    /// When it begins.
    #[schemars(with = "String")]
    pub start: Timestamp,
    /// Calls that succeeded.
    pub completed: u64,
    /// Calls that ran and failed.
    pub failed: u64,
    /// Calls that were refused.
    pub refused: u64,
    /// The median latency of those that ran.
    pub p50_us: Option<u64>,
    /// Their 95th percentile.
    pub p95_us: Option<u64>,
}

impl CallPath {
    pub async fn timeline(
        &self,
        skill: Option<&SkillId>,
        since: Timestamp,
    ) -> Result<Vec<Interval>> {
        self.recorder.flush().await?;
        let since = since.as_millisecond();
        let width = (self.catalog().clock.millis() - since).max(0) / INTERVALS + 1;
        let statement = "SELECT slot, COUNT(CASE WHEN status = 'completed' THEN 1 END) AS completed,
                COUNT(CASE WHEN status = 'failed' THEN 1 END) AS failed, COUNT(CASE WHEN status = 'skipped' THEN 1 END) AS refused,
                MIN(CASE WHEN status <> 'skipped' AND share >= 0.5 THEN latency_us END) AS p50,
                MIN(CASE WHEN status <> 'skipped' AND share >= 0.95 THEN latency_us END) AS p95
            FROM (SELECT (started_at - $1) / $2 AS slot, status, latency_us,
                    CUME_DIST() OVER (PARTITION BY (started_at - $1) / $2, status = 'skipped' ORDER BY latency_us) AS share
                FROM runs WHERE started_at >= $1 AND status <> 'selected' AND ($3 IS NULL OR skill = $3)) AS ranked
            GROUP BY slot";
        let mut intervals: Vec<_> = (0..INTERVALS)
            .map(|slot| Interval { start: timestamp(since + slot * width), ..Interval::default() })
            .collect();
        for row in sql(statement)
            .bind(since)
            .bind(width)
            .optional_text(skill)
            .rows(&self.catalog().store.pool)
            .await?
        {
            let Some(interval) = intervals.get_mut(row.number("slot")? as usize) else { continue };
            (interval.completed, interval.failed, interval.refused) =
                (row.number("completed")?, row.number("failed")?, row.number("refused")?);
            (interval.p50_us, interval.p95_us) =
                (row.optional_number("p50")?, row.optional_number("p95")?);
        }
        Ok(intervals)
    }
}
