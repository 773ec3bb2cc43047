//! Rules for an agent team, as code: unlike rules in a prompt, these do not drift.

use skillhost_sdk::prelude::*;

const MAX_ROLES: usize = 4;
const SMALL_MINUTES: u32 = 15;

#[derive(Deserialize, JsonSchema)]
struct Sheet {
    task: Size,
    roles: Vec<Role>,
}

#[derive(Deserialize, JsonSchema)]
struct Size {
    /// How many files it changes.
    files: u32,
    /// About how long it takes.
    minutes: u32,
    /// How many checks prove it.
    checks: u32,
}

#[derive(Deserialize, JsonSchema)]
struct Role {
    /// `orchestrator`, `executor`, `verifier`, or any other.
    role: String,
    model: String,
    /// What the model costs.
    tier: Tier,
    #[serde(default)]
    read_only: bool,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Tier {
    Low,
    Middle,
    Top,
}

#[derive(Serialize, JsonSchema)]
struct Findings {
    valid: bool,
    violations: Vec<Violation>,
}

#[derive(Serialize, JsonSchema)]
struct Violation {
    rule: &'static str,
    message: String,
}

fn same(a: &str, b: &str) -> bool {
    a.trim().eq_ignore_ascii_case(b.trim())
}

/// Check an assignment sheet, and list each rule that it breaks.
#[tool(idempotency = "safe")]
fn check(Sheet { task, roles }: Sheet) -> Findings {
    let mut violations = Vec::new();
    let mut require = |holds: bool, rule, message: &str| {
        violations.extend((!holds).then(|| Violation { rule, message: message.into() }));
    };
    let named = |name: &'static str| roles.iter().filter(move |role| same(&role.role, name));
    if task.files <= 1 && task.minutes <= SMALL_MINUTES && task.checks <= 1 {
        require(roles.len() == 1, "small_task", "a small task goes to a single role");
    } else {
        require(
            roles.len() <= MAX_ROLES,
            "too_many_roles",
            &format!("a team has {MAX_ROLES} roles at most"),
        );
        for name in ["orchestrator", "executor", "verifier"] {
            require(
                named(name).next().is_some(),
                "missing_role",
                &format!("the team has no {name}"),
            );
        }
    }
    require(
        named("orchestrator").all(|role| role.tier != Tier::Top),
        "orchestrator_tier",
        "the orchestrator must not be on the most expensive tier",
    );
    let is_apart = named("verifier")
        .all(|verifier| named("executor").all(|executor| !same(&executor.model, &verifier.model)));
    require(is_apart, "verifier_model", "the verifier must be on another model than the executor");
    require(
        named("verifier").all(|role| role.read_only),
        "verifier_writes",
        "the verifier must be read-only",
    );
    Findings { valid: violations.is_empty(), violations }
}
