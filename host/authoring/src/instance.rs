//! Running an author's component during its build, with no capabilities.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Instance, Linker, ResourceType, Type, Val};
use wasmtime::{Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView};

/// About a minute's worth.
const FUEL: u64 = 400_000_000_000;
const MEMORY: usize = 512 << 20;
const NO_CAPABILITIES: &str =
    "capabilities and the network can be used only inside a call, and not while the skill loads";

pub struct State(StoreLimits, WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.1, table: &mut self.2 }
    }
}

pub fn instantiate(
    component: &Component,
    mut linker: Linker<State>,
    wasi: WasiCtx,
) -> wasmtime::Result<(Store<State>, Instance)> {
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    stub_capabilities(&mut linker, component)?;
    let limits = StoreLimitsBuilder::new().memory_size(MEMORY).build();
    let mut store = Store::new(component.engine(), State(limits, wasi, ResourceTable::new()));
    store.limiter(|state| &mut state.0);
    store.set_fuel(FUEL)?;
    store.set_hostcall_fuel(2 * MEMORY);
    let instance = linker.instantiate(&mut store, component)?;
    Ok((store, instance))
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
                    stubs.func_new(name, |_, function, _, results| {
                        results.fill(refusal(function.results().next())?);
                        Ok(())
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// A `failure` where the function can return one, so that the skill's own language says where it happened.
fn refusal(returned: Option<Type>) -> wasmtime::Result<Val> {
    if !matches!(returned, Some(Type::Result(result)) if matches!(result.err(), Some(Type::Record(_))))
    {
        wasmtime::bail!(NO_CAPABILITIES);
    }
    let fields = [
        ("code", Val::String("denied".into())),
        ("message", Val::String(NO_CAPABILITIES.into())),
        ("retryable", Val::Bool(false)),
    ];
    Ok(Val::Result(Err(Some(
        Val::Record(fields.map(|(name, value)| (name.into(), value)).into()).into(),
    ))))
}
