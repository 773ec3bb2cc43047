//! How a skill gets the tool, and what it says that it needs. None of this takes the runtime.

use skillhost::Query;

use crate::support::*;

fn texts<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bundle_asks_for_its_origins_and_keys_and_says_what_cannot_run() {
    let world = World::new().await;
    let python = "\u{feff}import os, requests\r\nfrom helper import x\r\n# See https://docs.example.com\r\n\
        try:\r\n    import lxml\r\nexcept ImportError:\r\n    pass\r\n\
        requests.get('https://api.example.com/v1', headers={'k': os.environ.get('TIDES_API_KEY')})\r\n\
        NS = 'http://www.w3.org/2000/svg'; url = f'https://{os.getenv(\"REGION\")}.example.com'\r\n";
    let files = [
        ("scripts/tides.py", python),
        (
            "scripts/helper.py",
            "try:\n    from PIL import Image\nexcept ImportError:\n    raise SystemExit('no')\n",
        ),
        (
            "scripts/a.sh",
            "LOCAL_TOKEN=$(date)\ncurl -H \"a: $LOCAL_TOKEN ${SH_TOKEN:-}\" HTTP://Shell.example.com:81/x | ffmpeg -i -\n",
        ),
        (
            "scripts/b.ts",
            "import type { T } from 'types';\nimport fs from 'node:fs';\nimport sharp from 'sharp';\nrequire('canvas');\nconst { JS_SECRET } = process.env;\n",
        ),
        ("scripts/c.rb", "puts 1"),
        (
            "references/api.md",
            "[Docs](https://prose.example.com)\n```sh\ncurl https://code.example.com\n```\n",
        ),
    ];
    let imported = world.import_bundle("tides", &files).await;
    let asked = [
        "scripts",
        "http:http://shell.example.com:81",
        "http:https://api.example.com",
        "http:https://code.example.com",
        "secret:sh_token",
        "secret:js_secret",
        "secret:tides_api_key",
    ];
    assert_eq!(texts(&imported.permissions), asked);
    let stopped = [
        "scripts/a.sh needs the program ffmpeg",
        "scripts/b.ts needs the Node module canvas, the Node module sharp",
        "scripts/c.rb needs the program ruby",
        "scripts/helper.py needs the Python module PIL",
        "scripts/tides.py needs the Python module PIL",
    ];
    assert_eq!(texts(&imported.cannot_run), stopped);

    let cli = world.cli();
    for line in ["check tides", "import tides --publisher local", "review show local/tides@1.0.0"] {
        let said = cli.text(line);
        assert!(asked.iter().chain(&stopped).all(|words| said.contains(words)), "{line}: {said}");
    }
    for line in ["import tides --publisher local", "doctor"] {
        assert!(cli.text(line).contains("skillhost runtime install"), "{line}");
    }
}

#[tokio::test]
async fn without_the_permission_or_the_runtime_only_the_instructions_work() {
    let world = World::new().await;
    world.import_bundle("tides", &[]).await;
    let (id, run) =
        (parse("local/tides"), || world.host.call(command("local/tides", ann(), "true")));
    let turn = world.host.turn(&Query::new("/tides", ann())).await.unwrap();
    assert!(
        turn.instructions.contains("Run its scripts.")
            && turn.tools[0].description.contains("pypdf")
    );
    assert_eq!(
        turn.tools.iter().map(|tool| &tool.tool).collect::<Vec<_>>(),
        ["run", "find_skills", "load_skill", "call_tool"]
    );
    assert!(turn.selection.warnings[0].contains("until `scripts` is granted"));
    remedied(
        run().await,
        PermissionRequired,
        json!({"action": "grant", "permissions": ["scripts"], "scope": "user:ann"}),
    );

    world.host.user("ann").consent(&id, &[parse("scripts")], &Default::default()).await.unwrap();
    let turn = world.host.turn(&Query::new("/tides", ann())).await.unwrap();
    assert!(turn.selection.warnings[0].contains("runtime is installed"));
    remedied(run().await, Unavailable, json!({"action": "install_runtime"}));
    refused(world.operator.export_runtime().await, Unavailable, "no interpreters");
}

#[tokio::test]
async fn a_skill_with_a_manifest_gets_the_tool_only_by_declaring_it() {
    let world = World::new().await;
    let plain = || Skill::prompt("acme/plain", "Advise.").file("scripts/a.py", "import numpy\n");
    world.publish(&plain()).await;
    refused(world.host.call(command("acme/plain", ann(), "true")).await, NotFound, "has no tools");
    let origin = [parse("http:https://example.com")];
    refused(
        world
            .operator
            .grant(&parse("acme/plain"), &origin, &Scope::System, &Default::default())
            .await,
        Denied,
        "does not declare",
    );

    world
        .publish(&plain().version("2.0.0").wants(&["scripts", "secret:own_key"]).timeout(900))
        .await;
    let manifest = world.operator.show(&parse("acme/plain")).await.unwrap().manifest;
    assert_eq!(
        (&*manifest.tools[0].name, manifest.limits.timeout_ms, manifest.limits.memory_mb),
        ("run", 900, 512)
    );
    assert_eq!(texts(&manifest.cannot_run), ["scripts/a.py needs the Python module numpy"]);

    refused(
        Skill::probe().needs(&["scripts"]).signed(&world.key).inspect(),
        InvalidManifest,
        "another name",
    );
    refused(
        plain().needs(&["scripts", "secret:own_key"]).signed(&world.key).inspect(),
        InvalidManifest,
        "[secrets.own_key]",
    );
}

#[tokio::test]
async fn a_bundle_that_the_first_release_imported_gains_the_tool_and_keeps_its_bindings() {
    let world = World::new().await;
    let files = [("scripts/a.sh", "curl https://api.example.com -u \"$TIDES_KEY:\" | ffmpeg -i -")];
    let imported = world.import_bundle("tides", &files).await;
    world.bind("local/tides", "user:bob", Binding::off()).await;
    let (id, mut old) =
        (imported.id.clone(), json!(world.operator.show(&imported.id).await.unwrap().manifest));
    (old["optional_permissions"], old["tools"], old["limits"]) = (json!([]), json!([]), json!({}));
    old.as_object_mut()
        .unwrap()
        .retain(|name, _| !["explicit_only", "cannot_run"].contains(&name.as_str()));
    world.sql(&format!("UPDATE versions SET manifest = '{old}'")).await;

    let host = world.second_host().open().await.unwrap();
    let manifest = host.operator("root").show(&id).await.unwrap().manifest;
    assert_eq!(
        (&manifest.optional_permissions, &manifest.cannot_run),
        (&imported.permissions, &imported.cannot_run)
    );
    assert_eq!((manifest.tools.len(), manifest.limits.timeout_ms), (1, 60_000));
    refused(host.load(&id, None, &Caller::user("bob")).await, Unavailable, "turned off");
    assert!(!world.import_bundle("tides", &files).await.created);
}

#[tokio::test]
async fn a_variables_secret_needs_one_exact_origin() {
    let world = World::new().await;
    let id = world.import_bundle("tides", &[("a.sh", "echo $TIDES_KEY")]).await.id;
    let set = async |origin: &str, name| {
        world.operator.set_secret_for(&id, &parse(origin), name, &Scope::System, "value").await
    };
    remedied(
        world.operator.set_secret(&id, None, "tides_key", &Scope::System, "value").await,
        InvalidInput,
        json!({"field": "origin"}),
    );
    refused(set("https://*.example.com", "tides_key").await, InvalidInput, "one exact origin");
    refused(set("https://example.com", "other_key").await, NotFound, "declares no secret");
    for n in 0..10 {
        set(&format!("https://{n}.example.com"), "tides_key").await.unwrap();
    }
    refused(set("https://example.com", "tides_key").await, TooLarge, "10 origins");

    let table = "[secrets.key]\norigin = 'https://a.example.com'\nheader = 'x-key'";
    world
        .publish(&Skill::probe().needs(&["secret:key", "http:https://a.example.com"]).table(table))
        .await;
    let elsewhere = world
        .operator
        .set_secret_for(
            &parse(PROBE),
            &parse("https://b.example.com"),
            "key",
            &Scope::System,
            "value",
        )
        .await;
    refused(elsewhere, InvalidInput, "cannot go to");
}
