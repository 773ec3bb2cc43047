//! A host tool that holds calls in flight until the test lets them go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use skillhost::{HostTool, Result};
use tokio::sync::Semaphore;

use super::{World, eventually};

#[derive(Clone)]
pub struct Gate {
    arrivals: Arc<AtomicUsize>,
    passes: Arc<Semaphore>,
}

impl Gate {
    /// A world with a closed gate behind `tool:gate`. The tool returns how many calls came before.
    pub async fn world(config: &str) -> (World, Self) {
        let gate = Self { arrivals: Arc::default(), passes: Arc::new(Semaphore::new(0)) };
        (World::with(config, |builder| builder.tool("gate", gate.clone())).await, gate)
    }

    pub fn arrivals(&self) -> usize {
        self.arrivals.load(Ordering::SeqCst)
    }

    pub async fn reached_by(&self, calls: usize) {
        eventually("calls reach the gate", async || self.arrivals() >= calls).await;
    }

    pub fn open(&self) {
        self.passes.close();
    }

    /// Runs `call` until it is at the gate, does `meanwhile`, and lets it go on.
    pub async fn interrupt<T>(
        &self,
        call: impl Future<Output = T>,
        meanwhile: impl Future<Output = ()>,
    ) -> T {
        let next = self.arrivals() + 1;
        let interrupt = async {
            self.reached_by(next).await;
            meanwhile.await;
            self.passes.add_permits(1);
        };
        tokio::join!(call, interrupt).0
    }
}

#[skillhost::async_trait]
impl HostTool for Gate {
    async fn call(&self, _: skillhost::HostToolCall) -> Result<Value> {
        let before = self.arrivals.fetch_add(1, Ordering::SeqCst);
        if let Ok(pass) = self.passes.acquire().await {
            pass.forget();
        }
        Ok(json!(before))
    }
}
