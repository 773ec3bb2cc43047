//! Skills' tools: how they are listed, and what a call of one returns.

use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, Tool};
use serde_json::{Value, json};
use skillhost::select::{Offer, TurnTool};
use skillhost::types::Cause;
use skillhost::{Call, Error, Idempotency, Permission, ProgressListener, Result};

use super::asking::Asked;
use super::content::{self, Given};
use super::progress::Reports;
use super::{Answer, Context, Skills, own_tools, protocol_error, typed};

/// A client that retries can pass its own key in `_meta` under this name.
const KEY_META: &str = "skillhost/idempotencyKey";

/// And the handles of files for the tool, as a list.
const FILES_META: &str = "skillhost/files";

/// What a call has beside its arguments.
#[derive(Clone)]
pub struct Extras {
    pub key: Option<String>,
    pub files: Vec<String>,
    pub progress: Option<ProgressListener>,
}

/// The hints come from the permissions, which the host enforces, and not from the author's word.
pub fn list(offer: &Offer) -> Vec<Tool> {
    let declared = || offer.manifest.declared();
    // An admin can grant it origins that it does not declare.
    let is_plain = offer.manifest.is_plain_component();
    let read_only = !is_plain
        && declared()
            .all(|permission| matches!(permission, Permission::FilesRead | Permission::Model));
    let open_world = is_plain
        || declared().any(|permission| {
            permission.opens_network()
                || matches!(
                    permission,
                    Permission::Scripts | Permission::Tool(_) | Permission::Skill(..)
                )
        });
    offer.tools.iter().map(move |tool| {
        typed(json!({
            "name": tool.name,
            "title": format!("{}: {}", offer.manifest.name, tool.tool),
            "description": description(offer, tool),
            "inputSchema": tool.input_schema,
            "outputSchema": tool.output_schema.clone().and_then(as_object),
            "annotations": {"readOnlyHint": read_only, "destructiveHint": !read_only, "idempotentHint": read_only || tool.idempotency == Idempotency::Safe, "openWorldHint": open_world},
        }))
    }).collect()
}

/// A turn gives a model the skill's instructions beside `run`. Here it has only the tool's description.
fn description(Offer { manifest, .. }: &Offer, tool: &TurnTool) -> String {
    match &manifest.instructions {
        Some(file) if manifest.has_scripts() && tool.tool == "run" => format!(
            "{}\n\nRead this skill's instructions first, with the command `cat {}`. {}",
            manifest.description,
            skillhost::input::shell_word(file),
            tool.description
        ),
        _ => tool.description.clone(),
    }
}

/// Older revisions know only objects as structured content, so any other output goes under `result`.
/// A schema that allows both has no one form, and is left out.
fn as_object(schema: Value) -> Option<Value> {
    let types = match schema.get("type")? {
        Value::Array(types) => types.clone(),
        only => vec![only.clone()],
    };
    if types.contains(&json!("object")) {
        return Some(schema).filter(|schema| schema["type"] == "object");
    }
    Some(json!({"type": "object", "required": ["result"], "properties": {"result": schema}}))
}

fn success(Given { output, artifacts, warnings }: Given, context: &Context) -> CallToolResult {
    let mut result = CallToolResult::structured(if output.is_object() {
        output
    } else {
        json!({"result": output})
    });
    let knows_links =
        context.protocol_version().is_some_and(|version| version.as_str() >= "2025-06-18");
    result.content.extend(artifacts.iter().map(|artifact| {
        let uri = content::artifact_uri(artifact);
        let about = format!("Other tools take it by the handle {:?}", artifact.handle);
        typed(match knows_links {
            true => json!({"type": "resource_link", "uri": uri, "name": artifact.name, "description": about, "mimeType": artifact.media_type}),
            false => json!({"type": "text", "text": format!("{about}. The file {:?} is the resource {uri}", artifact.name)}),
        })
    }));
    let note = |warning| typed(json!({"type": "text", "text": format!("Warning: {warning}")}));
    result.content.extend(warnings.iter().map(note));
    result
}

/// In the text alone: clients hold structured content to the tool's output schema.
fn failure(error: Error) -> CallToolResult {
    CallToolResult::error(vec![typed(
        json!({"type": "text", "text": json!({"error": crate::remedy::for_mcp(error)}).to_string()}),
    )])
}

impl Skills {
    /// Tries the call, and again each time that the person has given what it lacked.
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Answer<CallToolResponse> {
        let (input, mut answers) = (
            Value::Object(request.arguments.unwrap_or_default()),
            request.input_responses.unwrap_or_default(),
        );
        let key = context.meta.get(KEY_META).and_then(Value::as_str).map(String::from);
        let files = context
            .meta
            .get(FILES_META)
            .map_or(Ok(Vec::new()), |files| serde_json::from_value(files.clone()));
        let files = files.map_err(|_| {
            protocol_error(crate::invalid(format!("`{FILES_META}` must be a list of handles")))
        })?;
        let mut reports = Reports::new(context);
        let extras = Extras { key, files, progress: reports.listener() };
        loop {
            let refusal = match reports
                .during(self.attempt(&request.name, input.clone(), extras.clone()))
                .await
            {
                Ok(given) => return Ok(success(given, context).into()),
                Err(refusal) if is_unknown_tool(&refusal) => return Err(protocol_error(refusal)),
                Err(refusal) => refusal,
            };
            match Box::pin(self.ask(refusal, &mut answers, context)).await {
                Ok(Asked::Given) => {}
                Ok(Asked::Pending(question)) => return Ok(question.into()),
                Err(refusal) => return Ok(failure(refusal).into()),
            }
        }
    }

    async fn attempt(&self, name: &str, input: Value, extras: Extras) -> Result<Given> {
        match own_tools::is_own(name) {
            true => Box::pin(self.call_own(name, input, extras)).await,
            false => {
                self.call_skill(name, input, extras).await.map_err(|error| match error.code() {
                    skillhost::ErrorCode::NotFound => {
                        error.because(Cause::NoSuchTool(name.into())).with("tool", name)
                    }
                    _ => error.with("tool", name),
                })
            }
        }
    }

    pub(super) async fn call_skill(
        &self,
        name: &str,
        input: Value,
        extras: Extras,
    ) -> Result<Given> {
        let mut call = self
            .host
            .named_call(name, input, (*self.caller).clone())
            .await?
            .approval(Call::ANY_APPROVAL);
        (call.is_unique, call.idempotency_key) = (true, extras.key);
        (call.files, call.progress) = (extras.files, extras.progress);
        match self.host.call(call).await {
            Ok(result) => Ok(Given {
                output: result.output,
                artifacts: result.artifacts,
                warnings: result.warnings,
            }),
            Err(refusal) => Err(Box::pin(self.unless_unknown(name, refusal)).await),
        }
    }

    /// Consent is checked before the tool's name, and must not be asked for a tool that is not there.
    async fn unless_unknown(&self, name: &str, refusal: Error) -> Error {
        let offer = async {
            self.host
                .offer(
                    &self
                        .host
                        .named_call(name, Value::Null, (*self.caller).clone())
                        .await
                        .ok()?
                        .skill,
                    &self.caller,
                )
                .await
                .ok()
        };
        if refusal.missing_permissions().is_empty()
            || offer.await.is_none_or(|offer| offer.tools.iter().any(|tool| tool.name == name))
        {
            return refusal;
        }
        Error::new(skillhost::ErrorCode::NotFound, "there is no tool of that name")
    }
}

fn is_unknown_tool(error: &Error) -> bool {
    matches!(error.cause(), Some(Cause::NoSuchTool(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_output_that_is_no_object_is_wrapped() {
        let list = json!({"type": "array", "items": {}});
        assert_eq!(as_object(list.clone()).unwrap()["properties"]["result"], list);
        assert_eq!(as_object(json!({"type": "object"})), Some(json!({"type": "object"})));
        for either in [json!(true), json!({}), json!({"type": ["object", "null"]})] {
            assert_eq!(as_object(either), None);
        }
    }
}
