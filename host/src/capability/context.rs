//! `skillhost:skill/context`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::invocation::{Invocation, Powers};
use super::{Capabilities, bindings};
use crate::sandbox::spawn;
use crate::types::{BaseUrl, Result, Scope};

async fn keeper(call: Arc<Invocation>, owner: Scope) -> Result<Option<String>> {
    call.services.catalog.migrated.claim(&owner, &call.caller).await
}

async fn endpoints(call: Arc<Invocation>) -> Result<BTreeMap<String, BaseUrl>> {
    let manifest = call.manifest();
    let access = call.services.catalog.access(&manifest.id, &call.caller).await?;
    let url =
        |name: &String| Some((name.clone(), access.endpoint(&call.release, name)?.url.clone()));
    Ok(manifest.endpoints.keys().filter_map(url).collect())
}

impl bindings::context::Host for Capabilities {
    async fn get(&mut self) -> wasmtime::Result<String> {
        let call = &self.call;
        // Hashed with the skill's id, so that two skills cannot match up their users or calls.
        let disguise = |purpose, value: &str| {
            call.services.vault.hash(purpose, &[call.manifest().id.as_str(), value])
        };
        let user = match &call.caller.user {
            Some(user) => {
                let original = disguise("pseudonym", user);
                let (services, owner) = (&call.services, Scope::User(user.clone()));
                let keeper = match services.catalog.migrated.known(&owner) {
                    Some(keeper) => keeper,
                    // Not in the slow lane, which must hold no database lock.
                    None => spawn(&services.shutdown.runtime, keeper(call.clone(), owner)).await?,
                };
                // One id in two organizations may be two people. The organization that has a user's data from before
                // there were tenants keeps the pseudonym, under which a skill may have stored more elsewhere.
                let org = call.caller.org_id();
                Some(match keeper.unwrap_or_default() == org {
                    true => original,
                    false => services.vault.hash("tenant", &[org, &original]),
                })
            }
            None => None,
        };
        let endpoints = match call.manifest().endpoints.is_empty() || call.powers == Powers::None {
            true => BTreeMap::new(),
            false => spawn(&call.services.shutdown.runtime, endpoints(call.clone())).await?,
        };
        let context = json!({
            "scene": call.caller.scene(),
            "locale": call.caller.locale,
            "time_zone": call.caller.tz,
            "config": call.config.as_ref().unwrap_or(&json!({})),
            "time_left_ms": call.meter.time_left().as_millis() as u64,
            "user": user,
            "calling_skill": call.outer.as_ref().map(|outer| &outer.manifest().id),
            "effect_key": disguise("effect", &call.effect_key()),
            "read_only": call.powers != Powers::Full,
            "trigger": call.cause,
            "endpoints": endpoints,
        });
        Ok(self.entry("context")?.observe(|| Ok(context.to_string()))?)
    }
}
