//! The limits of `docs/limits.md`, each reached and then passed by far.

use std::path::Path;

use skillhost::{Attachment, Contract, Evidence, Package, PublishOptions, When};

use crate::support::*;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The limit itself is allowed. One more is refused, and so is `far` times as much, with no fault of the host's.
async fn holds<T>(what: &str, limit: usize, far: usize, attempt: impl AsyncFn(usize) -> Result<T>) {
    if let Err(error) = attempt(limit).await {
        panic!("{what}: {limit} is refused: {error}");
    }
    for size in [limit + 1, limit * far] {
        let error =
            attempt(size).await.err().unwrap_or_else(|| panic!("{what}: {size} is allowed"));
        let is_a_limit =
            [TooLarge, OverBudget, InvalidInput, InvalidOutput, InvalidManifest, InvalidPackage]
                .contains(&error.code());
        let is_passed_on = error
            .details()
            .get("code")
            .is_some_and(|code| code == "invalid_input" || code == "http_failed");
        assert!(is_a_limit || is_passed_on, "{what}, {size}: {error:?}");
        assert!(error.message().len() < 3000, "{what}: the refusal repeats the input");
    }
}

fn text(length: usize) -> String {
    "x".repeat(length)
}

/// A file that takes no room on disk.
fn zeroes(path: &Path, length: usize) {
    std::fs::File::create(path).unwrap().set_len(length as u64).unwrap();
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> Vec<String> {
    (0..count).map(item).collect()
}

/// `/bytes/N` has that many, and `/hops/N` redirects that often.
fn answer(head: &str, _: &[u8]) -> Answer {
    match head.split([' ', '/']).collect::<Vec<_>>()[2..4] {
        ["bytes", count] => Answer::ok(text(parse(count))),
        ["hops", count] if count != "0" => {
            Answer::redirect(302, &(parse::<usize>(count) - 1).to_string())
        }
        _ => Answer::ok("1"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_capabilities() {
    let (server, (model, _)) =
        (Server::start(answer).await, chat_server(|_| completion("Hi")).await);
    let world = World::with("", |builder| {
        builder
            .model(skillhost::Model::new(&model.origin, "m").unwrap())
            .tool("one", async |_| Ok(json!(1)))
            .tool("large", async |_| Ok(json!(text(MIB - r#"{}"""#.len()))))
    })
    .await;
    let permissions = [
        "kv",
        "files:read",
        "files:write",
        "artifacts",
        "notify",
        "schedule",
        "model",
        "tool:one",
        "tool:large",
        "skill:acme/other",
        &server.permission(),
    ];
    world.install(&Skill::background().needs(&permissions).table("[limits]\nfuel = 100_000_000_000\ntimeout_ms = 60_000\nmemory_mb = 256\ntokens = 100_000")).await;
    world.install(&Skill::background().id("acme/other")).await;
    let url = server.url("/");
    let sizes: [(usize, usize, Made<Value>); 16] = [
        (512, 1000, &|n| json!(["kv.get", text(n)])),
        (MIB, 50, &|n| json!(["kv.fill", "k", n])),
        (8 * MIB, 10, &|n| json!(["files.fill", "f", n])),
        (8, 1000, &|n| json!(["files.write", vec!["p"; n].join("/"), ""])),
        (512, 1000, &|n| {
            json!(["files.write", format!("{0}/{0}/{1}", text(200), text(n - 402)), ""])
        }),
        (8 * MIB, 10, &|n| json!(["artifact.fill", "a", n])),
        (8 * KIB, 100, &|n| json!(["http", "GET", format!("{url}{}", text(n - url.len()))])),
        (100, 100, &|n| {
            json!(["http", "GET", url, (0..n).map(|n| (format!("h{n}"), "v")).collect::<Value>()])
        }),
        (32 * KIB, 50, &|n| json!(["http", "GET", url, {"h": text(n - 1)}])),
        (8 * MIB, 10, &|n| json!(["repeat", 1, "http", "GET", format!("{url}bytes/{n}")])),
        (5, 1000, &|n| json!(["http", "GET", format!("{url}hops/{n}")])),
        (200, 1000, &|n| json!(["model", "user", "Hi", 1, n])),
        (4000, 100, &|n| json!(["notify", text(n)])),
        (200, 1000, &|n| json!(["notify-once", text(n), "Hi"])),
        (200, 1000, &|n| json!(["schedule", text(n), "cron", "@daily", []])),
        (32, 10, &|n| json!(["repeat", n, "skill", "acme/other", "run", []])),
    ];
    for (limit, far, step) in sizes {
        holds(step(limit)[0].as_str().unwrap(), limit, far, async |n| world.step(step(n)).await)
            .await;
    }
    for (limit, step) in [
        (1000, json!(["kv.get", "none"])),
        (1000, json!(["files.remove", "none"])),
        (50, json!(["http", "GET", url])),
        (100, json!(["tool", "one", {}])),
        (20, json!(["model", "user", "Hi", 1])),
        (16, json!(["artifact", "a", "A"])),
        (10, json!(["notify-once", "key", "Hi"])),
        (50, json!(["schedule.names"])),
        // These reach the quotas of bytes first.
        (64, json!(["kv.fill", "q", MIB - 1])),
        (8, json!(["files.fill", "f", 8 * MIB])),
        (4, json!(["artifact.fill", "a", 8 * MIB])),
        (4, json!(["http", "GET", format!("{url}bytes/{}", 8 * MIB)])),
        (16, json!(["tool", "large", {}])),
        (8, json!(["skill", "acme/other", "run", [["echo", text(1_000_000)]]])),
    ] {
        let repeated =
            |n| [&[json!("repeat"), json!(n)][..], step.as_array().unwrap()].concat().into();
        let what = format!("{limit} times {}", step[0]);
        holds(&what, limit, 1_000_000, async |n| world.step(repeated(n)).await).await;
    }
    for (limit, size) in [(10_000, 1), (128, MIB)] {
        let read = async |n| {
            let file = Attachment::new("f", "text/plain", text(size).as_bytes())?;
            world
                .host
                .call(script(PROBE, ann(), json!([["repeat", n, "attachment.read"]])).attach(file))
                .await
        };
        holds("reading an attachment", limit, 1000, read).await;
    }
    holds("output", 4 * MIB, 5, async |n| {
        let returned = format!("(drop (memory.grow $memory (i32.const 400))) (memory.fill $memory (i32.const 34) (i32.const 32) (i32.const {n})) (local.set $length (i32.const {n}))");
        world.install(&Skill::prebuilt("acme/long", wat::running(&returned)).version(&format!("1.0.{n}"))).await;
        world.host.call(Call::new(parse("acme/long"), json!({}), ann())).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn of_manifests_and_packages() {
    let (world, prompt) = (World::new().await, || Skill::prompt("acme/x", "A"));
    let list = |key: &str, items: Vec<String>| prompt().key(&format!("{key} = {}", json!(items)));
    let tools = |n: usize, more: &str| {
        let tools =
            numbered(n - 1, |n| format!("[[tools]]\nname = 't{n}'\ndescription = 'A'\n{more}"));
        Skill::prebuilt("acme/x", wat::running("")).table(&tools.join("\n"))
    };
    let items = |n, item: &str| Skill::prebuilt("acme/x", wat::component(&item.repeat(n), "", ""));
    let skills: [(&str, usize, usize, Made<Skill>); 20] = [
        ("description", 8192, 1000, &|n| prompt().describe(&text(n))),
        ("examples", 200, 100, &|n| prompt().examples(&numbered(n, |n| format!("example {n}")))),
        ("limits", 32, 1000, &|n| list("not_for", numbered(n, |n| format!("a{n}")))),
        ("a limit", 200, 1000, &|n| list("not_for", vec![text(n)])),
        ("keywords", 32, 1000, &|n| list("keywords", numbered(n, |n| format!("word{n}")))),
        ("a keyword", 200, 1000, &|n| list("keywords", vec![text(n)])),
        ("triggers", 16, 100, &|n| {
            let triggers = numbered(n, |n| format!("[[triggers]]\nevent = 'e{n}'"));
            tools(1, "")
                .needs(&["schedule"])
                .key("scopes = ['background']")
                .table(&triggers.join("\n"))
        }),
        ("trigger cases", 1000, 10, &|n| {
            prompt().file(
                "evaluations/trigger-cases.json",
                json!({"should_trigger": numbered(n, |n| format!("case {n}"))}).to_string(),
            )
        }),
        ("a schema", 256 * KIB, 100, &|n| {
            let padding = text(n - r#"{"title":"","type":"object"}"#.len());
            tools(2, "input_schema = 's.json'")
                .file("s.json", json!({"title": padding, "type": "object"}).to_string())
        }),
        ("tools of 64 patterns", 4, 25, &|n| {
            tools(n + 1, "input_schema = 's.json'").file(
                "s.json",
                json!({"type": "object", "allOf": vec![json!({"pattern": "a"}); 64]}).to_string(),
            )
        }),
        ("core instances", 100, 9, &|n| {
            let more = format!(
                "(core module $empty) {}",
                "(core instance (instantiate $empty))".repeat(n - 1)
            );
            Skill::prebuilt("acme/x", wat::component("", "", &more))
        }),
        ("instructions", MIB, 50, &|n| Skill::prompt("acme/x", &text(n))),
        ("files", 1998, 3, &|n| {
            (0..n).fold(prompt(), |skill, n| skill.file(&format!("assets/{n}"), ""))
        }),
        ("a path", 512, 6, &|n| {
            prompt().file(
                &format!(
                    "assets/{}{}",
                    format!("{}/", text(199)).repeat((n - 8) / 200),
                    text((n - 8) % 200 + 1)
                ),
                "",
            )
        }),
        ("tools", 128, 50, &|n| tools(n, "")),
        ("permissions", 100, 100, &|n| {
            tools(1, "")
                .key(&format!("permissions = {}", json!(numbered(n, |n| format!("tool:t{n}")))))
        }),
        ("patterns", 64, 50, &|n| {
            tools(2, "input_schema = 's.json'").file(
                "s.json",
                json!({"type": "object", "allOf": vec![json!({"pattern": "a"}); n]}).to_string(),
            )
        }),
        ("memories", 8, 10, &|n| items(n - 1, "(memory 0)")),
        ("tables", 16, 5, &|n| items(n, "(table 0 funcref)")),
        ("elements", 100_000, 90, &|n| items(1, &format!("(table {n} funcref)"))),
    ];
    for (index, (what, limit, far, skill)) in skills.into_iter().enumerate() {
        let publish = async |n| {
            let folder = tempfile::tempdir().unwrap();
            skill(n).version(&format!("1.{index}.{n}")).write_to(folder.path());
            let mut package = Package::from_folder(folder.path())?;
            package.sign(&world.key);
            world
                .operator
                .publish(Package::from_bytes(package.to_bytes())?, &PublishOptions::default())
                .await
        };
        holds(what, limit, far, publish).await;
    }
    let signed = async |n| {
        let mut package = prompt().signed(&world.key);
        (1..n).for_each(|_| package.sign(&skillhost::SigningKey::generate()));
        Package::from_bytes(package.to_bytes())
    };
    holds("signatures", 32, 10, signed).await;

    let folder = tempfile::tempdir().unwrap();
    let size = |path: &Path| path.metadata().unwrap().len() as usize;
    holds("a manifest", MIB, 100, async |n| {
        prompt().write_to(folder.path());
        let padding = n - size(&folder.path().join("skill.toml")) - "#\n".len();
        prompt().key(&format!("#{}", text(padding))).write_to(folder.path());
        Package::from_folder(folder.path())
    })
    .await;
    holds("a package", 120 * MIB, 1000, async |n| {
        prompt().file("assets/a", "").write_to(folder.path());
        let others: usize = files_under(folder.path()).iter().map(|file| size(file)).sum();
        zeroes(&folder.path().join("assets/a"), n - others);
        Package::from_bytes(Package::from_folder(folder.path())?.to_bytes())
    })
    .await;
    holds("front matter", 64 * KIB, 10, async |n| {
        let (bundle, fields) = (folder.path().join("bundle"), "name: bundle\ndescription: A\n");
        write(
            bundle.join("SKILL.md"),
            format!("---\n{fields}#{}\n---\nA", text(n - fields.len() - "#\n".len())),
        );
        skillhost::check(&bundle)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn of_requests() {
    let world = World::new().await;
    let secret = "[secrets.key]\norigin = 'https://a.example'\nquery = 'k'";
    world
        .install(
            &Skill::background()
                .wants(&["http:https://a.example", "secret:key", "artifacts"])
                .table(secret),
        )
        .await;
    world.install(&Skill::verifier()).await;
    let mut passing = Binding::on();
    passing.config = Some(json!({"steps": [["echo", {"verdict": "pass"}]]}));
    world.bind("acme/check", "system", passing).await;
    let (host, id, request) = (&world.host, &parse(PROBE), || script(PROBE, ann(), json!([])));
    let sized = |n: usize| json!({"steps": [], "x": text(n - r#"{"steps":[],"x":""}"#.len())});

    holds("input", 4 * MIB, 20, async |n| {
        host.call(Call::new(parse(PROBE), sized(n), ann()).tool("run")).await
    })
    .await;
    holds("an id", 256, 10_000, async |n| world.run(PROBE, Caller::user(text(n)), json!([])).await)
        .await;
    holds("a key", 256, 10_000, async |n| host.call(request().idempotency_key(text(n))).await)
        .await;
    holds("a task to plan", 4000, 1000, async |n| host.plan(&text(n), &ann()).await).await;
    holds("a secret", 8 * KIB, 1000, async |n| {
        host.user("ann").set_secret(id, None, "key", &text(n)).await
    })
    .await;
    holds("a payload", 64 * KIB, 1000, async |n| host.emit("ping", sized(n), &ann()).await).await;
    holds("stored JSON", 100, 10, async |n| {
        host.emit("ping", (0..n).fold(json!(1), |inner, _| json!({"a": inner})), &ann()).await
    })
    .await;
    holds("a config", 16 * KIB, 1000, async |n| {
        let mut binding = Binding::on();
        binding.config = Some(sized(n));
        host.user("bob").bind(id, &binding).await
    })
    .await;
    let schedule = async |n| {
        let mut new = skillhost::NewSchedule::new(parse(PROBE), When::Event("ping".into()), ann());
        (new.tool, new.input) = (Some("run".into()), sized(n));
        host.schedule(new).await
    };
    holds("a schedule's input", 64 * KIB, 1000, schedule).await;
    let attach = async |count: usize, size| {
        let file = |n| Attachment::new(&format!("f{n}"), "text/plain", vec![0; size]);
        host.call((0..count).try_fold(request(), |call, n| file(n).map(|file| call.attach(file)))?)
            .await
    };
    holds("attachments", 16, 1000, async |n| attach(n, 1).await).await;
    holds("an attachment", 32 * MIB, 5, async |n| attach(1, n).await).await;
    let ask = async |step| {
        let session = world.start(json!([step])).await;
        session.failure.or(session.problem).map_or(Ok(()), Err)
    };
    holds("a question", 8000, 20, async |n| ask(json!(["ask", text(n)])).await).await;
    holds("a choice", 200, 100, async |n| ask(json!(["choose", "?", text(n)])).await).await;
    holds("choices", 100, 50, async |n| {
        ask(json!([vec!["choose".into(), "?".into()], numbered(n, |n| n.to_string())].concat()))
            .await
    })
    .await;
    let task = async |count, length| {
        let criteria: Vec<_> =
            (0..count).map(|n| json!({"id": format!("c{n}"), "text": text(length)})).collect();
        let contract: Contract = serde_json::from_value(
            json!({"goal": "A", "criteria": criteria, "verifier": "acme/check"}),
        )
        .unwrap();
        host.open_task(contract, &ann()).await
    };
    holds("criteria", 100, 100, async |n| task(n, 1).await).await;
    holds("a criterion", 4000, 1000, async |n| task(1, n).await).await;
    let claim = async |count: usize, length| {
        let id = task(1, 1).await?.id;
        let digest =
            world.work().attach(&id, &Attachment::new("a", "text/plain", *b"A")?).await?.digest;
        let item = json!({"criterion": "c0", "kind": "observed", "artifact": "a", "digest": digest, "note": text(length)});
        world.work().claim(&id, Evidence::list_from_json(vec![item; count].into())?).await
    };
    holds("evidence", 500, 100, async |n| claim(n, 1).await).await;
    holds("a note", 2000, 1000, async |n| claim(1, n).await).await;
    holds("a session's artifacts", 100, 3, async |n| {
        let made: Vec<_> = (0..n).map(|n| json!(["artifact", format!("a{n}"), "A"])).collect();
        let steps = made.chunks(16).collect::<Vec<_>>().join(&json!(["goto"]));
        world.start(steps.into()).await.failure.map_or(Ok(()), Err)
    })
    .await;
    holds("a reason", 2000, 1000, async |n| world.operator.deprecate(id, &text(n)).await).await;
}

#[test]
fn a_file_of_100_gb_is_refused_within_2_gb_of_memory_and_20_seconds_of_computing() {
    let call = "call acme/x --user ann";
    for (file, line) in [
        ("x/skill.toml", "check x"),
        ("x/instructions.md", "check x"),
        ("x/assets/a", "pack x --key key --out p"),
        ("x/evaluations/trigger-cases.json", "check x"),
        ("x/evaluations/response-cases.json", "test x"),
        ("bundle/SKILL.md", "check bundle"),
        ("huge", "inspect huge"),
        ("huge", "publish huge"),
        ("huge", "pack x --key huge --out p"),
        ("huge", "trust add acme huge"),
        ("huge", &format!("{call} --input @huge")),
        ("huge", &format!("{call} --attach huge")),
        ("huge", "select --batch huge"),
        ("huge", "task open --contract huge --user ann"),
        ("huge", "restore huge"),
        ("home/config.toml", "list"),
        ("home/master.key", "list"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let cli = Cli::new(folder.path());
        Skill::prompt("acme/x", "A").write_to(&folder.path().join("x"));
        cli.ok("keygen --out key");
        write(folder.path().join(file), "");
        zeroes(&folder.path().join(file), 100_000 * MIB);
        let error = cli.restricted("ulimit -v 2000000; ulimit -t 20", line);
        assert!(
            matches!(error.code(), TooLarge | InvalidInput | InvalidManifest),
            "{line}: {error}"
        );
        assert!(error.message().contains(file.rsplit('/').next().unwrap()), "{line}: {error}");
    }
}
