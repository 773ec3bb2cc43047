//! Having the chat model draft examples for what an import has added.

use futures_util::future::join_all;

use super::Imported;
use crate::api::operator::Operator;
use crate::types::{ErrorCode, Result};

/// How many requests the model gets at once.
const AT_ONCE: usize = 4;

impl Operator {
    /// A failure of the model is a warning. `progress` is told how many are done, of how many.
    pub(super) async fn draft_for_imported(
        &self,
        imported: &mut [Imported],
        mut progress: impl FnMut(usize, usize) + Send,
    ) -> Result<()> {
        let (selector, mut lacking) = (&self.host.parts.selector, Vec::new());
        for skill in imported {
            if skill.created && selector.lacks_examples(&skill.id, &skill.version).await? {
                lacking.push(skill);
            }
        }
        let (total, mut is_down) = (lacking.len(), false);
        for (round, skills) in lacking.chunks_mut(AT_ONCE).enumerate() {
            // Or each of a thousand bundles would wait for its own timeout.
            if is_down {
                let warning = "no examples were drafted, as the model had failed for other skills";
                skills.iter_mut().for_each(|skill| skill.warnings.push(warning.into()));
                continue;
            }
            progress(round * AT_ONCE, total);
            let mut requests = Vec::new();
            for skill in skills.iter() {
                requests.push(selector.draft_examples(
                    &self.actor,
                    &skill.id,
                    Some(&skill.version),
                ));
            }
            let outcomes = join_all(requests).await;
            is_down = outcomes.iter().all(|outcome| {
                outcome.as_ref().is_err_and(|error| error.code() == ErrorCode::SkillFailed)
            });
            for (skill, outcome) in skills.iter_mut().zip(outcomes) {
                match outcome {
                    Ok(drafts) => skill.examples = drafts,
                    Err(error) => skill.warnings.push(format!("no examples were drafted: {error}")),
                }
            }
        }
        Ok(())
    }
}
