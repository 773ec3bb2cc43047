//! Messages that wait for the chat server to deliver them, at least once.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::AssertSqlSafe;

use super::{Agenda, Filter, Table, lock_user, owned};
use crate::QuietHours;
use crate::catalog::Actor;
use crate::id::new_id;
use crate::store::{Row, Tx, sql};
use crate::time::days;
use crate::{Caller, Result, SkillId};

const OUTBOX: Table = Table { name: "outbox", noun: "notification", expires: true };
/// How long a reader has to acknowledge a message before it is offered again.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_mins(1);
const HOUR_MS: i64 = 3_600_000;
const NOT_HELD: &str =
    "NOT EXISTS (SELECT 1 FROM skills WHERE skills.skill = outbox.skill AND disabled IS NOT NULL)
    AND NOT EXISTS (SELECT 1 FROM disabled_publishers WHERE outbox.skill LIKE publisher || '/%')";

/// Who wrote a notification, and about what.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum NotificationKind {
    /// A skill, through `notify`.
    Message,
    /// The host: a job has failed, was refused, or waits. `data` has the `job`, if one was made, and the `problem`.
    Job,
    /// The host: a session that went on in the background asks something, or has ended. `data` is the session.
    Session,
}

display_as_serialized!(NotificationKind);

/// A message for a user, outside any reply.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Notification {
    /// Acknowledge it by this. It is the same if the message is offered again.
    pub id: String,
    /// The skill that it is from or about.
    pub skill: SkillId,
    /// Who wrote it.
    pub kind: NotificationKind,
    /// To whom, and in which chat. With no user or chat, it is for the operator.
    pub caller: Caller,
    /// For people. It may be a stranger's words.
    pub text: String,
    /// For programs.
    pub data: Value,
    /// When it was written.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// How often it has been offered.
    pub attempts: u64,
}

impl Agenda {
    /// A skill's message, within the user's hourly limit. Returns false for a duplicate.
    pub async fn notify(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        caller: &Caller,
        text: &str,
        key: Option<&str>,
    ) -> Result<bool> {
        lock_user(tx, caller).await?;
        if !self
            .post(tx, skill, caller, NotificationKind::Message, (text, Value::Null), key)
            .await?
        {
            return Ok(false);
        }
        let (now, limit) =
            (self.catalog.clock.millis(), u64::from(self.catalog.settings.notifications.per_hour));
        let recent = "SELECT COUNT(*) AS sent, COUNT(CASE WHEN skill = $2 THEN 1 END) AS own, MIN(created_at) AS oldest
            FROM outbox WHERE user_id = $1 AND org = $4 AND created_at > $3 AND kind = 'message'";
        let recent = sql(recent)
            .bind(caller.user_id())
            .text(skill)
            .bind(now - HOUR_MS)
            .bind(caller.org_id())
            .one(&mut **tx)
            .await?;
        if recent.number("sent")? > limit || recent.number("own")? > limit.div_ceil(2) {
            let error = err!(
                OverBudget,
                "a user gets {limit} notifications an hour at most, and half of them from one skill"
            );
            let wait = recent.get::<i64>("oldest")? + HOUR_MS - now;
            return Err(error
                .with("limit", "notifications")
                .with("retry_after_ms", wait)
                .with("retryable", true));
        }
        Ok(true)
    }

    /// Stores a text and its data, unless one with this key is there.
    pub async fn post(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        caller: &Caller,
        kind: NotificationKind,
        (text, data): (&str, Value),
        key: Option<&str>,
    ) -> Result<bool> {
        let (catalog, id) = (&self.catalog, new_id("msg"));
        let (now, sealed) =
            (catalog.clock.millis(), catalog.vault.seal(&id, &(caller, text, data))?);
        let dedup = key.map(|key| {
            let parts = [skill.as_str(), &caller.owner(), &kind.to_string(), key];
            catalog.vault.within(caller.org_id(), catalog.vault.hash("dedup", &parts))
        });
        sql("DELETE FROM outbox WHERE dedup = $1 AND expires_at <= $2")
            .bind(dedup.as_deref())
            .bind(now)
            .run(&mut **tx)
            .await?;
        let insert = "INSERT INTO outbox ({owner}, id, skill, kind, status, dedup, attempts, created_at, due_at, expires_at, sealed)
            VALUES ($1, $2, $3, $4, $5, $6, $7, 'pending', $8, 0, $9, $9, $10, $11) ON CONFLICT DO NOTHING";
        let insert = owned(insert, caller).bind(id).text(skill).text(kind).bind(dedup).bind(now);
        Ok(insert
            .bind(catalog.clock.after(days(catalog.settings.retention.notifications_days)))
            .bind(sealed)
            .run(&mut **tx)
            .await?
            == 1)
    }

    fn read_notification(&self, row: &Row) -> Result<Notification> {
        let (caller, text, data) = self.catalog.vault.open_column(row, "sealed")?;
        Ok(Notification {
            id: row.get("id")?,
            skill: row.parse("skill")?,
            kind: row.parse("kind")?,
            caller,
            text,
            data,
            created_at: row.time("created_at")?,
            attempts: row.number("attempts")?,
        })
    }

    /// Up to `count` messages that may be delivered now, the oldest first. No other reader gets them for a while.
    pub async fn take_notifications(&self, count: usize) -> Result<Vec<Notification>> {
        let (catalog, mut taken) = (&self.catalog, Vec::new());
        let due = |count: usize, locking: &str| {
            let query = format!("SELECT *, (SELECT quiet_hours FROM users WHERE users.user_id = outbox.user_id
                    AND users.org IN (outbox.org, '') AND quiet_hours IS NOT NULL ORDER BY users.org DESC LIMIT 1) AS quiet_hours
                FROM outbox WHERE due_at <= $1 AND {NOT_HELD} ORDER BY due_at, id LIMIT $2 {locking}");
            sql(AssertSqlSafe(query)).bind(catalog.clock.millis()).number(count)
        };
        while taken.len() < count && due(1, "").optional(&catalog.store.pool).await?.is_some() {
            let mut tx = catalog.store.write().await?;
            let rows = due((count - taken.len()).min(super::BATCH), catalog.store.skip_locked())
                .rows(&mut *tx)
                .await?;
            for row in &rows {
                let read =
                    OUTBOX.unless_damaged(catalog, &mut tx, row, self.read_notification(row));
                let Some(mut message) = read.await? else { continue };
                let hours = row
                    .optional_parse::<QuietHours>("quiet_hours")
                    .unwrap_or_default()
                    .or(catalog.settings.notifications.quiet_hours.clone());
                let quiet_until = hours.and_then(|hours| {
                    hours.end_after(catalog.clock.now(), message.caller.tz.as_deref())
                });
                message.attempts += u64::from(quiet_until.is_none());
                let due_at = quiet_until
                    .map_or(catalog.clock.after(ACKNOWLEDGE_WITHIN), Timestamp::as_millisecond);
                let update = sql("UPDATE outbox SET due_at = $2, attempts = $3 WHERE id = $1");
                update
                    .bind(message.id.as_str())
                    .bind(due_at)
                    .number(message.attempts)
                    .run(&mut *tx)
                    .await?;
                taken.extend(quiet_until.is_none().then_some(message));
            }
            tx.commit().await?;
            if rows.is_empty() {
                break;
            }
        }
        Ok(taken)
    }

    /// Doing it twice is no error.
    pub async fn acknowledge(&self, id: &str) -> Result<()> {
        let mut tx = self.catalog.store.write().await?;
        OUTBOX.lock(&mut tx, None, id).await?;
        sql("UPDATE outbox SET status = 'delivered', due_at = NULL, sealed = NULL WHERE id = $1")
            .bind(id)
            .run(&mut *tx)
            .await?;
        tx.commit().await
    }

    /// For a message whose delivery failed.
    pub async fn offer_again(&self, message: &Notification) -> Result<()> {
        let update = sql("UPDATE outbox SET due_at = $2 WHERE id = $1 AND status = 'pending'")
            .bind(message.id.as_str());
        self.catalog
            .store
            .execute(update.bind(self.catalog.clock.after(self.backoff(message.attempts))))
            .await
            .map(drop)
    }

    pub async fn undelivered(&self, actor: &Actor, filter: &Filter) -> Result<Vec<Notification>> {
        let Filter { skill, user, org, before, limit, .. } = filter.clone();
        let filter = Filter { skill, user, org, before, limit, status: Some("pending") };
        OUTBOX.page(&self.catalog, actor, &filter, |row| self.read_notification(row)).await
    }
}
