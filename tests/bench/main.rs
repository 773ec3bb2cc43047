//! Benchmarks. Each figure is taken beside its baseline in one run; `docs/performance.md` has the method.
//!
//! Arguments choose among `call`, `cores`, `neighbours`, `workloads`, `grants`, `memory`, `import`, `durable`, `growth`, `waiting`,
//! `serving`, `scripts`, `languages`, `catalog` and `routing`. With `lexical`, `routing` downloads and runs no embedding model.

mod background;
mod bare;
mod bundles;
mod calls;
mod catalog;
mod durable;
mod embedding;
mod growth;
mod import;
mod languages;
mod routing;
mod scale;
mod scripts;
mod serving;
#[allow(dead_code, reason = "shared with the tests, which use all of it")]
#[path = "../e2e/support/mod.rs"]
#[allow(unused_imports)]
mod support;
mod workloads;

/// As in the binary. The baselines in this process use it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() {
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| chosen.is_empty() || chosen.iter().any(|choice| choice == name);
    // First, or it would reuse what the others have freed.
    if wanted("memory") {
        scale::memory().await;
    }
    if wanted("call") {
        calls::against_bare().await;
    }
    if wanted("cores") {
        calls::on_more_cores().await;
    }
    if wanted("neighbours") {
        calls::beside_neighbours().await;
    }
    if wanted("workloads") {
        workloads::compare().await;
    }
    if wanted("grants") {
        scale::grants().await;
    }
    if wanted("import") {
        import::scaling().await;
    }
    if wanted("durable") {
        durable::compare().await;
    }
    if wanted("growth") {
        growth::compare().await;
    }
    if wanted("waiting") {
        background::waiting().await;
    }
    if wanted("serving") {
        serving::mcp().await;
        serving::http().await;
        serving::start_up().await;
    }
    if wanted("scripts") {
        scripts::compare().await;
    }
    if wanted("languages") {
        languages::compare().await;
    }
    if wanted("catalog") {
        catalog::scaling().await;
    }
    if wanted("routing") {
        let with_embeddings = !chosen.contains(&"lexical".into());
        if with_embeddings {
            embedding::compare().await;
        }
        bundles::accuracy(with_embeddings).await;
        routing::accuracy(with_embeddings).await;
    }
}
