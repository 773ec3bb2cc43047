//! What a turn says of a skill that fits and cannot run.

use skillhost::Allowance;

use super::{calendar, turn};
use crate::support::*;

const MESSAGE: &str = "schedule a meeting on Friday";
const AGENDA: &str = "acme/agenda";

async fn reason(world: &World) -> Value {
    let selection = json!(turn(world, MESSAGE).await.selection);
    assert!(selection["primary"].is_null() && selection["suggestions"] == json!([]), "{selection}");
    let blocked = &selection["blocked"][0];
    assert!(
        blocked["skill"] == AGENDA
            && blocked["sentence"]["zh"].as_str().unwrap().contains("agenda"),
        "{selection}"
    );
    blocked["reason"].clone()
}

#[tokio::test]
async fn each_obstacle_has_its_reason() {
    let (world, id) = (World::new().await, parse(AGENDA));
    world.install(&calendar()).await;
    assert!(turn(&world, "tell me a joke").await.selection.blocked.is_empty());

    world.host.user("ann").bind(&id, &Binding::off()).await.unwrap();
    assert_eq!(reason(&world).await, "turned_off");
    world.host.user("ann").unbind(&id).await.unwrap();

    let mut allowance = Allowance::default();
    allowance.cooldown_ms = Some(3_600_000);
    world.operator.set_allowance(&id, &Scope::System, Some(allowance)).await.unwrap();
    world.run(AGENDA, ann(), json!([])).await.unwrap();
    assert_eq!(reason(&world).await, "over_budget");
    world.operator.set_allowance(&id, &Scope::System, None).await.unwrap();

    world.publish(&calendar().version("2.0.0").needs(&["kv:shared"])).await;
    let mut pin = Binding::on();
    pin.version = parse("1.0.0");
    world.bind(AGENDA, "system", pin).await;
    world.operator.withdraw(&id, &parse("1.0.0"), "").await.unwrap();
    assert_eq!(reason(&world).await, "withdrawn");

    world.operator.unbind(&id, &Scope::System).await.unwrap();
    assert_eq!(reason(&world).await, "needs_admin");
}

#[tokio::test]
async fn another_users_skill_and_a_draft_are_not_mentioned() {
    let world = World::new().await;
    world.draft(&calendar()).await;
    let text = skillhost::api::PromptText::new("Schedules a meeting on Friday.", "Be brief.");
    world.host.user("bob").save_own_skill("meetings", &text).await.unwrap();
    let selection = json!(turn(&world, MESSAGE).await.selection).to_string();
    assert!(!selection.contains("agenda") && !selection.contains("meetings"), "{selection}");
}

#[tokio::test]
async fn the_first_round_names_the_secrets_and_says_each_permission_in_words() {
    let world = World::new().await;
    let secret =
        "[secrets.key]\norigin = 'https://example.com'\nheader = 'X-Key'\nlabel = 'API key'";
    world
        .publish(&calendar().needs(&["kv", "http:https://example.com", "secret:key"]).table(secret))
        .await;
    let wish = json!(turn(&world, MESSAGE).await.consent[0]);
    assert_eq!(
        (&wish["secrets"], &wish["fields"][0]["label"]),
        (&json!(["key"]), &json!("API key"))
    );
    assert_eq!(wish["sentences"].as_array().unwrap().len(), 3);
    assert_eq!(
        wish["sentences"][0],
        json!({"en": "Remember information about you between chats.", "zh": "在对话之间保存你的信息。"})
    );
    let refusal = refused(world.run(AGENDA, ann(), json!([])).await, PermissionRequired, "");
    assert_eq!(refusal.details()["sentences"], wish["sentences"]);
}
