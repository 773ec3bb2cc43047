//! What organizations have used, from their run records.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::config::Prices;
use crate::storage::runs::UsageRow;
use crate::storage::{self, Storage};
use crate::types::{Result, SkillId};

/// One organization's use of one skill. What the skill's own calls of others took is included.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// Absent for the callers who have none.
    pub org: Option<String>,
    /// The skill. `skillhost/selector` has the tokens for plans, and for messages that picked none.
    pub skill: SkillId,
    /// The calls, steps and jobs that ran.
    pub calls: u64,
    /// Their fuel.
    pub fuel: u64,
    /// The model's tokens, for them and for picking the skill.
    pub tokens: u64,
    /// All that at the operator's prices.
    pub cost: f64,
}

pub(crate) async fn usage(
    storage: &Storage,
    prices: &Prices,
    org: Option<&str>,
    since: Timestamp,
    until: Timestamp,
) -> Result<Vec<Usage>> {
    let _turn = storage.report_turn().await?;
    let mut rows =
        storage::runs::usage(storage, org, since.as_millisecond().max(0), until.as_millisecond())
            .await?;
    rows.retain(|row| row.calls > 0 || row.tokens > 0);
    rows.sort_by(|a, b| (&a.org, &a.skill).cmp(&(&b.org, &b.skill)));
    let priced = |UsageRow { org, skill, calls, fuel, tokens }| {
        let cost = calls as f64 * prices.call
            + fuel as f64 / 1e9 * prices.billion_fuel
            + tokens as f64 / 1e6 * prices.million_tokens;
        Usage { org, skill, calls, fuel, tokens, cost }
    };
    Ok(rows.into_iter().map(priced).collect())
}
