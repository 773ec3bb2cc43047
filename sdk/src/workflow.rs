//! Workflows: typed state, and named steps that each say what comes next.
//!
//! ```
//! use skillhost_sdk::prelude::*;
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Order {
//!     size: String,
//! }
//!
//! #[workflow]
//! impl Order {
//!     fn start(&mut self) -> Result<Next<String>> {
//!         choose("Which size?", ["small", "large"], Self::size)
//!     }
//!
//!     fn size(&mut self, size: String) -> Result<Next<String>> {
//!         self.size = size;
//!         ask("How many?", Self::count)
//!     }
//!
//!     fn count(&mut self, count: u32) -> Result<Next<String>> {
//!         done(format!("{count} {} pizzas", self.size))
//!     }
//! }
//! ```
//!
//! The host stores the state between steps. Name the next step as `Self::name`, never by a closure.

use std::marker::PhantomData;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Result;

/// What follows a step, in a workflow whose output is an `O`.
#[derive(Debug)]
#[must_use]
pub struct Next<O>(pub(crate) Value, PhantomData<O>);

/// A method's own type is named after it, which lets the compiler check each step's name and argument.
fn lead_to<Step, O>(mut outcome: Value) -> Result<Next<O>> {
    outcome["step"] = json!(std::any::type_name::<Step>().rsplit("::").next());
    Ok(Next(outcome, PhantomData))
}

/// Goes on to a step, once this one is stored.
pub fn goto<S, O, Step: Fn(&mut S) -> Result<Next<O>>>(_then: Step) -> Result<Next<O>> {
    lead_to::<Step, O>(json!({"type": "goto"}))
}

/// Asks the user. The host accepts only an answer that fits the next step's argument.
pub fn ask<S, A: JsonSchema, O, Step: Fn(&mut S, A) -> Result<Next<O>>>(
    text: impl Into<String>,
    _then: Step,
) -> Result<Next<O>> {
    let schema = crate::__private::input_schema::<A>();
    lead_to::<Step, O>(json!({"type": "ask", "text": text.into(), "schema": schema}))
}

/// Asks the user for one or more files, which the next step has as its [attachments](crate::attachments).
pub fn ask_for_file<S, O, Step: Fn(&mut S) -> Result<Next<O>>>(
    text: impl Into<String>,
    _then: Step,
) -> Result<Next<O>> {
    lead_to::<Step, O>(json!({"type": "ask", "text": text.into(), "file": true}))
}

/// Asks the user to pick one of `choices`.
pub fn choose<S, O, Step: Fn(&mut S, String) -> Result<Next<O>>>(
    text: impl Into<String>,
    choices: impl IntoIterator<Item = impl Into<String>>,
    _then: Step,
) -> Result<Next<O>> {
    let choices: Vec<String> = choices.into_iter().map(Into::into).collect();
    lead_to::<Step, O>(json!({"type": "ask", "text": text.into(), "choices": choices}))
}

/// Goes on to a step after `span`. Meanwhile the session costs nothing.
pub fn sleep<S, O, Step: Fn(&mut S) -> Result<Next<O>>>(
    span: Duration,
    _then: Step,
) -> Result<Next<O>> {
    lead_to::<Step, O>(json!({"type": "sleep", "ms": u64::try_from(span.as_millis())?}))
}

/// Ends a workflow that has no contract.
pub fn done<O: Serialize>(output: O) -> Result<Next<O>> {
    Ok(Next(json!({"type": "done", "output": serde_json::to_value(output)?}), PhantomData))
}

/// Claims that the contract is met. The host asks the verifier, and if the claim does not pass goes
/// to the step `if_rejected` with the reasons.
pub fn claim<S, O: Serialize, Step: Fn(&mut S, Vec<String>) -> Result<Next<O>>>(
    output: O,
    evidence: impl IntoIterator<Item = Evidence>,
    _if_rejected: Step,
) -> Result<Next<O>> {
    let mut outcome = done(output)?.0;
    outcome["evidence"] = json!(evidence.into_iter().collect::<Vec<_>>());
    lead_to::<Step, O>(outcome)
}

/// What is known about one criterion of a contract.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Evidence {
    /// The criterion's id.
    pub criterion: String,
    /// `observed`, `inferred` or `unknown`. Only the first counts.
    pub kind: String,
    /// The name of the artifact that shows it.
    pub artifact: Option<String>,
    /// That artifact's digest.
    pub digest: Option<String>,
    /// A remark.
    pub note: Option<String>,
}

impl Evidence {
    /// The artifact of this name, with the digest that [`put`](crate::artifacts::put) returned, shows it.
    pub fn observed(criterion: &str, artifact: &str, digest: &str) -> Self {
        let (artifact, digest) = (Some(artifact.into()), Some(digest.into()));
        Self { criterion: criterion.into(), kind: "observed".into(), artifact, digest, note: None }
    }

    /// It is believed, and nothing shows it.
    pub fn inferred(criterion: &str, note: &str) -> Self {
        let (artifact, digest, note) = (None, None, Some(note.into()));
        Self { criterion: criterion.into(), kind: "inferred".into(), artifact, digest, note }
    }

    /// It could not be found out.
    pub fn unknown(criterion: &str, note: &str) -> Self {
        Self { kind: "unknown".into(), ..Self::inferred(criterion, note) }
    }
}
