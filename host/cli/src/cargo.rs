//! Building a Rust skill with cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use skillhost::{Error, ErrorCode, Package, Result};

const TARGET: &str = "wasm32-unknown-unknown";
/// Names a toolchain's folder, for machines whose usual Rust lacks the target.
const TOOLCHAIN: &str = "SKILLHOST_GUEST_TOOLCHAIN";

fn failed(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::BuildFailed, message)
}

/// Where the component goes, if the skill in `folder` is built by cargo.
fn component(folder: &Path) -> Result<Option<PathBuf>> {
    Ok(skillhost::component_path(folder)?.filter(|_| folder.join("Cargo.toml").exists()))
}

/// Writes the skill's component. Does nothing for a skill that cargo does not build.
pub fn build(folder: &Path) -> Result<()> {
    let Some(path) = component(folder)? else { return Ok(()) };
    let module = skillhost::read_file(&compile(folder)?, Package::MAX_SIZE)?;
    let component = skillhost::componentize(&module)
        .map_err(|error| error.about("is skillhost_sdk used in src/lib.rs?"))?;
    crate::commands::replace_file(&path, &component)
}

/// Whether the component is missing, or older than the Rust source beside it.
pub fn is_stale(folder: &Path) -> Result<bool> {
    let Some(path) = component(folder)? else { return Ok(false) };
    let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let sources = walkdir::WalkDir::new(folder.join("src"))
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    Ok(modified(&path)
        < sources.chain([folder.join("Cargo.toml")]).filter_map(|source| modified(&source)).max())
}

fn tool(name: &str, folder: &Path) -> Command {
    let Some(toolchain) = std::env::var_os(TOOLCHAIN).filter(|toolchain| !toolchain.is_empty())
    else {
        let mut command = Command::new(name);
        command.current_dir(folder);
        return command;
    };
    let bin = std::path::absolute(&toolchain).unwrap_or_else(|_| toolchain.into()).join("bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([bin.clone()].into_iter().chain(std::env::split_paths(&path)))
        .unwrap_or(path);
    let mut command = Command::new(bin.join(name));
    command.current_dir(folder).env("PATH", path).env("RUSTC", bin.join("rustc"));
    command
}

/// Runs cargo, which reports to standard error, and returns the module that it built.
fn compile(folder: &Path) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Artifact {
        manifest_path: PathBuf,
        filenames: Vec<PathBuf>,
    }

    let no_rust = |error| {
        failed(format!("cannot run Rust's tools ({error}); install Rust, or check {TOOLCHAIN}"))
    };
    let libraries = tool("rustc", folder)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .map_err(no_rust)?;
    if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
        return Err(failed(format!(
            "Rust has no {TARGET} target here; run `rustup target add {TARGET}`, or set {TOOLCHAIN} to a toolchain that has it"
        )));
    }
    let arguments = [
        "build",
        "--release",
        "--lib",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
    ];
    let output =
        tool("cargo", folder).args(arguments).stderr(Stdio::inherit()).output().map_err(no_rust)?;
    if !output.status.success() {
        return Err(failed("cargo could not build the skill; its messages are on standard error"));
    }
    let manifest = folder.join("Cargo.toml").canonicalize().ok();
    let artifacts = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    let mut files = artifacts
        .filter(|artifact| artifact.manifest_path.canonicalize().ok() == manifest)
        .flat_map(|artifact| artifact.filenames);
    files.find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| failed("cargo built no .wasm file; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]"))
}
