//! Setting cooldowns and budgets. The call path spends from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::skill::Skill;
use super::{Actor, Catalog, Change};
use crate::store::{Row, sql};
use crate::{Result, Scope, SkillId};

/// How much of one skill each user in a scope may use. Of a caller's scopes, the narrowest that has
/// one decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Allowance {
    /// The least time between two calls.
    pub cooldown_ms: Option<u64>,
    /// The most calls in a period.
    pub calls: Option<u64>,
    /// The most fuel in a period.
    pub fuel: Option<u64>,
    /// The most of the model's tokens in a period.
    pub tokens: Option<u64>,
    /// The period, which starts with a user's first call. A day by default.
    pub period_ms: u64,
}

impl Default for Allowance {
    /// No limit, which exempts a scope from a wider scope's allowance.
    fn default() -> Self {
        Self { cooldown_ms: None, calls: None, fuel: None, tokens: None, period_ms: 86_400_000 }
    }
}

impl Allowance {
    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            cooldown_ms: row.optional_number("cooldown_ms")?,
            calls: row.optional_number("calls")?,
            fuel: row.optional_number("fuel")?,
            tokens: row.optional_number("tokens")?,
            period_ms: row.number("period_ms")?,
        })
    }

    pub(super) fn limits_anything(&self) -> bool {
        self.cooldown_ms.or(self.calls).or(self.fuel).or(self.tokens).is_some()
    }
}

impl Catalog {
    /// Sets or removes a scope's allowance.
    pub async fn set_allowance(
        &self,
        actor: &Actor,
        id: &SkillId,
        scope: &Scope,
        allowance: Option<Allowance>,
    ) -> Result<()> {
        if allowance.is_some() {
            actor.check_scope(scope)?;
        }
        let mut edit = self.edit(actor).await?;
        Skill::require(&mut edit.tx, actor, id).await?;
        let removed = sql("DELETE FROM allowances WHERE skill = $1 AND scope = $2")
            .text(id)
            .text(scope)
            .run(&mut *edit.tx)
            .await?;
        ensure!(removed > 0 || allowance.is_some(), NotFound, "{id} has no budget for {scope}");
        if let Some(allowance) = allowance {
            ensure!(
                allowance.period_ms > 0,
                InvalidInput,
                "a budget's period must be longer than zero"
            );
            let insert = sql(
                "INSERT INTO allowances (skill, scope, cooldown_ms, calls, fuel, tokens, period_ms) VALUES ($1, $2, $3, $4, $5, $6, $7)",
            );
            let limits = [allowance.cooldown_ms, allowance.calls, allowance.fuel, allowance.tokens]
                .map(|limit| limit.map(|n| n.try_into().unwrap_or(i64::MAX)));
            let insert = limits
                .into_iter()
                .fold(insert.text(id).text(scope), |insert, limit| insert.bind(limit));
            insert.number(allowance.period_ms).run(&mut *edit.tx).await?;
        }
        edit.changed(Change::Terms(id.clone(), scope.clone()))
            .commit("budget", id, Some(scope), json!({"allowance": allowance}))
            .await
    }
}
