//! A JavaScript or TypeScript skill: one bundle of it and its packages, which the interpreter evaluates.

use std::path::{Path, PathBuf};
use std::process::Command;

use skillhost::{Error, Result};
use wasmtime_wasi::{HostMonotonicClock, WasiCtxBuilder};

use super::interpreter::Interpreter;
use super::{Built, failed, files_under, read};
use crate::tools::{componentize_js, run, scratch};

/// What a build needs of the runtime's source and packages.
const KEPT: [&str; 4] =
    ["bundle-skill.mjs", "node_modules/esbuild", "node_modules/@esbuild", "intl"];

/// A call's monotonic clock starts at zero, and must not seem to have gone back.
struct Stopped;

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        0
    }
}

fn make_interpreter(source: &Path, folder: &Path) -> Result<PathBuf> {
    componentize_js(source, "build-for-skills.mjs")?;
    for name in KEPT {
        let (from, to) = (source.join("js").join(name), folder.join(name));
        std::fs::create_dir_all(to.with_file_name(""))
            .and_then(|()| std::fs::rename(from, &to))
            .map_err(|error| Error::file(&to, error))?;
    }
    Ok(source.join("javascript.wasm"))
}

pub fn build<P>(folder: &Path, entry: &str, progress: impl Fn(&'static str) -> P) -> Result<Built> {
    let interpreter = Interpreter::get("js", &progress, make_interpreter)?;
    let _stage = progress("Building the component");
    let out = scratch()?;
    let mut bundler = Command::new("node");
    bundler.arg(interpreter.folder.join("bundle-skill.mjs")).arg(entry).arg(out.path());
    run(&mut bundler, folder).map_err(|error| {
        failed(error.message().replacen("node failed", "the skill does not load", 1))
    })?;
    let bundle = String::from_utf8_lossy(&read(&out.path().join("bundle.js"))?).into_owned();
    let inputs = serde_json::from_slice(&read(&out.path().join("inputs.json"))?)
        .map_err(|error| failed(error.to_string()))?;
    let mut data = files_under(&out.path().join("data"), "")?;
    // It has some megabytes.
    if ["Intl", "toLocaleString", "toLocaleDateString", "toLocaleTimeString"]
        .iter()
        .any(|name| bundle.contains(name))
    {
        data.extend(files_under(&interpreter.folder.join("intl"), "")?);
    }
    let mut wasi = WasiCtxBuilder::new();
    wasi.monotonic_clock(Stopped);
    let mut running = interpreter.start(wasi)?;
    let description = running.load(&bundle, &data)?;
    Ok(Built { component: running.into_component(&description, Vec::new())?, inputs })
}
