//! Turning schedules into jobs.

use serde_json::{Map, json};
use sqlx::AssertSqlSafe;

use super::schedules::{SCHEDULES, Stored};
use super::{Agenda, BATCH, Order, Overlap};
use crate::caller::Tenants;
use crate::catalog::Release;
use crate::store::{Row, Tx, sql};
use crate::when::STATE_TOPIC;
use crate::{Caller, Result, SkillId, When};

impl Agenda {
    fn read_order(&self, row: &Row) -> Result<(String, SkillId, Order)> {
        Ok((
            row.get("id")?,
            row.parse("skill")?,
            self.catalog.vault.open_column::<Stored>(row, "sealed")?.order,
        ))
    }

    pub(super) async fn sound_order(
        &self,
        tx: &mut Tx,
        row: &Row,
    ) -> Result<Option<(String, SkillId, Order)>> {
        SCHEDULES.unless_damaged(&self.catalog, tx, row, self.read_order(row)).await
    }

    /// Turns some of the schedules that are due into jobs, and says whether there were any.
    pub async fn fire_schedules(&self) -> Result<bool> {
        let (store, now) = (&self.catalog.store, self.catalog.clock.now());
        if SCHEDULES.due(&self.catalog).await?.is_empty() {
            return Ok(false);
        }
        let mut tx = store.write().await?;
        let due = format!("SELECT *, (SELECT seen_at FROM users WHERE users.user_id = schedules.user_id AND users.org = schedules.org) AS seen_at
            FROM schedules WHERE due_at <= $1 ORDER BY due_at LIMIT {BATCH} {}", store.skip_locked());
        let rows = sql(AssertSqlSafe(due)).bind(now.as_millisecond()).rows(&mut *tx).await?;
        for row in &rows {
            let Some((id, skill, order)) = self.sound_order(&mut tx, row).await? else { continue };
            let active_at = ["seen_at", "created_at"]
                .map(|column| row.get::<i64>(column).unwrap_or_default())
                .into_iter()
                .max()
                .unwrap_or_default();
            let not_yet = order
                .when
                .silence_ms()?
                .map(|silence| active_at.saturating_add(silence))
                .filter(|end| *end > now.as_millisecond());
            let is_left_out = not_yet.is_none()
                && self.enqueue(&mut tx, &skill, &order, &id, Overlap::Skip).await?.is_none();
            let next = match order.when {
                // It has no next slot, so it waits for room in the queue.
                When::At(_) if is_left_out => sql("UPDATE schedules SET due_at = $2 WHERE id = $1")
                    .bind(id)
                    .bind(now.as_millisecond() + 60_000),
                When::At(_) => sql("DELETE FROM schedules WHERE id = $1").bind(id),
                _ => sql("UPDATE schedules SET due_at = $2, reckoned_at = $3 WHERE id = $1")
                    .bind(id)
                    .bind(not_yet.or(order.when.again(now, order.caller.tz.as_deref())))
                    .bind(now.as_millisecond()),
            };
            next.run(&mut *tx).await?;
        }
        tx.commit().await?;
        Ok(!rows.is_empty())
    }

    /// Works out afresh the next slots that were reckoned from a time after `wrong_after`.
    pub async fn rewind_schedules(&self, wrong_after: i64) -> Result<()> {
        let (store, now) = (&self.catalog.store, self.catalog.clock.now());
        loop {
            let ahead =
                sql("SELECT * FROM schedules WHERE reckoned_at > $1 AND topic IS NULL LIMIT $2");
            let rows = ahead.bind(wrong_after).number(BATCH).rows(&store.pool).await?;
            if rows.is_empty() {
                return Ok(());
            }
            let mut tx = store.write().await?;
            for row in &rows {
                let order = self.sound_order(&mut tx, row).await?.map(|(_, _, order)| order);
                sql("UPDATE schedules SET due_at = COALESCE($2, due_at), reckoned_at = $3 WHERE id = $1 AND reckoned_at > $4")
                    .bind(row.get::<String>("id")?)
                    .bind(order.and_then(|order| order.when.again(now, order.caller.tz.as_deref())))
                    .bind(now.as_millisecond().min(wrong_after))
                    .bind(wrong_after)
                    .run(&mut *tx)
                    .await?;
            }
            tx.commit().await?;
        }
    }

    /// Makes the jobs and notifications due that were queued after `wrong_after` and have not been tried.
    pub async fn rewind_queues(&self, wrong_after: i64) -> Result<()> {
        let mut tx = self.catalog.store.write().await?;
        for update in [
            "UPDATE jobs SET due_at = $2 WHERE due_at > $1 AND status = 'queued' AND origin IS NOT NULL AND failures = 0",
            "UPDATE outbox SET due_at = $2 WHERE due_at > $1 AND created_at > $1 AND attempts = 0",
        ] {
            sql(update).bind(wrong_after).bind(self.catalog.clock.millis()).run(&mut *tx).await?;
        }
        tx.commit().await
    }

    /// Queues the jobs that a change of `key` sets off, in the transaction of that change. The manifest's
    /// own triggers fire only if they are `granted`.
    pub async fn fire_state(
        &self,
        tx: &mut Tx,
        release: &Release,
        granted: bool,
        caller: &Caller,
        key: &str,
    ) -> Result<()> {
        let skill = &release.manifest.id;
        let query =
            sql("SELECT * FROM schedules WHERE user_id = $1 AND skill = $2 AND topic || '' = $3")
                .bind(caller.user_id())
                .text(skill)
                .bind(STATE_TOPIC);
        let mut stored = Vec::new();
        for row in query.rows(&mut **tx).await? {
            let sound = self.sound_order(tx, &row).await?;
            stored.extend(sound.map(|(id, _, order)| (id, order)));
        }
        let stored = stored.into_iter().filter(|(_, order)| order.may_hear(caller, Tenants::Own));
        let declared = release.manifest.triggers.iter().enumerate().filter(|_| granted);
        let declared = declared.filter_map(|(place, trigger)| {
            Some((format!("{skill}#{place}"), Order::declared(trigger, caller).ok()?))
        });
        let payload = Map::from_iter([("key".into(), key.into())]);
        for (origin, order) in stored.chain(declared).collect::<Vec<_>>() {
            if matches!(&order.when, When::State(prefix) if key.starts_with(prefix)) {
                let origin = format!(
                    "{origin}/{}",
                    self.catalog.vault.hash("state", &[&json!(order.caller).to_string(), key])
                );
                self.enqueue(tx, skill, &order.with(&payload), &origin, Overlap::Merge).await?;
            }
        }
        Ok(())
    }
}
