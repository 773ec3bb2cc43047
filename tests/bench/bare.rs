//! The baseline: wasmtime alone, synchronous, with a fresh pooled instance and fuel for each call.

use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker,
};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};

#[derive(ComponentType, Lift, Debug)]
#[component(record)]
#[allow(dead_code, reason = "it is only ever printed")]
struct Failure {
    code: String,
    message: String,
    retryable: bool,
}

#[derive(Clone)]
pub struct Bare {
    pre: InstancePre<()>,
    call: ComponentExportIndex,
}

impl Bare {
    pub fn new(component: &[u8]) -> wasmtime::Result<Self> {
        // The host's own tuning of the pool.
        let mut pool = PoolingAllocationConfig::new();
        pool.linear_memory_keep_resident(2 << 20)
            .table_keep_resident(64 << 10)
            .pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().consume_fuel(true).allocation_strategy(pool))?;
        let component = Component::from_binary(&engine, component)?;
        let mut linker = Linker::new(&engine);
        linker.define_unknown_imports_as_traps(&component)?;
        let tool = component.get_export_index(None, "skillhost:skill/tool@0.1.0");
        let call = component.get_export_index(tool.as_ref(), "call").expect("the guest is a skill");
        Ok(Self { pre: linker.instantiate_pre(&component)?, call })
    }

    pub fn call(&self, tool: &str, input: &str) -> String {
        let mut store = Store::new(self.pre.engine(), ());
        store.set_fuel(1_000_000_000).unwrap();
        let instance = self.pre.instantiate(&mut store).unwrap();
        let call = instance
            .get_typed_func::<(&str, &str), (Result<String, Failure>,)>(&mut store, self.call)
            .unwrap();
        call.call(&mut store, (tool, input)).unwrap().0.unwrap()
    }
}
