//! `skillhost:skill/notify`.

use wasmtime::component::Resource;

use super::quota::check_size;
use super::{Capabilities, Quota, Reply, bindings};
use crate::Permission;
use crate::agenda::Effect;
use crate::settings::MIB;

const QUOTA: Quota = Quota { name: "notify", operations: 10, bytes: MIB };
const MAX_TEXT: usize = 4000;

pub struct Outbox;

impl bindings::notify::Host for Capabilities {
    async fn open(&mut self) -> Reply<Resource<Outbox>> {
        self.open_handle(|call| async move {
            call.authorize(&Permission::Notify).await?;
            call.check_writable("notify")?;
            Ok(Outbox)
        })
        .await
    }
}

impl bindings::notify::HostOutbox for Capabilities {
    async fn send(
        &mut self,
        _: Resource<Outbox>,
        text: String,
        key: Option<String>,
    ) -> Reply<bool> {
        let entry = self.entry(("notify", &text, &key))?;
        self.answer(entry.clone(), Effect::Local, |call| async move {
            call.authorize(&Permission::Notify).await?;
            ensure!(!text.trim().is_empty(), InvalidInput, "a notification needs a text");
            ensure!(
                text.chars().nth(MAX_TEXT).is_none(),
                TooLarge,
                "a notification may have {MAX_TEXT} characters at most"
            );
            check_size("a dedup key", key.as_ref().map_or(0, String::len), 200)?;
            QUOTA.operation(&call, text.len())?;
            call.begin_effect("notify")?;
            let mut tx = call.services.catalog.store.write().await?;
            let sent = call
                .services
                .agenda
                .notify(&mut tx, &call.manifest().id, &call.caller, &text, key.as_deref())
                .await?;
            entry.store(tx, sent).await
        })
        .await
    }

    async fn drop(&mut self, outbox: Resource<Outbox>) -> wasmtime::Result<()> {
        self.close(outbox)
    }
}
