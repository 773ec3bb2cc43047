//! `skillhost:skill/artifacts`.

use wasmtime::component::Resource;

use super::quota::check_size;
use super::{Attachment, Capabilities, Quota, Reply, bindings};
use crate::settings::MIB;
use crate::{Digest, Permission};

const QUOTA: Quota = Quota { name: "artifacts", operations: 16, bytes: 32 * MIB };
const MAX_ARTIFACT: usize = 8 * MIB;

pub struct Writer;

impl bindings::artifacts::Host for Capabilities {
    async fn open(&mut self) -> Reply<Resource<Writer>> {
        self.open_handle(|call| async move {
            call.authorize(&Permission::Artifacts).await?;
            call.check_writable("make artifacts")?;
            Ok(Writer)
        })
        .await
    }
}

impl bindings::artifacts::HostWriter for Capabilities {
    async fn put(
        &mut self,
        _: Resource<Writer>,
        name: String,
        media_type: String,
        content: Vec<u8>,
    ) -> Reply<String> {
        self.attempt(|call| async move {
            call.authorize(&Permission::Artifacts).await?;
            check_size("an artifact", content.len(), MAX_ARTIFACT)?;
            QUOTA.operation(&call, content.len())?;
            let digest = Digest::of(&content);
            let file = Attachment::new(&name, &media_type, content)?;
            call.trace.lock().artifacts.insert(name, file);
            Ok(digest.to_string())
        })
        .await
    }

    async fn drop(&mut self, writer: Resource<Writer>) -> wasmtime::Result<()> {
        self.close(writer)
    }
}
