//! A review and its findings, as text.

use serde_json::Value;
use skillhost::catalog::Review;
use skillhost::package::{Finding, Severity};

use super::views::standing;
use crate::output::{escape, or_blank, section};

fn finding(Finding { severity, file, line, reason, excerpt, .. }: &Finding) -> [String; 3] {
    let place = format!("{file}{}", or_blank(line.map(|line| format!(":{line}"))));
    [
        if *severity == Severity::Serious { "SERIOUS" } else { "note" }.into(),
        place,
        format!("{reason}: {excerpt}"),
    ]
}

/// The lines for the findings that keep a version from being approved.
pub fn held(findings: &[Finding]) -> String {
    findings.iter().map(|it| format!("  {}\n", escape(finding(it).join(" ")))).collect()
}

pub fn review(review: &Review) -> String {
    let version = &review.version;
    let against = review
        .against
        .as_ref()
        .map_or("with no approved version to compare".into(), |other| format!("against {other}"));
    let mut text =
        format!("{}@{} ({}), {against}\n", version.id, version.version, standing(version));
    text.extend(
        version
            .source
            .as_ref()
            .map(|source| format!("From {}\n", escape(super::sources::describe(source)))),
    );
    text += &section("findings", [""; 3], review.findings.iter().map(finding));
    // Nothing is cut short: a reviewer must see all that a model will.
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    for changes in review.changes.chunk_by(|a, b| a.section == b.section) {
        text += &format!("\n{}\n", changes[0].section);
        for change in changes {
            let line = match (change.before.as_ref().map(plain), change.after.as_ref().map(plain)) {
                (Some(_), Some(_)) if change.section == "files" => format!("~ {}", change.name),
                (Some(before), Some(after)) => format!("~ {}: {before} → {after}", change.name),
                (before, after) => {
                    let sign = if before.is_some() { '-' } else { '+' };
                    let value = before
                        .or(after)
                        .filter(|_| change.section != "files")
                        .map(|value| format!(": {value}"));
                    format!("{sign} {}{}", change.name, or_blank(value))
                }
            };
            text += &format!("  {}\n", escape(line));
        }
    }
    for file in &review.files {
        text += &format!("\n{}\n", escape(&file.path));
        let diff =
            file.diff.as_deref().unwrap_or("(not text, or too large to show; read it with --file)");
        text.extend(diff.lines().map(|line| format!("  {}\n", escape(line))));
    }
    let obstacles = review.cannot_run.iter().map(|obstacle| [obstacle.to_string()]);
    text + &section("scripts that cannot run here", [""], obstacles)
        + &section(
            "messages that it would take from other skills",
            [""; 2],
            review.takes.iter().map(|taken| [taken.skill.to_string(), taken.text.clone()]),
        )
}
