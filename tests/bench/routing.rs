//! How often selection is right, on public data, beside a keyword baseline.

use std::collections::HashSet;

use serde::Deserialize;
use skillhost::{EmbeddingModel, Host, Query};

use crate::bundles::NONE_FOR_CHINESE;
use crate::support::{Skill, World, ann, models, repository};

pub const ENGLISH: &str = "sentence-transformers/all-MiniLM-L6-v2";
const CHINESE: &str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
pub const MODELS: [(&str, &str); 3] =
    [("MiniLM", ENGLISH), ("multilingual", CHINESE), ("e5-small", "intfloat/e5-small-v2")];

#[derive(Deserialize, Clone)]
pub struct Described {
    pub id: String,
    pub description: String,
    pub trigger_examples: Vec<String>,
}

#[derive(Deserialize)]
pub struct Case {
    pub text: String,
    expect: Option<String>,
    #[serde(default)]
    expect_all: Vec<String>,
    /// What a message that is for no skill is instead.
    kind: Option<String>,
}

impl Case {
    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }
}

pub fn read<T: serde::de::DeserializeOwned>(path: &str) -> Vec<T> {
    let text =
        std::fs::read_to_string(repository().join("tests/bench/routing").join(path)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

impl Described {
    pub fn skill(&self) -> Skill {
        Skill::prompt(&format!("acme/{}", self.id), "Help.")
            .describe(&self.description)
            .examples(&self.trigger_examples)
    }
}

/// Words, and Chinese as pairs of characters.
fn words(text: &str) -> HashSet<String> {
    let pieces = |piece: &str| match piece.is_ascii() {
        true => vec![piece.to_lowercase()],
        false => piece.chars().collect::<Vec<_>>().windows(2).map(String::from_iter).collect(),
    };
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|piece| !piece.is_empty())
        .flat_map(pieces)
        .collect()
}

/// For each case, the first five skills when a shared word scores 3 in the name and 1 elsewhere.
pub fn by_keywords(skills: &[Described], cases: &[Case]) -> Vec<Answer> {
    let known: Vec<_> = skills
        .iter()
        .map(|s| {
            (
                &s.id,
                words(&s.id),
                words(&format!("{} {}", s.description, s.trigger_examples.join(" "))),
            )
        })
        .collect();
    let rank = |case: &Case| {
        let asked = words(&case.text);
        let mut scored: Vec<_> = known
            .iter()
            .map(|(id, name, rest)| {
                (3 * asked.intersection(name).count() + asked.intersection(rest).count(), *id)
            })
            .collect();
        scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
        // 11 is the threshold at which this baseline does best on CLINC150.
        Answer {
            picks: scored[0].0 >= 11,
            ranking: scored.iter().take(5).map(|(_, id)| id.to_string()).collect(),
        }
    };
    cases.iter().map(rank).collect()
}

pub struct Answer {
    ranking: Vec<String>,
    pub picks: bool,
}

pub async fn by_host(host: &Host, cases: &[Case]) -> Vec<Answer> {
    let mut answers = Vec::new();
    for case in cases {
        answers.push(if case.expect_all.is_empty() {
            let selection = host.select(&Query::new(&case.text, ann())).await.unwrap();
            Answer {
                picks: selection.primary.is_some(),
                ranking: selection.candidates.iter().map(|c| c.skill.name().into()).collect(),
            }
        } else {
            Answer {
                picks: true,
                ranking: host
                    .plan(&case.text, &ann())
                    .await
                    .unwrap()
                    .shortlist
                    .iter()
                    .take(5)
                    .map(|id| id.name().into())
                    .collect(),
            }
        });
    }
    answers
}

/// The percentage of the cases to which `judge` applies that it finds right.
fn percent(cases: &[Case], answers: &[Answer], judge: Judge) -> f64 {
    let verdicts: Vec<_> =
        cases.iter().zip(answers).filter_map(|(case, answer)| judge(case, answer)).collect();
    100.0 * verdicts.iter().filter(|right| **right).count() as f64 / verdicts.len() as f64
}

pub type Judge = fn(&Case, &Answer) -> Option<bool>;
pub const TOP_1: (&str, Judge) =
    ("top-1", |case, answer| Some(answer.ranking.first() == Some(case.expect.as_ref()?)));
pub const RIGHT_PICK: (&str, Judge) =
    ("right pick", |case, answer| Some(TOP_1.1(case, answer)? && answer.picks));
const NONE: (&str, Judge) =
    ("none when none fits", |case, answer| case.expect.is_none().then_some(!answer.picks));
const BOTH: (&str, Judge) = ("both in the first five", |case, answer| {
    Some(case.expect_all.iter().all(|id| answer.ranking.contains(id)))
});

pub fn print_row(label: &str, cases: &[Case], answers: &[Vec<Answer>], judge: Judge) {
    let figure = |answers: &Vec<Answer>| format!("{:>14.1}", percent(cases, answers, judge));
    println!("{label:<56}{}", answers.iter().map(figure).collect::<String>());
}

pub async fn embedding_host(world: &World, model: &str) -> Host {
    let model = EmbeddingModel::load(model, &models()).await.unwrap();
    world.second_host().embedder(model).open().await.unwrap()
}

pub async fn accuracy(with_embeddings: bool) {
    println!(
        "\n{:<56}{:>14}{:>14}{:>14}",
        "Selection, percent right", "keywords", "no model", "embeddings"
    );
    type Measures<'a> = &'a [(&'a str, &'a [(&'a str, Judge)])];
    let sets: [(&str, bool, &str, Measures); 4] = [
        ("toole", true, ENGLISH, &[("toole", &[TOP_1]), ("toole-multi", &[BOTH])]),
        ("toole", false, ENGLISH, &[("toole", &[TOP_1])]),
        ("clinc150", true, ENGLISH, &[("clinc150", &[TOP_1, RIGHT_PICK, NONE])]),
        ("crosswoz", true, CHINESE, &[("crosswoz", &[TOP_1, RIGHT_PICK, NONE_FOR_CHINESE])]),
    ];
    for (set, examples, model, measures) in sets {
        let (world, mut skills) =
            (World::new().await, read::<Described>(&format!("{set}/skills.jsonl")));
        for skill in &mut skills {
            skill.trigger_examples.retain(|_| examples);
            world.publish(&skill.skill()).await;
        }
        let mut hosts = vec![world.host.clone()];
        if with_embeddings {
            hosts.push(embedding_host(&world, model).await);
        }
        for (name, judges) in measures {
            let mut cases = read::<Case>(&format!("{name}/dev.jsonl"));
            // This set has no messages of its own that are out of scope.
            if set == "crosswoz" {
                let stray = read::<Case>("bundles/test.jsonl").into_iter();
                cases.extend(stray.filter(|case| case.is("Chinese")));
            }
            let mut answers = vec![by_keywords(&skills, &cases)];
            for host in &hosts {
                answers.push(by_host(host, &cases).await);
            }
            for (measure, judge) in *judges {
                let note = if examples { "" } else { ", descriptions only" };
                print_row(&format!("{name}, {measure}{note}"), &cases, &answers, *judge);
            }
        }
    }
}
