//! Building a Python, JavaScript or TypeScript skill: an interpreter, with a snapshot of the loaded script.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use skillhost::{Error, Package, Result};

use super::{Language, SIGNING_KEY, embedded, failed};

/// The project's own copy of the compiler, or else the one on `PATH`; and how to get one.
fn compiler(language: Language, folder: &Path) -> (Command, &'static str) {
    let (own, name, fix) = match language {
        Language::Python => (
            ".venv/bin",
            "componentize-py",
            "run `pip install componentize-py`, with Python 3.10 or later",
        ),
        _ => (
            "node_modules/.bin",
            "jco",
            "run `npm install` in the skill's folder, or `npm install --global @bytecodealliance/jco`",
        ),
    };
    let own = std::path::absolute(folder.join(own).join(name)).ok().filter(|path| path.exists());
    let mut command = Command::new(own.unwrap_or(name.into()));
    command.env_remove(SIGNING_KEY);
    (command, fix)
}

pub fn toolchain(language: Language, folder: &Path) -> Result<String> {
    let (mut command, fix) = compiler(language, folder);
    let name =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.arg("--version").output().ok().filter(|output| output.status.success());
    let output = output.ok_or_else(|| failed(format!("cannot run {name}; {fix}")))?;
    Ok(format!(
        "{name} {}",
        String::from_utf8_lossy(&output.stdout).trim_start_matches(&name).trim()
    ))
}

pub fn compile(language: Language, folder: &Path) -> Result<Vec<u8>> {
    let folder = &folder.canonicalize().map_err(|error| Error::file(folder, error))?;
    let scratch = tempfile::tempdir().map_err(|error| Error::file(&std::env::temp_dir(), error))?;
    let (mut command, mut files) = (compiler(language, folder).0, embedded::wit());
    if language == Language::Python {
        let entry = "import skill\nfrom skillhost import _Describe as Describe, _Tool as Tool, _Workflow as Workflow\n";
        files.push(("skillhost_entry.py".into(), entry.into()));
        command
            .args([
                "--quiet",
                "-d",
                "wit",
                "-w",
                "skill",
                "componentize",
                "skillhost_entry",
                "-o",
                "out.wasm",
                "-p",
            ])
            .arg(folder)
            .args(["-p", "."]);
        command.envs(
            Some(folder.join(".venv")).filter(|own| own.exists()).map(|own| ("VIRTUAL_ENV", own)),
        );
    } else {
        let [skill, sdk] =
            [language.files().0, "skillhost.js"].map(|name| json!(folder.join(name)));
        let entry = format!(
            "import {{ component }} from {sdk};\nimport {skill};\nexport const {{ tool, workflow, describe }} = component;\n"
        );
        files.push(("entry.js".into(), entry.into()));
        command.args([
            "componentize",
            "entry.js",
            "--bundle",
            "--wit",
            "wit",
            "--world-name",
            "skill",
            "--disable",
            "fetch-event",
            "--out",
            "out.wasm",
        ]);
    }
    embedded::write_missing(scratch.path(), &files)?;

    let output = command
        .current_dir(&scratch)
        .env("NO_COLOR", "1")
        .output()
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return Err(failed(format!("the skill does not load:\n{}", said.trim())));
    }
    skillhost::input::read_file(&scratch.path().join("out.wasm"), Package::MAX_SIZE)
}
