//! Replacing the master key while nodes serve.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{Operator, Parts};
use crate::catalog::{Change, MAX_STALENESS};
use crate::storage::reseal;
use crate::types::Result;

/// A value that is being changed is tried again each second, for this long.
const MAX_PASSES: u32 = 120;

/// What a rotation of the master key has done.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Rotation {
    /// False if the file's last key was in use already, as when an earlier rotation was cut off.
    pub switched: bool,
    /// How many values it has encrypted anew.
    pub encrypted: u64,
    /// How many no key opens, as they were damaged before.
    pub unreadable: u64,
}

impl Operator {
    /// Makes the last key in the master key's file the one in use, and encrypts everything with it. Every node must have both
    /// keys in its file first; one that lacks the new key stops serving. Once this returns, the other lines can go.
    /// If it is cut off, run it again.
    ///
    /// Fails with `invalid_input` if the file has only one key.
    pub async fn rotate_master_key(&self) -> Result<Rotation> {
        let Parts { storage, catalog, .. } = &*self.host.parts;
        storage.vault.reload(storage).await?;
        storage.vault.check_key()?;
        let switched = !storage.vault.uses_last_key();
        // Every node must be able to read under the new key before any writes under it.
        for action in ["key.prepare", "key.rotate"] {
            let mut edit = catalog.editor.edit(&self.actor).await?;
            let mark = storage.vault.mark_for_last_key()?;
            if action == "key.rotate" {
                mark.store(&mut edit.tx);
            }
            edit.changed(Change::MasterKey).commit(action, "", None, json!({})).await?;
            // By then each node has heard, or has stopped serving until it does.
            tokio::time::sleep(MAX_STALENESS).await;
        }
        catalog.changes.catch_up().await?;
        let mut encrypted = 0;
        for _ in 0..MAX_PASSES {
            let pass = reseal::pass(storage).await?;
            encrypted += pass.moved;
            if pass.outdated == 0 {
                // Nodes hold secrets as they were stored.
                let edit = catalog.editor.edit(&self.actor).await?.changed(Change::Everything);
                edit.commit("key.rotated", "", None, json!({"encrypted": encrypted})).await?;
                return storage.purge_log().await.map(|()| Rotation {
                    switched,
                    encrypted,
                    unreadable: pass.unreadable,
                });
            }
            if pass.moved < pass.outdated {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Err(err!(
            Conflict,
            "values are still being written under the old key; keep both keys, and rotate again"
        ))
    }
}
