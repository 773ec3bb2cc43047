//! Requests for a person's approval of one call.

use sqlx::FromRow;

use crate::storage::database::Database;
use crate::storage::paging;
use crate::storage::transaction::Tx;
use crate::storage::work::{Owner, Reach, Stored};
use crate::types::{Caller, Page, Result, SkillId};

#[derive(FromRow)]
pub(crate) struct ApprovalRow {
    pub id: String,
    #[sqlx(flatten)]
    pub owner: Owner,
    state: String,
    pub sealed: Vec<u8>,
}

impl ApprovalRow {
    /// Nothing while it waits.
    pub fn answer(&self) -> Option<ApprovalAnswer> {
        [ApprovalAnswer::Approved, ApprovalAnswer::Denied]
            .into_iter()
            .find(|answer| answer.state() == self.state)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ApprovalAnswer {
    Approved,
    Denied,
}

impl ApprovalAnswer {
    fn state(self) -> &'static str {
        if self == Self::Approved { "approved" } else { "denied" }
    }
}

pub(crate) async fn for_call(
    database: &Database,
    fingerprint: &str,
    now: i64,
) -> Result<Vec<ApprovalRow>> {
    let query = sql!(
        "SELECT * FROM approvals WHERE fingerprint = $1 AND expires_at + 0 > $2",
        fingerprint,
        now
    );
    query.all(database.synced()).await
}

pub(crate) async fn count_pending(
    database: &Database,
    skill: &SkillId,
    caller: &Caller,
    now: i64,
) -> Result<u64> {
    let query = sql!(
        "SELECT COUNT(*) FROM approvals WHERE user_id = $1 AND state = 'pending' AND expires_at > $2 AND org = $3 AND skill || '' = $4",
        caller.user_id(),
        now,
        caller.org_id(),
        skill
    );
    query.count(database).await
}

pub(crate) struct NewApproval<'a> {
    pub id: &'a str,
    pub skill: &'a SkillId,
    pub caller: &'a Caller,
    pub fingerprint: &'a str,
    pub sealed: Vec<u8>,
    pub expires_at: i64,
}

pub(crate) async fn insert(database: &Database, new: NewApproval<'_>) -> Result<()> {
    let NewApproval { id, skill, caller, fingerprint, sealed, expires_at } = new;
    let insert = sql!(
        "INSERT INTO approvals (id, skill, user_id, org, group_id, conversation, fingerprint, state, sealed, expires_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, 'pending', $8, $9)",
        id, skill, caller.user_id(), caller.org_id(), caller.group, caller.conversation, fingerprint, sealed, expires_at
    );
    database.execute(insert).await.map(drop)
}

/// Uses an approval up, and says whether it was there to use.
pub(crate) async fn spend(tx: &mut Tx, id: &str, now: i64) -> Result<bool> {
    let delete = sql!(
        "DELETE FROM approvals WHERE id = $1 AND state = 'approved' AND expires_at > $2",
        id,
        now
    );
    Ok(tx.run(delete).await? == 1)
}

/// Nothing if no such request is open within `reach`. A denial is final.
pub(crate) async fn answer(
    tx: &mut Tx,
    reach: Reach<'_>,
    id: &str,
    answer: ApprovalAnswer,
    now: i64,
) -> Result<Option<ApprovalRow>> {
    let update = sql!(
        "UPDATE approvals SET state = $2 WHERE id = $1 AND expires_at > $3 AND (state <> 'denied' OR $2 = 'denied')",
        id,
        answer.state(),
        now
    );
    update.filter(reach.tests()).then(" RETURNING *").optional(tx).await
}

/// Oldest first, each with the cursor that follows it.
pub(crate) async fn pending(
    database: &Database,
    reach: Reach<'_>,
    page: &Page,
    now: i64,
) -> Result<Vec<(String, Stored<ApprovalRow>)>> {
    let [time, id] = paging::key(page)?;
    let (time, id) = (paging::number(time)?, id).max((now, "~"));
    let query = match reach.user {
        Some(user) => sql!(
            "SELECT * FROM approvals WHERE user_id = $3 AND state = 'pending' AND (expires_at, id) > ($1, $2)",
            time,
            id,
            user
        ),
        None => sql!(
            "SELECT * FROM approvals WHERE state = 'pending' AND (expires_at, id) > ($1, $2)",
            time,
            id
        ),
    };
    let query = query.filter(reach.tests()).and(" ORDER BY expires_at, id LIMIT ?", &page.limit);
    let rows = query.raw(database.synced()).await?;
    Ok(rows
        .iter()
        .map(|row| (paging::cursor(row, &["expires_at", "id"]), Stored::of(row)))
        .collect())
}
