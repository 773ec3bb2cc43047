//! All the skills that one caller can use, for clients that do their own choosing.

use schemars::JsonSchema;
use serde::Serialize;

use super::Selector;
use super::request::Suggestion;
use super::turn::TurnTool;
use crate::catalog::Use;
use crate::package::Manifest;
use crate::types::{Caller, ErrorCode, Result, Role, SkillId};

/// A skill that a caller can use, or could with their own consent.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Offer {
    /// That of the version which they get.
    pub manifest: Manifest,
    /// Its tools, under names for a model.
    pub tools: Vec<TurnTool>,
    /// What they must give first.
    pub needs: Option<Suggestion>,
}

impl Selector {
    pub async fn offer(&self, id: &SkillId, caller: &Caller) -> Result<Offer> {
        let (release, refusal) = match self.resolver.resolve(id, caller, Use::Direct(None)).await {
            Ok(resolved) => {
                (resolved.release.clone(), resolved.access.require_values(&resolved.release).err())
            }
            Err(refusal) => {
                let (skill, version) =
                    (self.resolver.cache.skill(id).await?, refusal.asking_version().cloned());
                let release = skill
                    .zip(version)
                    .and_then(|(skill, version)| skill.release(&version).ok().cloned());
                (release.ok_or_else(|| refusal.clone())?, Some(refusal))
            }
        };
        let manifest = &release.manifest;
        ensure!(
            manifest.role != Role::Guard,
            Unavailable,
            "{id} is a guard, which only the host calls"
        );
        let needs = match refusal {
            Some(refusal) => {
                Some(self.suggestion(&release, &refusal, caller).await?.ok_or(refusal)?)
            }
            None => None,
        };
        let tools =
            TurnTool::all_of(manifest, &self.runtimes.current().await?.status.wheels).collect();
        Ok(Offer { tools, manifest: manifest.clone(), needs })
    }

    pub async fn offers(
        &self,
        caller: &Caller,
        after: Option<&SkillId>,
        limit: usize,
    ) -> Result<Vec<Offer>> {
        caller.check()?;
        let (mut ids, mut offers) = (self.listings.skill_ids().await?, Vec::new());
        ids.sort();
        for id in ids.iter().filter(|id| Some(*id) > after) {
            if offers.len() == limit {
                break;
            }
            match self.offer(id, caller).await {
                Ok(offer) => offers.push(offer),
                Err(error) if error.code() == ErrorCode::Internal || error.is_retryable() => {
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        Ok(offers)
    }
}
