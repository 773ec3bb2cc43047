//! Reading secrets' values, and deciding which node refreshes an OAuth token.

use std::sync::Arc;
use std::time::Duration;

use super::changes::{Change, ChangeLog};
use super::oauth::{OAuth, Tokens};
use super::secrets::SecretValue;
use crate::config::Settings;
use crate::storage::secrets::SecretRow;
use crate::storage::{self, Storage, Tx};
use crate::types::Result;

/// Longer than an exchange with the provider may take.
const LEASE: Duration = Duration::from_secs(30);
/// The least time between two drops of an access token, so that a server that turns down all of them does not cause
/// a refresh for each request.
const DROP_INTERVAL_MS: u64 = 10_000;

/// What a node that wants a new access token is to do.
pub(crate) enum Renewal {
    /// Another has changed the secret, to this.
    Changed(Option<SecretRow>),
    /// Another is refreshing it.
    Wait,
    /// Refresh it, and [`finish`](Renewals::finish).
    Proceed,
}

pub(crate) struct Renewals {
    pub storage: Storage,
    pub changes: Arc<ChangeLog>,
    pub settings: Arc<Settings>,
}

impl Renewals {
    pub fn reveal(&self, secret: &SecretRow) -> Result<SecretValue> {
        self.storage.vault.open_secret(&secret.sealed_for(), &secret.sealed)
    }

    /// The grant with its client's secret. An operator's is not stored, so that it can be changed in one place.
    pub fn client(&self, Tokens { grant, linked, .. }: &Tokens) -> OAuth {
        let provider = linked.as_ref().and_then(|linked| self.settings.oauth.get(&linked.provider));
        let current = provider
            .filter(|it| (&it.client_id, &it.token_url) == (&grant.client_id, &grant.token_url));
        let secret = current.and_then(|it| it.client_secret.clone()).map(|secret| secret.0);
        OAuth { client_secret: secret.or(grant.client_secret.clone()), ..grant.clone() }
    }

    /// Has every node stop using `token`, which a server has turned down, unless it is being replaced already.
    pub async fn drop_access_token(&self, seen: &SecretRow, token: &str) -> Result<()> {
        let Some(stored) = storage::secrets::reread(&self.storage, seen).await? else {
            return Ok(());
        };
        let SecretValue::OAuth(tokens) = self.reveal(&stored)? else { return Ok(()) };
        let now = self.storage.clock.millis();
        if tokens.access.as_ref().is_none_or(|(current, _)| current != token)
            || now.abs_diff(tokens.paused_until) < DROP_INTERVAL_MS
        {
            return Ok(());
        }
        let tokens = Tokens { access: None, paused_until: now, ..tokens };
        self.replace(storage::secrets::replace_unless_refreshing, &stored, tokens).await
    }

    /// Lets one node at a time refresh: a provider that rotates refresh tokens takes a second use for theft.
    pub async fn begin(&self, seen: &SecretRow) -> Result<Renewal> {
        let (stored, clock) =
            (storage::secrets::reread(&self.storage, seen).await?, &self.storage.clock);
        if stored.as_ref().is_none_or(|stored| stored.sealed != seen.sealed) {
            return Ok(Renewal::Changed(stored));
        }
        let is_ours = storage::secrets::begin_refresh(
            &self.storage,
            seen,
            clock.millis(),
            clock.after(LEASE),
        );
        Ok(if is_ours.await? { Renewal::Proceed } else { Renewal::Wait })
    }

    /// Stores `tokens`, unless the user has set another value meanwhile.
    pub async fn finish(&self, seen: &SecretRow, tokens: Tokens) -> Result<()> {
        self.replace(storage::secrets::finish_refresh, seen, tokens).await
    }

    async fn replace(
        &self,
        update: fn(&mut Tx, &SecretRow, &[u8]),
        seen: &SecretRow,
        tokens: Tokens,
    ) -> Result<()> {
        let sealed = self.storage.vault.seal(&seen.sealed_for(), &SecretValue::OAuth(tokens))?;
        let change = Change::Scope(seen.skill.clone(), seen.scope.clone());
        let mut tx = self.storage.write_synced().await?;
        // As in an edit, so that the change log is numbered in the order of commits.
        storage::audit::hold_edits(&mut tx).await?;
        change.log(&mut tx).await?;
        update(&mut tx, seen, &sealed);
        tx.commit().await.map(|()| self.changes.apply(&change))
    }
}
