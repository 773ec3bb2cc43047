//! The host's own tools: finding skills, running workflows, and a task's worker side.
//!
//! None approves, consents, amends or decides.

use base64::prelude::*;
use rmcp::model::Tool;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use skillhost::select::{Offer, TurnTool};
use skillhost::{Attachment, Evidence, Idempotency, NewSession, Reply, Result, Session};

use super::content::Given;
use super::tools::Extras;
use super::{Mode, Skills, typed};
use crate::arguments::named_attachment;
use crate::invalid;

/// The input of the library's `find_skills`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Find {
    query: String,
}

/// Store a file, and get the handle by which call_tool and the workflow tools take it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    /// The file's name.
    name: String,
    content: String,
    /// Whether the content is in base64.
    #[serde(default)]
    base64: bool,
}

/// The input of the library's `call_tool`, which here reaches these tools too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CallTool {
    /// The tool's name.
    name: String,
    /// What its input schema asks for.
    #[serde(default)]
    arguments: Map<String, Value>,
    #[serde(default)]
    files: Vec<String>,
}

/// Start a skill's workflow. If the result has `ask`, put that to the user and pass their answer to reply_workflow.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// The skill's id.
    skill: String,
    #[serde(default)]
    input: Map<String, Value>,
    /// The handles of files for it.
    #[serde(default)]
    files: Vec<String>,
}

/// Pass the user's answer to a workflow's question. With no answer, see how the session stands.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// The session's id.
    session: String,
    /// What the user said, or JSON text.
    #[schemars(with = "Option<String>")]
    answer: Option<Value>,
    /// The handles of files, if it asks for one.
    #[serde(default)]
    files: Vec<String>,
}

/// Show a task: its contract, stage, artifacts, and the reasons for a rejection.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Show {
    /// The task's id.
    task: String,
}

/// Attach a file to a task, in place of any of that name. Returns its digest, which evidence must name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Attach {
    /// The task's id.
    task: String,
    /// The file's name.
    name: String,
    content: String,
    /// Whether the content is in base64.
    #[serde(default)]
    base64: bool,
}

/// Claim that a task is done. A verifier decides: it is done only if the result's stage is `completed`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ClaimTask {
    /// The task's id.
    task: String,
    /// For each criterion, an `observed` item with an artifact's name and digest.
    evidence: Vec<Evidence>,
}

/// Skills' tools all have `__` in their names, or start with `_`.
pub fn is_own(name: &str) -> bool {
    !name.contains("__") && !name.starts_with('_')
}

fn schema_for<T: JsonSchema>() -> schemars::Schema {
    let settings = schemars::generate::SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

#[derive(PartialEq)]
enum Effect {
    None,
    Changes,
}

fn describe<T: JsonSchema>(name: &str, effect: Effect, more: &str) -> Value {
    let mut schema = schema_for::<T>();
    let description = schema.remove("description").unwrap_or_default();
    schema.remove("title");
    json!({"name": name, "description": format!("{}{more}", description.as_str().unwrap_or_default()), "inputSchema": TurnTool::portable(schema.as_value()), "annotations": {"readOnlyHint": effect == Effect::None}})
}

/// As JSON, so that one skill's words cannot pose as another's.
pub fn workflow_card(Offer { manifest, .. }: &Offer) -> Option<Value> {
    let schema = TurnTool::portable(&manifest.workflow.as_ref()?.input_schema);
    Some(json!({"skill": manifest.id, "description": manifest.description, "input_schema": schema}))
}

fn workflow_tools(cards: Vec<Value>) -> Vec<Value> {
    if cards.is_empty() {
        return cards;
    }
    vec![
        describe::<Start>(
            "start_workflow",
            Effect::Changes,
            &format!(" The workflows: {}", json!(cards)),
        ),
        describe::<Answer>("reply_workflow", Effect::Changes, ""),
    ]
}

pub fn list(mode: Mode, workflows: Vec<Value>) -> Vec<Tool> {
    let builtin =
        TurnTool::builtin().iter().filter(|tool| mode == Mode::Search || tool.name == "call_tool");
    let builtin = builtin.map(|TurnTool { name, description, input_schema, idempotency, .. }| {
        json!({"name": name, "description": description, "inputSchema": input_schema, "annotations": {"readOnlyHint": *idempotency == Idempotency::Safe}})
    });
    let tools = match mode {
        Mode::Search => Vec::new(),
        Mode::All => [
            workflow_tools(workflows),
            vec![
                describe::<Show>("task_show", Effect::None, ""),
                describe::<Attach>("task_attach", Effect::Changes, ""),
                describe::<ClaimTask>("task_claim", Effect::Changes, ""),
            ],
        ]
        .concat(),
    };
    builtin
        .chain([describe::<Upload>("upload_file", Effect::Changes, "")])
        .chain(tools)
        .map(typed)
        .collect()
}

/// The memory that arguments take, which is held until their call has ended.
type Held = Option<Box<dyn Send + Sync>>;

/// Reads arguments as the model meant them.
async fn read<T: DeserializeOwned + JsonSchema>(input: Value, held: &mut Held) -> Result<T> {
    let (input, share) = TurnTool::as_meant(schema_for::<T>().into(), input).await?;
    *held = Some(Box::new(share));
    serde_json::from_value(input).map_err(|error| invalid(error.to_string()))
}

fn file(name: &str, content: String, is_base64: bool) -> Result<Attachment> {
    let decode = || {
        BASE64_STANDARD
            .decode(content.split_whitespace().collect::<String>())
            .map_err(|error| invalid(format!("the content is not base64: {error}")))
    };
    named_attachment(name, None, if is_base64 { decode()? } else { content.into() })
}

impl Skills {
    pub(super) async fn call_own(
        &self,
        name: &str,
        input: Value,
        mut extras: Extras,
    ) -> Result<Given> {
        let (host, caller, work) = (&self.host, &*self.caller, self.user().work());
        let held = &mut Held::None;
        let output = match name {
            "find_skills" => self.find(read::<Find>(input, held).await?.query).await?,
            "load_skill" => return self.call_skill(name, input, extras).await,
            "upload_file" => {
                let Upload { name, content, base64 } = read(input, held).await?;
                json!(host.upload(&file(&name, content, base64)?, caller).await?)
            }
            "call_tool" => {
                let CallTool { name, arguments, files } = read(input, held).await?;
                extras.files = if files.is_empty() { extras.files } else { files };
                return match &*name {
                    "call_tool" => Err(invalid("name the tool to call")),
                    name if is_own(name) => {
                        Box::pin(self.call_own(name, arguments.into(), extras)).await
                    }
                    name => self.call_skill(name, arguments.into(), extras).await,
                };
            }
            "start_workflow" => {
                let Start { skill, input, files } = read(input, held).await?;
                let mut new = NewSession::new(skill.parse()?, input.into(), caller.clone());
                (new.files, new.idempotency_key, new.progress) =
                    ([extras.files, files].concat(), extras.key, extras.progress);
                return host.start(new).await.map(progress);
            }
            "reply_workflow" => {
                return self.go_on(read(input, held).await?, extras).await.map(progress);
            }
            "task_attach" => {
                let Attach { task, name, content, base64 } = read(input, held).await?;
                json!(work.attach(&task, &file(&name, content, base64)?).await?)
            }
            "task_claim" => {
                let ClaimTask { task, evidence } = read(input, held).await?;
                json!(work.claim(&task, evidence).await?)
            }
            "task_show" => json!(work.task(&read::<Show>(input, held).await?.task).await?),
            _ => {
                return Err(skillhost::Error::new(
                    skillhost::ErrorCode::NotFound,
                    "there is no tool of that name",
                )
                .because(skillhost::types::Cause::NoSuchTool(name.into()))
                .with("tool", name));
            }
        };
        Ok(output.into())
    }

    /// A session that waits for an approval or a consent fails with that, so that the person is asked.
    async fn go_on(
        &self,
        Answer { session, answer, files }: Answer,
        extras: Extras,
    ) -> Result<Session> {
        let files = [extras.files, files].concat();
        let before = self.user().work().session(&session).await?;
        let is_held =
            before.status == skillhost::SessionStatus::WaitingUser && before.ask.is_none();
        if answer.is_none() && files.is_empty() && !is_held {
            return Ok(before);
        }
        let mut reply = Reply::new(session, answer.into(), (*self.caller).clone());
        // A held session is tried again, under the same key, once the person has lifted what held it.
        reply.idempotency_key = extras.key.filter(|_| !is_held);
        (reply.files, reply.progress) = (files, extras.progress);
        let after = self.host.reply(reply).await?;
        let liftable = after.problem.clone().filter(|problem| {
            is_held
                && (problem.approval_request().is_some()
                    || problem.code() == skillhost::ErrorCode::SecretRequired
                    || !problem.missing_permissions().is_empty())
        });
        liftable.map_or(Ok(after), Err)
    }

    async fn find(&self, text: String) -> Result<Value> {
        let mut skills = Vec::new();
        for offer in self.host.find_skills(&text, &self.caller).await? {
            let own = offer.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}));
            let tools: Vec<_> =
                own.chain(workflow_tools(workflow_card(&offer).into_iter().collect())).collect();
            skills.push(json!({"skill": offer.manifest.id, "description": offer.manifest.description, "has_instructions": offer.manifest.instructions.is_some(), "tools": tools}));
        }
        Ok(json!({"skills": skills}))
    }
}

fn progress(session: Session) -> Given {
    let Session { id, status, ask, output, failure, problem, wakes_at, task, artifacts, .. } =
        session;
    let [failure, problem] = [failure, problem].map(|error| error.map(crate::remedy::for_mcp));
    let next = (status == skillhost::SessionStatus::WaitingUser && ask.is_none())
        .then_some("Call reply_workflow with no answer, and the user is asked.");
    let mut output = json!({"session": id, "status": status, "ask": ask, "output": output, "failure": failure, "problem": problem, "wakes_at": wakes_at, "task": task, "next": next});
    output
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    Given { artifacts, ..output.into() }
}
