//! `skillhost:skill/host-tools`.

use std::sync::Arc;

use serde_json::Value;
use wasmtime::component::Resource;

use super::invocation::Invocation;
use super::quota::Quota;
use super::{Capabilities, Reply, bindings};
use crate::types::{Caller, Error, MIB, Permission, Result, SkillId, text};

const QUOTA: Quota = Quota { name: "host-tools", operations: 100, bytes: 16 * MIB };

/// A skill's call of a [`HostTool`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HostToolCall {
    /// The skill that calls.
    pub skill: SkillId,
    /// On whose behalf.
    pub caller: Caller,
    /// It comes from the skill: check it.
    pub input: Value,
    /// The same for all that a step or a job does, however often it is tried, and under one idempotency key.
    pub effect_key: String,
}

impl HostToolCall {
    /// For testing a tool, with an empty `effect_key`.
    pub fn new(skill: SkillId, caller: Caller, input: Value) -> Self {
        Self { skill, caller, input, effect_key: String::new() }
    }
}

/// A function of the embedding server, which skills granted `tool:NAME` may call.
///
/// Any `async fn(HostToolCall) -> Result<Value>` is one.
#[async_trait::async_trait]
pub trait HostTool: Send + Sync + 'static {
    /// The future is dropped if the call ends first.
    /// Report failures with [`Error::failure`](crate::Error::failure); the skill reads the message.
    async fn call(&self, call: HostToolCall) -> Result<Value>;
}

#[async_trait::async_trait]
impl<F, R> HostTool for F
where
    F: Fn(HostToolCall) -> R + Send + Sync + 'static,
    R: Future<Output = Result<Value>> + Send,
{
    async fn call(&self, call: HostToolCall) -> Result<Value> {
        self(call).await
    }
}

#[derive(Clone)]
pub struct Function {
    permission: Permission,
    tool: Arc<dyn HostTool>,
}

impl Function {
    async fn open(call: Arc<Invocation>, name: String) -> Result<Self> {
        let permission = format!("tool:{}", text::clip(&name, 100)).parse()?;
        let tool = call.authorize(&permission).await?.host_tools.get(&name).cloned();
        Ok(Self {
            permission,
            tool: tool.ok_or_else(|| {
                err!(NotFound, "this host has registered no function named {name}")
            })?,
        })
    }

    async fn call(self, call: Arc<Invocation>, input: String) -> Result<String> {
        QUOTA.operation(&call.authorize(&self.permission).await?, &call, input.len())?;
        let (input, _share) = call.parse_argument(input).await?;
        call.begin_effect("call the server's functions")?;
        let (skill, caller) = (call.manifest().id.clone(), (*call.caller).clone());
        let output = self
            .tool
            .call(HostToolCall { skill, caller, input, effect_key: call.effect_key() })
            .await?
            .to_string();
        QUOTA.bytes(&call, output.len()).map_err(Error::after_sending)?;
        Ok(output)
    }
}

impl bindings::host_tools::Host for Capabilities {
    async fn open(&mut self, name: String) -> Reply<Resource<Function>> {
        self.open_handle(|call| Function::open(call, name)).await
    }
}

impl bindings::host_tools::HostFunction for Capabilities {
    async fn call(&mut self, function: Resource<Function>, input: String) -> Reply<String> {
        let function = self.handles.get(&function)?.clone();
        let entry = self
            .entry(("tool", &function.permission, &input))?
            .named(|| function.permission.to_string());
        self.answer(entry, self.call.outside_change(), |call| function.call(call, input)).await
    }

    async fn drop(&mut self, function: Resource<Function>) -> wasmtime::Result<()> {
        self.close(function)
    }
}
