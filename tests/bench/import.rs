//! Whether importing grows in step with the number of bundles.

use std::time::Instant;

use skillhost::PublishOptions;

use crate::support::*;

async fn seconds_for(bundles: usize) -> f64 {
    let world = World::new().await;
    let root = world.folder.path().join("bundles");
    for n in 0..bundles {
        let body = format!("Step {n}.\n").repeat(300);
        write(
            root.join(format!("skill-{n}/SKILL.md")),
            format!("---\nname: skill-{n}\ndescription: Does job {n}.\n---\n{body}"),
        );
        write(root.join(format!("skill-{n}/references/notes.md")), body);
    }
    let start = Instant::now();
    let report = world
        .operator
        .import(&root, "local", &PublishOptions::approved(), |_, _| {})
        .await
        .unwrap();
    assert_eq!(report.imported.len(), bundles);
    start.elapsed().as_secs_f64()
}

pub async fn scaling() {
    let (few, many) = (seconds_for(100).await, seconds_for(1000).await);
    println!(
        "\nImporting 100 bundles takes {few:.2} s, and 1,000 take {many:.2} s: {:.1}×",
        many / few
    );
}
