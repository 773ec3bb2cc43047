//! What the tests share.

mod background;
mod binary;
mod catalog;
mod gate;
mod git;

mod node;
mod registry;
mod scripts;
mod server;
mod skill;
pub mod wat;
mod world;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use binary::{Cli, built, copy_of, repository, share_npm_packages};
pub use catalog::{chat_server, completion, everyday, stocked};
pub use gate::Gate;
pub use git::{Repository, bundle};
pub use node::Node;
pub use registry::Registry;
pub use scripts::{TOOLBOX, command, runtime_file};
pub use serde_json::{Value, json};
pub use server::{Answer, Server};
pub use skill::Skill;
pub use skillhost::ErrorCode::{self, *};
pub use skillhost::{Binding, Call, Caller, Error, Result, Scope, SkillId};
pub use world::{World, share_compiled_code};

/// Something in a table of cases that depends on a number.
pub type Made<'a, T> = &'a dyn Fn(usize) -> T;

/// The id that [`Skill::probe`] has unless given another.
pub const PROBE: &str = "acme/probe";

/// Where the binary keeps the embedding models that it downloads.
pub fn models() -> PathBuf {
    std::env::var_os("XDG_CACHE_HOME")
        .map_or(std::env::home_dir().unwrap().join(".cache"), PathBuf::from)
        .join("skillhost/models")
}

/// Whether the long forms of the tests are wanted, as by `scripts/test --full`.
pub fn full() -> bool {
    std::env::var_os("SKILLHOST_TEST_FULL").is_some()
}

/// The resident size of the process with this id.
pub fn resident_mb(process: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    parse::<f64>(status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap()) / 1024.0
}

pub fn parse<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn ann() -> Caller {
    Caller::user("ann")
}

/// A caller from its JSON form.
pub fn caller(fields: Value) -> Caller {
    serde_json::from_value(fields).unwrap()
}

/// A call of the probe's tool `run`.
pub fn script(skill: &str, caller: Caller, steps: Value) -> Call {
    Call::new(parse(skill), json!({"steps": steps}), caller).tool("run")
}

/// Asserts that `outcome` is an error with this code and these words, and returns it.
#[track_caller]
pub fn refused<T: std::fmt::Debug>(outcome: Result<T>, code: ErrorCode, words: &str) -> Error {
    let error = outcome.expect_err(&format!("expected {code}"));
    assert!(
        error.code() == code && error.message().contains(words),
        "expected {code} with {words:?}, got {}: {error}",
        error.code()
    );
    error
}

/// Asserts that `outcome` is an error with this code, and a remedy that has these fields.
#[track_caller]
pub fn remedied<T: std::fmt::Debug>(outcome: Result<T>, code: ErrorCode, fields: Value) -> Error {
    let error = refused(outcome, code, "");
    let remedy = json!(error.remedy());
    assert!(
        fields.as_object().unwrap().iter().all(|(name, value)| remedy[name] == *value),
        "{remedy}"
    );
    error
}

/// Waits for something that another task or process does.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("never happened: {what}");
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

pub fn edit(path: impl AsRef<Path>, old: &str, new: &str) {
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.contains(old), "{} has no {old:?}", path.as_ref().display());
    write(path, text.replace(old, new));
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}
