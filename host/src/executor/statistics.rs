//! Statistics of runs. For a few runs they are exact. For more they come from the stored totals, so that their cost
//! does not grow with use.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::Serialize;

use crate::storage::run_totals::{self, SPANS, Totals};
use crate::storage::runs::RunFigures;
use crate::storage::{self, Storage};
use crate::types::time::timestamp;
use crate::types::{Error, Page, Paged, Result, RunId, SkillId, text};

const INTERVALS: i64 = 48;
/// The most runs that are read one by one.
const MAX_EXACT: u64 = 2000;

/// How one version has fared.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Stats {
    /// The skill.
    pub skill: SkillId,
    /// Absent for the calls that were refused before a version was chosen.
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// Times that the selector picked it.
    pub selected: u64,
    /// The model's tokens.
    pub tokens: u64,
    /// Calls that ran.
    pub runs: u64,
    /// Those of them that succeeded.
    pub completed: u64,
    /// Calls that were refused, and did not run.
    pub refused: u64,
    /// Distinct users.
    pub users: u64,
    /// `completed` over `runs`.
    pub success_rate: Option<f64>,
    /// The median latency of the calls that ran.
    pub p50_us: Option<u64>,
    /// Their 95th percentile.
    pub p95_us: Option<u64>,
}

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

impl Stats {
    fn new(skill: SkillId, version: Option<Version>, totals: &Totals, users: u64) -> Self {
        let Totals { completed, failed, refused, selected, tokens, .. } = *totals;
        let (runs, p50_us, p95_us) =
            (completed + failed, totals.percentile(50), totals.percentile(95));
        let success_rate = (runs > 0).then(|| completed as f64 / runs as f64);
        Self {
            skill,
            version,
            selected,
            tokens,
            runs,
            completed,
            refused,
            users,
            success_rate,
            p50_us,
            p95_us,
        }
    }

    /// A skill's newest version comes first.
    fn order(&self) -> (SkillId, Reverse<Option<Version>>) {
        (self.skill.clone(), Reverse(self.version.clone()))
    }
}

/// Each version's totals and users.
#[derive(Default)]
struct Versions(BTreeMap<(SkillId, Option<Version>), (Totals, HashSet<String>)>);

impl Versions {
    fn count(&mut self, runs: impl IntoIterator<Item = RunFigures>) {
        for run in runs {
            let (totals, users) = self.0.entry((run.skill, run.version)).or_default();
            totals.count(run.status, run.latency_us, run.tokens);
            users.extend(run.user_id);
        }
    }

    fn stats(self) -> Vec<Stats> {
        self.0
            .into_iter()
            .map(|((skill, version), (totals, users))| {
                Stats::new(skill, version, &totals, users.len() as u64)
            })
            .collect()
    }
}

pub(crate) struct Statistics<'a> {
    pub storage: &'a Storage,
    /// With none, all skills.
    pub skill: Option<&'a SkillId>,
    pub since: i64,
}

impl Statistics<'_> {
    pub async fn by_version(&self, page: &Page) -> Result<Paged<Stats>> {
        let read_cursor = |cursor: &str| {
            let (skill, version) = cursor.split_once(' ').unwrap_or((cursor, ""));
            Ok::<_, Error>((skill.parse::<SkillId>()?, Reverse(version.parse::<Version>().ok())))
        };
        let after = page
            .cursor
            .as_deref()
            .map(read_cursor)
            .transpose()
            .map_err(|error| error.about("the cursor"))?;
        let is_wanted = |stats: &Stats| after.as_ref().is_none_or(|after| stats.order() > *after);
        let (_turn, limit) = (self.storage.report_turn().await?, page.limit as usize);
        let mut items = Vec::new();
        if let Some(all) = self.exact(self.skill).await? {
            items.extend(all.into_iter().filter(is_wanted));
        } else if let Some(skill) = self.skill {
            items.extend(self.estimated(skill).await?.into_iter().filter(is_wanted));
        } else {
            let mut skills: Vec<String> =
                after.iter().map(|(skill, _)| skill.to_string()).collect();
            loop {
                for skill in skills.iter().flat_map(|skill| skill.parse()) {
                    if items.len() < limit {
                        let exact = self.exact(Some(&skill)).await?;
                        let all = if let Some(exact) = exact {
                            exact
                        } else {
                            self.estimated(&skill).await?
                        };
                        items.extend(all.into_iter().filter(is_wanted));
                    }
                }
                let last = skills.pop().unwrap_or_default();
                skills = run_totals::skills(self.storage, &last, self.since, page.limit.min(100))
                    .await?;
                if skills.is_empty() || items.len() >= limit {
                    break;
                }
            }
        }
        items.sort_by_cached_key(Stats::order);
        items.truncate(limit);
        let cursor = |last: &Stats| format!("{} {}", last.skill, text::list(&last.version));
        Ok(Paged { next: items.last().filter(|_| items.len() == limit).map(cursor), items })
    }

    /// One organization's, which the totals do not tell apart. So it reads each of its runs.
    pub async fn in_org(&self, org: &str) -> Result<Vec<Stats>> {
        let (_turn, mut versions) = (self.storage.report_turn().await?, Versions::default());
        let mut after = RunId::first_at(self.since.max(0)).to_string();
        loop {
            let runs = storage::runs::figures_in(self.storage, org, &after, self.since).await?;
            let Some(last) = runs.last() else { break };
            after.clone_from(&last.id);
            versions.count(
                runs.into_iter().filter(|run| self.skill.is_none_or(|skill| *skill == run.skill)),
            );
        }
        let mut all = versions.stats();
        all.sort_by_cached_key(Stats::order);
        Ok(all)
    }

    /// Nothing if there are too many runs.
    async fn exact(&self, skill: Option<&SkillId>) -> Result<Option<Vec<Stats>>> {
        let Some(runs) = storage::runs::figures(self.storage, skill, self.since, MAX_EXACT).await?
        else {
            return Ok(None);
        };
        let mut versions = Versions::default();
        versions.count(runs);
        Ok(Some(versions.stats()))
    }

    /// Short stretches of time lead up to the first long one.
    async fn estimated(&self, skill: &SkillId) -> Result<Vec<Stats>> {
        let (spans, mut versions) = (self.spans(), BTreeMap::<_, Totals>::new());
        let mut start = self.since - self.since.rem_euclid(spans[0]);
        for (position, span) in spans.iter().enumerate() {
            let end = spans
                .get(position + 1)
                .map_or(i64::MAX, |longer| start + (-start).rem_euclid(*longer));
            for (_, version, totals) in
                run_totals::read(self.storage, Some(skill), *span, start..end).await?
            {
                versions.entry(version).or_default().add(&totals);
            }
            start = end;
        }
        let all = versions.into_iter().map(|(version, totals)| {
            Stats::new(skill.clone(), version, &totals, totals.estimated_users())
        });
        Ok(all.collect())
    }

    /// The lengths of the stretches that are kept as far back as `since`, shortest first.
    fn spans(&self) -> Vec<i64> {
        let age = self.storage.clock.millis() - self.since;
        let (longest, shorter) = (SPANS[SPANS.len() - 1].0, &SPANS[..SPANS.len() - 1]);
        shorter
            .iter()
            .filter(|(_, days)| age < days * 86_400_000)
            .map(|(span, _)| *span)
            .chain([longest])
            .collect()
    }

    pub async fn timeline(&self) -> Result<Vec<Interval>> {
        let (_turn, since) = (self.storage.report_turn().await?, self.since);
        let width = (self.storage.clock.millis() - since).max(0) / INTERVALS + 1;
        let mut intervals = vec![Totals::default(); INTERVALS as usize];
        let position =
            |time: i64| usize::try_from((time - since).div_euclid(width)).unwrap_or(usize::MAX);
        if let Some(runs) =
            storage::runs::figures(self.storage, self.skill, since, MAX_EXACT).await?
        {
            for run in runs {
                intervals
                    .get_mut(position(run.started_at))
                    .into_iter()
                    .for_each(|totals| totals.count(run.status, run.latency_us, 0));
            }
        } else {
            let spans = self.spans();
            // Each interval has several stretches, or one more or less would show.
            let span = *spans.iter().rfind(|span| **span * 5 <= width).unwrap_or(&spans[0]);
            let end = since + width * INTERVALS;
            for (start, _, more) in
                run_totals::read(self.storage, self.skill, span, since - span / 2..end).await?
            {
                intervals
                    .get_mut(position((start + span / 2).min(end - 1)))
                    .into_iter()
                    .for_each(|totals| totals.add(&more));
            }
        }
        let interval = |(totals, number): (Totals, i64)| Interval {
            start: timestamp(since + number * width),
            completed: totals.completed,
            failed: totals.failed,
            refused: totals.refused,
            p50_us: totals.percentile(50),
            p95_us: totals.percentile(95),
        };
        Ok(intervals.into_iter().zip(0..).map(interval).collect())
    }
}
