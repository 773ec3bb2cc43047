//! A world that runs scripts.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use skillhost::package::Runtime;
use skillhost::{CallResult, Digest, PublishOptions};

use super::*;

/// The bundle in `tests/e2e/scripts/bundle`.
pub const TOOLBOX: &str = "local/toolbox";

/// What `runtime install` builds, exported. It is built again only when its source has changed.
pub fn runtime_file() -> &'static Path {
    static FILE: OnceLock<PathBuf> = OnceLock::new();
    FILE.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let (file, stamp) = (folder.join("runtime.tar"), folder.join("runtime.stamp"));
        let lock = File::create(folder.join("runtime.lock")).unwrap();
        lock.lock().unwrap();
        let sources = files_under(&repository().join("runtime"))
            .into_iter()
            .filter(|path| path.extension() != Some("pyc".as_ref()));
        let source =
            Digest::of(&sources.flat_map(|path| std::fs::read(path).unwrap()).collect::<Vec<_>>())
                .hex();
        if std::fs::read_to_string(&stamp).ok().as_ref() != Some(&source) || !file.exists() {
            let scratch = tempfile::tempdir().unwrap();
            share_compiled_code(&scratch.path().join("home"));
            let cli = Cli::new(scratch.path());
            cli.ok("runtime install");
            let _ = std::fs::remove_file(&file);
            cli.ok(&format!("runtime export {}", file.display()));
            write(stamp, source);
        }
        file
    })
}

/// A call of the tool `run`.
pub fn command(skill: &str, caller: Caller, line: &str) -> Call {
    Call::new(parse(skill), json!({"command": line}), caller).tool("run")
}

impl World {
    /// With the runtime, and the toolbox granted `scripts`. `config` is the text of `config.toml`.
    pub async fn scripted(config: &str) -> Self {
        let world = Self::with(config, |builder| builder).await;
        world.install_runtime().await;
        world.import(&repository().join("tests/e2e/scripts/bundle")).await;
        world.grant(TOOLBOX, "scripts", "system").await;
        world
    }

    pub async fn install_runtime(&self) {
        static RUNTIME: OnceLock<Runtime> = OnceLock::new();
        let read = || RUNTIME.get_or_init(|| Runtime::from_file(runtime_file()).unwrap());
        self.operator
            .install_runtime(tokio::task::spawn_blocking(read).await.unwrap())
            .await
            .unwrap();
    }

    /// Under the publisher `local`.
    pub async fn import(&self, folder: &Path) -> skillhost::api::ImportReport {
        self.operator.import(folder, "local", &PublishOptions::approved(), |_, _| {}).await.unwrap()
    }

    /// Imports a bundle with these files beside its `SKILL.md`.
    pub async fn import_bundle(
        &self,
        name: &str,
        files: &[(&str, &str)],
    ) -> skillhost::api::Imported {
        let folder = self.folder.path().join(name);
        write(
            folder.join("SKILL.md"),
            format!("---\nname: {name}\ndescription: About {name}.\n---\nRun its scripts.\n"),
        );
        files.iter().for_each(|(path, content)| write(folder.join(path), content));
        self.import(&folder).await.imported.remove(0)
    }

    /// Runs a command line in the toolbox for ann.
    pub async fn sh(&self, line: &str) -> Result<CallResult> {
        self.host.call(command(TOOLBOX, ann(), line)).await
    }

    /// The standard output of a call that must exit with 0.
    pub async fn stdout(&self, call: Call) -> String {
        let output = self.host.call(call).await.unwrap().output;
        assert_eq!(output["exit_code"], 0, "{output}");
        output["stdout"].as_str().unwrap().into()
    }

    /// The standard error of a call that must exit with another code.
    pub async fn stderr(&self, call: Call) -> String {
        let output = self.host.call(call).await.unwrap().output;
        assert_ne!(output["exit_code"], 0, "{output}");
        output["stderr"].as_str().unwrap().into()
    }
}
