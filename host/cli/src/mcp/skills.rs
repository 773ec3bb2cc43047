//! The Skills extension: skills as folders that a client lists, checks and reads itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skillhost::catalog::AgentSkill;
use skillhost::{Error, ErrorCode, Result, SkillId};

use super::Skills;
use super::content::{read_uri, uri};
use crate::invalid;

pub const EXTENSION: &str = "io.modelcontextprotocol/skills";
/// Each entry takes a read of its `SKILL.md`.
const PAGE: usize = 100;

fn entry(id: &SkillId, AgentSkill { front_matter, files, .. }: AgentSkill) -> Value {
    let resources: Vec<_> = files
        .iter()
        .map(|file| json!({"uri": uri(id, &file.path), "digest": file.digest, "size": file.size}))
        .collect();
    json!({"uri": resources[0]["uri"], "frontmatter": front_matter, "resources": resources})
}

impl Skills {
    /// Nothing for a method that is not the extension's.
    pub(super) async fn extension(
        &self,
        method: &str,
        parameters: &Value,
    ) -> Option<Result<Value>> {
        let wanted =
            || read_uri(parameters["uri"].as_str().ok_or_else(|| invalid("give a `uri`"))?);
        let answer = match method {
            "skills/list" => self.list_skills(parameters["cursor"].as_str()).await,
            "skills/get" => async { self.get_skill(wanted()?).await }.await,
            "resources/directory/read" => async { self.read_folder(wanted()?).await }.await,
            _ => return None,
        };
        Some(answer.map(|mut answer| {
            (answer["resultType"], answer["ttlMs"], answer["cacheScope"]) =
                ("complete".into(), 0.into(), "private".into());
            answer
        }))
    }

    async fn list_skills(&self, cursor: Option<&str>) -> Result<Value> {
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
                skill => skills.extend(skill.ok().map(|skill| entry(id, skill))),
            }
        }
        Ok(match offers.get(PAGE - 1) {
            Some(last) => json!({"skills": skills, "nextCursor": last.manifest.id}),
            None => json!({"skills": skills}),
        })
    }

    async fn get_skill(&self, (id, path): (SkillId, String)) -> Result<Value> {
        (path == "SKILL.md")
            .then_some(())
            .ok_or_else(|| invalid("a skill's URI ends in /SKILL.md"))?;
        Ok(json!({"skill": entry(&id, self.host.agent_skill(&id, &self.caller).await?)}))
    }

    async fn read_folder(&self, (id, folder): (SkillId, String)) -> Result<Value> {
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
            .then(|| json!({"resources": children.into_values().collect::<Vec<_>>()}))
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "there is no such directory"))
    }
}
