//! When each user was last active in each organization, and their quiet hours.

use serde_json::json;

use super::Agenda;
use crate::catalog::Actor;
use crate::store::{Tx, sql};
use crate::when::INACTIVE_TOPIC;
use crate::{Caller, QuietHours, Result, Scope};

/// Makes others who count this user's sessions, schedules or messages wait until `tx` ends.
pub(crate) async fn lock_user(tx: &mut Tx, caller: &Caller) -> Result<()> {
    let upsert = "INSERT INTO users (user_id, org) VALUES ($1, $2) ON CONFLICT (user_id, org) DO UPDATE SET seen_at = users.seen_at";
    sql(upsert).bind(caller.user_id()).bind(caller.org_id()).run(&mut **tx).await.map(drop)
}

pub(crate) async fn note_activity(tx: &mut Tx, caller: &Caller, at: i64) -> Result<()> {
    // A check-in is for the user alone, wherever they last spoke.
    let alone = Caller { group: None, conversation: None, scene: None, ..caller.clone() };
    let upsert = "INSERT INTO users (user_id, caller, seen_at, org) VALUES ($1, $2, $3, $4)
        ON CONFLICT (user_id, org) DO UPDATE SET caller = $2, seen_at = $3 WHERE COALESCE(users.seen_at, 0) < $3";
    sql(upsert)
        .bind(caller.user_id())
        .text(serde_json::json!(alone))
        .bind(at)
        .bind(caller.org_id())
        .run(&mut **tx)
        .await?;
    // Those that have fired for the last silence look at the user again.
    let rearm = sql(
        "UPDATE schedules SET due_at = $3 WHERE user_id = $1 AND org = $4 AND topic || '' = $2 AND due_at IS NULL",
    );
    rearm
        .bind(caller.user_id())
        .bind(INACTIVE_TOPIC)
        .bind(at)
        .bind(caller.org_id())
        .run(&mut **tx)
        .await
        .map(drop)
}

impl Agenda {
    /// With none, the user's hours for all organizations apply, or else the host's default.
    pub async fn set_quiet_hours(&self, actor: &Actor, hours: Option<&QuietHours>) -> Result<()> {
        let [user, org, ..] = actor.confinement().map(|(_, id)| id.unwrap_or_default());
        let mut edit = self.catalog.edit(actor).await?;
        let upsert = sql(
            "INSERT INTO users (user_id, quiet_hours, org) VALUES ($1, $2, $3) ON CONFLICT (user_id, org) DO UPDATE SET quiet_hours = $2",
        );
        upsert.bind(user).optional_text(hours).bind(org).run(&mut *edit.tx).await?;
        let look_again = sql(
            "UPDATE outbox SET due_at = $2 WHERE user_id = $1 AND status = 'pending' AND attempts = 0",
        );
        look_again.bind(user).bind(self.catalog.clock.millis()).run(&mut *edit.tx).await?;
        edit.commit("quiet-hours", "", Some(&Scope::User(user.into())), json!({"hours": hours}))
            .await
    }
}
