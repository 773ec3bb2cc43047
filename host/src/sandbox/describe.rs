//! Asking an author's freshly built component for its tools and its workflow.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceType};
use wasmtime::{Engine, OptLevel, RegallocAlgorithm, Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView};

use crate::Result;
use crate::settings::MIB;

struct State(StoreLimits, WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.1, table: &mut self.2 }
    }
}

/// A JSON object with the answer of each function of `describe`, if the component exports that.
/// It can do no more than write to standard error, read the clock and take random bytes.
pub(crate) fn describe(component: &[u8]) -> Result<Option<serde_json::Value>> {
    let run = || -> wasmtime::Result<_> {
        let engine = Engine::new(
            super::engine::config()
                .cranelift_opt_level(OptLevel::None)
                .cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass),
        )?;
        let component = Component::from_binary(&engine, component)?;
        let Some(interface) = component.get_export_index(None, "skillhost:skill/describe@0.1.0")
        else {
            return Ok(None);
        };
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        stub_capabilities(&mut linker, &component)?;
        let limits = StoreLimitsBuilder::new().memory_size(512 * MIB).build();
        let mut store = Store::new(
            &engine,
            State(limits, WasiCtx::builder().inherit_stderr().build(), ResourceTable::new()),
        );
        store.limiter(|state| &mut state.0);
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
        Ok(Some(description.into()))
    };
    run().map_err(|error| err!(BuildFailed, "cannot read the tools from the component: {error:#}"))
}

/// wasmtime's own stubs would also hide its WASI from a component that names another patch version.
fn stub_capabilities(linker: &mut Linker<State>, component: &Component) -> wasmtime::Result<()> {
    let (engine, mut resources) = (component.engine(), Vec::new());
    for (interface, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(items) = import.ty else { continue };
        let is_linked = interface.starts_with("wasi:") && !interface.starts_with("wasi:http/");
        let mut stubs = (!is_linked).then(|| linker.instance(interface)).transpose()?;
        for (name, item) in items.exports(engine) {
            match (item.ty, &mut stubs) {
                // One that comes up again is another interface's.
                (ComponentItem::Resource(resource), stubs) if !resources.contains(&resource) => {
                    resources.push(resource);
                    stubs.iter_mut().try_for_each(|stubs| {
                        stubs.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))
                    })?;
                }
                (ComponentItem::ComponentFunc(_), Some(stubs)) => {
                    stubs.func_new(name, |_, _, _, _| {
                        wasmtime::bail!("it uses a capability outside any call")
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}
