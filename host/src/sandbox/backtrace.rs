//! Where a guest was when it was stopped.

use wasmtime::WasmBacktrace;

use crate::types::{Error, text};

/// Adds the names of the guest's functions, innermost first, if the engine has kept them.
pub(super) fn attach(error: Error, trap: &wasmtime::Error) -> Error {
    let Some(backtrace) =
        trap.downcast_ref::<WasmBacktrace>().filter(|_| !error.details().contains_key("backtrace"))
    else {
        return error;
    };
    let name = |name: &str| format!("{:#}", rustc_demangle::demangle(&text::clip(name, 500)));
    let names: Vec<_> = backtrace
        .frames()
        .iter()
        .map(|frame| frame.func_name().map_or(format!("function {}", frame.func_index()), name))
        .collect();
    // What lies within these is the panic's own machinery.
    let own = names
        .iter()
        .rposition(|name| name.starts_with("core::panicking"))
        .map_or(0, |last| last + 1);
    error.with("backtrace", &names[own..])
}
