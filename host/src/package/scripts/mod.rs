//! What a manifest says of a skill's scripts: the tool that runs them, and what they need.

mod obstacles;
mod runtime;
mod scan;
mod wheel;

pub use obstacles::{Need, Obstacle};
pub use runtime::Runtime;
pub(crate) use runtime::{JAVASCRIPT, LIBRARY, PYTHON, pack, unpack, unpack_library};
pub(crate) use scan::is_scanned;
use serde_json::json;
pub use wheel::Wheel;
pub(crate) use wheel::wheel_part;

use super::{Files, Kind, Limits, Manifest, SKILL_FILE, Tool};
use crate::types::{Permission, Role};

/// The name of the tool that a skill gets by declaring `scripts`.
pub(crate) const RUN_TOOL: &str = "run";

impl Limits {
    /// The defaults of a skill that declares `scripts`. An interpreter needs some thousand times what a compiled tool does.
    pub(super) fn for_scripts() -> Self {
        Self { fuel: 500_000_000_000, timeout_ms: 60_000, memory_mb: 512, ..Self::default() }
    }
}

impl Manifest {
    /// Whether it has the tool `run`, by declaring `scripts`.
    pub fn has_scripts(&self) -> bool {
        self.declares(&Permission::Scripts)
    }

    pub(crate) fn runs_scripts(&self, tool: &str) -> bool {
        tool == RUN_TOOL && self.has_scripts()
    }

    /// The secrets that scripts read from a variable. Each value names its own origin, so none is in `secrets`.
    pub fn variable_secrets(&self) -> impl Iterator<Item = &str> {
        self.optional_permissions.iter().filter_map(|permission| match permission {
            Permission::Secret(name) if !self.secrets.contains_key(name) => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether it is as `import` writes one, which says nothing of what the bundle needs.
    pub(crate) fn is_bundle(&self) -> bool {
        self.instructions.as_deref() == Some(SKILL_FILE)
            && (self.kind, self.role) == (Kind::Prompt, Role::Primary)
            && self.component.is_none()
            && self.declared().next().is_none()
            && self.limits == Limits::default()
    }

    /// Adds the tool `run` if the skill has scripts, which a bundle does. What a bundle asks for is worked out here, and not
    /// written into its package, so that its digest depends on its files alone.
    pub(crate) fn take_scripts(&mut self, files: &Files) {
        if self.is_bundle() {
            self.optional_permissions = scan::permissions(files);
            self.limits = Limits::for_scripts();
        }
        if self.has_scripts() {
            self.cannot_run = obstacles::find(files);
            self.tools.push(run_tool());
            self.tools.sort_by(|a, b| a.name.cmp(&b.name));
        }
    }
}

fn run_tool() -> Tool {
    let text = || json!({"type": "string"});
    Tool {
        name: RUN_TOOL.into(),
        description: "Runs a bash command line in the skill's sandbox.".into(),
        input_schema: json!({
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The command line, as the instructions write it."}},
            "required": ["command"],
            "additionalProperties": false,
        }),
        output_schema: Some(json!({
            "type": "object",
            "properties": {"exit_code": {"type": "integer"}, "stdout": text(), "stderr": text()},
            "required": ["exit_code", "stdout", "stderr"],
        })),
        idempotency: Default::default(),
        approval: Default::default(),
        hidden: false,
        function: None,
    }
}

/// What a model is told of `run`. It is not stored, since it changes with the host.
pub(crate) fn describe_run(wheels: &[Wheel]) -> String {
    let added: String = wheels.iter().take(30).map(|wheel| format!(", {}", wheel.name)).collect();
    format!(
        "Runs a bash command line in a sandbox. It starts in a folder with the skill's files and the user's attachments. \
        Files written there go to the user and last for the conversation. Files in $HOME last too, and are not sent. /tmp lasts for one command. \
        Commands: python3, uv run, node, bun, tsx, curl, jq, awk, sed, grep, find, zip, tar and the usual coreutils. \
        Python has its standard library, requests, httpx, yaml, dotenv, click, typer, rich, bs4, dateutil, defusedxml, \
        feedparser, jinja2, markdown, pypdf, openpyxl, xlsxwriter{added}. \
        Node has fetch, its main modules, axios, commander, dotenv, yaml, zod. \
        Nothing can be installed, and nothing native runs (no numpy, pandas, PIL, lxml, git, ffmpeg, LibreOffice). \
        HTTP reaches only granted origins."
    )
}
