//! Tool names that model APIs accept: up to 64 letters, digits, `_` and `-`, starting with no digit.
//!
//! A name is `publisher__skill__tool` if that fits. Otherwise it is the starts of the skill's and the
//! tool's names, and a hash. Either is the same on every node, and can be read back.

use super::Selector;
use crate::catalog::Use;
use crate::executor::Call;
use crate::types::{Caller, Digest, ErrorCode, Result, SkillId, text};

pub(super) fn tool_name(skill: &SkillId, tool: &str) -> String {
    let whole = format!("{}__{}__{tool}", skill.publisher(), skill.name());
    if whole.len() <= 64 && !whole.starts_with(|c: char| c.is_ascii_digit()) {
        return whole;
    }
    format!(
        "_{:.20}_{:.17}_{}{:.8}",
        skill.name(),
        tool.replace('_', "-"),
        skill_hash(skill),
        Digest::of(tool.as_bytes()).hex()
    )
}

fn skill_hash(skill: &SkillId) -> String {
    Digest::of(skill.as_str().as_bytes()).hex()[..16].into()
}

impl Selector {
    pub async fn named_call(
        &self,
        name: &str,
        input: serde_json::Value,
        caller: Caller,
    ) -> Result<Call> {
        if super::builtin::has(name) {
            return Ok(super::builtin::call(name, input, caller));
        }
        let unknown = || err!(NotFound, "there is no tool named {:?}", text::clip(name, 80));
        let (skill, tool) =
            match (name.strip_prefix('_'), &name.splitn(3, "__").collect::<Vec<_>>()[..]) {
                (None, [publisher, skill, tool]) => (
                    format!("{publisher}/{skill}").parse().map_err(|_| unknown())?,
                    tool.to_string(),
                ),
                (None, _) => return Err(unknown()),
                (Some(short), _) => {
                    let (start, hashes) = (
                        short.split('_').next().unwrap_or_default(),
                        short.rsplit('_').next().unwrap_or_default(),
                    );
                    let is_meant = |id: &SkillId| {
                        id.name().starts_with(start) && hashes.starts_with(&skill_hash(id))
                    };
                    let skill = self
                        .listings
                        .skill_ids()
                        .await?
                        .into_iter()
                        .find(is_meant)
                        .ok_or_else(unknown)?;
                    let resolved =
                        self.resolver.resolve(&skill, &caller, Use::Direct(None)).await.map_err(
                            |error| {
                                if error.code() == ErrorCode::NotFound { unknown() } else { error }
                            },
                        )?;
                    let tool = resolved
                        .release
                        .manifest
                        .tools
                        .iter()
                        .find(|tool| tool_name(&skill, &tool.name) == name)
                        .ok_or_else(unknown)?;
                    (skill, tool.name.clone())
                }
            };
        Ok(Call { from_model: true, ..Call::new(skill, input, caller).tool(tool) })
    }
}
