//! Building a Rust skill with cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use skillhost::{Package, Result};

use super::{SIGNING_KEY, crates, failed};

const TARGET: &str = "wasm32-unknown-unknown";
/// Names a toolchain's folder, for machines whose usual Rust lacks the target.
const TOOLCHAIN: &str = "SKILLHOST_GUEST_TOOLCHAIN";

fn tool(name: &str, folder: &Path) -> Command {
    let Some(toolchain) = std::env::var_os(TOOLCHAIN).filter(|toolchain| !toolchain.is_empty())
    else {
        let mut command = Command::new(name);
        command.current_dir(folder).env_remove(SIGNING_KEY);
        return command;
    };
    let bin = std::path::absolute(&toolchain).unwrap_or_else(|_| toolchain.into()).join("bin");
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([bin.clone()].into_iter().chain(std::env::split_paths(&path)))
        .unwrap_or(path);
    let mut command = Command::new(bin.join(name));
    command
        .current_dir(folder)
        .env_remove(SIGNING_KEY)
        .env("PATH", path)
        .env("RUSTC", bin.join("rustc"));
    command
}

fn no_rust(error: std::io::Error) -> skillhost::Error {
    failed(format!(
        "cannot run Rust's tools ({error}); install Rust with rustup, or check {TOOLCHAIN}"
    ))
}

pub fn toolchain(folder: &Path) -> Result<String> {
    let libraries = tool("rustc", folder)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .map_err(no_rust)?;
    if !Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir() {
        return Err(failed(format!(
            "Rust has no {TARGET} target here; run `rustup target add {TARGET}`, or set {TOOLCHAIN} to a toolchain that has it"
        )));
    }
    let version = tool("cargo", folder).arg("--version").output().map_err(no_rust)?;
    Ok(format!("{}, with {TARGET}", String::from_utf8_lossy(&version.stdout).trim()))
}

/// What cargo made.
pub struct Built {
    pub module: Vec<u8>,
    /// The real paths of the local files that went into it, those of path dependencies too.
    pub inputs: Vec<PathBuf>,
}

/// Runs cargo, which reports to standard error.
pub fn compile(folder: &Path) -> Result<Built> {
    #[derive(Deserialize)]
    struct Artifact {
        package_id: String,
        manifest_path: PathBuf,
        filenames: Vec<PathBuf>,
    }

    let arguments = [
        "build",
        "--release",
        "--lib",
        "--target",
        TARGET,
        "--message-format",
        "json-render-diagnostics",
        // So that getrandom calls the SDK. It is added to the author's own `build.rustflags`.
        "--config",
        r#"build.rustflags=["--cfg", 'getrandom_backend="custom"']"#,
    ];
    let output =
        tool("cargo", folder).args(arguments).stderr(Stdio::inherit()).output().map_err(no_rust)?;
    if !output.status.success() {
        let error = failed("cargo could not build the skill; its messages are on standard error");
        return Err(with_fixes(error, folder));
    }
    let manifest = folder.join("Cargo.toml").canonicalize().ok();
    let artifacts: Vec<_> = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .collect();
    let mut files = artifacts
        .iter()
        .filter(|artifact| artifact.manifest_path.canonicalize().ok() == manifest)
        .flat_map(|artifact| &artifact.filenames);
    let module = files
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| {
        failed(
            "cargo built no .wasm file; Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]",
        )
    })?;
    let local = artifacts.iter().filter(|artifact| artifact.package_id.contains("path+"));
    let mut inputs: Vec<_> = local.map(|artifact| artifact.manifest_path.clone()).collect();
    let mut folders = manifest.iter().flat_map(|manifest| manifest.ancestors());
    if let Some(workspace) = folders.find(|folder| folder.join("Cargo.lock").exists()) {
        inputs.extend(["Cargo.lock", "Cargo.toml"].map(|name| workspace.join(name)));
    }
    inputs.extend(sources(module)?);
    Ok(Built {
        module: skillhost::input::read_file(module, Package::MAX_SIZE)?,
        inputs: inputs.iter().filter_map(|file| file.canonicalize().ok()).collect(),
    })
}

/// Adds what to change, if the skill uses a crate that is known to need it.
pub fn with_fixes(error: skillhost::Error, folder: &Path) -> skillhost::Error {
    let mut tree = tool("cargo", folder);
    tree.args(["tree", "--offline", "--target", TARGET, "--edges", "normal,no-proc-macro"]);
    let tree = tree.args(["--prefix", "none", "--format", "{p}|{f}"]).output();
    let tree = tree.map(|output| output.stdout).unwrap_or_default();
    let tree = String::from_utf8_lossy(&tree);
    let lacks_flag =
        std::env::var("RUSTFLAGS").is_ok_and(|flags| !flags.contains("getrandom_backend"));
    let flag = (lacks_flag && tree.contains("getrandom v"))
        .then(|| r#"for getrandom, add `--cfg getrandom_backend="custom"` to RUSTFLAGS"#.into());
    crates::fixes(&tree).into_iter().chain(flag).fold(error, skillhost::Error::and)
}

/// The files in the dep-info file that cargo writes beside `module`, apart from generated ones.
fn sources(module: &Path) -> Result<Vec<PathBuf>> {
    let path = module.with_extension("d");
    let rule =
        std::fs::read_to_string(&path).map_err(|error| skillhost::Error::file(&path, error))?;
    // It is one rule of a makefile, with a backslash before each space in a name.
    let (rule, target) = (rule.replace("\\ ", "\0"), module.ancestors().nth(3).unwrap_or(module));
    let files = rule.split_whitespace().skip(1).map(|name| PathBuf::from(name.replace('\0', " ")));
    Ok(files.filter(|file| !file.starts_with(target)).collect())
}
