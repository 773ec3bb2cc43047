//! The compiling process and its cache.

use skillhost::{Compiler, PublishOptions};

use crate::support::*;

async fn world_with_own_cache() -> (World, std::path::PathBuf) {
    let world = World::new().await;
    world.unshare_cache();
    world.publish(&Skill::prebuilt("acme/tool", wat::running(""))).await;
    let cached = files_under(&world.home().join("cache")).pop().unwrap();
    (world, cached)
}

fn compiles(world: &World) -> bool {
    let text = world.cli().with("SKILLHOST_LOG", "skillhost=info").text("call acme/tool");
    assert!(text.starts_with("{}"), "{text}");
    text.contains("compiling")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_call_compiles_nothing() {
    let (world, cached) = world_with_own_cache().await;
    assert!(!compiles(&world));
    std::fs::remove_file(cached).unwrap();
    assert!(compiles(&world));
    assert!(!compiles(&world));

    let without_compiler = world
        .second_host()
        .compiler(Compiler::Process("/no/such/program".into()))
        .open()
        .await
        .unwrap();
    without_compiler.call(Call::new(parse("acme/tool"), json!({}), ann())).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn damaged_compiled_code_is_never_run() {
    let (world, cached) = world_with_own_cache().await;
    let mut code = std::fs::read(&cached).unwrap();
    let middle = code.len() / 2;
    code[middle] ^= 1;
    for damaged in [&code[..], &code[..10]] {
        write(&cached, damaged);
        assert!(compiles(&world));
    }
    assert!(!compiles(&world));
}

#[tokio::test]
async fn the_compiler_is_stopped_at_its_limits() {
    let heavy = Skill::prebuilt(
        "acme/heavy",
        wat::running(
            &"(if (local.get 0) (then (local.set $n (i32.load $memory (local.get $n)))))"
                .repeat(60_000),
        ),
    );
    for (config, code, words) in [
        ("compiler.timeout_ms = 20", Timeout, "compiler.timeout_ms"),
        ("compiler.memory_mb = 40", OutOfMemory, "compiler.memory_mb"),
    ] {
        let world = World::with(config, |builder| builder).await;
        refused(
            world.operator.publish(heavy.signed(&world.key), &PublishOptions::approved()).await,
            code,
            words,
        );
        assert!(world.operator.list().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn an_embedder_without_the_binary_is_told_so_and_can_compile_in_process() {
    let world =
        World::with("", |builder| builder.compiler(Compiler::Process("/no/such/program".into())))
            .await;
    world.unshare_cache();
    let package = Skill::prebuilt("acme/tool", wat::running("")).signed(&world.key);
    refused(
        world.operator.publish(package.clone(), &PublishOptions::approved()).await,
        Internal,
        "cannot start the compiler",
    );

    let host = world.second_host().compiler(Compiler::InProcess).open().await.unwrap();
    host.operator("root").publish(package, &PublishOptions::approved()).await.unwrap();
    assert_eq!(
        host.call(Call::new(parse("acme/tool"), json!({}), ann())).await.unwrap().output,
        json!({})
    );
}

#[tokio::test]
async fn a_compile_outlasts_the_caller_who_gave_up_on_it() {
    let (world, cached) = world_with_own_cache().await;
    std::fs::remove_file(&cached).unwrap();
    let cold = world.second_host().open().await.unwrap();
    let call = || cold.call(Call::new(parse("acme/tool"), json!({}), ann()));
    // Each try gets a few milliseconds, which is less than starting the compiler takes.
    eventually("a call gets through", async || {
        tokio::time::timeout(std::time::Duration::from_millis(2), call()).await.is_ok()
    })
    .await;
    assert!(cached.exists());
}
