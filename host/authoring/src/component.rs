//! Making an author's component, and asking it for its tools and its workflow.

use skillhost::Result;
use skillhost::package::DESCRIPTION_SECTION;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceType};
use wasmtime::{Engine, OptLevel, RegallocAlgorithm, Store, StoreLimits, StoreLimitsBuilder};
use wasmtime_wasi::{ResourceTable, WasiCtx, WasiCtxView, WasiView};

/// Makes a skill's component, with the tools that it describes inside, where they cannot go stale: from the core module
/// that cargo built, or from the component that holds an interpreter and a script.
///
/// This compiles and runs it in this process and blocks, so it is for an author's own code.
pub(crate) fn componentize(built: &[u8]) -> Result<Vec<u8>> {
    let is_interpreter = wasmparser::Parser::is_component(built);
    let mut component = if is_interpreter { built.into() } else { wrap_module(built)? };
    if let Some(mut description) = describe(&component)? {
        description["interpreter"] = is_interpreter.into();
        let data = description.to_string().into_bytes().into();
        CustomSection { name: DESCRIPTION_SECTION.into(), data }
            .append_to_component(&mut component);
    }
    Ok(component)
}

/// For a core module that was built with the SDK, or with other `wit-bindgen` bindings.
fn wrap_module(module: &[u8]) -> Result<Vec<u8>> {
    ensure_uses_sdk(module)?;
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    encoder
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| err!(BuildFailed, "the module cannot become a component: {error:#}"))
}

fn ensure_uses_sdk(module: &[u8]) -> Result<()> {
    let has_bindings = wasmparser::Parser::new(0).parse_all(module).flatten().any(|payload| {
        matches!(payload, wasmparser::Payload::CustomSection(it) if it.name().starts_with("component-type"))
    });
    has_bindings.then_some(()).ok_or_else(|| {
        err!(BuildFailed, "the module has no bindings; is skillhost_sdk used in src/lib.rs?")
    })
}

struct State(StoreLimits, WasiCtx, ResourceTable);

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.1, table: &mut self.2 }
    }
}

/// A JSON object with the answer of each function of `describe`, if the component exports that.
/// It can do no more than write to standard error, read the clock and take random bytes.
fn describe(component: &[u8]) -> Result<Option<serde_json::Value>> {
    let run = || -> wasmtime::Result<_> {
        let engine = Engine::new(
            wasmtime::Config::new()
                .consume_fuel(true)
                .wasm_backtrace_max_frames(None)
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
        let limits = StoreLimitsBuilder::new().memory_size(512 << 20).build();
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
