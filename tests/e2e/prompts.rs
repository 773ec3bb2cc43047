//! Instructions and references on request.

mod typed;

use std::time::Duration;

use skillhost::Timestamp;
use skillhost::catalog::Encoding;

use crate::support::*;

const ID: &str = "acme/words";

#[tokio::test(flavor = "multi_thread")]
async fn references_load_on_request_and_nothing_else_does() {
    let world = World::new().await;
    let skill = Skill::prompt(ID, "\u{feff}\r\n  Indented.\r\nSecond.\r\n\r\n")
        .file("references/a.md", "A\r\n")
        .file("assets/dot.png", [0x89, 0xff, 0]);
    world
        .publish(&skill.file("scripts/run.sh", "rm -rf /").file("evaluations/cases.json", "[]"))
        .await;
    let load = async |path| world.host.load(&parse(ID), path, &ann()).await;

    let instructions = load(None).await.unwrap();
    assert_eq!(instructions.content, "  Indented.\nSecond.\n");
    assert_eq!(
        instructions.references.iter().map(|reference| &reference.path).collect::<Vec<_>>(),
        ["assets/dot.png", "references/a.md", "scripts/run.sh"]
    );
    assert_eq!(load(Some("./references/a.md")).await.unwrap().content, "A\n");
    assert_eq!(load(Some("scripts/run.sh")).await.unwrap().content, "rm -rf /");
    let image = load(Some("assets/dot.png")).await.unwrap();
    assert_eq!((image.encoding, image.bytes()), (Encoding::Base64, vec![0x89, 0xff, 0]));
    assert_eq!(world.cli().output("load acme/words assets/dot.png").stdout, image.bytes());

    refused(load(Some("reference/a.md")).await, NotFound, "did you mean \"references/a.md\"");
    for path in ["skill.toml", "evaluations/cases.json", "../master.key", "/etc/passwd"] {
        refused(load(Some(path)).await, NotFound, "no reference");
    }
    refused(world.run(ID, ann(), json!([])).await, NotFound, "has no tools");
}

#[tokio::test]
async fn an_expired_reference_is_withheld_with_the_reason() {
    let world = World::new().await;
    let day = (Timestamp::now() + Duration::from_hours(48)).strftime("%Y-%m-%d").to_string();
    let table = format!(
        "[[references]]\npath = 'prices.md'\nowner = 'sales'\nversion = '7'\nexpires = {day}\nlast_verified = '2026/1/5'"
    );
    world.publish(&Skill::prompt(ID, "A").file("prices.md", "Tea: 3").table(&table)).await;
    let load = async |path| world.host.load(&parse(ID), path, &ann()).await;
    let reference = load(Some("prices.md")).await.unwrap().references.remove(0);
    assert_eq!(
        json!([reference.owner, reference.version, reference.last_verified]),
        json!(["sales", "7", "2026-01-05T00:00:00Z"])
    );

    world.pass_time(Duration::from_hours(48));
    refused(
        load(Some("prices.md")).await,
        Unavailable,
        &format!("expired on {day} and is withheld; its owner is sales"),
    );
    load(None).await.unwrap();
}
