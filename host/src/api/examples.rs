//! Adding example messages to a skill, so that it is picked for more of its own.

use super::operator::Operator;
use crate::catalog::Example;
use crate::types::{Result, SkillId};

impl Operator {
    /// The examples that were added to a skill: the operators', and then the chat model's drafts. Fails with `not_found`.
    pub async fn examples(&self, skill: &SkillId) -> Result<Vec<Example>> {
        let examples = &self.host.parts.catalog.examples;
        examples.skill(skill).await?;
        examples.of_skill(skill).await
    }

    /// Adds messages that the skill is meant for. They count for every version, before its own `trigger_examples`.
    ///
    /// Fails with `too_large` for one of over 500 characters or for over 32 in all, and `invalid_input` for one with no word.
    pub async fn add_examples(&self, skill: &SkillId, texts: &[String]) -> Result<()> {
        self.host.parts.catalog.examples.add(&self.actor, skill, texts).await
    }

    /// Removes added or drafted examples. Fails with `not_found`, and removes none, if one is not there.
    pub async fn remove_examples(&self, skill: &SkillId, texts: &[String]) -> Result<()> {
        self.host.parts.catalog.examples.remove(&self.actor, skill, texts).await
    }

    /// Has the chat model draft up to ten examples for the version that callers get by default, or else for the highest.
    /// They replace that version's earlier drafts, and are returned. One that is clearly another skill's is left out.
    ///
    /// Fails with `unavailable` if the host has no model, `skill_failed` or `invalid_output` if the model fails, and
    /// `invalid_input` for a skill that similarity never picks.
    pub async fn draft_examples(&self, skill: &SkillId) -> Result<Vec<String>> {
        self.host.parts.selector.draft_examples(&self.actor, skill, None).await
    }
}
