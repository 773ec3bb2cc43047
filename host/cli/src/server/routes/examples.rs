//! The example messages that are added to a skill.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillhost::KeyRole::Admin;
use skillhost::Result;
use skillhost::catalog::Example;

use crate::server::api::{Api, Call, Nothing};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExampleTexts {
    /// Up to 32 messages, of up to 500 characters each.
    texts: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Examples {
    /// All that the skill has now, besides those in its manifest.
    examples: Vec<Example>,
}

async fn examples(call: &Call) -> Result<Examples> {
    Ok(Examples { examples: call.operator()?.examples(&call.skill()?).await? })
}

pub fn add(api: &mut Api) {
    api.route(
        Admin,
        "GET /v1/skills/{publisher}/{name}/examples",
        "List the examples that were added to a skill or drafted for it",
    )
    .json(async |c: Call, _: Nothing| examples(&c).await);
    api.route(
        Admin,
        "POST /v1/skills/{publisher}/{name}/examples",
        "Add messages that a skill is meant for",
    )
    .json(async |c: Call, body: ExampleTexts| {
        c.operator()?.add_examples(&c.skill()?, &body.texts).await?;
        examples(&c).await
    });
    api.route(
        Admin,
        "POST /v1/skills/{publisher}/{name}/examples/remove",
        "Remove added or drafted examples",
    )
    .json(async |c: Call, body: ExampleTexts| {
        c.operator()?.remove_examples(&c.skill()?, &body.texts).await?;
        examples(&c).await
    });
    api.route(
        Admin,
        "POST /v1/skills/{publisher}/{name}/examples/draft",
        "Have the chat model draft examples, in place of its earlier ones",
    )
    .json(async |c: Call, _: Nothing| {
        c.operator()?.draft_examples(&c.skill()?).await?;
        examples(&c).await
    });
}
