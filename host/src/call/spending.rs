//! Counting one user's calls and fuel against an allowance, in the database so that all nodes agree.

use std::time::Duration;

use crate::catalog::Catalog;
use crate::sandbox::Budget;
use crate::store::{Row, Sql, Tx, sql};
use crate::{Allowance, Caller, Error, Result, SkillId};

/// How long after its deadline a call may take to record what it has spent.
const SETTLING: Duration = Duration::from_secs(10);

pub(crate) struct Account {
    skill: SkillId,
    user: String,
    org: String,
    allowance: Allowance,
    /// How many calls this run counts as.
    calls: u64,
    reserved_fuel: u64,
    reserved_tokens: u64,
}

/// What has been spent in the current period.
struct Spent {
    start: i64,
    calls: u64,
    fuel: u64,
    tokens: u64,
}

impl Account {
    /// An organization's callers with no user share one account.
    pub fn new(skill: &SkillId, caller: &Caller, allowance: Allowance) -> Self {
        Self {
            skill: skill.clone(),
            user: caller.user_id().into(),
            org: caller.org_id().into(),
            allowance,
            calls: 1,
            reserved_fuel: 0,
            reserved_tokens: 0,
        }
    }

    /// For a session's steps, which spend fuel and tokens and are no new call.
    pub fn continuing(self) -> Self {
        Self {
            allowance: Allowance { cooldown_ms: None, calls: None, ..self.allowance },
            calls: 0,
            ..self
        }
    }

    fn sql(&self, statement: &'static str) -> Sql {
        sql(statement)
            .text(&self.skill)
            .bind(self.user.as_str())
            .number(self.allowance.period_ms)
            .bind(self.org.as_str())
    }

    /// Refuses early, before anyone is asked to approve a call that could not run.
    pub async fn check(&self, catalog: &Catalog) -> Result<()> {
        let query =
            self.sql("SELECT * FROM spending WHERE skill = $1 AND user_id = $2 AND period_ms = $3 AND org = $4");
        let row = query.optional(&catalog.store.pool).await?;
        self.room_for_call(row.as_ref(), catalog.clock.millis()).map(drop)
    }

    /// Counts a call if there is room for it, and returns the fuel and the tokens that are left.
    pub async fn count_call(&self, catalog: &Catalog, tx: &mut Tx) -> Result<(u64, u64)> {
        let lock = "INSERT INTO spending (skill, user_id, period_ms, org, period_start, calls, fuel, tokens, last_call) VALUES ($1, $2, $3, $4, 0, 0, 0, 0, 0)
            ON CONFLICT (skill, user_id, org, period_ms) DO UPDATE SET calls = spending.calls RETURNING *";
        let row = self.sql(lock).one(&mut **tx).await?;
        let now = catalog.clock.millis();
        let spent = self.room_for_call(Some(&row), now)?;
        let update = self.sql("UPDATE spending SET period_start = $5, calls = $6, fuel = $7, last_call = $8, tokens = $9 WHERE skill = $1 AND user_id = $2 AND period_ms = $3 AND org = $4");
        update
            .bind(spent.start)
            .number((spent.calls + self.calls).max(1))
            .number(spent.fuel)
            .bind(if self.calls == 0 { row.get("last_call")? } else { now })
            .number(spent.tokens)
            .run(&mut **tx)
            .await?;
        let left = |limit: Option<u64>, spent| limit.map_or(u64::MAX, |limit| limit - spent);
        Ok((left(self.allowance.fuel, spent.fuel), left(self.allowance.tokens, spent.tokens)))
    }

    /// Sets aside all that a call with this budget may spend, so that calls which overlap cannot each spend what is
    /// `left`. Says whether the calls in flight leave that much. It follows `count_call`, which locks the row.
    pub async fn reserve(
        &mut self,
        catalog: &Catalog,
        tx: &mut Tx,
        budget: &Budget,
        left: (u64, u64),
    ) -> Result<bool> {
        let fuel = self.allowance.fuel.map_or(0, |_| budget.fuel.min(left.0));
        let tokens = self.allowance.tokens.map_or(0, |_| budget.tokens.min(left.1));
        if (fuel, tokens) == (0, 0) {
            return Ok(true);
        }
        let lapse = self.sql("UPDATE spending SET reserved_fuel = 0, reserved_tokens = 0
            WHERE skill = $1 AND user_id = $2 AND period_ms = $3 AND org = $4 AND reserved_until < $5");
        lapse.bind(catalog.clock.millis()).run(&mut **tx).await?;
        let reserve = self.sql("UPDATE spending SET reserved_fuel = reserved_fuel + $5, reserved_tokens = reserved_tokens + $6,
            reserved_until = CASE WHEN reserved_until > $7 THEN reserved_until ELSE $7 END
            WHERE skill = $1 AND user_id = $2 AND period_ms = $3 AND org = $4 AND reserved_fuel <= $8 AND reserved_tokens <= $9");
        let reserve = reserve
            .number(fuel)
            .number(tokens)
            .bind(catalog.clock.after(budget.time + SETTLING))
            .number(left.0 - fuel)
            .number(left.1 - tokens);
        (self.reserved_fuel, self.reserved_tokens) = (fuel, tokens);
        Ok(reserve.run(&mut **tx).await? == 1)
    }

    /// Counts what the call has spent in the place of what was reserved for it.
    pub async fn count_use(&self, tx: &mut Tx, fuel: u64, tokens: u64) -> Result<()> {
        let update = self.sql(
            "UPDATE spending SET fuel = fuel + $5, tokens = tokens + $6,
            reserved_fuel = CASE WHEN reserved_fuel > $7 THEN reserved_fuel - $7 ELSE 0 END,
            reserved_tokens = CASE WHEN reserved_tokens > $8 THEN reserved_tokens - $8 ELSE 0 END
            WHERE skill = $1 AND user_id = $2 AND period_ms = $3 AND org = $4",
        );
        let update = update.number(fuel).number(tokens);
        update
            .number(self.reserved_fuel)
            .number(self.reserved_tokens)
            .run(&mut **tx)
            .await
            .map(drop)
    }

    pub fn crowded(&self) -> Error {
        err!(
            Busy,
            "this user's other calls may spend all that is left of their budget for {}",
            self.skill
        )
        .with("retryable", true)
    }

    pub fn out_of_fuel(&self) -> Error {
        err!(OverBudget, "this call used up the user's fuel budget for {}", self.skill)
            .with("limit", "fuel")
    }

    fn room_for_call(&self, row: Option<&Row>, now: i64) -> Result<Spent> {
        let Allowance { cooldown_ms, calls, fuel, tokens, period_ms } = self.allowance;
        let left_of =
            |span: u64, since: i64| span.saturating_sub(now.saturating_sub(since).max(0) as u64);
        let (mut spent, mut cooling) = (Spent { start: now, calls: 0, fuel: 0, tokens: 0 }, 0);
        if let Some(row) = row
            && row.number("calls")? > 0
        {
            cooling = left_of(cooldown_ms.unwrap_or_default(), row.get("last_call")?);
            if left_of(period_ms, row.get("period_start")?) > 0 {
                spent = Spent {
                    start: row.get("period_start")?,
                    calls: row.number("calls")?,
                    fuel: row.number("fuel")?,
                    tokens: row.number("tokens")?,
                };
            }
        }
        let (limit, wait) = if calls.is_some_and(|limit| spent.calls >= limit) {
            ("calls", left_of(period_ms, spent.start))
        } else if fuel.is_some_and(|limit| spent.fuel >= limit) {
            ("fuel", left_of(period_ms, spent.start))
        } else if tokens.is_some_and(|limit| spent.tokens >= limit) {
            ("tokens", left_of(period_ms, spent.start))
        } else if cooling > 0 {
            ("cooldown", cooling)
        } else {
            return Ok(spent);
        };
        let error = err!(
            OverBudget,
            "this user is at the {limit} limit of {}; try again in {} s",
            self.skill,
            wait.div_ceil(1000)
        );
        Err(error.with("limit", limit).with("retry_after_ms", wait).with("retryable", true))
    }
}
