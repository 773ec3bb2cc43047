//! Messages that wait for the chat server to deliver them, at least once.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::filter::Filter;
use crate::catalog::{Actor, Editor};
use crate::config::Settings;
use crate::storage::outbox::{MessageRow, NewMessage};
use crate::storage::work::{CHUNK, Reach, Record, Weight};
use crate::storage::{self, Storage, Tx};
use crate::types::time::days;
use crate::types::{
    Caller, Cause, NotificationKind, QuietHours, Result, Scope, SkillId, check_id, new_id,
};

/// How long a reader has to acknowledge a message before it is offered again.
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_mins(1);
const HOUR_MS: i64 = 3_600_000;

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

pub(crate) struct Outbox {
    pub(super) storage: Storage,
    pub(super) settings: Arc<Settings>,
    pub(super) editor: Editor,
}

impl Outbox {
    /// A skill's message, within the user's hourly limit. Returns false for a duplicate.
    pub async fn notify(
        &self,
        tx: &mut Tx,
        skill: &SkillId,
        caller: &Caller,
        text: &str,
        key: Option<&str>,
    ) -> Result<bool> {
        storage::users::lock(tx, caller);
        if !self
            .post(tx, skill, caller, NotificationKind::Message, (text, Value::Null), key)
            .await?
        {
            return Ok(false);
        }
        let (since, limit) = (
            self.storage.clock.millis() - HOUR_MS,
            u64::from(self.settings.notifications.per_hour),
        );
        let sent = storage::outbox::sent_since(tx, skill, caller, since).await?;
        if sent.by_all <= limit && sent.by_skill <= limit.div_ceil(2) {
            return Ok(true);
        }
        let error = err!(
            OverBudget,
            "a user gets {limit} notifications an hour at most, and half of them from one skill"
        );
        let wait = Duration::from_millis(sent.oldest.unwrap_or(since).abs_diff(since));
        Err(error.because(Cause::Limit("notifications".into())).retry_in(wait))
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
        let (Storage { vault, clock, .. }, id) = (&self.storage, new_id("msg"));
        let dedup = key.map(|key| {
            let parts = [skill.as_str(), &caller.owner(), &kind.to_string(), key];
            vault.within(caller.org_id(), vault.hash("dedup", &parts))
        });
        let sealed = vault.seal(&id, &(caller, text, data))?;
        let expires_at = clock.after(days(self.settings.retention.notifications_days));
        let new = NewMessage { id: &id, skill, caller, kind, dedup, sealed, expires_at };
        storage::outbox::insert(tx, new, clock.millis()).await
    }

    fn read(&self, row: MessageRow, weight: &mut Weight) -> Result<Notification> {
        let MessageRow { id, skill, kind, attempts, created_at, sealed, .. } = row;
        let (caller, text, data) =
            self.storage.vault.open_weighed(&id, sealed.as_deref(), weight)?;
        Ok(Notification { id, skill, kind, caller, text, data, created_at, attempts })
    }

    /// Up to `count` messages that may be delivered now, the oldest first. No other reader gets them for a while.
    pub async fn take(&self, count: usize, org: Option<&str>) -> Result<Vec<Notification>> {
        let (clock, mut taken, mut weight) = (&self.storage.clock, Vec::new(), Weight::default());
        let is_due = async || {
            storage::outbox::due(self.storage.reader(), clock.millis(), 1, org)
                .await
                .map(|due| !due.is_empty())
        };
        while taken.len() < count && !weight.is_full() && is_due().await? {
            let mut tx = self.storage.write().await?;
            let rows = storage::outbox::due(
                tx.reader(),
                clock.millis(),
                (count - taken.len()).min(CHUNK),
                org,
            )
            .await?;
            if rows.is_empty() {
                break;
            }
            for row in rows {
                if weight.is_full() {
                    break;
                }
                let read =
                    |row: MessageRow| Ok((row.quiet_hours.clone(), self.read(row, &mut weight)?));
                let Some((hours, mut message)) =
                    row.unless_damaged(&self.storage, &mut tx, read).await?
                else {
                    continue;
                };
                let hours = hours.and_then(|hours| hours.parse().ok()).or(self
                    .settings
                    .notifications
                    .quiet_hours
                    .clone());
                let quiet_until = hours
                    .and_then(|hours| hours.end_after(clock.now(), message.caller.tz.as_deref()));
                message.attempts += u64::from(quiet_until.is_none());
                let due_at =
                    quiet_until.map_or(clock.after(ACKNOWLEDGE_WITHIN), Timestamp::as_millisecond);
                storage::outbox::postpone(&mut tx, &message.id, due_at, message.attempts);
                taken.extend(quiet_until.is_none().then_some(message));
            }
            tx.commit().await?;
        }
        Ok(taken)
    }

    /// Doing it twice is no error.
    pub async fn acknowledge(&self, id: &str, org: Option<&str>) -> Result<()> {
        let is_there =
            check_id(id).is_ok() && storage::outbox::acknowledge(&self.storage, id, org).await?;
        if is_there { Ok(()) } else { Err(MessageRow::missing(id)) }
    }

    /// How long a message waits after its first delivery has failed.
    pub fn first_pause(&self) -> Duration {
        self.settings.background.backoff(1)
    }

    /// For a message whose delivery failed.
    pub async fn offer_again(&self, message: &Notification) -> Result<()> {
        let due_at = self.storage.clock.after(self.settings.background.backoff(message.attempts));
        storage::outbox::offer_again(&self.storage, &message.id, due_at).await
    }

    pub async fn undelivered(&self, actor: &Actor, filter: &Filter) -> Result<Vec<Notification>> {
        let Filter { skill, user, org, before, limit, .. } = filter.clone();
        let filter = Filter { skill, user, org, before, limit, status: Some("pending") };
        filter.list(&self.storage, actor, |row, weight| self.read(row, weight)).await
    }

    /// With none, the user's hours for all organizations apply, or else the host's default.
    pub async fn set_quiet_hours(&self, actor: &Actor, hours: Option<&QuietHours>) -> Result<()> {
        let Reach { user, org, .. } = actor.reach()?;
        let (user, mut edit) = (user.unwrap_or_default(), self.editor.edit(actor).await?);
        storage::users::set_quiet_hours(&mut edit.tx, user, org.unwrap_or_default(), hours);
        storage::outbox::reconsider(&mut edit.tx, user, self.storage.clock.millis());
        edit.commit("quiet-hours", "", Some(&Scope::User(user.into())), json!({"hours": hours}))
            .await
    }
}
