//! The Skills extension: skills as folders that a client lists, checks and reads itself.

use std::collections::BTreeMap;

use rmcp::model::{GetSkillResult, Resource, Skill};
use serde_json::json;
use skillhost::catalog::AgentSkill;
use skillhost::{Error, ErrorCode, Result, SkillId};

use super::content::{read_uri, uri};
use super::{Skills, typed};
use crate::invalid;

pub const EXTENSION: &str = "io.modelcontextprotocol/skills";
/// Each entry takes a read of its `SKILL.md`.
const PAGE: usize = 100;

fn entry(id: &SkillId, AgentSkill { front_matter, files, .. }: AgentSkill) -> Result<Skill> {
    let resources: Vec<_> = files
        .iter()
        .map(|file| json!({"uri": uri(id, &file.path), "digest": file.digest, "size": file.size}))
        .collect();
    let entry =
        json!({"uri": resources[0]["uri"], "frontmatter": front_matter, "resources": resources});
    // One entry that breaks the extension's rules would fail a whole listing.
    let skill =
        serde_json::from_value::<Skill>(entry).ok().filter(|skill| skill.validate().is_ok());
    skill.ok_or_else(|| invalid(format!("{id} does not fit the Skills extension")))
}

impl Skills {
    pub(super) async fn skill_entries(
        &self,
        cursor: Option<&str>,
    ) -> Result<(Vec<Skill>, Option<String>)> {
        let after = cursor.map(str::parse).transpose()?;
        let (offers, mut skills) =
            (self.host.offers(&self.caller, after.as_ref(), PAGE).await?, Vec::new());
        for id in offers
            .iter()
            .filter(|offer| offer.manifest.instructions.is_some())
            .map(|offer| &offer.manifest.id)
        {
            match self.host.agent_skill(id, &self.caller).await {
                Err(error) if error.code() == ErrorCode::Internal || error.is_retryable() => {
                    return Err(error);
                }
                // Its files cannot be read until the user has consented.
                skill => skills.extend(skill.and_then(|skill| entry(id, skill)).ok()),
            }
        }
        Ok((skills, offers.get(PAGE - 1).map(|last| last.manifest.id.to_string())))
    }

    pub(super) async fn skill_entry(&self, wanted: &str) -> Result<GetSkillResult> {
        let (id, path) = read_uri(wanted)?;
        (path == "SKILL.md")
            .then_some(())
            .ok_or_else(|| invalid("a skill's URI ends in /SKILL.md"))?;
        let skill = entry(&id, self.host.agent_skill(&id, &self.caller).await?)?;
        Ok(typed(
            json!({"skill": skill, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}),
        ))
    }

    pub(super) async fn read_folder(&self, wanted: &str) -> Result<Vec<Resource>> {
        let (id, folder) = read_uri(wanted)?;
        let (start, mut children) =
            (if folder.is_empty() { folder } else { folder + "/" }, BTreeMap::new());
        for file in self.host.agent_skill(&id, &self.caller).await?.files {
            let Some(inner) = file.path.strip_prefix(&start) else { continue };
            let (name, media_type) = match inner.split_once('/') {
                Some((name, _)) => (name, Some("inode/directory")),
                None => (inner, mime_guess::from_path(inner).first_raw()),
            };
            children.insert(name.to_owned(), json!({"uri": uri(&id, &format!("{start}{name}")), "name": name, "mimeType": media_type.unwrap_or("application/octet-stream")}));
        }
        (!children.is_empty())
            .then(|| children.into_values().map(typed).collect())
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no such directory"))
    }
}
