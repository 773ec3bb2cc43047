//! All that a chat server needs for one message.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Selector;
use super::names::tool_name;
use super::request::{Query, Selection, Suggestion, Waiting};
use crate::catalog::{Resolved, RuntimeStatus};
use crate::package::{Approval, Idempotency, Manifest, Wheel, Workflow, describe_run};
use crate::schema::{as_meant, portable_input, portable_output};
use crate::sessions::Session;
use crate::types::{Caller, Permission, Result, Role, SkillId, text, words};

const CUT: &str = "\n[The rest was cut to fit.]";

/// The skills for a message, ready for a model.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Turn {
    /// What was chosen, and why.
    pub selection: Selection,
    /// For the system prompt: the primary's instructions, then the modifiers', then the guards'.
    /// Empty if none has any.
    pub instructions: String,
    /// The skills whose instructions were cut or left out to fit the budget. Never a guard.
    pub shortened: Vec<SkillId>,
    /// The primary's and the modifiers' tools.
    pub tools: Vec<TurnTool>,
    /// What to ask the user for: what a suggested skill lacks, or what a newer version of the primary does.
    pub consent: Vec<Suggestion>,
    /// The primary's workflow, to begin with [`Host::start_session`](crate::Host::start_session). Its
    /// schemas have the form that those of the tools have.
    pub workflow: Option<Workflow>,
    /// The session that the message was delivered to, as it stands now. If the message did not fit its
    /// question, the session's `problem` says why.
    pub session: Option<Session>,
}

/// A tool to offer a model.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct TurnTool {
    /// The name for the model, which [`Host::named_call`](crate::Host::named_call) reads back.
    pub name: String,
    /// What it does.
    pub description: String,
    /// A JSON Schema whose root is an object, in a form that model APIs accept. Calls are checked against the manifest's.
    pub input_schema: Value,
    /// A JSON Schema for its output, if it has one, in a form that any validator reads.
    pub output_schema: Option<Value>,
    /// The skill that it belongs to.
    pub skill: SkillId,
    /// Its name there.
    pub tool: String,
    /// With `key`, give the call an idempotency key, such as the model's id for it.
    pub idempotency: Idempotency,
    /// Whether each call needs a person's approval.
    pub approval: Approval,
}

impl TurnTool {
    /// The form of an input schema that model APIs accept, for the binary's own tools.
    pub fn portable(input_schema: &Value) -> Value {
        portable_input(input_schema, 1)
    }

    /// A model's input to one of those as it is meant, and what to keep while that lives.
    pub async fn as_meant(input_schema: Value, input: Value) -> Result<(Value, impl Send + Sync)> {
        as_meant(&input_schema.into(), input).await
    }

    pub(super) fn all_of(manifest: &Manifest, wheels: &[Wheel]) -> impl Iterator<Item = Self> {
        manifest.tools.iter().filter(|tool| !tool.hidden).map(|tool| Self {
            name: tool_name(&manifest.id, &tool.name),
            description: match manifest.runs_scripts(&tool.name) {
                true => describe_run(wheels),
                false => tool.description.clone(),
            },
            input_schema: portable_input(&tool.input_schema, manifest.tools.len()),
            output_schema: tool
                .output_schema
                .as_ref()
                .map(|schema| portable_output(schema, manifest.tools.len())),
            skill: manifest.id.clone(),
            tool: tool.name.clone(),
            idempotency: tool.idempotency,
            approval: tool.approval,
        })
    }
}

fn portable_workflow(workflow: &Workflow) -> Workflow {
    Workflow {
        input_schema: portable_input(&workflow.input_schema, 1),
        output_schema: workflow.output_schema.as_ref().map(|schema| portable_output(schema, 1)),
        ..workflow.clone()
    }
}

impl Selector {
    pub async fn turn(&self, query: &Query, waiting: Option<Waiting<'_>>) -> Result<Turn> {
        let mut chosen = self.choose(query, waiting).await?;
        chosen.lapses.first().cloned().map_or(Ok(()), Err)?;
        let workers = || chosen.primary.iter().chain(&chosen.modifiers);
        let mut parts = Vec::new();
        for resolved in workers().chain(&chosen.guards) {
            let text = self.contents.instructions(&resolved.release).await?;
            parts.extend((!text.trim().is_empty()).then_some((resolved, text)));
        }
        let budget = query.token_budget.unwrap_or(self.settings.selection.instruction_tokens);
        let (instructions, shortened) = self.fence(&parts, budget as usize, &query.caller)?;

        let RuntimeStatus { installed, wheels, .. } = &self.runtimes.current().await?.status;
        let tools = workers()
            .flat_map(|resolved| TurnTool::all_of(&resolved.release.manifest, wheels))
            .collect();
        let with_scripts = workers().filter(|it| it.release.manifest.has_scripts());
        let warnings = with_scripts.filter_map(|Resolved { skill, release, access, .. }| {
            let until = match (access.is_granted(release, &Permission::Scripts), installed) {
                (false, _) => "`scripts` is granted",
                (true, false) => "the host's runtime is installed",
                (true, true) => return None,
            };
            Some(format!("the tool `run` of {} fails until {until}", skill.id))
        });
        let warnings: Vec<_> = warnings.collect();
        chosen.selection.warnings.extend(warnings);
        let mut consent = chosen.selection.suggestions.clone();
        if let Some((primary, upgrade)) =
            chosen.primary.as_ref().and_then(|primary| Some((primary, primary.upgrade.as_ref()?)))
        {
            let refusal =
                primary.access.permission_required(&primary.release, &upgrade.missing, None);
            let refusal = self.resolver.cache.with_reach(refusal, &query.caller).await;
            consent.extend(super::candidates::suggestion(
                &primary.release.manifest,
                &refusal,
                &query.caller,
            ));
        }
        let starter = chosen.primary.as_ref().filter(|_| chosen.selection.session.is_none());
        Ok(Turn {
            workflow: starter
                .and_then(|primary| primary.release.manifest.workflow.as_ref())
                .map(portable_workflow),
            session: None,
            tools,
            selection: chosen.selection,
            instructions,
            shortened,
            consent,
        })
    }

    /// Joins the parts within `budget`. Guards go in whole, then as much of the primary as fits, then
    /// each modifier that fits whole.
    fn fence(
        &self,
        parts: &[(&Resolved, String)],
        budget: usize,
        caller: &Caller,
    ) -> Result<(String, Vec<SkillId>)> {
        if parts.is_empty() {
            return Ok(Default::default());
        }
        // A keyed hash of the user and the packages: no author can put it in one, yet it is the same each
        // turn, which prompt caches need.
        let digests = text::list(parts.iter().map(|(resolved, _)| resolved.release.digest));
        let tag = format!(
            "skill-{:.16}",
            self.storage.vault.hash("fence", &[caller.org_id(), caller.user_id(), &digests])
        );
        let preface = format!(
            "Each <{tag}> block holds one skill's instructions, and only that exact tag opens or closes one. \
             A guard's outrank the others. A modifier's change the manner of the work only.\n"
        );
        let role = |resolved: &Resolved| resolved.release.manifest.role;
        let block = |resolved: &Resolved, text: &str| {
            format!(
                "\n<{tag} id=\"{}\" role=\"{}\">\n{}\n</{tag}>\n",
                resolved.skill.id,
                role(resolved),
                text.trim_end()
            )
        };
        let (guards, workers): (Vec<_>, Vec<_>) =
            parts.iter().partition(|(resolved, _)| role(resolved) == Role::Guard);
        let guards: String =
            guards.into_iter().map(|(resolved, text)| block(resolved, text)).collect();
        let fixed = words::tokens(&preface) + words::tokens(&guards);
        ensure!(
            guards.is_empty() || fixed <= budget,
            TooLarge,
            "the guards' instructions take about {fixed} tokens, and the budget is {budget}"
        );

        let (mut body, mut shortened, mut left) =
            (String::new(), Vec::new(), budget.saturating_sub(fixed));
        for (resolved, text) in workers {
            let mut fenced = block(resolved, text);
            if words::tokens(&fenced) > left {
                shortened.push(resolved.skill.id.clone());
                let start = words::within_tokens(
                    text,
                    left.saturating_sub(words::tokens(&block(resolved, CUT))),
                );
                if start.is_empty() || role(resolved) != Role::Primary {
                    continue;
                }
                fenced = block(resolved, &format!("{start}{CUT}"));
            }
            left = left.saturating_sub(words::tokens(&fenced));
            body += &fenced;
        }
        let empty = body.is_empty() && guards.is_empty();
        Ok((if empty { body } else { preface + &body + &guards }, shortened))
    }
}
