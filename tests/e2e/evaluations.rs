//! Every example and template passes its own cases, and an example that is broken does not.

use std::process::Command;

use crate::support::*;

/// Each example, with a change to its logic.
const EXAMPLES: [(&str, &str, &str, &str); 19] = [
    ("skill-examples/active-listening", "skill.toml", "trigger_examples =", "#"),
    ("skill-examples/birthdays", "src/lib.rs", "0 9 {day}", "0 7 {day}"),
    (
        "skill-examples/calendar",
        "src/lib.rs",
        "appointment.day, appointment.time",
        "appointment.title, appointment.time",
    ),
    ("skill-examples/card-guard", "src/lib.rs", "% 10 == 0", "% 10 == 1"),
    ("skill-examples/check-in", "src/lib.rs", "\"zh\"", "\"nb\""),
    ("skill-examples/concise-tone", "skill.toml", "role = \"modifier\"", ""),
    ("skill-examples/csv-summary", "src/lib.rs", "mean: sum /", "mean: sum *"),
    ("skill-examples/decision-clarifier", "src/lib.rs", "< CLOSE", "> CLOSE"),
    ("skill-examples/dispatch-check", "src/lib.rs", "!= Tier::Top", "!= Tier::Middle"),
    ("skill-examples/exchange-rates", "skill.js", "amount * rates", "amount / rates"),
    ("skill-examples/expenses", "src/lib.rs", "+= expense.cents", "-= expense.cents"),
    ("skill-examples/issue-triage", "skill.py", "due < today", "due <= today"),
    (
        "skill-examples/notes",
        "src/lib.rs",
        "increment(\"last-id\", 1)",
        "increment(\"last-id\", 0)",
    ),
    ("skill-examples/report-check", "src/lib.rs", "sum != ", "sum == "),
    ("skill-examples/sales-report", "src/lib.rs", "+= i64", "-= i64"),
    ("skill-examples/split-bill", "skill.py", "0) + cents", "0) + 2 * cents"),
    ("skill-examples/text-stats", "src/lib.rs", "words + 1", "words + 2"),
    ("skill-examples/trip-planner", "src/lib.rs", "1 => self.write", "0 => self.write"),
    ("skill-examples/weather", "src/lib.rs", "\"temp\"", "\"feels_like\""),
];

#[test]
fn every_example_passes_its_cases() {
    // A `SKILL.md` bundle has no cases. The guide to scripts runs that example.
    let folders = repository().join("skill-examples").read_dir().unwrap().flatten();
    let with_manifest = folders.filter(|folder| folder.path().join("skill.toml").exists());
    assert_eq!(with_manifest.count(), EXAMPLES.len());
    for (example, ..) in EXAMPLES {
        let report = Cli::new(&built(example)).ok("test");
        assert!(report["passed"].as_u64() > Some(0), "{example}");
    }
}

#[test]
fn a_broken_example_fails_its_cases() {
    let copy = tempfile::tempdir().unwrap();
    let copying = "tar -c --exclude '*.wasm' --exclude '.*' Cargo.* host sdk skill-examples tests wit | tar -xC \"$0\"";
    let status = Command::new("sh")
        .args(["-c", copying])
        .arg(copy.path())
        .current_dir(repository())
        .status();
    assert!(status.unwrap().success());
    // A target folder of its own, or other tests would find the broken builds.
    let cli = Cli::new(copy.path())
        .with("CARGO_TARGET_DIR", &format!("{}/broken", env!("CARGO_TARGET_TMPDIR")));
    let mut unnoticed = Vec::new();
    for (example, file, old, new) in EXAMPLES.into_iter().take(if full() { usize::MAX } else { 1 })
    {
        let path = copy.path().join(example).join(file);
        let original = std::fs::read(&path).unwrap();
        edit(&path, old, new);
        let error = cli.json(&format!("test {example}")).err();
        unnoticed.extend(
            (error.as_ref().map(Error::code) != Some(TestFailed)).then_some((example, error)),
        );
        write(path, original);
    }
    assert!(unnoticed.is_empty(), "{unnoticed:?}");
}

#[test]
fn four_commands_make_a_tested_signed_and_running_skill_of_each_template() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    share_npm_packages(folder.path());
    for language in ["rust", "python", "js", "ts"].into_iter().take(if full() { 4 } else { 1 }) {
        for (kind, last, words) in [
            ("tool", "call", "Hello, world!"),
            ("workflow", "session start", "What is your name?"),
            ("background", "call --scene background", "sent"),
            ("prompt", "load", "example"),
        ] {
            let name = format!("{language}-{kind}");
            cli.ok(&format!("new {name} --id acme/{name} --kind {kind} --lang {language}"));
            assert!(cli.ok(&format!("test {name}"))["passed"].as_u64() > Some(0));
            cli.ok(&format!("install {name} --yes"));
            assert!(
                cli.ok(&format!("{last} acme/{name} --user ann")).to_string().contains(words),
                "{name}"
            );
        }
    }
}

#[test]
#[ignore = "builds the SDK once more"]
fn a_new_rust_project_passes_plain_cargo_test() {
    let folder = tempfile::tempdir().unwrap();
    for kind in ["tool", "workflow", "background"] {
        Cli::new(folder.path()).ok(&format!("new {kind} --id acme/native-{kind} --kind {kind}"));
        let mut cargo = Command::new("cargo");
        let output = cargo
            .arg("test")
            .current_dir(folder.path().join(kind))
            .env("CARGO_TARGET_DIR", format!("{}/native", env!("CARGO_TARGET_TMPDIR")))
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"));
    }
}
