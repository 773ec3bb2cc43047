//! Totals of the runs in each stretch of time, so that statistics read few rows however many runs there are.
//!
//! They hold no user's id: a HyperLogLog sketch counts users by a few bits of a hash.

use std::collections::BTreeMap;

use semver::Version;
use serde::{Deserialize, Serialize};
use sqlx::FromRow;

use super::installation;
use super::runs::RunFigures;
use crate::storage::Storage;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::storage::work::BATCH;
use crate::types::{Digest, OrInternal, Result, RunStatus, SkillId};

pub(crate) const DAY: i64 = 86_400_000;
/// The lengths of the stretches in milliseconds, each with the days for which it is kept at most.
pub(crate) const SPANS: [(i64, i64); 4] =
    [(15_000, 1), (300_000, 10), (3_600_000, 36_500), (DAY, 36_500)];
/// The sketch has two to the power of this many registers, for an error of about 2%.
const SKETCH_BITS: u32 = 11;
/// The newest run from before totals were kept that is not in them yet.
const UNTOTALLED: &str = "untotalled runs";

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub completed: u64,
    pub failed: u64,
    pub refused: u64,
    pub selected: u64,
    pub tokens: u64,
    /// How many of the calls that ran took each time.
    latencies: BTreeMap<u64, u64>,
    users: BTreeMap<u16, u8>,
}

impl Totals {
    pub fn count(&mut self, status: RunStatus, latency_us: u64, tokens: u64) {
        *match status {
            RunStatus::Completed => &mut self.completed,
            RunStatus::Failed => &mut self.failed,
            RunStatus::Skipped => &mut self.refused,
            RunStatus::Selected => &mut self.selected,
        } += 1;
        self.tokens = self.tokens.saturating_add(tokens);
        if matches!(status, RunStatus::Completed | RunStatus::Failed) {
            *self.latencies.entry(latency_us).or_default() += 1;
        }
    }

    fn count_user(&mut self, user: &str) {
        let hash = u64::from_le_bytes(
            *Digest::of(user.as_bytes()).as_bytes().first_chunk().unwrap_or(&[0; 8]),
        );
        let rank = (hash << SKETCH_BITS).leading_zeros() as u8 + 1;
        let register = self.users.entry((hash >> (64 - SKETCH_BITS)) as u16).or_default();
        *register = rank.max(*register);
    }

    pub fn add(&mut self, other: &Self) {
        self.completed += other.completed;
        self.failed += other.failed;
        self.refused += other.refused;
        self.selected += other.selected;
        self.tokens = self.tokens.saturating_add(other.tokens);
        for (latency, count) in &other.latencies {
            *self.latencies.entry(*latency).or_default() += count;
        }
        for (register, rank) in &other.users {
            let own = self.users.entry(*register).or_default();
            *own = (*rank).max(*own);
        }
    }

    /// The least latency that so many hundredths of the calls did not exceed.
    pub fn percentile(&self, percent: u64) -> Option<u64> {
        let (wanted, mut passed) = (((self.completed + self.failed) * percent).div_ceil(100), 0);
        self.latencies.iter().find_map(|(latency, count)| {
            passed += count;
            (passed >= wanted).then_some(*latency)
        })
    }

    pub fn estimated_users(&self) -> u64 {
        let registers = f64::from(1 << SKETCH_BITS);
        let empty = registers - self.users.len() as f64;
        let sum = empty + self.users.values().map(|rank| 0.5f64.powi((*rank).into())).sum::<f64>();
        let raw = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / sum;
        let is_few = raw <= 2.5 * registers && empty > 0.0;
        (if is_few { registers * (registers / empty).ln() } else { raw }).round() as u64
    }
}

/// The middle of the numbers that share their first five bits with `latency`, which is within about 3% of it.
fn rounded(latency: u64) -> u64 {
    let dropped = (u64::BITS - latency.leading_zeros()).saturating_sub(5);
    (latency >> dropped << dropped) + ((1 << dropped) >> 1)
}

/// A row's skill, span, start and version. The totals of all skills together have an empty skill.
type Key = (String, i64, i64, String);

/// Runs that are not in the table yet.
#[derive(Default)]
pub(crate) struct Tally {
    finest: std::collections::HashMap<(SkillId, Option<Version>, i64), Totals>,
    /// In the order in which all nodes lock the rows.
    rows: BTreeMap<Key, Totals>,
}

impl Tally {
    pub fn count(&mut self, run: &super::runs::NewRun) {
        let totals = self.at(run.skill, run.version, run.started_at);
        totals.count(run.status, rounded(run.latency_us), run.tokens);
        run.caller.user.iter().for_each(|user| totals.count_user(user));
    }

    fn at(&mut self, skill: &SkillId, version: Option<&Version>, time: i64) -> &mut Totals {
        let start = time - time.rem_euclid(SPANS[0].0);
        self.finest.entry((skill.clone(), version.cloned(), start)).or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.finest.is_empty() && self.rows.is_empty()
    }

    fn spread(&mut self, now: i64) {
        for ((skill, version, time), mut totals) in self.finest.drain() {
            let own =
                (skill.to_string(), version.map(|version| version.to_string()).unwrap_or_default());
            for (skill, version) in [own, Default::default()] {
                for (span, _) in
                    SPANS.into_iter().filter(|(span, days)| time + span + days * DAY > now)
                {
                    let key = (skill.clone(), span, time - time.rem_euclid(span), version.clone());
                    self.rows.entry(key).or_default().add(&totals);
                }
                totals.users.clear();
            }
        }
    }

    /// Adds itself to the table, a few rows at a time. What a failure leaves stays here.
    pub async fn store(&mut self, storage: &Storage) -> Result<()> {
        self.spread(storage.clock.millis());
        while !self.rows.is_empty() {
            let mut tx = storage.write().await?;
            for (key, totals) in self.rows.iter().take(BATCH) {
                add(&mut tx, key, totals).await?;
            }
            // After a failed sync they would be in the table and here too.
            tx.commit_unsynced().await?;
            (0..BATCH).for_each(|_| drop(self.rows.pop_first()));
        }
        Ok(())
    }
}

fn decode_totals(bytes: &[u8]) -> Totals {
    postcard::from_bytes(bytes).unwrap_or_default()
}

async fn add(tx: &mut Tx, (skill, span, start, version): &Key, more: &Totals) -> Result<()> {
    let lock = sql!(
        "INSERT INTO run_totals (skill, span, start, version, totals) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (skill, span, start, version) DO UPDATE SET totals = run_totals.totals RETURNING totals",
        skill, span, start, version, Vec::<u8>::new()
    );
    let mut totals = decode_totals(&lock.value::<Vec<u8>>(&mut *tx).await?.unwrap_or_default());
    totals.add(more);
    tx.queue(sql!(
        "UPDATE run_totals SET totals = $5 WHERE skill = $1 AND span = $2 AND start = $3 AND version = $4",
        skill, span, start, version, postcard::to_stdvec(&totals).or_internal("encoding")?
    ));
    Ok(())
}

#[derive(FromRow)]
struct TotalsRow {
    start: i64,
    version: String,
    totals: Vec<u8>,
}

/// The start, the version and the totals of each row of this `span` that starts `within` a time.
pub(crate) async fn read(
    database: &Database,
    skill: Option<&SkillId>,
    span: i64,
    within: std::ops::Range<i64>,
) -> Result<Vec<(i64, Option<Version>, Totals)>> {
    let query = sql!(
        "SELECT start, version, totals FROM run_totals WHERE skill = $1 AND span = $2 AND start >= $3 AND start < $4",
        skill.map_or("", SkillId::as_str),
        span,
        within.start,
        within.end
    );
    let read = |row: TotalsRow| (row.start, row.version.parse().ok(), decode_totals(&row.totals));
    Ok(query.sound(database).await?.into_iter().map(read).collect())
}

/// The first skills `after` one that have a run on the day of `since` or later.
pub(crate) async fn skills(
    database: &Database,
    after: &str,
    since: i64,
    limit: u32,
) -> Result<Vec<String>> {
    let query = sql!(
        "SELECT DISTINCT skill FROM run_totals WHERE span = 86400000 AND skill > $1 AND start > $2 ORDER BY skill LIMIT $3",
        after,
        since - DAY,
        limit
    );
    query.column(database).await
}

/// Takes in the runs that were recorded before totals were kept.
pub(crate) async fn add_earlier_runs(storage: &Storage) -> Result<()> {
    while installation::get(storage.reader(), UNTOTALLED).await?.is_some() {
        let (mut tx, mut tally) = (storage.write_at_length().await?, Tally::default());
        let Some(last) = installation::lock(&mut tx, UNTOTALLED).await? else { break };
        let query = scan!(
            "SELECT * FROM runs WHERE id < $1 ORDER BY id DESC LIMIT 20000",
            String::from_utf8_lossy(&last).as_ref()
        );
        let runs = query.stored::<RunFigures>(&mut tx).await?;
        installation::replace(&mut tx, UNTOTALLED, runs.last().map(|run| run.id.as_bytes()));
        for run in runs.into_iter().flat_map(|run| run.row) {
            let totals = tally.at(&run.skill, run.version.as_ref(), run.started_at);
            totals.count(run.status, rounded(run.latency_us), run.tokens);
            run.user_id.iter().for_each(|user| totals.count_user(user));
        }
        tally.spread(storage.clock.millis());
        for (key, totals) in &tally.rows {
            add(&mut tx, key, totals).await?;
        }
        tx.commit().await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn estimates_are_within_a_few_percent() {
        for users in [1, 3, 40, 1000, 3000, 200_000] {
            let mut halves = [Totals::default(), Totals::default()];
            for n in 0..2 * users {
                halves[n as usize % 2].count_user(&format!("user {}", n % users));
                halves[n as usize % 2].count(RunStatus::Completed, rounded(1000 + n), 0);
            }
            let [mut all, other] = halves;
            all.add(&other);
            assert!(all.estimated_users().abs_diff(users) * 100 <= users * 8, "{users}");
            let median = all.percentile(50).unwrap();
            assert!(median.abs_diff(1000 + users) * 100 <= (1000 + users) * 4, "{median}");
        }
    }
}
