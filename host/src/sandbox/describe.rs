//! Asking an author's freshly built component for its tools.

use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, OptLevel, Store, StoreLimitsBuilder};

use crate::Result;
use crate::settings::MIB;

/// The JSON from `describe.tools`, if the component exports that. Every import traps.
pub(crate) fn describe(component: &[u8]) -> Result<Option<String>> {
    let run = || -> wasmtime::Result<_> {
        let engine = Engine::new(super::engine::config().cranelift_opt_level(OptLevel::None))?;
        let component = Component::from_binary(&engine, component)?;
        let interface = component.get_export_index(None, "skillhost:skill/describe@0.1.0");
        let Some(tools) =
            interface.and_then(|interface| component.get_export_index(Some(&interface), "tools"))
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
        Ok(Some(
            instance.get_typed_func::<(), (String,)>(&mut store, tools)?.call(&mut store, ())?.0,
        ))
    };
    run().map_err(|error| err!(BuildFailed, "cannot read the tools from the component: {error:#}"))
}
