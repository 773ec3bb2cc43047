//! The wasmtime engine, and the shape of the largest component that it takes.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use super::{MAX_NESTING, MAX_PROCESSES};
use crate::config::Settings;
use crate::types::{KIB, MIB, OrInternal, Result};

pub(super) const MAX_INSTANCES: u32 = 100;
pub(super) const MAX_MEMORIES: u32 = 8;
pub(super) const MAX_TABLES: u32 = 16;
pub(super) const MAX_TABLE_ELEMENTS: usize = 100_000;

/// The settings that compiled code depends on, which the compiling process must share.
///
/// Fuel alone meters guests: epochs on top would slow them by a further fifth.
pub(super) fn config() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).max_wasm_stack(512 * KIB).wasm_backtrace_max_frames(None);
    config
}

/// Whether a trap has a backtrace as a detail. Only a skill's author may see one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Backtraces {
    Shown,
    Hidden,
}

pub(super) fn serving(settings: &Settings, backtraces: Backtraces) -> Result<Engine> {
    let mut config = config();
    config.wasm_backtrace_max_frames(
        std::num::NonZero::new(64).filter(|_| backtraces == Backtraces::Shown),
    );
    let slots = settings.concurrency.calls * (1 + MAX_NESTING);
    let mut pool = PoolingAllocationConfig::new();
    // An interpreter takes one memory, so those of the slots are enough for the processes too.
    let instances = slots + settings.concurrency.calls * MAX_PROCESSES;
    pool.total_component_instances(instances)
        .total_stacks(instances)
        .total_core_instances(slots * MAX_INSTANCES)
        .total_memories(slots * MAX_MEMORIES)
        .total_tables(slots * MAX_TABLES)
        .max_core_instances_per_component(MAX_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        // Wiping a few dirty pages is much cheaper than giving them back and faulting them in again.
        .linear_memory_keep_resident(2 * MIB)
        .table_keep_resident(64 * KIB)
        .pagemap_scan(Enabled::Auto);
    Engine::new(config.clone().allocation_strategy(pool))
        .or_else(|error| {
            tracing::warn!(
                "no address space for the instance pool, so calls will be slower: {error:#}"
            );
            Engine::new(&config)
        })
        .or_internal("starting wasmtime")
}
