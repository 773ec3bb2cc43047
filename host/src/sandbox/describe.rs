//! Asking an author's freshly built component for its tools and its workflow.

use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, OptLevel, Store, StoreLimitsBuilder};

use crate::Result;
use crate::settings::MIB;

/// A JSON object with the answer of each function of `describe`, if the component exports that.
/// Every import traps.
pub(crate) fn describe(component: &[u8]) -> Result<Option<String>> {
    let run = || -> wasmtime::Result<_> {
        let engine = Engine::new(super::engine::config().cranelift_opt_level(OptLevel::None))?;
        let component = Component::from_binary(&engine, component)?;
        let Some(interface) = component.get_export_index(None, "skillhost:skill/describe@0.1.0")
        else {
            return Ok(None);
        };
        let mut linker = Linker::new(&engine);
        linker.define_unknown_imports_as_traps(&component)?;
        let mut store =
            Store::new(&engine, StoreLimitsBuilder::new().memory_size(512 * MIB).build());
        store.limiter(|limits| limits);
        store.set_fuel(10_000_000_000)?;
        let instance = linker.instantiate(&mut store, &component)?;
        let mut description = serde_json::Map::new();
        for name in ["tools", "workflow"] {
            let Some(function) = component.get_export_index(Some(&interface), name) else {
                continue;
            };
            let (json,) = instance
                .get_typed_func::<(), (String,)>(&mut store, function)?
                .call(&mut store, ())?;
            description.insert(name.into(), serde_json::from_str(&json)?);
        }
        Ok(Some(serde_json::to_string(&description)?))
    };
    run().map_err(|error| err!(BuildFailed, "cannot read the tools from the component: {error:#}"))
}
