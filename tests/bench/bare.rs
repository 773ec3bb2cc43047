//! The baseline: wasmtime alone, synchronous, with a fresh pooled instance and fuel for each call.

use std::collections::HashMap;

use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, Lower, Resource,
    ResourceType,
};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store, StoreContextMut};

#[derive(ComponentType, Lift, Lower, Debug)]
#[component(record)]
struct Failure {
    code: String,
    message: String,
    retryable: bool,
}

/// Its `kv` is a map that ends with the call.
type Map = HashMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Bare {
    pre: InstancePre<Map>,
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
        Self::link(Component::from_binary(&engine, component)?)
    }

    /// The same guest, with code and a memory image of its own.
    pub fn twin(&self) -> wasmtime::Result<Self> {
        let code = self.pre.component().serialize()?;
        // SAFETY: the code has just come from this engine.
        #[allow(unsafe_code)]
        Self::link(unsafe { Component::deserialize(self.pre.engine(), code) }?)
    }

    fn link(component: Component) -> wasmtime::Result<Self> {
        let mut linker = Linker::new(component.engine());
        let mut kv = linker.instance("skillhost:skill/kv@0.1.0")?;
        kv.resource("store", ResourceType::host::<()>(), |_, _| Ok(()))?;
        kv.func_wrap("open", |_, ()| Ok((Ok::<_, Failure>(Resource::<()>::new_own(0)),)))?;
        kv.func_wrap(
            "[method]store.get",
            |store: StoreContextMut<Map>, (_, key): (Resource<()>, String)| {
                Ok((Ok::<_, Failure>(store.data().get(&key).cloned()),))
            },
        )?;
        kv.func_wrap(
            "[method]store.set",
            |mut store: StoreContextMut<Map>, (_, key, value): (Resource<()>, String, Vec<u8>)| {
                store.data_mut().insert(key, value);
                Ok((Ok::<_, Failure>(()),))
            },
        )?;
        linker.allow_shadowing(true).define_unknown_imports_as_traps(&component)?;
        let tool = component.get_export_index(None, "skillhost:skill/tool@0.1.0");
        let call = component.get_export_index(tool.as_ref(), "call").expect("the guest is a skill");
        Ok(Self { pre: linker.instantiate_pre(&component)?, call })
    }

    pub fn call(&self, tool: &str, input: &str) -> String {
        let mut store = Store::new(self.pre.engine(), Map::new());
        store.set_fuel(1_000_000_000).unwrap();
        let instance = self.pre.instantiate(&mut store).unwrap();
        let call = instance
            .get_typed_func::<(&str, &str), (Result<String, Failure>,)>(&mut store, self.call)
            .unwrap();
        call.call(&mut store, (tool, input)).unwrap().0.unwrap()
    }

    /// On a stack of its own, as any host must run a guest that it can suspend.
    pub async fn call_async(&self, tool: &str, input: &str) -> String {
        let mut store = Store::new(self.pre.engine(), Map::new());
        store.set_fuel(1_000_000_000).unwrap();
        store.fuel_async_yield_interval(Some(100_000)).unwrap();
        let instance = self.pre.instantiate_async(&mut store).await.unwrap();
        let call = instance
            .get_typed_func::<(&str, &str), (Result<String, Failure>,)>(&mut store, self.call)
            .unwrap();
        call.call_async(&mut store, (tool, input)).await.unwrap().0.unwrap()
    }
}
