//! `skillhost:skill/artifacts`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use wasmtime::component::Resource;

use super::attachments::Attachment;
use super::quota::{Quota, check_size};
use super::{Capabilities, Reply, bindings};
use crate::types::{Digest, MIB, Permission};

const QUOTA: Quota = Quota { name: "artifacts", operations: 16, bytes: 32 * MIB };
const MAX_ARTIFACT: usize = 8 * MIB;

/// A file that a run made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Artifact {
    /// A file name with no folder, chosen by the skill.
    pub name: String,
    /// What the skill says it is.
    pub media_type: String,
    /// Fetch it by this.
    pub digest: Digest,
    /// In bytes.
    pub size: u64,
}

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
            let granted = call.authorize(&Permission::Artifacts).await?;
            check_size("an artifact", content.len(), MAX_ARTIFACT)?;
            QUOTA.operation(&granted, &call, content.len())?;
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
