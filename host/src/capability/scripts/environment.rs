//! What the first process of a run starts with.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::capability::Invocation;
use crate::capability::filesystem::disk::{HOME, TEMPORARY, WORKSPACE};
use crate::catalog::Access;
use crate::types::Digest;

/// The variables by which instructions name their own folder.
const OWN_FOLDER: [&str; 8] = [
    "SKILL_DIR",
    "SKILL_ROOT",
    "SKILL_PATH",
    "SKILL_BASE_DIR",
    "CLAUDE_SKILL_DIR",
    "CLAUDE_PLUGIN_ROOT",
    "baseDir",
    "skillDir",
];

/// What a script has in a secret's place. It needs no escaping in a URL or a header, and none is the start of another.
pub(in crate::capability) fn placeholder(name: &str) -> String {
    format!("skillhost-placeholder-{:.16}", Digest::of(name.as_bytes()).hex())
}

/// Of the keys that a failed command names, those that it could not have. The script knows only that a variable is not set.
pub(super) fn warn_of_missing_keys(call: &Invocation, access: &Access, said: &str) {
    let is_set = |name: &str| access.variable_secrets(&call.release).any(|it| it.name == name);
    for name in call.manifest().variable_secrets().filter(|name| !is_set(name)) {
        let variable = name.to_uppercase();
        if said.contains(&variable) {
            call.warn(format!(
                "{variable} is not set: the secret {name} needs a value for this caller, and a grant of secret:{name}"
            ));
        }
    }
}

/// As `process.spawn` takes it.
pub(super) fn start(call: &Invocation, access: &Access, command: &str) -> String {
    let fixed = [
        ("HOME", HOME),
        ("TMPDIR", TEMPORARY),
        ("PATH", "/usr/bin:/bin"),
        ("USER", "user"),
        ("SHELL", "/bin/bash"),
        ("LANG", "C.UTF-8"),
    ];
    let mut env = BTreeMap::from([("CODEX_HOME".to_owned(), format!("{HOME}/.codex"))]);
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let config = call
        .config
        .iter()
        .filter_map(Value::as_object)
        .flatten()
        .filter(|(name, value)| is_name(name) && !value.is_null());
    for (name, value) in config {
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\0', ""));
        env.entry(name.to_uppercase()).or_insert(text.clone());
        env.insert(name.clone(), text);
    }
    env.extend(
        access
            .variable_secrets(&call.release)
            .map(|secret| (secret.name.to_uppercase(), placeholder(&secret.name))),
    );
    let own = OWN_FOLDER.map(|name| (name, WORKSPACE));
    env.extend(fixed.into_iter().chain(own).map(|(name, value)| (name.into(), value.into())));
    json!({"args": [command.replace("\r\n", "\n")], "env": env, "cwd": WORKSPACE}).to_string()
}
