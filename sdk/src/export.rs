//! The component's exports, which dispatch to the functions marked `#[tool]` and `#[workflow]`.
#![allow(unsafe_code, reason = "`export!` expands to the component ABI's entry points")]

use crate::__private::{Tool, Workflow};
use crate::bindings::exports::skillhost::skill::{describe, tool, workflow};
use crate::bindings::{self, system, types::Failure};
use crate::{Error, Result};

struct Skill;

bindings::export!(Skill with_types_in bindings);

fn enter(work: impl FnOnce() -> Result<String>) -> Result<String, Failure> {
    std::panic::set_hook(Box::new(|panic| system::abort(&panic.to_string())));
    work().map_err(|Error { code, message, retryable }| Failure { code, message, retryable })
}

impl tool::Guest for Skill {
    fn call(name: String, input: String) -> Result<String, Failure> {
        enter(|| match inventory::iter::<Tool>().find(|tool| tool.name == name) {
            Some(tool) => (tool.run)(&input),
            None => Err(Error::new("unknown_tool", format!("no function is the tool `{name}`"))),
        })
    }
}

impl workflow::Guest for Skill {
    fn step(name: String, turn: String) -> Result<String, Failure> {
        enter(|| match inventory::iter::<Workflow>().next() {
            Some(workflow) => (workflow.step)(&name, &turn),
            None => Err(Error::new("unknown_step", "no `impl` is marked #[workflow]")),
        })
    }
}

impl describe::Guest for Skill {
    fn tools() -> String {
        let tools = inventory::iter::<Tool>().map(|tool| {
            let (input_schema, output_schema) = (tool.schemas)();
            serde_json::json!({
                "name": tool.name,
                "description": tool.description,
                "input_schema": input_schema,
                "output_schema": output_schema,
                "idempotency": tool.idempotency,
                "approval": tool.approval,
                "hidden": tool.hidden,
            })
        });
        serde_json::Value::from_iter(tools).to_string()
    }

    fn workflow() -> String {
        assert!(inventory::iter::<Workflow>().count() <= 1, "a skill has one workflow at most");
        let workflow = inventory::iter::<Workflow>().next().map(|workflow| {
            let (input_schema, output_schema) = (workflow.schemas)();
            serde_json::json!({"input_schema": input_schema, "output_schema": output_schema})
        });
        serde_json::json!(workflow).to_string()
    }
}
