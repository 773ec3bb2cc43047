//! Sign-ins to the console. Each is a row, so that ending it ends it on every node at once.

use std::time::Duration;

use base64::prelude::*;

use super::Catalog;
use crate::store::sql;
use crate::{Digest, Result};

const TICKET: &str = "skt_";

impl Catalog {
    /// Returns a ticket that stands for the API key `key`.
    pub async fn sign_in(&self, key: &str, life: Duration) -> Result<String> {
        self.api_key(key).await?;
        // With the key itself, since all that the database holds must not be enough to make one.
        let sealed = self.vault.seal(TICKET, &key)?;
        let ticket = TICKET.to_owned() + &BASE64_URL_SAFE_NO_PAD.encode(sealed);
        let mut tx = self.store.write().await?;
        sql("DELETE FROM sign_ins WHERE expires_at <= $1")
            .bind(self.clock.millis())
            .run(&mut *tx)
            .await?;
        sql("INSERT INTO sign_ins (hash, expires_at) VALUES ($1, $2)")
            .text(Digest::of(ticket.as_bytes()))
            .bind(self.clock.after(life))
            .run(&mut *tx)
            .await?;
        tx.commit().await.map(|()| ticket)
    }

    /// Does nothing for what is no ticket, or one that has ended.
    pub async fn sign_out(&self, ticket: &str) -> Result<()> {
        if self.key_in(ticket).is_some() {
            let delete = sql("DELETE FROM sign_ins WHERE hash = $1");
            self.store.execute(delete.text(Digest::of(ticket.as_bytes()))).await?;
        }
        Ok(())
    }

    /// The API key that `secret` stands for, if it is a ticket. Fails if that has ended.
    pub async fn signed_in_with(&self, secret: &str) -> Result<Option<String>> {
        if !secret.starts_with(TICKET) {
            return Ok(None);
        }
        let ended = || err!(Unauthenticated, "the sign-in has ended");
        let key = self.key_in(secret).ok_or_else(ended)?;
        let open = sql("SELECT 1 FROM sign_ins WHERE hash = $1 AND expires_at > $2")
            .text(Digest::of(secret.as_bytes()))
            .bind(self.clock.millis());
        open.optional(&self.store.pool).await?.map(|_| Some(key)).ok_or_else(ended)
    }

    /// It is asked before the database is, so that a guess costs no query.
    fn key_in(&self, ticket: &str) -> Option<String> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(ticket.strip_prefix(TICKET)?).ok()?;
        self.vault.open_sealed(TICKET, &sealed).ok()
    }
}
