//! `skillhost:skill/context`.

use serde_json::json;

use super::{Capabilities, Powers, bindings};

impl bindings::context::Host for Capabilities {
    async fn get(&mut self) -> wasmtime::Result<String> {
        let call = &self.call;
        // Hashed with the skill's id, so that two skills cannot match up their users or calls.
        let disguise = |purpose, value: &str| {
            call.services.catalog.vault.hash(purpose, &[call.manifest().id.as_str(), value])
        };
        let context = json!({
            "scene": call.caller.scene(),
            "locale": call.caller.locale,
            "time_zone": call.caller.tz,
            "config": call.config.as_ref().unwrap_or(&json!({})),
            "time_left_ms": call.meter.time_left().as_millis() as u64,
            "user": call.caller.user.as_deref().map(|user| disguise("pseudonym", user)),
            "calling_skill": call.outer.as_ref().map(|outer| &outer.manifest().id),
            "effect_key": disguise("effect", &call.effect_key()),
            "read_only": call.powers != Powers::Full,
            "trigger": call.cause,
        });
        Ok(self.entry("context")?.observe(|| Ok(context.to_string()))?)
    }
}
