//! What command lines do. Each case in the text files has a title, a command line, and after `---` its standard output.
//! A case that fails has `--- exit CODE: WORDS` there, with words of its standard error.

use crate::support::*;

async fn check(cases: &str) {
    let (world, mut failures) = (World::scripted("").await, Vec::new());
    for case in cases.split("### ").skip(1) {
        let (title, rest) = case.split_once('\n').unwrap();
        let (line, rest) = rest.split_once("\n---").unwrap();
        let (ending, stdout) = rest.split_once('\n').unwrap();
        let failure = ending.strip_prefix(" exit ").and_then(|ending| ending.split_once(':'));
        let output = world
            .host
            .call(command(TOOLBOX, Caller::user(format!("{}", fastrand::u64(..))), line))
            .await
            .unwrap()
            .output;
        let stderr = output["stderr"].as_str().unwrap();
        let holds = output["stdout"] == stdout
            && output["exit_code"] == failure.map_or(0, |(code, _)| parse(code))
            && failure.map_or(stderr.is_empty(), |(_, words)| stderr.contains(words.trim()));
        failures.extend((!holds).then(|| format!("{title}: {output}")));
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn of_the_shell() {
    check(include_str!("shell.txt")).await;
}

#[tokio::test]
async fn of_python() {
    check(include_str!("python.txt")).await;
}

#[tokio::test]
async fn of_node() {
    check(include_str!("node.txt")).await;
}

/// Each line of the file is a script, in which `⏎` stands for a line end.
#[tokio::test]
async fn the_shell_prints_what_bash_does() {
    let (world, mut failures) = (World::scripted("").await, Vec::new());
    for script in include_str!("bash.txt").lines().map(|line| line.replace('⏎', "\n")) {
        let mut bash = std::process::Command::new("bash");
        bash.args(["-c", &script])
            .current_dir(repository().join("tests/e2e/scripts/bundle"))
            .env_clear();
        let native = bash
            .envs([("PATH", "/usr/bin:/bin"), ("HOME", "/home/user"), ("LANG", "C.UTF-8")])
            .output()
            .unwrap();
        let (stdout, output) =
            (String::from_utf8(native.stdout).unwrap(), world.sh(&script).await.unwrap().output);
        if output["stdout"] != stdout || (output["exit_code"] == 0) != native.status.success() {
            failures.push(format!("{script}: {output} instead of {stdout:?}"));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[tokio::test]
async fn the_runtime_has_all_that_the_host_takes_it_to_have() {
    let world = World::scripted("").await;
    let list = |name: &str| {
        std::fs::read_to_string(repository().join("runtime").join(name)).unwrap().replace('\n', " ")
    };
    for line in [
        format!("for name in {}; do type -P $name || type -t $name || exit 1; done", list("commands.txt")),
        "python3 -c 'import shutil, sys; from _skillhost.commands import COMMANDS; sys.exit(not all(map(shutil.which, COMMANDS)))'".into(),
        format!("python3 -W ignore -c 'import sys; list(map(__import__, sys.argv[1:]))' {}", list("python/modules.txt")),
        format!("node -e 'process.argv.slice(1).forEach(require)' {}", list("js/modules.txt")),
    ] {
        world.stdout(command(TOOLBOX, ann(), &line)).await;
    }
}

#[tokio::test]
async fn a_large_read_or_write_is_never_cut_short() {
    let world = World::scripted("").await;
    for writer in [
        "python3 -c 'print(\"a\" * 4_999_999)'",
        "python3 -c 'import os; os.write(2, bytes(5_000_000))' 2>&1",
        "python3 -c 'open(\"/tmp/b\", \"wb\", 0).write(bytes(5_000_000))'; cat /tmp/b",
        "node -e 'console.log(\"a\".repeat(4999999))'",
    ] {
        let read = "python3 -c 'import os; print(len(os.read(os.open(\"/tmp/c\", os.O_RDONLY), 9_000_000)))'";
        let line = format!("{{ {writer}; }} | cat > /tmp/a; cat /tmp/a >> /tmp/c; {read}");
        assert_eq!(world.stdout(command(TOOLBOX, ann(), &line)).await, "5000000\n", "{writer}");
    }
}
