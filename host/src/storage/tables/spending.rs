//! What each user has spent of a skill's allowance.

use sqlx::FromRow;

use crate::storage::columns::Int;
use crate::storage::database::Database;
use crate::storage::transaction::Tx;
use crate::types::{Result, SkillId};

/// Whose spending, and in periods of which length.
pub(crate) struct AccountKey {
    pub skill: SkillId,
    pub user: String,
    pub org: String,
    pub period_ms: u64,
}

#[derive(Clone, Copy, Default, FromRow)]
pub(crate) struct SpendingRow {
    pub period_start: i64,
    #[sqlx(try_from = "Int")]
    pub calls: u64,
    #[sqlx(try_from = "Int")]
    pub fuel: u64,
    #[sqlx(try_from = "Int")]
    pub tokens: u64,
    pub last_call: i64,
    /// What the calls in flight may still spend. It is void after `reserved_until`, in case their node died.
    #[sqlx(try_from = "Int")]
    pub reserved_fuel: u64,
    #[sqlx(try_from = "Int")]
    pub reserved_tokens: u64,
    pub reserved_until: i64,
}

pub(crate) async fn get(database: &Database, key: &AccountKey) -> Result<SpendingRow> {
    let query = sql!(
        "SELECT * FROM spending WHERE skill = $1 AND user_id = $2 AND org = $3 AND period_ms = $4",
        key.skill,
        key.user,
        key.org,
        key.period_ms
    );
    query.optional(database).await.map(Option::unwrap_or_default)
}

/// Nobody else can change it until `tx` ends.
pub(crate) async fn lock(tx: &mut Tx, key: &AccountKey) -> Result<SpendingRow> {
    let upsert = sql!(
        "INSERT INTO spending (skill, user_id, org, period_ms, period_start, calls, fuel, tokens, last_call) VALUES ($1, $2, $3, $4, 0, 0, 0, 0, 0)
        ON CONFLICT (skill, user_id, org, period_ms) DO UPDATE SET calls = spending.calls RETURNING *",
        key.skill, key.user, key.org, key.period_ms
    );
    upsert.one(tx).await
}

pub(crate) fn update(tx: &mut Tx, key: &AccountKey, row: &SpendingRow) {
    tx.queue(sql!(
        "UPDATE spending SET period_start = $5, calls = $6, fuel = $7, tokens = $8, last_call = $9, reserved_fuel = $10,
            reserved_tokens = $11, reserved_until = $12
        WHERE skill = $1 AND user_id = $2 AND org = $3 AND period_ms = $4",
        key.skill, key.user, key.org, key.period_ms, row.period_start, row.calls, row.fuel, row.tokens, row.last_call,
        row.reserved_fuel, row.reserved_tokens, row.reserved_until
    ));
}

/// Counts the fuel and tokens that a call has `used` in the place of those `reserved` for it.
pub(crate) fn settle(tx: &mut Tx, key: &AccountKey, used: (u64, u64), reserved: (u64, u64)) {
    tx.queue(sql!(
        "UPDATE spending SET fuel = fuel + $5, tokens = tokens + $6,
            reserved_fuel = CASE WHEN reserved_fuel > $7 THEN reserved_fuel - $7 ELSE 0 END,
            reserved_tokens = CASE WHEN reserved_tokens > $8 THEN reserved_tokens - $8 ELSE 0 END
        WHERE skill = $1 AND user_id = $2 AND org = $3 AND period_ms = $4",
        key.skill,
        key.user,
        key.org,
        key.period_ms,
        used.0,
        used.1,
        reserved.0,
        reserved.1
    ));
}
