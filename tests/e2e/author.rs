//! An author's commands, through the binary.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_new_skill_builds_runs_packs_publishes_and_is_called() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    cli.ok("new hello --id acme/2-hello");
    refused(cli.json("new hello --id acme/other"), Conflict, "overwrites nothing");
    refused(cli.json("check hello"), InvalidManifest, "skillhost build");

    let tool = cli.ok("build hello")["tools"][0].clone();
    assert_eq!(
        json!([tool["name"], tool["description"], tool["output_schema"]["required"]]),
        json!(["greet", "Greet someone by name.", ["greeting"]])
    );
    let result = cli.ok(r#"run hello --input {"name":"Ann"}"#);
    assert_eq!(
        (&result["output"]["greeting"], &result["log"]),
        (&json!("Hello, Ann!"), &json!("greeting Ann\n"))
    );
    refused(cli.json(r#"run hello --input {"name":7}"#), InvalidInput, "/name");
    assert!(!folder.path().join("home").exists(), "an author's commands leave no home");

    cli.ok("keygen --out key");
    let digest = cli.ok("pack hello --key key --out hello.skill")["digest"].clone();
    assert_eq!(cli.ok("inspect hello.skill")["digest"], digest);
    for line in [
        "verify hello.skill --key key.pub",
        "trust add acme key.pub",
        "publish hello.skill --approve",
    ] {
        cli.ok(line);
    }
    let result = cli.ok("call acme/2-hello --input {}");
    assert_eq!(
        (&result["version"], &result["output"]["greeting"]),
        (&json!("0.1.0"), &json!("Hello, world!"))
    );
    assert_eq!(cli.ok("runs")[0]["id"], result["run_id"]);

    // `run` builds what has changed.
    let source = folder.path().join("hello/src/lib.rs");
    let original = std::fs::read_to_string(&source).unwrap();
    write(
        &source,
        original.replace("log!(\"greeting {name}\")", "assert!(name.is_empty(), \"no names\")"),
    );
    assert!(cli.ok("check hello")["warnings"][0].as_str().unwrap().contains("source has changed"));
    assert!(refused(cli.json("run hello"), Trap, "src/lib.rs:18").message().contains("no names"));
    write(&source, original.replace("/// Greet someone by name.", ""));
    refused(cli.json("build hello"), BuildFailed, "cargo");
    assert!(cli.text("build hello").contains("give this tool a doc comment"));
}

#[test]
fn a_new_prompt_skill_needs_no_compiler() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path()).with("SKILLHOST_GUEST_TOOLCHAIN", "/no/such/toolchain");
    cli.ok("new plain --id acme/plain --kind prompt");
    assert_eq!(cli.ok("build plain")["kind"], "prompt");
    cli.ok("new job --id acme/job --kind background");
    refused(cli.json("build job"), BuildFailed, "SKILLHOST_GUEST_TOOLCHAIN");
    refused(cli.json("new bad --id Acme"), InvalidInput, "publisher/name");
}

#[test]
fn pack_says_which_imports_lack_a_permission() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    cli.ok("keygen --out key");
    let skill = Skill::prebuilt(
        "acme/x",
        wat::importing(
            r#"(import "skillhost:skill/kv@0.1.0" "open-shared" (func (param i32)))"#,
            "",
        ),
    );
    for (skill, warnings) in [(skill.clone().needs(&["kv"]), 1), (skill.wants(&["kv:shared"]), 0)] {
        skill.write_to(&folder.path().join("x"));
        assert_eq!(
            cli.text("pack x --key key --out x.skill")
                .matches("\"kv:shared\" is in the manifest")
                .count(),
            warnings
        );
        assert_eq!(
            cli.ok("pack x --key key --out x.skill")["warnings"].as_array().unwrap().len(),
            warnings
        );
    }
}

#[test]
fn keys_are_private_never_overwritten_and_not_mixed_up() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    Skill::prompt("acme/x", "A").write_to(&folder.path().join("x"));
    cli.ok("keygen --out key");
    cli.ok("keygen --out other");
    assert_eq!(folder.path().join("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    refused(cli.json("keygen --out key"), Conflict, "never overwritten");
    refused(cli.json("pack x --key key --out key"), Conflict, "not a package");
    refused(cli.json("pack x --key key.pub --out x.skill"), InvalidInput, "this is a public key");
    refused(cli.json("trust add acme key"), InvalidInput, "this is a private key");

    let digest = cli.ok("pack x --key key --out x.skill")["digest"].clone();
    refused(cli.json("verify x.skill --key other.pub"), BadSignature, "did not sign");
    assert_eq!(cli.ok("sign x.skill --key other")["digest"], digest);
    let pem = std::fs::read_to_string(folder.path().join("other.pub")).unwrap();
    write(
        folder.path().join("pasted.pub"),
        format!("\u{feff}\r\n{}", pem.replace('\n', " \r\n\r\n")),
    );
    cli.ok("verify x.skill --key pasted.pub");
    cli.ok("verify x.skill --key key.pub");
}

#[test]
fn a_manifest_error_shows_its_line() {
    let folder = tempfile::tempdir().unwrap();
    Skill::prompt("acme/x", "A").key("permisions = ['é']").write_to(folder.path());
    let text = Cli::new(folder.path()).text("check");
    assert!(text.starts_with("error[invalid_manifest]: skill.toml line 6: unknown field `permisions`; did you mean `permissions`?"), "{text}");
    assert!(text.ends_with("6 | permisions = ['é']\n      | ^^^^^^^^^^\n"), "{text}");
}

#[test]
fn run_supplies_secrets_approval_and_a_key() {
    let folder = tempfile::tempdir().unwrap();
    let secret = "[secrets.api-key]\norigin = 'https://a.example'\nquery = 'k'\npersonal = true";
    Skill::probe()
        .key("scopes = ['background']")
        .needs(&["kv", "http:https://a.example", "secret:api-key"])
        .table(secret)
        .write_to(folder.path());
    let line =
        |tool| format!(r#"run . --tool {tool} --input {{"steps":[["kv.increment","n",1]]}}"#);
    refused(Cli::new(folder.path()).json(&line("run")), SecretRequired, "SKILLHOST_SECRET_API_KEY");
    for tool in ["approved", "keyed"] {
        assert_eq!(
            Cli::new(folder.path()).with("SKILLHOST_SECRET_API_KEY", "x").ok(&line(tool))["output"],
            json!([1])
        );
    }
}
