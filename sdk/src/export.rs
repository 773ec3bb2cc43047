//! The component's exports, which dispatch to the functions marked `#[tool]`.
#![allow(unsafe_code, reason = "`export!` expands to the component ABI's entry points")]

use crate::__private::Tool;
use crate::Error;
use crate::bindings::exports::skillhost::skill::{describe, tool};
use crate::bindings::{self, system, types::Failure};

struct Skill;

bindings::export!(Skill with_types_in bindings);

impl tool::Guest for Skill {
    fn call(name: String, input: String) -> Result<String, Failure> {
        std::panic::set_hook(Box::new(|panic| system::abort(&panic.to_string())));
        inventory::iter::<Tool>()
            .find(|tool| tool.name == name)
            .ok_or_else(|| Error::new("unknown_tool", format!("no function is the tool `{name}`")))
            .and_then(|tool| (tool.run)(&input))
            .map_err(|Error { code, message, retryable }| Failure { code, message, retryable })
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
            })
        });
        serde_json::Value::from_iter(tools).to_string()
    }
}
