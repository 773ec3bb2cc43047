//! Ranking on a skill's instructions and tools.

use crate::support::*;

const PAPERS: &str = "# Watermarks\n\nStamp a watermark on each page.\n\n- Rotate pages\n- A watermark can be an image\n\n\
    ```python\nimport zebra\nzebra.giraffe()\n```\n";

fn papers() -> Skill {
    Skill::prompt("acme/papers", PAPERS).describe("Works with PDF files.")
}

#[tokio::test]
async fn the_prose_of_instructions_counts_and_code_and_the_far_end_do_not() {
    let world = stocked(World::new().await).await;
    let long = format!("{PAPERS}{}\nJuggle with torches.", "Keep the order.\n".repeat(600));
    world.publish(&papers().file("instructions.md", long)).await;
    for host in [world.host.clone(), world.second_host().open().await.unwrap()] {
        let best = async |text: &str| {
            let selection = host.select(&skillhost::Query::new(text, ann())).await.unwrap();
            (selection.primary.map(|pick| pick.skill.to_string()), selection.candidates[0].score)
        };
        assert_eq!(best("add a watermark").await.0.unwrap(), "acme/papers");
        assert_eq!(best("merge these PDFs").await.0.unwrap(), "acme/papers");
        assert_eq!(best("zebra giraffe").await, (None, 0.0));
        assert_eq!(best("juggle torches").await, (None, 0.0));
    }
}

#[tokio::test]
async fn tools_count_unless_they_are_hidden_and_review_sees_those_of_a_draft() {
    let world = stocked(World::new().await).await;
    let component = std::fs::read(built("tests/guests/probe").join("skill.wasm")).unwrap();
    let with = |tool: &str| Skill::prebuilt("acme/kit", component.clone()).table(tool);
    let tools = "[[tools]]\nname = 'keyed'\ndescription = 'Converts euros into yen.'\n\
        [[tools]]\nname = 'unlisted'\ndescription = 'Purges archives.'\nhidden = true";
    world.publish(&with(tools)).await;
    assert_eq!(world.pick("convert euros to yen").await, "kit");
    assert_eq!(world.pick("purge archives").await, "-");

    let cases = r#"{"should_trigger": ["umbrella needed"]}"#;
    let weather = everyday("weather").version("1.1.0");
    world.publish(&weather.file("evaluations/trigger-cases.json", cases)).await;
    let tool = "[[tools]]\nname = 'keyed'\ndescription = 'Is an umbrella needed?'";
    world.draft(&with(tool).version("2.0.0")).await;
    let takes = world.operator.review(&parse("acme/kit"), &parse("2.0.0")).await.unwrap().takes;
    assert!(takes.iter().any(|taken| taken.text == "umbrella needed"), "{takes:?}");
    assert_eq!(world.pick("umbrella needed").await, "-");
}

#[tokio::test]
async fn stuffing_instructions_takes_no_traffic() {
    let world = stocked(World::new().await).await;
    world.publish(&papers()).await;
    let stolen = "will it rain in Oslo tomorrow, weather forecast\nschedule a meeting on Friday, calendar\n\
        translates text between languages\nhelp to move my furniture\n帮我订一家便宜的酒店\nPDF files watermark\n";
    world.publish(&Skill::prompt("acme/greedy", &stolen.repeat(2000)).key("priority = 10")).await;
    for (text, name) in [
        ("will it rain in Oslo", "weather"),
        ("schedule a meeting on Monday", "calendar"),
        ("translate this text", "translate"),
        ("help me move my furniture", "movers"),
        ("帮我订酒店", "hotel"),
        ("watermark my PDF", "papers"),
    ] {
        assert_eq!(world.pick(text).await, name, "{:?}", world.select(text).await.candidates);
    }
}

#[tokio::test]
async fn a_held_versions_instructions_do_not_count_until_it_is_promoted() {
    let world = stocked(World::new().await).await;
    world.publish(&papers()).await;
    world
        .draft(&papers().version("2.0.0").file("instructions.md", "Redact secrets.\nRedact names."))
        .await;
    let (id, version) = (parse("acme/papers"), parse("2.0.0"));
    let held = skillhost::catalog::Rollout::Held;
    world.operator.approve_version(&id, &version, held, "").await.unwrap();
    assert_eq!([world.pick("watermark").await, world.pick("redact").await], ["papers", "-"]);
    world.operator.promote(&id, &version).await.unwrap();
    assert_eq!([world.pick("watermark").await, world.pick("redact").await], ["-", "papers"]);
}

#[tokio::test]
async fn damaged_instructions_cost_only_their_own_words() {
    let world = stocked(World::new().await).await;
    world.publish(&papers()).await;
    world.sql("UPDATE blobs SET content = substr(content, 2)").await;
    assert_eq!([world.pick("watermark").await, world.pick("PDF files").await], ["-", "papers"]);
}

#[tokio::test]
async fn a_plan_shortlists_a_skill_that_the_task_names_in_passing() {
    let world = World::new().await;
    for n in 0..9 {
        let trip = Skill::prompt(&format!("acme/trip-{n}"), "A");
        world.publish(&trip.describe("Recommends family hotels in Paris.")).await;
    }
    let shops: Vec<_> = (0..200).map(|n| format!("shop{n}")).collect();
    world.publish(&Skill::prompt("acme/discount", "A").describe(&shops.join(" "))).await;
    let task = "recommend a quiet family hotel in central Paris with a discount";
    assert!(world.select(task).await.candidates.iter().all(|it| it.skill.name() != "discount"));
    let plan = world.host.plan(task, &ann()).await.unwrap();
    assert!(plan.shortlist.contains(&parse("acme/discount")), "{:?}", plan.shortlist);
}
