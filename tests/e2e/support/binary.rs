//! Running the `skillhost` binary.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Mutex;

use serde_json::Value;
use skillhost::{Error, Result};

use super::{files_under, write};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The folder of one of the repository's skills, built once by `skillhost build`.
pub fn built(skill: &'static str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        Cli::new(&repository()).ok(&format!("build {skill}"));
        repository().join(skill)
    };
    BUILT
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
        .entry(skill)
        .or_insert_with(build)
        .clone()
}

/// Lets the projects in `folder` import the packages that were installed beside `tsc`.
pub fn share_npm_packages(folder: &Path) {
    let path = std::env::var_os("PATH").unwrap();
    let programs = std::env::split_paths(&path).find(|it| it.join("tsc").exists()).unwrap();
    std::os::unix::fs::symlink(programs.parent().unwrap(), folder.join("node_modules")).unwrap();
}

/// A folder whose `x` is a copy of one of the repository's skills, beside the npm packages of the tests.
pub fn copy_of(skill: &str) -> (tempfile::TempDir, Cli) {
    let (folder, source) = (tempfile::tempdir().unwrap(), repository().join(skill));
    share_npm_packages(folder.path());
    for file in files_under(&source) {
        let inner = file.strip_prefix(&source).unwrap();
        if !inner.to_string_lossy().starts_with("skillhost") && !inner.ends_with("skill.wasm") {
            // Another test's build may be writing there.
            std::fs::read(&file)
                .into_iter()
                .for_each(|content| write(folder.path().join("x").join(inner), content));
        }
    }
    let cli = Cli::new(&folder.path().join("x"));
    (folder, cli)
}

/// The binary, run in one folder with `home` there as its home.
#[derive(Clone)]
pub struct Cli {
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    pub stdin: String,
}

impl Cli {
    pub const BINARY: &str = env!("CARGO_BIN_EXE_skillhost");

    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: Vec::new(), stdin: String::new() }
    }

    pub fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    pub fn stdin(self, text: &str) -> Self {
        Self { stdin: text.into(), ..self }
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(Self::BINARY);
        command
            .args(line.split(' '))
            .current_dir(&self.folder)
            .env("SKILLHOST_HOME", self.folder.join("home"))
            .env(
                "CARGO_TARGET_DIR",
                Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("guests"),
            )
            .env_remove("SKILLHOST_DATABASE")
            .envs(self.variables.clone())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    /// The error of a command that runs after `restrictions`, which are lines for a shell.
    pub fn restricted(&self, restrictions: &str, line: &str) -> Error {
        let (binary, mut shell) = (self.command(line), Command::new("sh"));
        shell.args(["-c", &format!(r#"{restrictions}; exec "$0" "$@" --json"#), Self::BINARY]);
        shell.args(binary.get_args()).current_dir(&self.folder);
        let output =
            shell.env("SKILLHOST_HOME", "home").env_remove("SKILLHOST_DATABASE").output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
        let mut answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        serde_json::from_value(answer["error"].take()).unwrap()
    }

    pub fn spawn(&self, line: &str) -> Child {
        let mut child = self.command(line).spawn().unwrap();
        let _ = child.stdin.take().unwrap().write_all(self.stdin.as_bytes());
        child
    }

    pub fn output(&self, line: &str) -> Output {
        self.spawn(line).wait_with_output().unwrap()
    }

    /// What a person sees: standard output, then standard error.
    pub fn text(&self, line: &str) -> String {
        let output = self.output(line);
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// Runs with `--json`, and holds the output and the exit status to their contract.
    #[track_caller]
    pub fn json(&self, line: &str) -> Result<Value> {
        let output = self.output(&format!("{line} --json"));
        let stderr = String::from_utf8_lossy(&output.stderr);
        let Ok(value) = serde_json::from_slice::<Value>(&output.stdout) else {
            panic!("`{line}` printed no JSON value: {stderr}")
        };
        assert_eq!(
            output.status.code(),
            Some(i32::from(value.get("error").is_some())),
            "`{line}`: {value} {stderr}"
        );
        value
            .get("error")
            .map(|error| serde_json::from_value(error.clone()).unwrap())
            .map_or(Ok(value), Err)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        match self.json(line) {
            Ok(value) => value,
            Err(error) => panic!("`{line}` failed: {error}\n{}", self.text(line)),
        }
    }
}
