//! Importing `SKILL.md` bundles.

mod layouts;

use std::os::unix::fs::symlink;
use std::path::Path;

use skillhost::PublishOptions;
use skillhost::api::ImportReport;

use crate::support::*;

fn bundle(folder: impl AsRef<Path>, front_matter: &str, body: &str) {
    write(folder.as_ref().join("SKILL.md"), format!("---\n{front_matter}\n---\n\n{body}\n"));
}

async fn import(world: &World, folder: &Path) -> ImportReport {
    world.operator.import(folder, "local", &PublishOptions::approved(), |_, _| {}).await.unwrap()
}

async fn load(world: &World, id: &str, path: Option<&str>) -> Result<String> {
    Ok(world.host.load(&parse(id), path, &ann()).await?.content)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_fixture_gives_its_expected_result() {
    let (world, fixtures) = (World::new().await, repository().join("tests/skill-md"));
    let expected: serde_json::Map<_, _> =
        serde_json::from_slice(&std::fs::read(fixtures.join("expected.json")).unwrap()).unwrap();
    symlink(&fixtures, world.folder.path().join("in")).unwrap();
    let report = world.cli().ok("import in --publisher local --approve");
    let (imported, turned_away) =
        (report["imported"].as_array().unwrap(), report["refused"].as_array().unwrap());
    assert_eq!(imported.len() + turned_away.len(), expected.len());

    for (folder, right) in &expected {
        let find = |list: &[Value]| {
            list.iter()
                .find(|item| item["path"] == format!("in/{folder}"))
                .unwrap_or_else(|| panic!("{folder}: {report}"))
                .clone()
        };
        let checked = skillhost::check(&fixtures.join(folder));
        if let Some(cause) = right["refused"].as_str() {
            assert!(find(turned_away)["reason"].as_str().unwrap().contains(cause), "{folder}");
            refused(checked, InvalidManifest, cause);
            continue;
        }
        let (item, id) = (find(imported), format!("local/{}", right["name"].as_str().unwrap()));
        assert_eq!(
            (&item["id"], &item["description"]),
            (&json!(id), &right["description"]),
            "{folder}"
        );
        assert_eq!(
            world.operator.show(&parse(&id)).await.unwrap().summary.description,
            right["description"]
        );
        assert_eq!(json!(checked.unwrap().warnings), item["warnings"]);
        let tolerated = ["allowed", "colon", "extra", "long", "lower", "name", "no-name"]
            .iter()
            .any(|start| folder.starts_with(start));
        assert_eq!(item["warnings"] != json!([]), tolerated, "{item}");
    }
    assert!(
        load(&world, "local/inner-dashes", None)
            .await
            .unwrap()
            .starts_with("Which planet has the widest rings?\n\n---\nname: sample-card")
    );
    assert!(
        load(&world, "local/nested-skill", Some("skills/pitch-tent/SKILL.md"))
            .await
            .unwrap()
            .contains("Face the door")
    );
}

#[tokio::test]
async fn changed_content_becomes_the_next_version_and_another_way_of_saving_does_not() {
    let world = World::new().await;
    let folder = world.folder.path().join("tea");
    let clean = "---\nname: tea\ndescription: >\n  Brews\n  tea.\n---\nSteep.\nPour.\n";
    let saved = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("\n\n{clean}\n\n"),
        clean.replace("---\nS", "---\nFirst.\nS"),
    ];
    let mut versions = Vec::new();
    for text in [clean].into_iter().chain(saved.iter().map(String::as_str)) {
        write(folder.join("SKILL.md"), text);
        let imported = import(&world, &folder).await.imported.remove(0);
        assert_eq!(imported.description, "Brews tea.");
        versions.push(format!("{} {}", imported.version, imported.created));
    }
    assert_eq!(versions, ["1.0.0 true", "1.0.0 false", "1.0.0 false", "1.0.0 false", "1.0.1 true"]);

    write(folder.join("SKILL.md"), clean.replace("\nd", "\n\nd").replace("---\n", "---  \n\n"));
    write(folder.join("notes.txt"), "new");
    assert_eq!(import(&world, &folder).await.imported[0].version, parse("1.0.2"));
    assert_eq!(load(&world, "local/tea", None).await.unwrap(), "Steep.\nPour.\n");

    bundle(&folder, "description: Tea.\nversion: v2.1", "A");
    assert_eq!(import(&world, &folder).await.imported[0].version, parse("2.1.0"));
    bundle(&folder, "description: Tea.\nversion: v2.1", "B");
    assert_eq!(import(&world, &folder).await.refused[0].code, VersionExists);
}

#[tokio::test]
async fn links_out_are_skipped_with_a_warning_and_scripts_are_data() {
    let world = World::new().await;
    let root = world.folder.path();
    let folder = root.join("in/tea");
    bundle(&folder, "name: tea\ndescription: Tea.", "A");
    write(folder.join("scripts/brew.sh"), format!("touch {}/ran", root.display()));
    write(folder.join("skill.toml"), "permissions = ['kv']");
    write(folder.join(".env"), "outside-marker");
    bundle(root.join("outside"), "description: outside-marker", "B");
    symlink(root.join("outside/SKILL.md"), folder.join("file.md")).unwrap();
    symlink(root.join("outside"), folder.join("folder")).unwrap();
    symlink("nowhere", folder.join("dangling")).unwrap();
    symlink("scripts/brew.sh", folder.join("inside.sh")).unwrap();
    std::fs::create_dir(root.join("in/linked")).unwrap();
    symlink(root.join("outside/SKILL.md"), root.join("in/linked/SKILL.md")).unwrap();

    let report = import(&world, &root.join("in")).await;
    let ([tea], [linked]) = (&report.imported[..], &report.refused[..]) else {
        panic!("{report:?}")
    };
    assert!(linked.reason.contains("leads out"));
    assert_eq!(
        (
            tea.warnings.len(),
            tea.warnings.iter().filter(|warning| warning.contains("leads out")).count()
        ),
        (4, 2),
        "{tea:?}"
    );
    assert!(load(&world, "local/tea", Some("inside.sh")).await.unwrap().starts_with("touch"));
    assert!(!world.stores("outside-marker").await && !root.join("ran").exists());
    assert!(world.operator.show(&tea.id).await.unwrap().manifest.permissions.is_empty());
}

#[tokio::test]
async fn bundles_with_one_name_or_none_get_ids_that_stay() {
    let world = World::new().await;
    let root = world.folder.path().join("in");
    for (folder, name) in [
        ("a", "name: tea"),
        ("b", "name: Tea"),
        ("茶", "name: 茶"),
        ("c", &format!("name: {}", "x".repeat(100))),
    ] {
        bundle(root.join(folder), &format!("{name}\ndescription: From {folder}."), "A");
    }
    let ids = |report: &ImportReport| {
        report
            .imported
            .iter()
            .map(|imported| imported.id.clone())
            .collect::<std::collections::BTreeSet<_>>()
    };
    let (first, second) = (import(&world, &root).await, import(&world, &root).await);
    assert_eq!((ids(&first).len(), ids(&first)), (4, ids(&second)));
    assert!(second.imported.iter().all(|imported| !imported.created));

    // A newcomer that sorts first does not take over the id, and the owner keeps it through an edit.
    bundle(root.join("0"), "name: tea\ndescription: Newcomer.", "Newcomer.");
    assert_eq!(
        import(&world, &root).await.imported.iter().filter(|imported| imported.created).count(),
        1
    );
    bundle(root.join("a"), "name: tea\ndescription: Edited.", "Edited.");
    import(&world, &root).await;
    assert_eq!(load(&world, "local/tea", None).await.unwrap(), "Edited.\n");
}

#[tokio::test]
async fn a_bundle_of_a_hundred_files_and_eleven_megabytes_imports_whole() {
    let world = World::new().await;
    let folder = world.folder.path().join("big");
    bundle(&folder, "description: Big.", "A");
    for n in 0..100 {
        write(folder.join(format!("a \"b\"/{n}.md")), format!("{n:05}").repeat(23_000));
    }
    let mut progress = Vec::new();
    world
        .operator
        .import(&folder, "local", &PublishOptions::approved(), |done, total| {
            progress.push((done, total))
        })
        .await
        .unwrap();
    assert_eq!(progress, [(0, 1), (1, 1)]);
    assert_eq!(
        load(&world, "local/big", Some("a \"b\"/99.md")).await.unwrap(),
        "00099".repeat(23_000)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_import_fails_only_if_it_imports_nothing() {
    let world = World::with("require_countersignature = true", |builder| builder).await;
    let (cli, root) = (world.cli(), world.folder.path());
    write(root.join("in/README.md"), "");
    refused(cli.json("import in --publisher local"), NotFound, "no SKILL.md");
    write(root.join("in/bad/SKILL.md"), b"\xff\xfe");
    refused(
        cli.json("import in --publisher local"),
        InvalidManifest,
        "in/bad: SKILL.md: not UTF-8",
    );
    bundle(root.join("in/good"), "description: Good.", "A");
    refused(cli.json("import in --publisher acme"), Untrusted, "another key holds");

    assert_eq!(cli.ok("import in --publisher local")["imported"][0]["state"], "draft");
    refused(cli.json("load local/good"), Unavailable, "draft");
    cli.ok("import in --publisher local --approve");
    assert_eq!(cli.ok("load local/good")["content"], "A\n");
    cli.ok("trust revoke local home/import.key.pub");
    refused(cli.json("import in --publisher local"), Revoked, "revoked");
}
