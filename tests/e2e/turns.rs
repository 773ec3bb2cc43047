//! Composition, and all that a turn hands a chat server.

use skillhost::{Query, Turn};

use crate::support::*;

async fn bound(world: &World, name: &str, role: &str, instructions: &str) {
    let id = format!("acme/{name}");
    world.publish(&Skill::prompt(&id, instructions).key(&format!("role = '{role}'"))).await;
    world.bind(&id, "system", Binding::on()).await;
}

async fn turn(world: &World, text: &str, budget: Option<u32>) -> Result<Turn> {
    let mut query = Query::new(text, ann());
    query.token_budget = budget;
    world.host.turn(&query).await
}

#[tokio::test]
async fn instructions_are_fenced_so_that_none_can_pose_as_another() {
    let world = stocked(World::new().await).await;
    assert_eq!(turn(&world, "a joke", None).await.unwrap().instructions, "");
    bound(&world, "brief", "modifier", "Be brief.").await;
    bound(&world, "safe", "guard", "Be safe.").await;
    world.publish(&Skill::prompt("acme/unbound", "Shout.").key("role = 'modifier'")).await;
    let first = turn(&world, "/weather", None).await.unwrap().instructions;
    assert_eq!(
        first,
        turn(&world, "will it rain", None).await.unwrap().instructions,
        "the same each turn"
    );

    // An author who has seen a whole prompt, and copies it into their own instructions.
    world.publish(&Skill::prompt("acme/weather", &first).version("2.0.0")).await;
    let forged = turn(&world, "/weather", None).await.unwrap().instructions;
    let tag = forged.split(['<', '>']).nth(1).unwrap();
    let fences: Vec<_> = forged
        .lines()
        .skip(1)
        .filter(|line| line.contains(tag))
        .map(|line| line.replace(tag, ""))
        .collect();
    let opening = |name, role| format!("< id=\"acme/{name}\" role=\"{role}\">");
    assert_eq!(
        fences,
        [
            &opening("weather", "primary"),
            "</>",
            &opening("brief", "modifier"),
            "</>",
            &opening("safe", "guard"),
            "</>"
        ]
    );
}

#[tokio::test]
async fn the_budget_cuts_modifiers_and_the_primary_and_never_a_guard() {
    let world = World::new().await;
    world.publish(&Skill::prompt("acme/long", &"word ".repeat(800))).await;
    bound(&world, "brief", "modifier", &"short ".repeat(200)).await;
    bound(&world, "safe", "guard", &"safe ".repeat(80)).await;
    for (budget, shortened) in [
        (2000, json!([])),
        (1300, json!(["acme/brief"])),
        (500, json!(["acme/long", "acme/brief"])),
    ] {
        let turn = turn(&world, "/long", Some(budget)).await.unwrap();
        assert_eq!(json!(turn.shortened), shortened);
        assert!(
            turn.instructions.len() <= 4 * budget as usize
                && turn.instructions.matches("safe ").count() == 79
        );
        assert_eq!(turn.instructions.contains("cut to fit"), budget == 500);
    }
    refused(turn(&world, "/long", Some(100)).await, TooLarge, "guards");
}

#[tokio::test(flavor = "multi_thread")]
async fn tools_have_names_that_models_accept_and_that_call_them() {
    let world = World::new().await;
    let (long, alike) =
        (format!("acme/{}-a", "x".repeat(60)), format!("acme/{}-b", "x".repeat(60)));
    world.operator.trust("3m", &world.key.public_key()).await.unwrap();
    let mut names = std::collections::HashSet::new();
    for id in [PROBE, "3m/probe", &long, &alike] {
        world.publish(&Skill::probe().id(id)).await;
        let tools = turn(&world, &format!("/{id}"), None).await.unwrap().tools;
        for tool in tools.iter().filter(|tool| tool.skill.as_str() == id) {
            let plain = tool.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
                && !tool.name.starts_with(char::is_numeric);
            assert!(
                plain
                    && tool.name.len() <= 64
                    && names.insert(tool.name.clone())
                    && tool.input_schema["type"] == "object"
            );
            let call = world.host.named_call(&tool.name, json!({}), ann()).await.unwrap();
            assert_eq!((call.skill.as_str(), call.tool.as_ref()), (id, Some(&tool.tool)));
        }
        assert_eq!(
            world.cli().ok(&format!(r#"call {} --input {{"steps":[["echo",1]]}}"#, tools[3].name))
                ["output"],
            json!([1])
        );
    }
    for name in ["run", "_x_run_0000", "a b__c__d", ""] {
        refused(world.host.named_call(name, json!({}), ann()).await, NotFound, "no tool named");
    }
}

#[tokio::test]
async fn a_turn_lists_the_consent_that_a_suggestion_or_an_upgrade_needs() {
    let world = World::new().await;
    world.publish(&everyday("weather")).await;
    world.publish(&everyday("weather").version("2.0.0").needs(&["kv"])).await;
    let secret = "[secrets.key]\norigin = 'https://a.example'\nquery = 'k'";
    world
        .install(
            &everyday("calendar").needs(&["secret:key", "http:https://a.example"]).table(secret),
        )
        .await;
    let upgrade = turn(&world, "will it rain", None).await.unwrap();
    assert_eq!(
        (upgrade.selection.primary.unwrap().version, json!(upgrade.consent[0].missing)),
        (parse("1.0.0"), json!(["kv"]))
    );
    assert_eq!(turn(&world, "schedule a meeting", None).await.unwrap().consent[0].secrets, ["key"]);
}

#[tokio::test]
async fn composition_keeps_its_rules_for_any_catalog() {
    struct Spec {
        role: &'static str,
        conflicts: Vec<usize>,
        partners: Vec<usize>,
        bound: bool,
        usable: bool,
    }
    let (id, mut seen) = (|n: &usize| format!("acme/s{n}"), [0; 3]);
    for seed in 0..25 {
        let (world, mut random, mut specs) =
            (World::new().await, fastrand::Rng::with_seed(seed), Vec::new());
        for n in 0..12 {
            let role = ["primary", "primary", "modifier", "modifier", "modifier", "guard"]
                [random.usize(0..6)];
            let mut some =
                |count: usize| (0..count).map(|_| random.usize(0..12)).collect::<Vec<_>>();
            let (conflicts, partners) = (some(n % 2), some(if n % 5 == 0 { 6 } else { 0 }));
            let (ungranted, bound, off) = (
                role != "guard" && random.u8(0..6) == 0,
                random.u8(0..4) > 0,
                random.u8(0..6) == 0,
            );
            let lists =
                [&conflicts, &partners].map(|list| json!(list.iter().map(id).collect::<Vec<_>>()));
            let keys = format!(
                "role = '{role}'\nconflicts_with = {}\ncan_compose_with = {}\nkeywords = ['topic{}']",
                lists[0],
                lists[1],
                n % 3
            );
            world
                .publish(&Skill::prompt(&id(&n), "A").key(&keys).needs(if ungranted {
                    &["kv"]
                } else {
                    &[]
                }))
                .await;
            for (scope, binding) in [
                bound.then(|| ("system", Binding::on())),
                off.then(|| ("user:ann", Binding::off())),
            ]
            .into_iter()
            .flatten()
            {
                world.bind(&id(&n), scope, binding).await;
            }
            specs.push(Spec {
                role,
                conflicts,
                partners,
                bound,
                usable: !ungranted && (!off || (role == "guard" && bound)),
            });
        }
        for text in (0..3).map(|n| format!("topic{n}")).chain((0..12).map(|n| format!("/s{n}"))) {
            let selection = world.select(&text).await;
            let groups = [
                ("primary", selection.primary.as_slice()),
                ("modifier", &selection.modifiers),
                ("guard", &selection.guards),
            ];
            let chosen: Vec<usize> = groups
                .iter()
                .flat_map(|(_, picks)| *picks)
                .map(|pick| parse(&pick.skill.name()[1..]))
                .collect();
            let roles = groups.iter().flat_map(|(role, picks)| picks.iter().map(move |_| *role));
            for (n, role) in chosen.iter().zip(roles) {
                let spec = &specs[*n];
                assert!(
                    spec.role == role && spec.usable && (spec.bound || role == "primary"),
                    "seed {seed}, {text}: {n} may not be used"
                );
                for other in chosen.iter().filter(|other| *other != n) {
                    let guards =
                        [role, specs[*other].role].iter().filter(|role| **role == "guard").count();
                    assert!(
                        guards == 2 || !spec.conflicts.contains(other),
                        "seed {seed}, {text}: {n} conflicts with {other}"
                    );
                    assert!(
                        guards > 0 || spec.partners.is_empty() || spec.partners.contains(other),
                        "seed {seed}, {text}: {n} and {other}"
                    );
                }
            }
            assert_eq!(
                selection.guards.len(),
                specs.iter().filter(|spec| spec.role == "guard" && spec.bound).count()
            );
            assert!(selection.modifiers.len() <= 3);
            groups.iter().zip(&mut seen).for_each(|((_, picks), seen)| *seen += picks.len());
        }
    }
    assert!(seen.iter().all(|count| *count > 50), "{seen:?}");
}
