//! `test`, `run --watch` and backtraces.

use std::io::{BufRead, BufReader};

use crate::support::*;

const CASES: &str = "evaluations/response-cases.json";

fn project(skill: Skill, cases: Value) -> (tempfile::TempDir, Cli) {
    let folder = tempfile::tempdir().unwrap();
    skill.file(CASES, json!({"cases": cases}).to_string()).write_to(folder.path());
    let cli = Cli::new(folder.path());
    (folder, cli)
}

fn case(name: &str, step: Value, expect: Value) -> Value {
    json!({"name": name, "steps": [{"tool": "run", "input": {"steps": [step]}, "expect": expect}]})
}

#[test]
fn a_failure_shows_a_diff_and_reaches_the_junit_file() {
    let (folder, cli) = project(
        Skill::probe(),
        json!([
            case("good", json!(["echo", {"a": 1, "b": 2}]), json!({"output": [{"a": 1}]})),
            case("<bad> & \u{1b}[2J", json!(["echo", "left"]), json!({"output": ["right"]})),
            case("crashes", json!(["panic", "oh no"]), json!({"output": "*"})),
        ]),
    );
    refused(cli.json("test --junit out.xml"), TestFailed, "2 of 3");
    let text = cli.text("test");
    for words in [
        "-    \"right\"",
        "+    \"left\"",
        "oh no",
        "at probe::",
        "of 64 MB",
        "1 passed, 2 failed, 0 skipped",
    ] {
        assert!(text.contains(words), "{words}: {text}");
    }
    let xml = std::fs::read_to_string(folder.path().join("out.xml")).unwrap();
    assert!(
        xml.contains(r#"tests="3""#)
            && xml.contains(r#"failures="2""#)
            && xml.contains("&lt;bad&gt; &amp;"),
        "{xml}"
    );
    assert!(!(text + &xml).contains('\u{1b}'));
    assert!(cli.ok("test --filter good")["cases"][0]["fuel"].as_u64() > Some(0));
    refused(cli.json("test --filter nothing"), NotFound, "no case");
}

#[test]
fn a_case_that_checks_nothing_or_is_misspelt_is_refused() {
    for (case, words) in [
        (case("", json!(1), json!({"output": 1})), "name"),
        (case("a", json!(1), json!({})), "under `expect`"),
        (case("a", json!(1), json!({"avoids": ["x"]})), "only a `message`"),
        (case("a", json!(1), json!({"outptu": 1})), "outptu"),
        (json!({"name": "a", "step": []}), "step"),
        (
            json!({"name": "a", "steps": [{"wait": "1d", "start": {}, "expect": {"output": 1}}]}),
            "only one of",
        ),
    ] {
        refused(
            project(Skill::prompt("acme/x", "A"), json!([case])).1.json("test"),
            InvalidInput,
            words,
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_case_reaches_no_real_server_and_leaves_nothing_for_the_next() {
    let server = Server::echo().await;
    let count = |name| case(name, json!(["kv.increment", "n", 1]), json!({"output": [1]}));
    let request = case(
        "sends",
        json!(["http", "GET", server.url("/")]),
        json!({"error": "http_failed", "requests": [{"method": "GET"}]}),
    );
    let cases = json!([count("once"), count("again"), request]);
    let (folder, cli) = project(Skill::probe().needs(&["kv", &server.permission()]), cases.clone());
    write(
        folder.path().join(CASES),
        format!("\u{feff}\r\n{:#}\r\n", json!({"cases": cases})).replace('\n', "\r\n"),
    );
    assert_eq!((cli.ok("test")["passed"].as_u64(), server.connections()), (Some(3), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_prompt_skills_cases_run_against_a_model_and_are_skipped_without_one() {
    let steps = json!([{"message": "Hi", "expect": {"mentions": ["AHOY"]}}, {"message": "Bye", "expect": {"avoids": ["goodbye"]}}]);
    let (_folder, cli) = project(
        Skill::prompt("acme/x", "Talk like a sailor."),
        json!([{"name": "talks", "steps": steps}]),
    );
    assert_eq!(cli.ok("test")["skipped"], 1);
    let (server, bodies) =
        chat_server(|n| completion(if n < 3 { "Ahoy!" } else { "Goodbye." })).await;
    let line = format!("test --model-url {} --model m", server.origin);
    assert_eq!(cli.ok(&line)["passed"], 1);
    let messages = bodies.lock().unwrap()[1]["messages"].clone();
    assert_eq!(
        json!([messages[0]["content"], messages[2]["content"]]),
        json!(["Talk like a sailor.\n", "Ahoy!"])
    );
    refused(cli.json(&line), TestFailed, "1 of 1");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_author_gets_a_backtrace() {
    let (_folder, cli) = project(Skill::probe(), json!([]));
    let error = refused(cli.json(r#"run --tool run --input {"steps":[["panic","x"]]}"#), Trap, "x");
    assert!(error.details()["backtrace"].to_string().contains("probe::"));
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let error = refused(world.step(json!(["panic", "x"])).await, Trap, "x");
    assert!(!json!(error).to_string().contains("probe::"));
}

#[test]
fn watch_builds_and_runs_at_each_save_and_outlives_a_mistake() {
    let folder = tempfile::tempdir().unwrap();
    let (cli, source) = (Cli::new(folder.path()), folder.path().join("x/src/lib.rs"));
    cli.ok("new x --id acme/watched");
    let mut watch =
        cli.command("run x --watch --json").stderr(std::process::Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut next =
        || lines.find(|line| line.contains("world!") || line.contains("build_failed")).unwrap();
    let mut seen = vec![next()];
    for (old, new) in [("Hello, {name}", "Hi, {nobody}"), ("{nobody}", "{name}")] {
        edit(&source, old, new);
        seen.push(next());
    }
    watch.kill().unwrap();
    watch.wait().unwrap();
    assert!(
        seen[0].contains("Hello")
            && seen[1].contains("build_failed")
            && seen[2].contains("Hi, world!"),
        "{seen:?}"
    );
}

#[test]
fn a_skill_that_is_never_picked_fails_a_case_that_says_it_is() {
    let skill = Skill::prompt("acme/x", "A")
        .key("role = 'modifier'")
        .file("evaluations/trigger-cases.json", r#"{"should_trigger": ["a test"]}"#);
    assert!(project(skill, json!([])).1.text("test").contains("never picked"));
}

#[test]
fn a_misnamed_file_and_a_repeated_key_are_pointed_out() {
    let (folder, cli) = project(
        Skill::prompt("acme/x", "A").file("evaluations/trigger_cases.json", "{}"),
        json!([]),
    );
    assert!(cli.text("test").contains("did you mean evaluations/trigger-cases.json"));
    write(
        folder.path().join(CASES),
        r#"{"cases": [{"name": "a", "steps": [{"expect": {"output": 1}, "expect": {"log": ""}}]}]}"#,
    );
    refused(cli.json("test"), InvalidInput, r#"the key "expect" is given twice at line 1"#);
}
