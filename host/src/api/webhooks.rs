//! Inbound webhooks: their addresses, and requests to them.

use super::{Host, Operator, User};
use crate::catalog::InboundWebhook;
use crate::jobs::Fired;
use crate::storage;
use crate::types::{Result, Scope, SkillId};

impl Operator {
    /// Gives the skill's triggers for `event` an address, at which they run for `scope`. The host makes up the secret
    /// unless one is given. An address that exists keeps its URL, and gets the new secret.
    ///
    /// Fails with `not_found` unless such a trigger has `webhook`.
    pub async fn set_webhook(
        &self,
        skill: &SkillId,
        event: &str,
        scope: &Scope,
        secret: Option<&str>,
    ) -> Result<InboundWebhook> {
        self.host.parts.catalog.webhooks.set(&self.actor, skill, event, scope, secret).await
    }

    /// Ends an address. Fails with `not_found`.
    pub async fn remove_webhook(&self, skill: &SkillId, event: &str, scope: &Scope) -> Result<()> {
        self.host.parts.catalog.webhooks.remove(&self.actor, skill, event, scope).await
    }

    /// A skill's addresses, without their secrets.
    pub async fn webhooks(&self, skill: &SkillId) -> Result<Vec<InboundWebhook>> {
        let rows = storage::webhooks::of_skill(&self.host.parts.storage, skill).await?;
        Ok(rows.into_iter().map(|row| self.host.parts.catalog.webhooks.describe(row)).collect())
    }
}

impl User {
    /// The user's own address, as [`Operator::set_webhook`] makes one.
    pub async fn set_webhook(
        &self,
        skill: &SkillId,
        event: &str,
        secret: Option<&str>,
    ) -> Result<InboundWebhook> {
        self.host.parts.catalog.webhooks.set(&self.actor, skill, event, &self.scope, secret).await
    }

    /// Ends the user's own address. Fails with `not_found`.
    pub async fn remove_webhook(&self, skill: &SkillId, event: &str) -> Result<()> {
        self.host.parts.catalog.webhooks.remove(&self.actor, skill, event, &self.scope).await
    }
}

impl Host {
    /// Takes a request to `/hooks/ADDRESS`, and queues its jobs. A repeat queues nothing, and returns the first one's.
    ///
    /// Fails with `not_found` for an unknown address, `denied` for a wrong or old signature, `over_budget` beyond the
    /// rate, and `unavailable` if no trigger would run.
    pub async fn receive_webhook(
        &self,
        address: &str,
        headers: &http::HeaderMap,
        body: &[u8],
    ) -> Result<Fired> {
        self.parts.shutdown.require_open()?;
        let received = self.parts.catalog.webhooks.receive(address, headers, body).await?;
        self.parts.catalog.changes.catch_up().await?;
        self.parts
            .triggers
            .deliver(received, body, || self.parts.catalog.webhooks.count(address))
            .await
    }
}
