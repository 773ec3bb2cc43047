//! Making an author's component, and asking it for its tools and its workflow.

use skillhost::Result;
use skillhost::package::DESCRIPTION_SECTION;
use wasm_encoder::{ComponentSection, CustomSection};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, OptLevel, RegallocAlgorithm};
use wasmtime_wasi::WasiCtx;

use crate::instance::instantiate;

/// Makes a skill's component from the core module that cargo built.
///
/// This compiles and runs it in this process and blocks, so it is for an author's own code.
pub(crate) fn componentize(module: &[u8]) -> Result<Vec<u8>> {
    let mut component = wrap_module(module)?;
    if let Some(description) = describe(&component)? {
        append_description(&mut component, &description);
    }
    Ok(component)
}

/// Puts the tools inside the component, where they cannot go stale.
pub(crate) fn append_description(component: &mut Vec<u8>, description: &serde_json::Value) {
    let data = description.to_string().into_bytes().into();
    CustomSection { name: DESCRIPTION_SECTION.into(), data }.append_to_component(component);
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
        let (mut store, instance) = instantiate(
            &component,
            Linker::new(&engine),
            WasiCtx::builder().inherit_stderr().build(),
        )?;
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
