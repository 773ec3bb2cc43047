//! The limits of `docs/limits.md`, each reached and then passed by far.

use skillhost::{Attachment, Contract, Package, PublishOptions, When};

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
        assert!(!matches!(error.code(), Internal | Timeout | Trap), "{what}, {size}: {error}");
        assert!(error.message().len() < 3000, "{what}: the refusal repeats the input");
    }
}

fn text(length: usize) -> String {
    "x".repeat(length)
}

fn numbered(count: usize, item: impl Fn(usize) -> String) -> Vec<String> {
    (0..count).map(item).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn of_capabilities() {
    let (server, (model, _)) =
        (Server::start(|_, _| Answer::ok("1")).await, chat_server(|_| completion("Hi")).await);
    let world = World::with("", |builder| {
        builder
            .model(skillhost::Model::new(&model.origin, "m").unwrap())
            .tool("one", async |_| Ok(json!(1)))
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
        "skill:acme/other",
        &server.permission(),
    ];
    world.install(&Skill::background().needs(&permissions).table("[limits]\nfuel = 100_000_000_000\ntimeout_ms = 60_000\nmemory_mb = 256\ntokens = 100_000")).await;
    world.install(&Skill::background().id("acme/other")).await;
    let url = server.url("/");
    let sizes: [(usize, usize, Made<Value>); 12] = [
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
    ] {
        let repeated =
            |n| [&[json!("repeat"), json!(n)][..], step.as_array().unwrap()].concat().into();
        holds(&step.to_string(), limit, 1_000_000, async |n| world.step(repeated(n)).await).await;
    }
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
    let skills: [(&str, usize, usize, Made<Skill>); 13] = [
        ("description", 8192, 1000, &|n| prompt().describe(&text(n))),
        ("examples", 200, 100, &|n| prompt().examples(&numbered(n, |n| format!("example {n}")))),
        ("limits", 32, 1000, &|n| list("not_for", numbered(n, |n| format!("a{n}")))),
        ("a limit", 200, 1000, &|n| list("not_for", vec![text(n)])),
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
}

#[tokio::test(flavor = "multi_thread")]
async fn of_requests() {
    let world = World::new().await;
    let secret = "[secrets.key]\norigin = 'https://a.example'\nquery = 'k'";
    world
        .install(
            &Skill::background().wants(&["http:https://a.example", "secret:key"]).table(secret),
        )
        .await;
    world.install(&Skill::verifier()).await;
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
}
