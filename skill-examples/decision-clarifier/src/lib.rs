//! The arithmetic of a prompt skill, which runs as a sandboxed tool instead of in the model's head.

use std::collections::BTreeMap;

use skillhost_sdk::prelude::*;

/// Scores this near to each other say nothing.
const CLOSE: f64 = 0.5;

#[derive(Deserialize, JsonSchema)]
struct Decision {
    /// How much each criterion matters, as any number above 0.
    weights: BTreeMap<String, f64>,
    /// For each option, its score from 0 to 10 on each criterion.
    options: BTreeMap<String, BTreeMap<String, f64>>,
}

#[derive(Serialize, JsonSchema)]
struct Comparison {
    /// Options with their weighted scores, the best first.
    ranking: Vec<(String, f64)>,
    /// Whether the first two are too near to call.
    close: bool,
    /// The criteria without which another option would win.
    hinges_on: Vec<String>,
}

/// Rank options by weighted criteria, and say how firm the result is.
#[tool(idempotency = "safe")]
fn compare_options(decision: Decision) -> Result<Comparison> {
    let invalid = |why: String| Err(Error::new("invalid_decision", why));
    if decision.options.len() < 2
        || decision.weights.is_empty()
        || decision.weights.values().any(|weight| *weight <= 0.0)
    {
        return invalid(
            "give two options or more, and at least one criterion, each with a weight above 0"
                .into(),
        );
    }
    for (option, scores) in &decision.options {
        let unscored =
            |name: &&String| !scores.get(*name).is_some_and(|score| (0.0..=10.0).contains(score));
        if let Some(criterion) = decision.weights.keys().find(unscored) {
            return invalid(format!("{option} needs a score from 0 to 10 on {criterion}"));
        }
    }
    let ranking = rank(&decision, None);
    let decisive = |criterion: &&String| {
        decision.weights.len() > 1 && rank(&decision, Some(criterion))[0].0 != ranking[0].0
    };
    let hinges_on = decision.weights.keys().filter(decisive).cloned().collect();
    Ok(Comparison { close: ranking[0].1 - ranking[1].1 < CLOSE, ranking, hinges_on })
}

fn rank(decision: &Decision, without: Option<&String>) -> Vec<(String, f64)> {
    let weights = || decision.weights.iter().filter(|(name, _)| Some(*name) != without);
    let total: f64 = weights().map(|(_, weight)| weight).sum();
    let score = |scores: &BTreeMap<String, f64>| {
        weights().map(|(name, weight)| scores[name] * weight).sum::<f64>() / total
    };
    let mut ranking: Vec<_> = decision
        .options
        .iter()
        .map(|(name, scores)| (name.clone(), (score(scores) * 100.0).round() / 100.0))
        .collect();
    ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranking
}
