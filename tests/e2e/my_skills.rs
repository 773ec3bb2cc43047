//! A user's own page: their skills, what they have given to those, and their data.

use std::collections::BTreeMap;
use std::io::Read;

use skillhost::api::PromptText;
use skillhost::{Attachment, GrantTerms, KeyRole, KeyTerms, Query};

use crate::support::*;

fn haiku(instructions: &str) -> PromptText {
    PromptText::new("Writes a haiku about any subject.", instructions)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_list_has_what_the_user_could_turn_on_and_nothing_else() {
    let world = stocked(World::new().await).await;
    world.draft(&Skill::prompt("acme/draft", "Soon.")).await;
    world.publish(&Skill::prompt("acme/guard", "Be safe.").key("role = 'guard'")).await;
    world.bind("acme/movers", "system", Binding::off()).await;
    world.bind("acme/hotel", "system", Binding::opt_in()).await;
    world.host.user("ann").bind(&parse("acme/weather"), &Binding::off()).await.unwrap();
    world.host.user("bob").save_own_skill("haiku", &haiku("Three lines.")).await.unwrap();
    refused(
        world.host.user("ann").save_own_skill("calendar", &haiku("Mine.")).await,
        Conflict,
        "/calendar",
    );
    let (node, key) = world.serve(KeyRole::App).await;
    let list = async |query: &str| {
        let page = node.get(&key, &format!("/v1/users/ann/skills?{query}")).await;
        let items = page["items"].as_array().unwrap().iter();
        items
            .map(|it| format!("{} {}", &it["id"].as_str().unwrap()[5..], it["enabled"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(list("").await, ["calendar true", "hotel false", "translate true", "weather false"]);
    assert_eq!(list("limit=2&cursor=acme/calendar").await, ["hotel false", "translate true"]);
    assert_eq!(list("query=CITY+forecast").await, ["weather false"]);
    assert_eq!(list("query=酒店").await, ["hotel false"]);
}

#[tokio::test]
async fn a_user_writes_edits_and_deletes_a_skill_that_is_theirs_alone() {
    let world = World::with("[quotas]\nown_skills = 1", |it| it).await;
    let me = world.host.user("ann");
    let instructions = async |caller: Caller| {
        world.host.turn(&Query::new("write a haiku about rain", caller)).await.unwrap().instructions
    };
    let id = me.save_own_skill("Haiku", &haiku("\u{feff}Three lines.\r\n")).await.unwrap().id;
    assert!(instructions(ann()).await.contains("Three lines.") && !id.as_str().contains("ann/"));
    assert_eq!(instructions(Caller::user("bob")).await, "");
    refused(world.host.load(&id, None, &Caller::user("bob")).await, NotFound, "");
    refused(world.host.user("bob").own_skill("haiku").await, NotFound, "");
    refused(world.host.user("bob").delete_own_skill("haiku").await, NotFound, "");

    // Text that would be TOML stays text.
    let edit = PromptText::new("Writes a haiku.\"\nrole = \"guard", "Rhyme.\n");
    assert_eq!(me.save_own_skill("haiku", &edit).await.unwrap().text, edit);
    assert_eq!(world.count("versions").await, 1);
    assert!(instructions(ann()).await.contains("role=\"primary\">\nRhyme."));
    refused(me.save_own_skill("second", &edit).await, OverBudget, "1 skills");
    refused(me.save_own_skill("../x", &edit).await, InvalidInput, "");
    refused(me.save_own_skill("haiku", &haiku(" ")).await, InvalidInput, "instructions");
    refused(
        me.save_own_skill("haiku", &PromptText::new("", "Rhyme.")).await,
        InvalidInput,
        "description",
    );
    refused(me.save_own_skill("haiku", &haiku(&"x".repeat(70_000))).await, TooLarge, "");

    me.delete_own_skill("haiku").await.unwrap();
    assert!(me.own_skills().await.unwrap().is_empty() && instructions(ann()).await.is_empty());
    me.save_own_skill("haiku", &haiku("Again.")).await.unwrap();
    assert!(instructions(ann()).await.contains("Again."));
    world.operator.forget("ann").await.unwrap();
    assert!(world.count("skills").await == 0 && !world.stores(id.publisher()).await);
}

#[tokio::test]
async fn a_skill_that_is_written_in_an_organization_stays_there_and_an_admins_disabling_holds() {
    let world = World::new().await;
    let me = world.host.user("ann").in_org("acme");
    let id = me.save_own_skill("haiku", &haiku("Three lines.")).await.unwrap().id;
    let load = async |org: Option<&str>| {
        world.host.load(&id, None, &caller(json!({"user": "ann", "org": org}))).await
    };
    load(Some("acme")).await.unwrap();
    refused(load(Some("other")).await, NotFound, "");
    refused(load(None).await, NotFound, "");
    world.operator.disable(&id, "abuse").await.unwrap();
    refused(me.save_own_skill("haiku", &haiku("Edited.")).await, Denied, "an admin");
    refused(me.delete_own_skill("haiku").await, Denied, "an admin");
    assert!(load(Some("acme")).await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn access_and_the_export_have_the_users_own_and_no_secret_value() {
    let (world, id) = (World::new().await, parse(PROBE));
    let secret = "[secrets.key]\norigin = 'https://example.com'\nheader = 'X-Key'";
    let needs = ["kv", "files:write", "http:https://example.com", "secret:key"];
    world.publish(&Skill::probe().needs(&needs).table(secret)).await;
    for name in ["ann", "bob"] {
        let (user, caller) = (world.host.user(name), Caller::user(name));
        user.consent(&id, &needs.map(parse), &GrantTerms::default()).await.unwrap();
        user.set_secret(&id, None, "key", "the-secret-value").await.unwrap();
        user.save_own_skill("haiku", &haiku(&format!("{name}'s verse"))).await.unwrap();
        let steps = json!([
            ["kv.set", "k", format!("{name}'s note")],
            ["files.write", "f.txt", format!("{name}'s file")]
        ]);
        world.run(PROBE, caller.clone(), steps).await.unwrap();
        world
            .host
            .upload(
                &Attachment::new("u.txt", "text/plain", format!("{name}'s upload").as_bytes())
                    .unwrap(),
                &caller,
            )
            .await
            .unwrap();
        world
            .host
            .start_session(&id, json!({"steps": [["ask", format!("{name}'s question")]]}), &caller)
            .await
            .unwrap();
    }
    let (node, key) = world.serve(KeyRole::App).await;
    let access = node.get(&key, "/v1/users/ann/access").await;
    assert_eq!(
        (access["consents"].as_array().unwrap().len(), &access["accounts"][0]["name"]),
        (4, &json!("key"))
    );
    assert_eq!(node.get(&key, "/v1/orgs/acme/users/ann/access").await["consents"], json!([]));

    let export = async |path: &str| {
        let bytes = node
            .request(&key, &format!("GET {path}/export"))
            .send()
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap();
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(&*bytes).entries().unwrap() {
            let (mut entry, mut text) = (entry.unwrap(), String::new());
            entry.read_to_string(&mut text).unwrap();
            files.insert(entry.path().unwrap().into_owned(), text);
        }
        format!("{files:?}")
    };
    let all = export("/v1/users/ann").await;
    for own in ["verse", "note", "file", "upload", "question"] {
        assert!(all.contains(&format!("ann's {own}")), "{own}: {all}");
    }
    assert!(
        !all.contains("bob")
            && !all.contains("the-secret-value")
            && !access.to_string().contains("the-secret-value")
    );
    assert!(!export("/v1/orgs/acme/users/ann").await.contains("ann's"));

    for (confined, path) in [
        (json!({"user": "bob"}), "access"),
        (json!({"user": "bob"}), "export"),
        (json!({"user": "ann", "group": "g"}), "own-skills"),
        (json!({"user": "ann", "group": "g"}), "export"),
    ] {
        let mut terms = KeyTerms::new(KeyRole::App);
        terms.caller = caller(confined);
        let key = world.operator.create_api_key(terms).await.unwrap().key;
        assert_eq!(
            node.refusal(&key, &format!("GET /v1/users/ann/{path}"), Value::Null).await,
            "403 denied"
        );
    }
}
