//! The libraries and test runners that Python and TypeScript authors already use.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn passes(folder: &Path, runner: &str) {
    let mut command = Command::new(runner);
    command.args(if runner == "vitest" { &["run"][..] } else { &["-q", "-p", "no:cacheprovider"] });
    let output = command.current_dir(folder).env("NO_COLOR", "1").output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" passed"), "{said}");
}

#[test]
fn python_has_http_clients_time_zones_temporary_files_late_imports_and_pydantic() {
    assert_eq!(Cli::new(&built("tests/guests/python-libraries")).ok("test")["passed"], 5);
}

#[test]
fn typescript_has_zod_axios_and_time_zones_and_its_errors_name_the_authors_line() {
    let (_folder, cli) = copy_of("tests/guests/ts-libraries");
    assert_eq!(cli.ok("test")["passed"], 4);
    let error = refused(cli.json("run . --tool fail"), Trap, "RangeError: on purpose");
    let frames = error.details()["backtrace"].as_array().unwrap();
    assert_eq!(frames[..2], ["fail (lib/fail.ts:6)", "<anonymous> (skill.ts:15)"]);
}

#[test]
fn a_native_package_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    cli.ok("new x --id acme/x --lang python");
    let project = folder.path().join("x/pyproject.toml");
    write(&project, "\u{feff}[project]\r\ndependencies = ['pydantic>=2']\r\n");
    let error = refused(
        cli.json("build x"),
        BuildFailed,
        "native code, which cannot run in the sandbox: pydantic-core",
    );
    assert!(error.message().contains("pydantic<2"));
    write(&project, "[project]\ndependencies = ['--help']");
    refused(cli.json("build x"), BuildFailed, "cannot install the dependencies");
    write(&project, "[project]\ndependencies = 'requests'");
    refused(cli.json("build x"), BuildFailed, "pyproject.toml");
}

#[test]
fn what_cannot_be_part_of_a_snapshot_is_refused_at_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    ["python", "ts"]
        .iter()
        .for_each(|it| drop(cli.ok(&format!("new {it} --id acme/x --lang {it}"))));
    for (file, source, words) in [
        (
            "python/skill.py",
            "import skillhost\nskillhost.Store()",
            &["\"skill.py\", line 2", "only inside a call"][..],
        ),
        ("python/skill.py", "import requests", &["line 1", "`dependencies`"]),
        ("python/skill.py", "file = open(__file__)", &["leaves a file"]),
        (
            "ts/skill.ts",
            "import { store } from './skillhost.js';\n\nstore().get('a');",
            &["skill.ts:3", "only inside a call"],
        ),
        ("ts/skill.ts", "import 'node:fs';", &["skill.ts:1", "no files"]),
        ("ts/skill.ts", "\nimport 'left-out';", &["skill.ts:2", "npm install"]),
        ("ts/skill.ts", "setTimeout(() => {}, 10);", &["skill.ts:1", "only inside a call"]),
    ] {
        write(folder.path().join(file), source);
        let outcome = cli.json(&format!("build {}", file.split('/').next().unwrap()));
        words.iter().for_each(|words| drop(refused(outcome.clone(), BuildFailed, words)));
    }
}

#[test]
fn a_python_build_reads_only_the_files_that_it_watches_and_none_outside_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let (cli, path) = (Cli::new(folder.path()), |name| folder.path().join("x").join(name));
    cli.ok("new x --id acme/x --lang python");
    for name in ["data/signing.key", "prompt.md"] {
        write(path(name), "private");
        write(path("skill.py"), format!("open('{name}').read()"));
        refused(cli.json("build x"), BuildFailed, "FileNotFoundError");
    }
    write(path("../outside.txt"), "private");
    std::os::unix::fs::symlink("../../outside.txt", path("data/link.txt")).unwrap();
    refused(cli.json("build x"), BuildFailed, "link.txt is a link to outside");
}

#[test]
fn a_project_with_no_list_of_dependencies_imports_from_its_virtual_environment() {
    let folder = tempfile::tempdir().unwrap();
    let (cli, path) = (Cli::new(folder.path()), |name| folder.path().join("x").join(name));
    cli.ok("new x --id acme/x --lang python");
    std::fs::remove_file(path("pyproject.toml")).unwrap();
    write(path(".venv/lib/python3.12/site-packages/words.py"), "HELLO = 'Hei'");
    edit(path("skill.py"), "from skillhost", "import words\nfrom skillhost");
    edit(path("skill.py"), "Hello,", "{words.HELLO},");
    assert_eq!(cli.ok("run x")["output"]["greeting"], "Hei, world!");
}

#[test]
fn pytest_and_vitest_load_a_skill_on_the_mock_host() {
    let folder = tempfile::tempdir().unwrap();
    share_npm_packages(folder.path());
    for (language, runner) in [("python", "pytest"), ("js", "vitest"), ("ts", "vitest")] {
        Cli::new(folder.path()).ok(&format!("new {language} --id acme/x --lang {language}"));
        passes(&folder.path().join(language), runner);
    }
    for (skill, sdk, runner) in [
        ("tests/guests/python", "sdk/python", "pytest"),
        ("skill-examples/issue-triage", "sdk/python", "pytest"),
        ("skill-examples/split-bill", "sdk/python", "pytest"),
        ("tests/guests/js", "sdk/js", "vitest"),
    ] {
        let (_folder, cli) = copy_of(skill);
        for file in files_under(&repository().join(sdk)) {
            std::fs::copy(&file, cli.folder.join(file.file_name().unwrap())).unwrap();
        }
        passes(&cli.folder, runner);
    }
}
