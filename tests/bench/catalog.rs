//! How selection's cost grows with the catalog.

use std::time::Instant;

use skillhost::Query;

use crate::routing::{Case, Described, read};
use crate::support::*;

/// The median times, in microseconds, of a selection and of the first one after a publish; and the
/// time to build the whole index.
async fn measure(
    world: &World,
    cases: &[Case],
    extra: impl Iterator<Item = Described>,
) -> [f64; 3] {
    let host = world.second_host().open().await.unwrap();
    let timed = async |text: &str| {
        let (query, start) = (Query::new(text, ann()), Instant::now());
        host.select(&query).await.unwrap();
        start.elapsed().as_secs_f64() * 1e6
    };
    let build = timed("hello").await;
    let (mut steady, mut after_publish) = (Vec::new(), Vec::new());
    // Twice, and the first pass fills the caches of grants and bindings.
    for case in cases.iter().chain(cases) {
        steady.push(timed(&case.text).await);
    }
    for skill in extra {
        host.operator("root")
            .publish(skill.skill().signed(&world.key), &skillhost::PublishOptions::approved())
            .await
            .unwrap();
        after_publish.push(timed(&skill.description).await);
    }
    let median =
        |times: &mut [f64]| *times.select_nth_unstable_by(times.len() / 2, f64::total_cmp).1;
    [median(&mut steady[cases.len()..]), median(&mut after_publish), build]
}

pub async fn scaling() {
    let (world, real, cases) = (
        World::new().await,
        read::<Described>("toole/skills.jsonl"),
        read::<Case>("toole/dev.jsonl"),
    );
    // Each is one real skill with three examples of others, so that common words are as common as in life.
    let mut random = fastrand::Rng::with_seed(1);
    let mut skills = (0..).map(|n| {
        let mut skill = real[n % real.len()].clone();
        skill.id = format!("{}-{n}", skill.id);
        skill.trigger_examples[..3].fill_with(|| {
            let other = random.choice(&real).unwrap();
            random.choice(&other.trigger_examples).unwrap().clone()
        });
        skill
    });
    println!(
        "\n{:<24}{:>14}{:>22}{:>18}",
        "Lexical selection", "p50 µs", "after a publish, µs", "whole index, µs"
    );
    let mut medians = Vec::new();
    for (size, more) in [(100, 100), (10_000, 10_000 - 111)] {
        for skill in skills.by_ref().take(more) {
            world.publish(&skill.skill()).await;
        }
        let [steady, after_publish, build] =
            measure(&world, &cases, skills.by_ref().take(11)).await;
        println!(
            "{:<24}{steady:>14.0}{after_publish:>22.0}{build:>18.0}",
            format!("{size} skills")
        );
        medians.push(steady);
    }
    println!("{:<24}{:>13.1}×", "ratio", medians[1] / medians[0]);
}
