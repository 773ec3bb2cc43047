//! What was stored before there were tenants goes to the organization that its owner was last seen in.

use skillhost::{Filter, Query};

use crate::compatibility::{builder, unpack};
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_user_of_one_organization_notices_nothing_and_others_see_nothing() {
    let release = unpack(&repository().join("tests/migration/organizations.tar.xz"));
    let (folder, database) = (release.path(), World::new_database().await);
    share_compiled_code(&folder.join("home"));
    let builder = || builder(folder, &folder.join("home"), database.as_deref(), 0);
    builder().restore(&folder.join("backup.tar"), "root").await.unwrap().close().await.unwrap();
    let host = builder().open().await.unwrap();
    let within = |user: &str, org: Option<&str>| {
        caller(json!({"user": user, "org": org, "conversation": "general"}))
    };
    let run = async |caller, steps| host.call(script(PROBE, caller, steps)).await.unwrap().output;

    // Nothing says where cy is, so the first to ask gets it.
    for (user, org, is_theirs) in [
        ("ann", Some("b"), false),
        ("ann", None, false),
        ("ann", Some("a"), true),
        ("bob", Some("a"), false),
        ("bob", Some("b"), true),
        ("dee", Some("a"), false),
        ("dee", None, true),
        ("cy", Some("c"), true),
        ("cy", None, false),
        ("cy", Some("c"), true),
    ] {
        let read =
            run(within(user, org), json!([["try", "files.read", "f"], ["kv.get", "k"]])).await;
        assert_eq!([read[0] == user, read[1] == user], [is_theirs; 2], "{user} in {org:?}: {read}");
    }

    let (ann, stranger) = (within("ann", Some("a")), within("ann", Some("b")));
    let first: Value = parse(&std::fs::read_to_string(folder.join("first.json")).unwrap());
    let digest = parse(first["artifacts"][0]["digest"].as_str().unwrap());
    for (caller, is_hers) in [(&stranger, false), (&ann, true)] {
        let user = host.user("ann").within(caller);
        assert_eq!(user.work().artifact(digest).await.is_ok(), is_hers);
        let counts = [
            user.approvals().await.unwrap().len(),
            user.work().sessions(&Filter::default()).await.unwrap().len(),
            user.work().notifications(&Filter::default()).await.unwrap().len(),
        ];
        assert_eq!(counts, [usize::from(is_hers); 3]);
        let steps = json!([
            ["kv.open", "conversation"],
            ["kv.get", "k"],
            ["notify-once", "key", "once"],
            ["schedule.cancel", "daily"],
            ["context"]
        ]);
        let read = run(caller.clone(), steps).await;
        let found = [
            read[1] == "general",
            read[2] == false,
            read[3] == true,
            read[4]["user"] == first["output"][5]["user"],
        ];
        assert_eq!(found, [is_hers; 4]);
        assert_eq!(
            host.turn(&Query::new("yes", caller.clone())).await.unwrap().session.is_some(),
            is_hers
        );
    }
    let steps = json!([
        ["kv.open", "conversation"],
        ["kv.set", "k", "general"],
        ["notify-once", "key", "once"],
        ["artifact", "f", "made"],
        ["schedule", "daily", "cron", "@daily", []],
        ["context"],
    ]);
    assert!(
        host.call(script(PROBE, ann.clone(), steps).idempotency_key("first"))
            .await
            .unwrap()
            .replayed
    );

    // The schedule and its job named no organization, and go on using her store.
    host.emit("ping", json!({}), &ann).await.unwrap();
    assert_eq!(host.worker().drain().await.unwrap().completed, 2);
    assert_eq!(run(ann, json!([["kv.get", "pings"]])).await, json!([2]));
}
