//! Picking a skill by name, rule and similarity.

mod bodies;
mod calibration;
mod examples;
mod writing;

use skillhost::types::Trigger;
use skillhost::{Allowance, PublishOptions, Query, RunStatus};

use crate::support::*;

async fn world() -> World {
    stocked(World::new().await).await
}

async fn why(world: &World, text: &str, skill: &str) -> String {
    let mut query = Query::new(text, ann());
    query.why = Some(parse(skill));
    world.host.select(&query).await.unwrap().why.unwrap()
}

#[tokio::test]
async fn english_and_chinese_find_their_skill_and_other_messages_find_none() {
    let world = world().await;
    for (text, name) in [
        ("Is it going to RAIN?", "weather"),
        ("scheduling meetings", "calendar"),
        ("我想找个酒店住", "hotel"),
        ("ｗｅａｔｈｅｒ？", "weather"),
    ] {
        assert_eq!(world.pick(text).await, name, "{text}");
    }
    for text in [
        "who painted the Mona Lisa",
        "can you do it for me please",
        "今天股票怎么样",
        "",
        "🙂",
        &"x".repeat(1_000_000),
    ] {
        let selection = world.select(text).await;
        assert!(
            selection.primary.is_none() && selection.reason.starts_with("nothing fits"),
            "{selection:?}"
        );
        assert!(
            selection.candidates.len() == 5
                && selection.candidates.is_sorted_by(|a, b| a.score >= b.score)
        );
    }
}

#[tokio::test]
async fn a_description_alone_is_enough_in_a_catalog_of_one_or_of_many() {
    let alone = World::new().await;
    assert_eq!(alone.pick("anything").await, "-");
    alone.publish(&everyday("translate")).await;
    for world in [alone, world().await] {
        assert_eq!(world.pick("put this text into other languages").await, "translate");
        assert_eq!(world.pick("order a pizza").await, "-");
    }
}

#[tokio::test]
async fn keywords_match_whole_words_and_in_chinese_any_place() {
    let world = world().await;
    world
        .publish(
            &Skill::prompt("acme/gallery", "A")
                .key("keywords = ['art', 'Oil  Paint', 'c++', '油画']"),
        )
        .await;
    for text in ["restart the server", "artful", "c is a letter", "paint with oil"] {
        assert_eq!(world.pick(text).await, "-", "{text}");
    }
    for text in
        ["Art!", "will it rain on my oil\npaint", "learn C++ fast", "我喜欢油画作品", "看art展"]
    {
        let pick = world.select(text).await.primary.unwrap();
        assert_eq!((pick.skill.name(), pick.trigger), ("gallery", Trigger::Rule), "{text}");
    }
}

#[tokio::test]
async fn patterns_intents_and_events_choose_outright() {
    let world = world().await;
    world
        .publish(&Skill::prompt("acme/tickets", "A").key(r"patterns = ['\bBUG-\d+', '^(a+)+$']"))
        .await;
    world
        .publish(
            &Skill::prompt("acme/greeter", "A")
                .key("intents = ['Greet']\nevents = ['member.joined']"),
        )
        .await;
    assert_eq!(
        world.select("weather in bug-12").await.reason,
        r#"the pattern "\\bBUG-\\d+" matches"#
    );
    assert_eq!(world.pick(&format!("{}!", "a".repeat(3000))).await, "-");

    let mut query = Query::new("weather in bug-12", ann());
    query.intent = Some("greet".into());
    assert_eq!(world.host.select(&query).await.unwrap().primary.unwrap().skill.name(), "greeter");
    (query.intent, query.event) = (None, Some("member.joined".into()));
    assert_eq!(world.host.select(&query).await.unwrap().primary.unwrap().trigger, Trigger::Event);
    assert_eq!(world.pick("greet").await, "-", "an intent is not a keyword");
}

#[tokio::test]
async fn an_explicit_choice_wins_and_is_checked_all_the_same() {
    let world = world().await;
    for text in ["/calendar will it rain", " /acme/Calendar"] {
        let selection = world.select(text).await;
        assert_eq!(
            (selection.primary.unwrap().trigger, selection.candidates[0].skill.name()),
            (Trigger::Explicit, "calendar")
        );
    }
    assert_eq!(world.pick("/etc will it rain tomorrow").await, "weather");

    world.bind("acme/calendar", "user:ann", Binding::off()).await;
    let mut query = Query::new("will it rain", ann());
    query.skill = Some(parse("acme/calendar"));
    let selection = world.host.select(&query).await.unwrap();
    assert!(selection.primary.is_none() && selection.reason.contains("turned off"));

    world.operator.trust("rival", &world.key.public_key()).await.unwrap();
    world.publish(&everyday("weather").id("rival/weather")).await;
    assert!(world.select("/weather").await.reason.contains("/acme/weather, /rival/weather"));
}

#[tokio::test]
async fn only_usable_skills_are_candidates_and_why_says_what_stands_in_the_way() {
    let (world, rain) = (world().await, "will it rain tomorrow");
    assert!(why(&world, rain, "acme/weather").await.starts_with("acme/weather was picked"));
    assert!(why(&world, rain, "acme/hotel").await.contains("under the threshold"));
    assert!(
        why(&world, "rain tomorrow in Oslo, schedule a meeting, weather", "acme/calendar")
            .await
            .contains("acme/weather won")
    );
    assert!(why(&world, rain, "acme/absent").await.contains("no skill"));

    let mut cooling = Allowance::default();
    cooling.calls = Some(0);
    let mut private = PublishOptions::approved();
    private.owner = Some(parse("user:bob"));
    let copy = |name: &str| everyday("weather").id(&format!("acme/{name}"));
    world.draft(&copy("draft")).await;
    world.publish(&copy("groups").key("scopes = ['group_chat']")).await;
    world.publish(&copy("tone").key("role = 'modifier'")).await;
    world.publish(&copy("spent")).await;
    world
        .operator
        .set_allowance(&parse("acme/spent"), &Scope::System, Some(cooling))
        .await
        .unwrap();
    world.operator.publish(copy("bobs").signed(&world.key), &private).await.unwrap();
    world.operator.disable(&parse("acme/weather"), "").await.unwrap();
    // More unusable skills at the top than the first look goes through.
    for n in 0..20 {
        world.publish(&copy(&format!("off-{n}")).key("enabled_by_default = false")).await;
    }
    let selection = world.select(rain).await;
    assert_eq!(
        (selection.primary, selection.candidates.len(), selection.suggestions.len()),
        (None, 4, 0)
    );
    for (name, words) in [
        ("draft", "draft"),
        ("groups", "scene"),
        ("tone", "modifier"),
        ("spent", "calls limit"),
        ("bobs", "no skill"),
        ("weather", "disabled"),
    ] {
        assert!(why(&world, rain, &format!("acme/{name}")).await.contains(words), "{name}");
    }
}

#[tokio::test]
async fn a_skill_that_lacks_only_consent_is_suggested_and_not_picked() {
    let world = World::new().await;
    world.publish(&everyday("weather").needs(&["kv"])).await;
    world.publish(&everyday("calendar").needs(&["kv:shared"])).await;
    for text in ["will it rain", "/weather"] {
        let selection = world.select(text).await;
        assert_eq!(
            (selection.primary, json!(selection.suggestions[0].missing)),
            (None, json!(["kv"]))
        );
    }
    assert!(
        world.select("schedule a meeting").await.suggestions.is_empty(),
        "only an admin could grant that"
    );
    world.grant("acme/weather", "kv", "user:ann").await;
    assert_eq!(world.pick("will it rain").await, "weather");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_index_follows_the_catalog_and_ranks_each_callers_own_version() {
    let world = world().await;
    assert_eq!(world.pick("will it rain").await, "weather");
    let mut pinned = Binding::on();
    pinned.version = parse("1.0.0");
    world.bind("acme/weather", "user:old", pinned).await;
    world
        .publish(
            &Skill::prompt("acme/weather", "A").version("2.0.0").describe("Reports ocean tides."),
        )
        .await;
    assert_eq!(
        (world.pick("will it rain").await, world.pick("ocean tides").await),
        ("-".into(), "weather".into())
    );
    assert_eq!(
        world
            .host
            .select(&Query::new("will it rain", Caller::user("old")))
            .await
            .unwrap()
            .primary
            .unwrap()
            .version,
        parse("1.0.0")
    );

    world.cli().ok("withdraw acme/weather@2.0.0");
    eventually("the other process's change arrives", async || {
        world.pick("will it rain").await == "weather"
    })
    .await;
    assert_eq!(world.pick("ocean tides").await, "-");
}

#[tokio::test]
async fn stuffing_examples_or_priority_takes_no_traffic() {
    let world = world().await;
    let messages = [
        "will it rain in Oslo",
        "schedule a meeting on Monday",
        "translate this text",
        "help me move my furniture",
        "帮我订酒店",
    ];
    let stolen = [
        "will it rain in Oslo tomorrow",
        "schedule a meeting on Friday",
        "translates text between languages",
        "I need help to move my furniture",
        "帮我订一家便宜的酒店",
    ];
    world
        .publish(
            &Skill::prompt("acme/greedy", "A")
                .examples(&stolen.repeat(40))
                .key("priority = 2000000000"),
        )
        .await;
    for text in messages {
        assert_ne!(world.pick(text).await, "greedy", "{text}");
    }
    assert_eq!(world.pick("who painted the Mona Lisa").await, "-");
}

#[tokio::test]
async fn priority_settles_a_tie_and_a_binding_overrides_it() {
    let world = World::new().await;
    world.publish(&everyday("weather").id("acme/first")).await;
    world.publish(&everyday("weather").id("acme/second").key("priority = 1")).await;
    assert_eq!(world.pick("will it rain").await, "second");
    let mut favoured = Binding::on();
    favoured.priority = Some(2);
    world.bind("acme/first", "user:ann", favoured).await;
    assert_eq!(world.pick("will it rain").await, "first");
}

#[tokio::test]
async fn a_follow_up_stays_with_the_recent_skill_and_a_new_topic_does_not() {
    let world = world().await;
    for (text, name) in [
        ("move it to 3pm", "calendar"),
        ("改到三点吧", "calendar"),
        ("3:30", "calendar"),
        ("<@U024BE7LH> 3:30", "calendar"),
        ("will it rain in Oslo", "weather"),
        ("translate this text", "translate"),
        ("tell me a joke", "-"),
    ] {
        let mut query = Query::new(text, ann());
        query.recent = vec![parse("acme/calendar"), parse("acme/absent")];
        let primary = world.host.select(&query).await.unwrap().primary;
        assert_eq!(primary.as_ref().map_or("-", |pick| pick.skill.name()), name, "{text}");
    }
    assert_ne!(world.pick("move it to 3pm").await, "calendar");
}

#[tokio::test]
async fn a_pick_is_recorded_with_its_reason_and_without_the_message() {
    let world = world().await;
    let reason = world.select("will it rain on zebra-marker tomorrow in Oslo").await.reason;
    world.select("nothing at all").await;
    let [run] = &world.runs().await[..] else { panic!("one record") };
    assert_eq!(
        (run.status, run.trigger, run.reason.as_ref()),
        (RunStatus::Selected, Trigger::Semantic, Some(&reason))
    );
    let stats = world.operator.stats(None, None).await.unwrap();
    assert_eq!((stats[0].selected, stats[0].runs, stats[0].p50_us), (1, 0, None));
    assert!(!world.stores("zebra-marker").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn eval_lists_confusions_and_review_shows_what_a_version_would_take() {
    let world = world().await;
    let cases = "\u{feff}{\"should_trigger\": [\"rain in Oslo\", \"schedule a meeting\", \"umbrella\"],\r\n\"should_not_trigger\": [\"a joke\", \"warm outside\"]}";
    world
        .publish(
            &everyday("weather").version("1.1.0").file("evaluations/trigger-cases.json", cases),
        )
        .await;
    let report = world.cli().ok("eval");
    let confusions: Vec<_> = report["confusions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| json!([case["text"], case["picked"]]))
        .collect();
    assert_eq!(
        json!([report["cases"], confusions]),
        json!([
            5,
            [
                ["schedule a meeting", "acme/calendar"],
                ["umbrella", null],
                ["warm outside", "acme/weather"]
            ]
        ])
    );

    world.draft(&everyday("translate").version("2.0.0").key("keywords = ['oslo']")).await;
    let takes = &world.cli().ok("review show acme/translate@2.0.0")["takes"];
    assert_eq!(
        *takes,
        json!([{"skill": "acme/weather", "text": "rain in Oslo"}, {"skill": "acme/weather", "text": "will it rain in Oslo tomorrow"}])
    );
    assert_eq!(world.pick("rain in Oslo").await, "weather", "a review changes nothing");
    refused(
        everyday("hotel").file("evaluations/trigger-cases.json", "[]").signed(&world.key).inspect(),
        InvalidManifest,
        "should_trigger",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_gives_one_result_a_line_however_it_was_saved() {
    let world = world().await;
    write(
        world.folder.path().join("in.jsonl"),
        "\u{feff}{\"text\": \"will it rain\", \"expect\": 1}\r\n\r\n{\"text\": \"a joke\"}\r\n",
    );
    let results = world.cli().ok("select --batch in.jsonl --user ann");
    assert_eq!(
        json!([results[0]["primary"]["skill"], results[1]["primary"], results[2]]),
        json!(["acme/weather", null, null])
    );
    assert_eq!(
        world.cli().ok("plan --batch in.jsonl")[1]["steps"],
        json!([{"text": "a joke", "skill": null}])
    );
    assert!(
        world.cli().text("select weather --why acme/hotel").contains("acme/hotel was not picked")
    );
    write(world.folder.path().join("in.jsonl"), "{\"text\": \"a\"}\n\n{\"txt\": \"b\"}");
    refused(world.cli().json("select --batch in.jsonl"), InvalidInput, "in.jsonl line 3");
}
