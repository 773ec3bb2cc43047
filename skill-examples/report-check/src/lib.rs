//! A verifier. It reads the artifact itself, and passes no criterion that it cannot check.

use std::collections::BTreeSet;

use skillhost_sdk::prelude::*;
use skillhost_sdk::verifier::{Claim, Verdict};

/// Judge the criteria `regions` and `sums` by the task's report.csv.
#[tool(idempotency = "safe")]
fn verify(claim: Claim) -> Result<Verdict> {
    let Some(file) = attachments::open().into_iter().find(|file| file.name() == "report.csv")
    else {
        return Ok(Verdict::pass_unless(vec!["there is no report.csv".into()]));
    };
    let content = file.read()?;
    let text = String::from_utf8_lossy(&content);
    let lines = text.lines().filter(|line| !line.trim_start_matches('\u{feff}').trim().is_empty());
    let rows: Option<Vec<_>> = lines.skip(1).map(row).collect();
    let Some([rows @ .., (_, total)]) = rows.as_deref() else {
        return Ok(Verdict::pass_unless(vec![
            "report.csv needs rows of a name and a whole number".into(),
        ]));
    };
    let fault = |criterion: &str| match criterion {
        "sums" => {
            let sum: i128 = rows.iter().map(|(_, amount)| i128::from(*amount)).sum();
            (sum != i128::from(*total)).then(|| format!("the rows add up to {sum}, not {total}"))
        }
        "regions" => {
            let mut seen = BTreeSet::new();
            rows.iter()
                .find(|(name, _)| !seen.insert(name.to_lowercase()))
                .map(|(name, _)| format!("{name} has two rows"))
        }
        other => Some(format!("this verifier cannot check `{other}`")),
    };
    Ok(Verdict::pass_unless(
        claim.contract.criteria.iter().filter_map(|criterion| fault(&criterion.id)).collect(),
    ))
}

fn row(line: &str) -> Option<(&str, i64)> {
    let (name, amount) = line.rsplit_once(',')?;
    Some((name.trim(), amount.trim().parse().ok()?))
}
