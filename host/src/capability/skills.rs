//! `skillhost:skill/skills`.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use semver::VersionReq;
use serde_json::Value;
use wasmtime::component::Resource;

use super::artifacts::Artifact;
use super::invocation::Invocation;
use super::quota::Quota;
use super::services::Granted;
use super::{Capabilities, Reply, bindings};
use crate::jobs::{Effect, Journal};
use crate::types::json::Share;
use crate::types::{Digest, MIB, Permission, Result, SkillId, text};

const QUOTA: Quota = Quota { name: "skills", operations: 32, bytes: 16 * MIB };

/// The call path, as much of it as a running skill may use.
pub(crate) trait SkillCaller: Send + Sync {
    fn call(
        &self,
        outer: Arc<Invocation>,
        skill: SkillId,
        range: Option<VersionReq>,
        tool: String,
        input: (Value, Share),
        journal: Option<Journal>,
    ) -> BoxFuture<'_, Result<(Value, Vec<Artifact>)>>;
}

/// An artifact's name, media type, digest and size. Journals hold it by position, so it must not grow as [`Artifact`] may.
type Made = (String, String, Digest, u64);

#[derive(Clone)]
pub struct Skill(SkillId);

impl Skill {
    async fn authorize(&self, call: &Invocation) -> Result<Granted> {
        call.authorize(&Permission::Skill(self.0.clone(), None)).await
    }

    async fn call(
        self,
        call: Arc<Invocation>,
        tool: String,
        input: String,
        journal: Option<Journal>,
    ) -> Result<(String, Vec<Made>)> {
        QUOTA.operation(&self.authorize(&call).await?, &call, input.len())?;
        let range = call.manifest().declared().find_map(|permission| match permission {
            Permission::Skill(id, range) if *id == self.0 => range.clone(),
            _ => None,
        });
        let input = call.parse_argument(input).await?;
        let path =
            call.skills.as_ref().ok_or_else(|| err!(Denied, "this call cannot call skills"))?;
        let (output, artifacts) =
            path.call(call.clone(), self.0, range, tool, input, journal).await?;
        let output = output.to_string();
        QUOTA.bytes(&call, output.len())?;
        let made = artifacts.into_iter().map(|it| (it.name, it.media_type, it.digest, it.size));
        Ok((output, made.collect()))
    }
}

impl bindings::skills::Host for Capabilities {
    async fn open(&mut self, id: String) -> Reply<Resource<Skill>> {
        self.open_handle(|call| async move {
            let skill = Skill(text::clip(&id, 200).parse()?);
            skill.authorize(&call).await?;
            Ok(skill)
        })
        .await
    }
}

impl bindings::skills::HostSkill for Capabilities {
    async fn call(&mut self, skill: Resource<Skill>, tool: String, input: String) -> Reply<String> {
        let skill = self.handles.get(&skill)?.clone();
        // If it is cut off it runs again, and its own part of the journal keeps it from repeating anything.
        let entry = self.entry(("skill", &skill.0, &tool, &input))?;
        let journal = entry.within();
        let reply = self
            .answer(entry, Effect::Repeatable, |call| skill.call(call, tool, input, journal))
            .await?;
        Ok(reply.map(|(output, made)| {
            let artifacts = made.into_iter().map(|(name, media_type, digest, size)| {
                Artifact::new(name, media_type, digest, size)
            });
            self.call.trace.lock().nested_artifacts.extend(artifacts);
            output
        }))
    }

    async fn drop(&mut self, skill: Resource<Skill>) -> wasmtime::Result<()> {
        self.close(skill)
    }
}
