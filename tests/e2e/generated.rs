//! Components that nobody wrote: random code from wasm-smith, whole or damaged.

use std::collections::BTreeMap;

use skillhost::{Package, PublishOptions};

use crate::support::*;

const EXPORTS: &str = r#"(module (memory (export "memory") 1)
    (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) unreachable)
    (func (export "skillhost:skill/tool@0.1.0#call") (param i32 i32 i32 i32) (result i32) unreachable))"#;

fn component(seed: u64) -> Option<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let noise: Vec<_> = std::iter::repeat_with(|| random.u8(..)).take(30_000).collect();
    // Mostly what the engine takes, and sometimes proposals that it must refuse.
    let is_exotic = seed.is_multiple_of(8);
    let config = wasm_smith::Config {
        exports: Some(::wat::parse_str(EXPORTS).unwrap()),
        max_imports: 0,
        max_exports: 0,
        min_funcs: 3,
        max_memories: 3,
        max_tables: 3,
        max_memory32_bytes: 1 << 27,
        max_table_elements: 120_000,
        disallow_traps: !seed.is_multiple_of(3),
        gc_enabled: is_exotic,
        exceptions_enabled: is_exotic,
        threads_enabled: is_exotic,
        reference_types_enabled: is_exotic,
        memory64_enabled: is_exotic,
        ..Default::default()
    };
    let module = wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&noise)).ok()?;
    let mut bytes = wat::wrap(module.to_bytes());
    if seed.is_multiple_of(5) {
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
    }
    Some(bytes)
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_components_are_refused_or_run_and_never_fail_the_host() {
    let (world, mut outcomes) = (World::new().await, BTreeMap::<String, u32>::new());
    world.install(&Skill::probe()).await;
    world.unshare_cache();
    for (seed, bytes) in
        (0..if full() { 2000 } else { 60 }).filter_map(|seed| Some((seed, component(seed)?)))
    {
        let (id, folder) = (format!("acme/s{seed}"), tempfile::tempdir().unwrap());
        Skill::prebuilt(&id, bytes).table("[limits]\nfuel = 5_000_000").write_to(folder.path());
        let attempt = async {
            let mut package = Package::from_folder(folder.path())?;
            package.sign(&world.key);
            world.operator.publish(package, &PublishOptions::approved()).await?;
            world.host.call(Call::new(parse(&id), json!({}), ann())).await
        };
        let error = attempt.await.err();
        assert!(
            !matches!(error.as_ref().map(Error::code), Some(Internal | Busy)),
            "seed {seed}: {error:?}"
        );
        *outcomes
            .entry(error.map_or("ok".into(), |error| error.code().to_string()))
            .or_default() += 1;
        assert_eq!(world.step(json!(["echo", seed])).await.unwrap(), seed);
    }
    println!("{outcomes:?}");
    assert!(
        outcomes.contains_key("trap") && outcomes.contains_key("invalid_package"),
        "{outcomes:?}"
    );
    eventually("all places are free", async || world.host.free_slots() == 64).await;
}
