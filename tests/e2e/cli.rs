//! What scripts and people rely on in the operator's commands.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_home_is_made_on_first_use_even_by_many_commands_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("a home? #1 %20");
    let cli = Cli::new(folder.path()).with("SKILLHOST_HOME", home.to_str().unwrap());
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(cli.ok("list"), json!([])));
        }
    });
    for path in [home.clone(), home.join("skillhost.db"), home.join("master.key")] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn usage_errors_exit_2_and_failures_exit_1() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    for line in
        ["frobnicate", "grant acme/x --scope system", "call", "budget acme/x --scope system"]
    {
        let output = cli.output(&format!("--json {line}"));
        assert_eq!(output.status.code(), Some(2), "{line}");
        assert!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"].is_object());
    }
    assert_eq!(cli.output("show acme/x").status.code(), Some(1));
    refused(cli.json("call acme/x"), NotFound, "no skill acme/x");
    refused(cli.json("grant acme/x kv --scope everyone"), InvalidInput, "not a scope");
    refused(
        cli.json("grant acme/x kv --scope system --expires 01/02/2031"),
        InvalidInput,
        "year first",
    );
    refused(cli.json("withdraw acme/x"), InvalidInput, "name the version");
    refused(cli.json("publish missing.skill"), NotFound, "missing.skill");
    refused(cli.json("list --database mysql://x"), InvalidInput, "postgres://");
    write(folder.path().join("home/config.toml"), "\u{feff}\r\n[ceilings]\r\nmemory = 1");
    refused(cli.json("list"), InvalidInput, "line 3");
}

#[tokio::test(flavor = "multi_thread")]
async fn input_comes_from_an_argument_a_file_or_standard_input_however_it_was_saved() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let saved = "\u{feff}\r\n{\"steps\":\r\n\r\n[[\"echo\",\"é\"]]}\r\n\r\n";
    write(world.folder.path().join("input.json"), saved);
    for input in [r#"{"steps":[["echo","é"]]}"#, "@input.json", "-"] {
        assert_eq!(
            world.cli().stdin(saved).ok(&format!("call acme/probe --tool run --input {input}"))["output"],
            json!(["é"])
        );
    }
    refused(
        world.cli().json("call acme/probe --tool run --input {steps}"),
        InvalidInput,
        "line 1 column 2",
    );
    refused(world.cli().json("call acme/probe"), InvalidInput, "several tools");
    refused(world.cli().json("call acme/probe --tool walk"), NotFound, "it has approved");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skills_text_cannot_drive_the_terminal() {
    let world = World::new().await;
    world
        .draft(
            &Skill::prompt("acme/words", "Red \u{1b}[31m \u{202e}\n")
                .key("name = \"\\u001b]0;x\\nforged line\""),
        )
        .await;
    world.install(&Skill::probe()).await;
    let steps = r#"{"steps":[["log","\u001b[2J"],["fail","\u001b[1m","\u009b\u001b[2J"]]}"#;
    for line in [
        "review show acme/words@1.0.0",
        &format!("call acme/probe --log --tool run --input {steps}"),
    ] {
        let text = world.cli().text(line);
        assert!(
            text.contains("\\u{1b}")
                && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}'])
                && !text.contains("\nforged"),
            "{text}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operators_day_through_the_binary() {
    let world = World::new().await;
    let cli = world.cli().with("SKILLHOST_ACTOR", "olga");
    let skill = Skill::probe().needs(&["kv"]).wants(&["artifacts"]);
    write(world.folder.path().join("1.skill"), skill.signed(&world.key).to_bytes());
    write(
        world.folder.path().join("2.skill"),
        skill.version("1.1.0").signed(&world.key).to_bytes(),
    );
    write(world.folder.path().join("out/a.txt"), "mine");
    let call =
        r#"call acme/probe --user ann --tool run --input {"steps":[["artifact","a.txt","made"]]}"#;
    let digest = skillhost::Digest::of(b"made");
    for (line, words) in [
        ("publish 1.skill 2.skill", "Published acme/probe@1.1.0 (draft)"),
        ("review list", "acme/probe@1.0.0"),
        ("review acme/probe@1.0.0", "+ kv: required"),
        ("review approve acme/probe@1.0.0", "Approved"),
        ("review approve acme/probe@1.1.0 --hold", "pinned bindings"),
        ("explain acme/probe --user ann", "refused with permission_required"),
        ("grant acme/probe kv artifacts --scope user:ann --expires 1h", "until"),
        (
            "bind acme/probe --scope user:ann --version 1.1.0 --priority -2",
            "on at version 1.1.0, priority -2",
        ),
        ("budget acme/probe --scope system --calls 5 --per 1h", "5 calls per 1h"),
        ("explain acme/probe --user ann", "gets acme/probe@1.1.0"),
        ("show acme/probe", "user:ann, by admin:olga until"),
        ("debug acme/probe --for 5m", "Taking samples"),
        (&format!("{call} --save out"), &format!("saved as out/{}-a.txt", &digest.hex()[..12])),
        (&format!("artifact {digest}"), "made"),
        ("stats --since 1h", "100.0%"),
        ("unbind acme/probe --scope user:ann", "Removed"),
        ("promote acme/probe@1.1.0", "Promoted"),
        ("withdraw acme/probe@1.1.0 --reason slow", "Withdrew"),
        ("deprecate acme/probe", "Deprecated"),
        (call, "warning: acme/probe is deprecated"),
        ("disable acme", "Disabled"),
        ("list", "disabled"),
        ("enable acme", "Enabled"),
        ("runs --status completed --version 1.0.0", "acme/probe@1.0.0"),
        ("trust list", &world.key.public_key().id()),
        ("audit --skill acme/probe --limit 2", "reason slow"),
        ("prune", "Deleted 0"),
    ] {
        let text = cli.text(line);
        assert!(text.contains(words), "`{line}` said:\n{text}");
    }
    assert_eq!(std::fs::read_to_string(world.folder.path().join("out/a.txt")).unwrap(), "mine");
    let run = cli.ok("runs --limit 1")[0]["id"].clone();
    assert!(cli.text(&format!("runs show {}", run.as_str().unwrap())).contains("Debug sample"));
    assert_eq!(cli.ok("revoke acme/probe kv --scope user:ann"), json!({}));
}
