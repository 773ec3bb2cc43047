//! What the catalog says about one caller's calls of one skill, kept until the catalog changes or a grant expires.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::catalog::{Resolved, Resolver, Use};
use crate::types::{Caller, Result, SkillId};

pub(super) struct CallPlan {
    pub caller: Arc<Caller>,
    pub resolved: Arc<Resolved>,
    /// Those to ask first, or why one of them cannot run.
    pub guards: Result<Vec<Arc<Resolved>>>,
    revision: u64,
    lasts: Range<i64>,
}

pub(super) struct Plans {
    pub resolver: Resolver,
    /// By a hash, which spares each call a copy of its caller.
    cache: quick_cache::sync::Cache<u64, Arc<CallPlan>>,
    hasher: RandomState,
}

impl Plans {
    pub fn new(resolver: Resolver) -> Self {
        Self { resolver, cache: quick_cache::sync::Cache::new(20_000), hasher: RandomState::new() }
    }

    /// The last plan for a direct call. It may be out of date, but its caller has been checked.
    pub fn known(&self, skill: &SkillId, caller: &Caller) -> Option<Arc<CallPlan>> {
        let plan = self.cache.get(&self.hasher.hash_one((skill, caller)));
        plan.filter(|plan| plan.resolved.skill.id == *skill && *plan.caller == *caller)
    }

    /// Whether making it afresh would give the same, at a time that both clocks are given for.
    pub fn holds(&self, plan: &CallPlan, instant: Instant, millis: i64) -> bool {
        let changes = &self.resolver.cache.changes;
        plan.revision == changes.revision()
            && plan.lasts.contains(&millis)
            && changes.is_fresh(instant)
    }

    pub async fn make(
        &self,
        skill: &SkillId,
        caller: Arc<Caller>,
        usage: Use<'_>,
    ) -> Result<Arc<CallPlan>> {
        let revision = self.resolver.cache.changes.revision();
        let resolved = Arc::new(self.resolver.resolve(skill, &caller, usage).await?);
        let guards = self
            .resolver
            .hooks(skill, &caller)
            .await
            .map(|all| all.into_iter().map(Arc::new).collect());
        let plan = Arc::new(CallPlan {
            lasts: resolved.access.lasts(),
            caller,
            resolved,
            guards,
            revision,
        });
        if matches!(usage, Use::Direct(None)) && plan.guards.is_ok() {
            self.cache.insert(self.hasher.hash_one((skill, &*plan.caller)), plan.clone());
        }
        Ok(plan)
    }
}
