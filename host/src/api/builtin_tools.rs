//! Running the host's own tools for a model.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Host;
use crate::capability::{Artifact, Attachment};
use crate::catalog::Encoding;
use crate::executor::{Call, CallResult};
use crate::package::Idempotency;
use crate::select::builtin::{self, CallTool, FindSkills, LoadSkill, StartWorkflow, read};
use crate::select::{Offer, TurnTool};
use crate::sessions::{NewSession, Session};
use crate::types::{Caller, OrInternal, Result, RunIds, text};

/// As JSON, so that one skill's words cannot pose as another's.
fn card(Offer { manifest, tools, .. }: &Offer) -> Value {
    let start = manifest.workflow.as_ref().map(|workflow| {
        let mut start = builtin::tool::<StartWorkflow>("start_workflow", Idempotency::Key);
        start.input_schema["properties"]["skill"]["enum"] = json!([manifest.id]);
        start.input_schema["properties"]["input"] = TurnTool::portable(&workflow.input_schema);
        start
    });
    let describe = |tool: &TurnTool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.input_schema});
    let tools: Vec<_> = tools.iter().chain(&start).map(describe).collect();
    json!({"skill": manifest.id, "description": manifest.description, "has_instructions": manifest.instructions.is_some(), "tools": tools})
}

impl Host {
    /// The few skills that suit `text` best, among those that `caller` can use or could with their consent. It is what
    /// the tool `find_skills` answers from, and so has none that is `explicit_only`.
    pub async fn find_skills(&self, text: &str, caller: &Caller) -> Result<Vec<Offer>> {
        self.parts.selector.find(text, caller).await
    }

    /// Boxed with its type, as `call_tool` comes back to [`call`](Self::call).
    pub(super) fn call_builtin(&self, call: Call) -> BoxFuture<'_, Result<CallResult>> {
        Box::pin(self.run_builtin(call))
    }

    async fn run_builtin(&self, mut call: Call) -> Result<CallResult> {
        call.caller.check()?;
        let (input, caller) = (call.input.take(), &call.caller);
        let mut session = None;
        let (output, artifacts) = match call.tool.as_deref().unwrap_or_default() {
            "find_skills" => {
                let offers =
                    self.find_skills(&read::<FindSkills>(input).await?.query, caller).await?;
                (json!({"skills": offers.iter().map(card).collect::<Vec<_>>()}), Vec::new())
            }
            "load_skill" => self.load_for_model(read(input).await?, caller).await?,
            "call_tool" => {
                let CallTool { name, arguments, files } = read(input).await?;
                ensure!(name != "call_tool", InvalidInput, "name the tool to call");
                let Call { skill, tool, input, .. } =
                    self.named_call(&name, arguments.into(), caller.clone()).await?;
                // The model's choice among the message's files, or of others.
                call.files = if files.is_empty() { call.files } else { files };
                return self.call(Call { skill, tool, input, from_model: true, ..call }).await;
            }
            "start_workflow" => {
                ensure!(
                    !call.read_only && call.task.is_none(),
                    Denied,
                    "a call that is read-only or for a task cannot start a workflow"
                );
                let StartWorkflow { skill, input } = read(input).await?;
                for file in &call.attachments {
                    call.files.push(self.upload(file, caller).await?.handle);
                }
                let Call { idempotency_key, files, progress, caller, .. } = call;
                let new = NewSession {
                    idempotency_key,
                    files,
                    progress,
                    ..NewSession::new(skill.parse()?, input.into(), caller)
                };
                let Session { id, status, ask, output, failure, problem, artifacts, .. } =
                    self.start(new).await?;
                session = Some(id.clone());
                let trouble = failure.or(problem).map(|error| error.to_string());
                (
                    json!({"session": id, "status": status, "ask": ask, "output": output, "problem": trouble}),
                    artifacts,
                )
            }
            other => {
                return Err(err!(NotFound, "there is no tool named {:?}", text::clip(other, 80)));
            }
        };
        Ok(CallResult {
            run_id: RunIds::new().next(self.parts.storage.clock.millis()),
            version: env!("CARGO_PKG_VERSION").parse().or_internal("the host's version")?,
            output,
            artifacts,
            session,
            upgrade: None,
            warnings: Vec::new(),
            log: None,
            replayed: false,
        })
    }

    async fn load_for_model(
        &self,
        LoadSkill { skill, path }: LoadSkill,
        caller: &Caller,
    ) -> Result<(Value, Vec<Artifact>)> {
        let content = self.load(&skill.parse()?, path.as_deref(), caller).await?;
        if content.encoding == Encoding::Text {
            return Ok((json!(content), Vec::new()));
        }
        let name = content.path.rsplit('/').next().unwrap_or_default().trim_start_matches('.');
        let media_type =
            mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream");
        let file =
            self.upload(&Attachment::new(name, media_type, content.bytes())?, caller).await?;
        Ok((json!({"version": content.version, "path": content.path, "file": file}), vec![file]))
    }
}
