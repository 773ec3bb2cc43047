//! Python and JavaScript guests, and `wasi:http`.

use crate::support::*;

const JS: &str = "tests/guests/js";

#[test]
fn the_helper_modules_reach_every_capability() {
    for guest in ["tests/guests/python", JS] {
        built("skill-examples/text-stats");
        assert_eq!(Cli::new(&built(guest)).ok("test")["passed"], 8, "{guest}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_default_fuel_and_memory_fit_a_table_of_megabytes() {
    let (world, row) = (World::new().await, "12345,Some name,2027-01-01,55.5,and some more text\n");
    for (guest, tool, bytes) in [
        ("tests/guests/python", "rows", 3_000_000),
        (JS, "rows", 1_000_000),
        ("skill-examples/csv-summary", "summarize", 5_000_000),
    ] {
        let (id, count) = (format!("acme/{tool}-{bytes}"), bytes / row.len());
        let component = std::fs::read(built(guest).join("skill.wasm")).unwrap();
        let skill = Skill::probe().id(&id).file("skill.wasm", component);
        world.publish(&skill.table("[limits]\ntimeout_ms = 60_000")).await;
        let table = format!("id,name,day,amount,note\n{}", row.repeat(count)).into_bytes();
        let table = skillhost::Attachment::new("a.csv", "text/csv", table).unwrap();
        let call = Call::new(parse(&id), json!({}), ann()).tool(tool).attach(table);
        let output = world.host.call(call).await.unwrap().output;
        assert_eq!(*output.get("rows").unwrap_or(&output), count, "{guest}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn fetch_is_held_to_the_rules_of_http() {
    let (world, elsewhere) = (World::new().await, Server::echo().await);
    let target = elsewhere.url("/");
    let server = Server::start(move |head, _| match head.split(' ').nth(1).unwrap() {
        "/away" => Answer::redirect(307, &target),
        "/never" => Answer::Never,
        "/gzip" => crate::http::coded("gzip", crate::http::gzip(b"2")),
        _ => Answer::ok("1"),
    })
    .await;
    let component = std::fs::read(built(JS).join("skill.wasm")).unwrap();
    let skill = Skill::background()
        .file("skill.wasm", component)
        .wants(&[&server.permission()])
        .timeout(20_000)
        .table("memory_mb = 256");
    world.publish(&skill).await;
    let call = async |tool: &str, input| {
        world.host.call(Call::new(parse(PROBE), input, ann()).tool(tool)).await
    };
    let send = async |path| call("send", json!({"url": server.url(path)})).await;

    // It runs with no grant, though it imports `wasi:http`.
    refused(call("crash", json!({})).await, Trap, "on purpose");
    refused(send("/").await, PermissionRequired, &server.origin);
    world.grant(PROBE, &server.permission(), "user:ann").await;
    assert_eq!(send("/").await.unwrap().output, 1);
    assert_eq!(send("/gzip").await.unwrap().output, 2);
    refused(send("/away").await, Denied, &elsewhere.origin);
    refused(
        call("send", json!({"url": server.url("/"), "size": 9_000_000})).await,
        TooLarge,
        "body",
    );
    assert_eq!(call("many", json!({"url": server.url("/"), "count": 3})).await.unwrap().output, 3);
    assert_eq!((server.count("/"), elsewhere.connections()), (4, 0));

    // A step that is cut short does not repeat the request that it had finished.
    let input = json!({"url": server.url("/first"), "then": server.url("/never")});
    let session = world.host.start_session(&parse(PROBE), input, &ann()).await.unwrap();
    world.pass_time(std::time::Duration::from_secs(86_401));
    world.crash_worker_when(async || server.count("/never") == 1).await;
    world.drain().await;
    assert_eq!(
        world.session(&session).await.problem.unwrap().details()["journal"],
        "unknown_outcome"
    );
    assert_eq!((server.count("/first"), server.count("/never")), (1, 1));
}

#[test]
fn a_script_that_does_not_load_names_its_mistake_and_a_missing_compiler_its_fix() {
    let folder = tempfile::tempdir().unwrap();
    let cli = Cli::new(folder.path());
    for (language, file, source, fix) in [
        ("python", "skill.py", "import no_such_module", "Python 3.10"),
        ("js", "skill.js", "import 'no_such_module' oops", "Node.js 20"),
    ] {
        cli.ok(&format!("new {language} --id acme/x --lang {language}"));
        refused(
            cli.clone()
                .with("PATH", "/none")
                .with("XDG_CACHE_HOME", &folder.path().to_string_lossy())
                .json(&format!("build {language}")),
            BuildFailed,
            fix,
        );
        write(folder.path().join(language).join(file), source);
        refused(cli.json(&format!("build {language}")), BuildFailed, "no_such_module");
    }
}

#[test]
fn the_typescript_templates_pass_the_type_checker_which_knows_a_schemas_types() {
    let folder = tempfile::tempdir().unwrap();
    share_npm_packages(folder.path());
    let check = |name: &str| {
        let output =
            std::process::Command::new("tsc").current_dir(folder.path().join(name)).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    for kind in ["tool", "workflow", "background"] {
        Cli::new(folder.path()).ok(&format!("new {kind} --id acme/x --kind {kind} --lang ts"));
        assert_eq!(check(kind), "");
    }
    edit(folder.path().join("tool/skill.ts"), "greeting ${name}", "${name.toFixed()}");
    assert!(check("tool").contains("does not exist on type 'string'"));
}

#[tokio::test]
async fn every_import_that_the_host_lacks_is_named() {
    let import = |name| format!(r#"(import "{name}" (instance (export "f" (func))))"#);
    let component = wat::component(
        "",
        "",
        &(import("acme:gpu/draw@1.0.0") + &import("wasi:keyvalue/store@0.2.0")),
    );
    let folder = tempfile::tempdir().unwrap();
    Skill::prebuilt("acme/x", component).write_to(folder.path());
    let world = World::new().await;
    let outcome = async {
        let mut package = skillhost::Package::from_folder(folder.path())?;
        package.sign(&world.key);
        world.operator.publish(package, &Default::default()).await
    };
    let error = refused(outcome.await, InvalidPackage, "acme:gpu/draw@1.0.0");
    assert_eq!(
        error.details()["imports"],
        json!(["acme:gpu/draw@1.0.0", "wasi:keyvalue/store@0.2.0"])
    );
}
