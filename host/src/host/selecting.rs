//! Choosing skills and planning.

use serde_json::Value;

use super::Host;
use crate::{Call, Caller, Plan, PlanPrompt, Query, Result, Selection, Turn};

impl Host {
    /// Picks the skills for a message, or none, and says why. A pick is recorded as a run.
    ///
    /// A refusal of a skill is part of the answer; this fails only for a malformed caller or a
    /// failing database.
    pub async fn select(&self, query: &Query) -> Result<Selection> {
        self.selector.select(query).await
    }

    /// [`select`](Self::select), with the instructions and tools to give a model.
    ///
    /// Fails with `too_large` if the guards' instructions alone exceed the token budget.
    pub async fn turn(&self, query: &Query) -> Result<Turn> {
        self.selector.turn(query).await
    }

    /// The call that a model means by a [`TurnTool`](crate::TurnTool)'s name. Add a key or an approval
    /// if need be, and pass it to [`call`](Self::call). Fails with `not_found`.
    pub async fn named_call(&self, name: &str, input: Value, caller: Caller) -> Result<Call> {
        self.selector.named_call(name, input, caller).await
    }

    /// Breaks a task into steps, with the host's model if it has one that works.
    ///
    /// Fails with `invalid_input` for an empty task, and `too_large` for one of over 4,000 characters.
    pub async fn plan(&self, task: &str, caller: &Caller) -> Result<Plan> {
        self.selector.plan(task, caller).await
    }

    /// The prompt that [`plan`](Self::plan) would send, for a server that calls its own model.
    pub async fn plan_prompt(&self, task: &str, caller: &Caller) -> Result<PlanPrompt> {
        self.selector.plan_prompt(task, caller).await
    }

    /// Reads a model's reply to [`plan_prompt`](Self::plan_prompt) as [`plan`](Self::plan) would.
    pub async fn parse_plan(&self, task: &str, reply: &str, caller: &Caller) -> Result<Plan> {
        self.selector.parse_plan(task, reply, caller).await
    }
}
