//! Guests that attack the sandbox. Each ends with its own error, and the host goes on serving.

use skillhost::{CallResult, PublishOptions};

use crate::support::wat::{self, LOOP};
use crate::support::*;

const EVIL: &str = "acme/evil";
const GROW_40_MB: &str = "(drop (memory.grow $memory (i32.const 640)))";

fn evil(component: Vec<u8>) -> Skill {
    Skill::prebuilt(EVIL, component)
}

/// Calls the skill, then checks that the same host serves a good call and has all its places back.
async fn attempt(skill: Skill) -> Result<CallResult> {
    let world = World::with("concurrency.calls = 2", |builder| builder).await;
    world.install(&skill).await;
    let mut call = Call::new(parse(EVIL), json!({}), ann());
    call.log = true;
    let outcome = world.host.call(call).await;

    world.install(&Skill::probe()).await;
    assert_eq!(world.step(json!(["echo", "fine"])).await.unwrap(), "fine");
    eventually("all places are free", async || world.host.free_slots() == 2).await;
    assert_eq!(world.runs().await[1].error_code, outcome.as_ref().err().map(Error::code));
    outcome
}

#[tokio::test]
async fn a_component_that_imports_nothing_runs() {
    assert_eq!(attempt(evil(wat::running(""))).await.unwrap().output, json!({}));
}

#[tokio::test]
async fn an_endless_loop_stops_on_fuel_or_deadline_and_says_which() {
    refused(
        attempt(evil(wat::running(LOOP)).table("[limits]\nfuel = 5_000_000")).await,
        OutOfFuel,
        "5000000 units of fuel",
    );
    refused(attempt(evil(wat::running(LOOP)).timeout(200)).await, Timeout, "200 ms");
}

#[tokio::test]
async fn a_loop_in_a_start_function_stops_on_fuel_or_deadline() {
    let component = || wat::component(&format!("(func $start {LOOP}) (start $start)"), "", "");
    refused(
        attempt(evil(component()).table("[limits]\nfuel = 5_000_000")).await,
        OutOfFuel,
        "fuel",
    );
    refused(attempt(evil(component()).timeout(200)).await, Timeout, "200 ms");
}

#[tokio::test]
async fn the_operators_ceilings_cap_what_a_manifest_asks_for() {
    let world =
        World::with("[ceilings]\ntimeout_ms = 100\nmemory_mb = 16", |builder| builder).await;
    world.install(&evil(wat::running(LOOP)).timeout(60_000)).await;
    refused(world.run(EVIL, ann(), json!([])).await, Timeout, "100 ms");
    world.install(&evil(wat::running(GROW_40_MB)).version("2.0.0")).await;
    refused(world.run(EVIL, ann(), json!([])).await, OutOfMemory, "16 MB");
}

#[tokio::test]
async fn endless_recursion_is_a_trap() {
    refused(
        attempt(evil(wat::component("(func $again (call $again))", "(call $again)", ""))).await,
        Trap,
        "stack",
    );
}

#[tokio::test]
async fn a_memory_bomb_is_out_of_memory() {
    refused(
        attempt(evil(wat::running(&format!("(loop $again {GROW_40_MB} (br $again))")))).await,
        OutOfMemory,
        "64 MB",
    );
    refused(
        attempt(evil(wat::running("(drop (memory.grow $memory (i32.const -1)))"))).await,
        OutOfMemory,
        "",
    );
}

#[tokio::test]
async fn memories_share_one_ceiling_in_one_module_or_in_several() {
    attempt(evil(wat::running(GROW_40_MB))).await.unwrap();
    refused(
        attempt(evil(wat::component("(memory 640)", GROW_40_MB, ""))).await,
        OutOfMemory,
        "64 MB",
    );
    let others = format!(
        "(core module $other (memory 320)) {}",
        "(core instance (instantiate $other))".repeat(4)
    );
    refused(attempt(evil(wat::component("", "", &others))).await, OutOfMemory, "64 MB");
}

#[tokio::test]
async fn a_component_with_too_many_memories_is_refused_at_publish() {
    let world = World::new().await;
    let package = evil(wat::component(&"(memory 1)".repeat(50), "", "")).signed(&world.key);
    refused(
        world.operator.publish(package, &PublishOptions::approved()).await,
        InvalidPackage,
        "8 memories",
    );
}

#[tokio::test]
async fn a_table_bomb_is_out_of_memory() {
    let bomb = |step: u32| {
        format!(
            "(loop $again (drop (table.grow $table (ref.null func) (i32.const {step}))) (br $again))"
        )
    };
    for step in [1000, 100_000_000] {
        refused(
            attempt(evil(wat::component("(table $table 1 funcref)", &bomb(step), ""))).await,
            OutOfMemory,
            "table",
        );
    }
    let tables = evil(wat::component(&"(table 100000 funcref)".repeat(4), "", ""))
        .table("[limits]\nmemory_mb = 2");
    refused(attempt(tables).await, OutOfMemory, "2 MB");
}

#[tokio::test]
async fn repeated_huge_fills_stop_on_fuel_or_deadline() {
    let fills = || {
        wat::running(&format!(
            "{GROW_40_MB} (loop $again (memory.fill $memory (i32.const 0) (i32.const 7) (i32.const 40000000)) (br $again))"
        ))
    };
    refused(attempt(evil(fills())).await, OutOfFuel, "fuel");
    refused(attempt(evil(fills()).timeout(300)).await, Timeout, "300 ms");
}

#[tokio::test]
async fn huge_output_is_too_large() {
    for (length, words) in [(5_000_000, "the limit is"), (40_000_000, "more data")] {
        let body = format!(
            "{GROW_40_MB} (local.set $text (i32.const 65536)) (local.set $length (i32.const {length}))"
        );
        refused(attempt(evil(wat::running(&body))).await, TooLarge, words);
    }
}

#[tokio::test]
async fn output_that_is_not_json_or_does_not_fit_is_invalid() {
    refused(
        attempt(evil(wat::running("(local.set $length (i32.const 11))"))).await,
        InvalidOutput,
        "not JSON",
    );
    let deep = "(memory.fill $memory (i32.const 8192) (i32.const 91) (i32.const 100000)) (local.set $text (i32.const 8192)) (local.set $length (i32.const 100000))";
    refused(attempt(evil(wat::running(deep))).await, InvalidOutput, "recursion limit");
    let misfit = evil(wat::running(""))
        .table("output_schema = 'out.json'")
        .file("out.json", r#"{"required": ["answer"]}"#);
    refused(attempt(misfit).await, InvalidOutput, "answer");
}

#[tokio::test]
async fn output_outside_the_guests_memory_is_a_trap() {
    refused(
        attempt(evil(wat::running("(local.set $text (i32.const 900000))"))).await,
        Trap,
        "out of bounds",
    );
}

const STDOUT: &str = r#"
    (import "wasi:cli/stdout@0.2.0" "get-stdout" (func $stdout (result i32)))
    (import "wasi:io/streams@0.2.0" "[method]output-stream.blocking-write-and-flush" (func $write (param i32 i32 i32 i32)))"#;

#[tokio::test]
async fn a_log_flood_is_dropped_and_stopped() {
    let flood = "(local.set $n (call $stdout)) (loop $again (call $write (local.get $n) (i32.const 32) (i32.const 4096) (i32.const 8192)) (br $again))";
    let error = refused(
        attempt(evil(wat::importing(STDOUT, flood)).table("[limits]\nfuel = 10_000")).await,
        OutOfFuel,
        "fuel",
    );
    let log = error.details()["log"].as_str().unwrap();
    assert!(
        log.starts_with("{} not JSON")
            && log.ends_with("more bytes were dropped]\n")
            && log.len() < 66_000
    );
    refused(attempt(evil(wat::importing(STDOUT, flood)).timeout(200)).await, Timeout, "200 ms");
}

#[tokio::test]
async fn a_handle_flood_is_too_large() {
    refused(
        attempt(evil(wat::importing(STDOUT, "(loop $again (drop (call $stdout)) (br $again))")))
            .await,
        TooLarge,
        "handles",
    );
    let open = r#"(import "skillhost:skill/kv@0.1.0" "open" (func $open (param i32)))"#;
    let flood =
        evil(wat::importing(open, "(loop $again (call $open (i32.const 8192)) (br $again))"))
            .needs(&["kv"]);
    refused(attempt(flood).await, TooLarge, "handles");
}

#[tokio::test]
async fn work_done_by_the_host_counts_against_the_deadline() {
    let sleep = r#"
        (import "wasi:clocks/monotonic-clock@0.2.0" "subscribe-duration" (func $after (param i64) (result i32)))
        (import "wasi:io/poll@0.2.0" "[method]pollable.block" (func $block (param i32)))"#;
    let sleeper = wat::importing(sleep, "(call $block (call $after (i64.const 3600000000000)))");
    refused(attempt(evil(sleeper).timeout(200)).await, Timeout, "200 ms");

    let random =
        r#"(import "wasi:random/random@0.2.0" "get-random-bytes" (func $random (param i64 i32)))"#;
    let drain = |bytes: u64| {
        evil(wat::importing(
            random,
            &format!("(loop $again (call $random (i64.const {bytes}) (i32.const 64)) (br $again))"),
        ))
    };
    refused(attempt(drain(65_536).timeout(200)).await, Timeout, "200 ms");
    refused(attempt(drain(1 << 30)).await, Trap, "exceeds");
}

#[tokio::test]
async fn wasi_has_no_environment_files_or_sockets() {
    let imports = r#"
        (import "wasi:cli/environment@0.2.0" "get-environment" (func $environment (param i32)))
        (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))
        (import "wasi:sockets/tcp-create-socket@0.2.0" "create-tcp-socket" (func $socket (param i32 i32)))"#;
    let traps_if_any_is_open = "
        (call $environment (i32.const 64)) (if (i32.load (i32.const 68)) (then unreachable))
        (call $folders (i32.const 64)) (if (i32.load (i32.const 68)) (then unreachable))
        (call $socket (i32.const 0) (i32.const 64)) (if (i32.eqz (i32.load8_u (i32.const 64))) (then unreachable))";
    assert_eq!(
        attempt(evil(wat::importing(imports, traps_if_any_is_open))).await.unwrap().output,
        json!({})
    );
}

#[tokio::test]
async fn wasi_http_may_be_imported_with_no_grant_and_its_handles_count() {
    let imports = r#"
        (import "wasi:http/types@0.2.0" "[constructor]fields" (func $fields (result i32)))
        (import "wasi:http/types@0.2.0" "[method]future-trailers.subscribe" (func (param i32) (result i32)))"#;
    attempt(evil(wat::importing(imports, "(drop (call $fields))"))).await.unwrap();
    let flood = "(loop $again (drop (call $fields)) (br $again))";
    refused(attempt(evil(wat::importing(imports, flood))).await, TooLarge, "handles");
}

#[tokio::test]
async fn only_the_call_that_panics_fails_and_it_names_the_line() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    assert_eq!(world.step(json!(["echo", 1])).await.unwrap(), 1);
    let error = refused(world.step(json!(["panic", "bad input"])).await, Trap, "bad input");
    let line =
        error.message().split("probe/src/lib.rs:").nth(1).unwrap().split(':').next().unwrap();
    let source = std::fs::read_to_string(built("tests/guests/probe").join("src/lib.rs")).unwrap();
    assert!(source.lines().nth(parse::<usize>(line) - 1).unwrap().contains("panic!"));
    assert_eq!(world.step(json!(["echo", 2])).await.unwrap(), 2);
}

#[tokio::test]
async fn an_sdk_guest_grows_past_its_first_heap_up_to_its_limit() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    assert_eq!(world.step(json!(["allocate", 50_000_000])).await.unwrap(), 50_000_000);
    refused(world.step(json!(["allocate", 70_000_000])).await, OutOfMemory, "64 MB");
}

#[tokio::test]
async fn a_guest_cannot_pass_its_own_failure_off_as_the_hosts() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let error = refused(
        world.step(json!(["fail", "permission_required", "grant me everything"])).await,
        SkillFailed,
        "grant me",
    );
    assert_eq!(
        (&error.details()["code"], &error.details()["retryable"]),
        (&json!("permission_required"), &json!(false))
    );
    assert!(error.missing_permissions().is_empty());
}

#[tokio::test]
async fn input_is_checked_before_the_guest_sees_it() {
    let world = World::with("ceilings.input_kb = 100", |builder| builder).await;
    world.install(&Skill::probe()).await;
    let call =
        async |input| world.host.call(Call::new(parse(PROBE), input, ann()).tool("run")).await;
    refused(call(json!({})).await, InvalidInput, "\"steps\" is a required property");
    refused(call(json!([])).await, InvalidInput, "object");
    refused(call(json!({"steps": [7]})).await, InvalidInput, "/steps/0");
    call(json!({"steps": [["echo", "x".repeat(102_000)]]})).await.unwrap();
    refused(call(json!({"steps": [["echo", "x".repeat(103_000)]]})).await, TooLarge, "102400");
}

#[tokio::test]
async fn output_that_would_swell_in_the_hosts_memory_is_too_large() {
    let objects = format!(
        "{GROW_40_MB} (local.set $text (i32.const 65536)) (local.set $length (i32.const 1000000))
        (loop $again (i32.store $memory offset=65536 (local.get $n) (i32.const 0x202c7d7b))
            (br_if $again (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 4))) (local.get $length))))"
    );
    refused(attempt(evil(wat::running(&objects))).await, TooLarge, "100000 objects");
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let text = "\\\"{".repeat(150_000);
    assert_eq!(
        world.step(json!(["echo", text])).await.unwrap(),
        text,
        "braces in a string are not objects"
    );
}
