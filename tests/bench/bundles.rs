//! How often selection is right among public `SKILL.md` bundles, which have no examples.
//!
//! `SKILLHOST_BENCH_BUNDLES` names the folder that has their repositories, as `routing/README.md` describes.

use std::path::PathBuf;

use serde::Deserialize;
use skillhost::{PublishOptions, Query};

use crate::routing::{
    Case, Described, Judge, MODELS, RIGHT_PICK, TOP_1, by_host, by_keywords, embedding_host,
    print_row, read,
};
use crate::support::*;

#[derive(Deserialize)]
struct Bundle {
    id: String,
    repository: String,
    path: String,
}

const JUDGES: [(&str, Judge); 6] = [
    TOP_1,
    RIGHT_PICK,
    ("none for small talk", |case, answer| case.is("small talk").then_some(!answer.picks)),
    ("none for other requests", |case, answer| case.is("other requests").then_some(!answer.picks)),
    NONE_FOR_CHINESE,
    ("none for noise", |case, answer| case.is("noise").then_some(!answer.picks)),
];
pub const NONE_FOR_CHINESE: (&str, Judge) =
    ("none for stray Chinese", |case, answer| case.is("Chinese").then_some(!answer.picks));

pub async fn accuracy(with_embeddings: bool) {
    let Some(root) = std::env::var_os("SKILLHOST_BENCH_BUNDLES").map(PathBuf::from) else {
        return println!(
            "\nPublic bundles are not measured: set SKILLHOST_BENCH_BUNDLES as tests/bench/routing/README.md says."
        );
    };
    let (world, mut skills) = (World::new().await, Vec::new());
    for Bundle { id, repository, path } in read("bundles/bundles.jsonl") {
        let (folder, options) = (root.join(repository).join(path), PublishOptions::approved());
        assert!(folder.is_dir(), "SKILLHOST_BENCH_BUNDLES lacks {}", folder.display());
        let report = world.operator.import(&folder, "public", &options, |_, _| {}).await.unwrap();
        let [imported] = &report.imported[..] else { panic!("{report:?}") };
        assert_eq!(imported.id.name(), id);
        let description = imported.description.clone();
        skills.push(Described { id, description, trigger_examples: Vec::new() });
    }
    let mut hosts = vec![world.host.clone()];
    print!(
        "\n{:<56}{:>14}{:>14}",
        format!("{} bundles, percent right", skills.len()),
        "keywords",
        "no model"
    );
    for (label, model) in MODELS.iter().filter(|_| with_embeddings) {
        print!("{label:>14}");
        hosts.push(embedding_host(&world, model).await);
    }
    println!();
    for half in ["test", "tuning"] {
        let cases = read::<Case>(&format!("bundles/{half}.jsonl"));
        let mut answers = vec![by_keywords(&skills, &cases)];
        for host in &hosts {
            answers.push(by_host(host, &cases).await);
        }
        for (measure, judge) in JUDGES {
            print_row(&format!("{half} half, {measure}"), &cases, &answers, judge);
        }
    }
    for text in ["merge these PDFs", "fix my spreadsheet", "asdf qwer"] {
        print!("{:<70}", format!("the pick for {text:?}"));
        for host in &hosts {
            let pick = host.select(&Query::new(text, ann())).await.unwrap().primary;
            print!("{:>14}", pick.as_ref().map_or("none", |pick| pick.skill.name()));
        }
        println!();
    }
}
