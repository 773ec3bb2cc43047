//! Run records: those of selections, and reading them all.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::CallPath;
use super::recorder::Record;
use crate::agenda::{sound, sound_page};
use crate::catalog::Release;
use crate::store::{Row, sql};
use crate::{Caller, ErrorCode, Result, RunId, SkillId};

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// The selector picked the skill. Any call of it is a run of its own.
    Selected,
    /// The skill ran and its output passed.
    Completed,
    /// The skill ran and the call ended in an error.
    Failed,
    /// The call was refused before the skill ran.
    Skipped,
}

/// Why a skill ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trigger {
    /// A caller or another skill named it.
    Explicit,
    /// A keyword, pattern or intent did, or it is a guard or a verifier that was asked.
    Rule,
    /// It was the most similar to the message.
    Semantic,
    /// An event or a change of stored state did.
    Event,
    /// The clock did, or a user's silence.
    Schedule,
}

display_as_serialized!(RunStatus, Trigger);

/// The record of one call. It holds no input or output.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// The skill.
    pub skill: SkillId,
    /// Absent if the call was refused before a version was chosen.
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// The tool or the workflow's step; absent if the call was refused before one was chosen.
    pub tool: Option<String>,
    /// On whose behalf.
    pub caller: Caller,
    /// The run that called it, or that it guarded.
    pub parent: Option<RunId>,
    /// Why it ran.
    pub trigger: Trigger,
    /// How it ended.
    pub status: RunStatus,
    /// With what error.
    pub error_code: Option<ErrorCode>,
    /// When the call arrived.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// Until its outcome, waiting included.
    pub latency_us: u64,
    /// Its own fuel and that of the skills that it called.
    pub fuel: u64,
    /// The model's tokens that it, the skills that it called, or its selection took.
    pub tokens: u64,
    /// Why it was selected, or the job, session or task that it ran for.
    pub reason: Option<String>,
    /// Where it sent requests.
    pub origins: Vec<String>,
}

impl Run {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.parse("id")?,
            skill: row.parse("skill")?,
            version: row.optional_parse("version")?,
            tool: row.get("tool")?,
            caller: Caller { user: row.get("user_id")?, ..row.json("caller")? },
            parent: row.optional_parse("parent")?,
            trigger: row.parse("cause")?,
            status: row.parse("status")?,
            error_code: row.optional_parse("error_code")?,
            started_at: row.time("started_at")?,
            latency_us: row.number("latency_us")?,
            fuel: row.number("fuel")?,
            tokens: row.number("tokens")?,
            reason: row.get("reason")?,
            origins: row
                .get::<Option<String>>("origins")?
                .iter()
                .flat_map(|all| all.split(' '))
                .map(String::from)
                .collect(),
        })
    }
}

/// What [`HostBuilder::on_run`](crate::HostBuilder::on_run) is told of each call.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RunEnd<'a> {
    /// The skill.
    pub skill: &'a SkillId,
    /// How it ended.
    pub status: RunStatus,
    /// With what error.
    pub error_code: Option<ErrorCode>,
    /// Until its outcome, waiting included.
    pub latency_us: u64,
    /// With that of the skills that it called.
    pub fuel: u64,
    /// With those of the skills that it called.
    pub tokens: u64,
    /// The bytes that its own memories and tables grew to.
    pub memory: u64,
}

/// Which runs to list. All that is set must match.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Of this skill.
    pub skill: Option<SkillId>,
    /// Of this version.
    pub version: Option<Version>,
    /// For this user.
    pub user: Option<String>,
    /// That ended so.
    pub status: Option<RunStatus>,
    /// With this error.
    pub error_code: Option<ErrorCode>,
    /// Called or guarded by this run.
    pub parent: Option<RunId>,
    /// From this time on.
    pub since: Option<Timestamp>,
    /// Older than this run, for the next page.
    pub before: Option<RunId>,
    /// At most this many; 100 by default.
    pub limit: Option<u32>,
}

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

impl CallPath {
    /// With no release, it records the model's tokens for a plan, or for a message that got no skill.
    pub async fn record_selection(
        &self,
        release: Option<&Arc<Release>>,
        caller: &Caller,
        trigger: Trigger,
        reason: &str,
        tokens: u64,
        started: Instant,
    ) {
        let selector = || "skillhost/selector".parse().expect("the id is a constant");
        let record = Record::new(
            &release.map_or_else(selector, |release| release.manifest.id.clone()),
            Arc::new(caller.clone()),
            None,
            trigger,
            self.catalog().clock.millis(),
        );
        let (release, reason, latency_us) =
            (release.cloned(), Some(reason.into()), started.elapsed().as_micros() as u64);
        if let Err(record) = self.recorder.try_queue(Record {
            status: RunStatus::Selected,
            release,
            reason,
            tokens,
            latency_us,
            ..record
        }) {
            self.recorder.queue(*record).await;
        }
    }

    /// Over a skill's last 200 calls that ran, if any did.
    pub async fn success_rate(&self, skill: &SkillId) -> Result<Option<f64>> {
        let query = sql(
            "SELECT status FROM runs WHERE skill = $1 AND status IN ('completed', 'failed') ORDER BY id DESC LIMIT 200",
        );
        let ends: Vec<RunStatus> =
            query.text(skill).all(&self.catalog().store.pool, |row| row.parse("status")).await?;
        Ok((!ends.is_empty()).then(|| {
            ends.iter().filter(|end| **end == RunStatus::Completed).count() as f64
                / ends.len() as f64
        }))
    }

    /// Newest first.
    pub async fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        self.recorder.flush().await?;
        let text = |value: Option<&dyn ToString>| value.map(ToString::to_string);
        let tests = [
            ("skill = ?", text(filter.skill.as_ref().map(|v| v as _))),
            ("version = ?", text(filter.version.as_ref().map(|v| v as _))),
            ("user_id = ?", filter.user.clone()),
            ("status = ?", text(filter.status.as_ref().map(|v| v as _))),
            ("error_code = ?", text(filter.error_code.as_ref().map(|v| v as _))),
            ("parent = ?", text(filter.parent.as_ref().map(|v| v as _))),
            (
                "started_at >= CAST(? AS BIGINT)",
                filter.since.map(|since| since.as_millisecond().to_string()),
            ),
        ];
        let (tests, before) = (
            tests.map(|(test, value)| (test.into(), value)),
            filter.before.map(|run| run.to_string()),
        );
        sound_page(self.catalog(), "runs", tests.into(), before, filter.limit, Run::read).await
    }

    pub async fn find_run(&self, id: RunId) -> Result<Run> {
        self.recorder.flush().await?;
        let row = sql("SELECT * FROM runs WHERE id = $1")
            .text(id)
            .optional(&self.catalog().store.pool)
            .await?;
        Run::read(&row.ok_or_else(|| err!(NotFound, "there is no run {id}"))?)
    }

    pub async fn stats(
        &self,
        skill: Option<&SkillId>,
        since: Option<Timestamp>,
    ) -> Result<Vec<Stats>> {
        self.recorder.flush().await?;
        let statement = "SELECT skill, version,
                COUNT(CASE WHEN ran THEN 1 END) AS runs,
                COUNT(CASE WHEN status = 'completed' THEN 1 END) AS completed,
                COUNT(CASE WHEN status = 'skipped' THEN 1 END) AS refused,
                COUNT(CASE WHEN status = 'selected' THEN 1 END) AS selected,
                CAST(SUM(tokens) AS BIGINT) AS tokens,
                COUNT(DISTINCT user_id) AS users,
                MIN(CASE WHEN ran AND share >= 0.5 THEN latency_us END) AS p50,
                MIN(CASE WHEN ran AND share >= 0.95 THEN latency_us END) AS p95
            FROM (SELECT skill, version, status, user_id, latency_us, tokens, status IN ('completed', 'failed') AS ran,
                    CUME_DIST() OVER (PARTITION BY skill, version, status IN ('completed', 'failed') ORDER BY latency_us) AS share
                FROM runs WHERE started_at >= $1 AND ($2 IS NULL OR skill = $2)) AS ranked
            GROUP BY skill, version";
        let query =
            sql(statement).bind(since.map_or(0, Timestamp::as_millisecond)).optional_text(skill);
        let read = |row: &Row| {
            let (runs, completed) = (row.number("runs")?, row.number("completed")?);
            Ok(Stats {
                skill: row.parse("skill")?,
                version: row.optional_parse("version")?,
                runs,
                completed,
                refused: row.number("refused")?,
                selected: row.number("selected")?,
                tokens: row.number("tokens")?,
                users: row.number("users")?,
                success_rate: (runs > 0).then(|| completed as f64 / runs as f64),
                p50_us: row.optional_number("p50")?,
                p95_us: row.optional_number("p95")?,
            })
        };
        let mut stats =
            sound(self.catalog(), &query.rows(&self.catalog().store.pool).await?, read).await?;
        stats.sort_by(|a, b| (&a.skill, &b.version).cmp(&(&b.skill, &a.version)));
        Ok(stats)
    }
}
