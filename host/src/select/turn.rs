//! All that a chat server needs for one message.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Selector;
use super::names::tool_name;
use super::request::{Query, Selection, Suggestion};
use super::waiting::Waiting;
use crate::capability::Artifact;
use crate::catalog::{Resolved, RuntimeStatus};
use crate::package::{Approval, Idempotency, Manifest, Wheel, Workflow, describe_run};
use crate::schema::{as_meant, portable_input, portable_output};
use crate::sessions::Session;
use crate::types::{Caller, Permission, Result, Role, SkillId, text, words};

const MAX_LISTED: usize = 40;
const CUT: &str = "\n[The rest was cut to fit.]";

/// The skills for a message, ready for a model.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Turn {
    /// What was chosen, and why.
    pub selection: Selection,
    /// For the system prompt: the primary's instructions, then those of the secondary skills and the modifiers, then the guards'.
    /// Empty if none has any.
    pub instructions: String,
    /// The skills whose instructions were cut or left out to fit the budget. Never a guard.
    pub shortened: Vec<SkillId>,
    /// The tools of all those but the guards. If there are skills to find or files to read, the [host's own](TurnTool::builtin) come last.
    pub tools: Vec<TurnTool>,
    /// The files that came with the message.
    pub files: Vec<Artifact>,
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

/// A line for the start of a skill's instructions, where no cut reaches it. As JSON, since a path may hold any character.
fn list_of_files(manifest: &Manifest) -> String {
    let paths = manifest
        .references
        .iter()
        .map(|it| &it.path)
        .filter(|path| Some(*path) != manifest.instructions.as_ref());
    let mut paths: Vec<_> = paths.collect();
    if paths.is_empty() || manifest.role == Role::Guard {
        return String::new();
    }
    paths.sort_by_key(|path| path.matches('/').count());
    let more = paths.split_off(paths.len().min(MAX_LISTED)).len();
    let more = if more > 0 { format!(", and {more} more that it lists") } else { String::new() };
    format!("The tool load_skill reads this skill's files: {}{more}\n\n", serde_json::json!(paths))
}

fn portable_workflow(workflow: &Workflow) -> Workflow {
    Workflow {
        input_schema: portable_input(&workflow.input_schema, 1),
        output_schema: workflow.output_schema.as_ref().map(|schema| portable_output(schema, 1)),
        ..workflow.clone()
    }
}

impl Selector {
    pub async fn turn(
        &self,
        query: &Query,
        files: Vec<Artifact>,
        waiting: Option<&Waiting>,
    ) -> Result<Turn> {
        let mut chosen = self.choose(query, waiting).await?;
        chosen.lapses.first().cloned().map_or(Ok(()), Err)?;
        let workers = || chosen.primary.iter().chain(&chosen.secondary).chain(&chosen.modifiers);
        let mut parts = Vec::new();
        for resolved in workers().chain(&chosen.guards) {
            let text = self.contents.instructions(&resolved.release).await?;
            let text = if text.trim().is_empty() {
                text
            } else {
                list_of_files(&resolved.release.manifest) + &text
            };
            parts.extend((!text.trim().is_empty()).then_some((resolved, text)));
        }
        let budget = query.token_budget.unwrap_or(self.settings.selection.instruction_tokens);
        let (instructions, shortened) =
            self.fence(&parts, budget as usize, chosen.primary.as_ref(), &query.caller)?;

        let RuntimeStatus { installed, wheels, .. } = &self.runtimes.current().await?.status;
        let has_files = workers().any(|resolved| !resolved.release.manifest.references.is_empty());
        let tools = workers()
            .flat_map(|resolved| TurnTool::all_of(&resolved.release.manifest, wheels))
            .chain(TurnTool::builtin().iter().filter(|_| chosen.has_more || has_files).cloned())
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
            let newer = primary.skill.release(&upgrade.version)?;
            consent.extend(self.suggestion(newer, &refusal, &query.caller).await?);
        }
        let starter = chosen.primary.as_ref().filter(|_| chosen.selection.session.is_none());
        Ok(Turn {
            workflow: starter
                .and_then(|primary| primary.release.manifest.workflow.as_ref())
                .map(portable_workflow),
            session: None,
            tools,
            files,
            selection: chosen.selection,
            instructions,
            shortened,
            consent,
        })
    }

    /// Joins the parts within `budget`. Guards go in whole, then as much of the primary as fits, then
    /// each of the others that fits whole.
    fn fence(
        &self,
        parts: &[(&Resolved, String)],
        budget: usize,
        primary: Option<&Resolved>,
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
                if start.is_empty() || primary.is_none_or(|it| it.skill.id != resolved.skill.id) {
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
