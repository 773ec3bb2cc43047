//! The skills that work beside the primary: those for a message's other parts, and the one that was used last.

use super::Selector;
use super::candidates::Audience;
use super::compose::conflict;
use super::index::{Index, Probe};
use super::obstacles::Refused;
use super::plan::clauses;
use super::request::Query;
use crate::catalog::Resolved;
use crate::types::{Result, Trigger};

const MAX_SECONDARY: usize = 3;
/// Each is ranked by itself, which with embeddings takes some milliseconds.
const MAX_PARTS: usize = 4;

/// A skill, the step that chose it, and why.
pub(super) type Secondary = (Resolved, Trigger, &'static str);

impl Selector {
    /// The skill that each part of the message would pick by itself. Those that are refused go to `refused`.
    pub(super) async fn for_parts(
        &self,
        index: &Index,
        whole: &Probe,
        audience: &Audience<'_>,
        refused: &mut Vec<Refused>,
    ) -> Result<Vec<Secondary>> {
        let parts: Vec<_> = clauses::split(&whole.text)
            .into_iter()
            .take(MAX_PARTS)
            .map(|part| &whole.text[part])
            .collect();
        let mut found = Vec::new();
        if parts.len() < 2 {
            return Ok(found);
        }
        for mut probe in self.probes(index, &parts).await {
            index.adapt(&mut probe, audience.caller);
            let (mut usable, theirs) = self.usable(index, &probe, audience, 1).await?;
            refused.extend(theirs.into_iter().take(1));
            found.extend(usable.pop().filter(|best| best.hit.fits).map(|best| {
                let trigger = best.hit.rule.map_or(Trigger::Semantic, |rule| rule.trigger);
                (best.resolved, trigger, "it fits a part of the message")
            }));
        }
        Ok(found)
    }

    /// Those of `found`, and then the latest skill if it has tools, as far as they go with the primary and each other.
    pub(super) async fn secondary(
        &self,
        mut found: Vec<Secondary>,
        primary: Option<&Resolved>,
        query: &Query,
        audience: &Audience<'_>,
    ) -> Result<Vec<Secondary>> {
        if let Some(latest) = query.recent.first()
            && let Ok(resolved) = self.admit(latest, audience).await?
            && !resolved.release.manifest.explicit_only
            && resolved.release.manifest.tools.iter().any(|tool| !tool.hidden)
        {
            found.push((resolved, Trigger::Rule, "it was used last"));
        }
        let mut kept = Vec::<Secondary>::new();
        for next in found {
            let own = &next.0.release.manifest;
            let mut others = primary.into_iter().chain(kept.iter().map(|(resolved, ..)| resolved));
            if kept.len() < MAX_SECONDARY
                && others.all(|other| {
                    other.skill.id != own.id && !conflict(own, &other.release.manifest)
                })
            {
                kept.push(next);
            }
        }
        Ok(kept)
    }
}
