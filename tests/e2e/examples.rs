//! Every shipped example does its job.

use skillhost::{Attachment, GrantTerms, Package, PublishOptions};

use crate::support::*;

async fn install(world: &World, folder: &std::path::Path) -> SkillId {
    let mut package = Package::from_folder(folder).unwrap();
    package.sign(&world.key);
    world.operator.trust("examples", &world.key.public_key()).await.unwrap();
    let published = world.operator.publish(package, &PublishOptions::approved()).await.unwrap();
    assert_eq!(published.warnings, [""; 0]);
    let declared: Vec<_> =
        world.operator.show(&published.id).await.unwrap().manifest.declared().cloned().collect();
    world
        .operator
        .grant(&published.id, &declared, &Scope::System, &GrantTerms::default())
        .await
        .unwrap();
    published.id
}

struct Example(World, SkillId);

impl Example {
    async fn new(folder: &'static str) -> Self {
        let (folder, world) = (built(folder), World::new().await);
        let id = install(&world, &folder).await;
        Self(world, id)
    }

    fn request(&self, tool: &str, input: Value) -> Call {
        Call::new(self.1.clone(), input, ann()).tool(tool)
    }

    async fn call(&self, tool: &str, input: Value) -> Result<Value> {
        Ok(self.0.host.call(self.request(tool, input)).await?.output)
    }
}

#[tokio::test]
async fn text_stats_counts() {
    let stats = Example::new("skill-examples/text-stats")
        .await
        .call("stats", json!({"text": "The café is 3.5 km away. The café! Go", "top": 2}))
        .await;
    assert_eq!(
        stats.unwrap(),
        json!({"characters": 37, "words": 9, "sentences": 3, "reading_seconds": 3, "top_words": [["café", 2], ["the", 2]]})
    );
}

#[tokio::test]
async fn notes_are_remembered_found_and_forgotten() {
    let notes = Example::new("skill-examples/notes").await;
    for text in ["Buy milk", "Call the dentist", "buy stamps"] {
        notes.call("remember", json!({"text": text})).await.unwrap();
    }
    notes.call("forget", json!({"id": 1})).await.unwrap();
    refused(notes.call("forget", json!({"id": 1})).await, SkillFailed, "no note 1");
    let found = notes.call("find", json!({"query": "BUY"})).await.unwrap();
    assert_eq!((found.as_array().unwrap().len(), &found[0]["text"]), (1, &json!("buy stamps")));
}

#[tokio::test]
async fn csv_summary_reads_saved_and_attached_tables_however_they_were_saved() {
    let tables = Example::new("skill-examples/csv-summary").await;
    let clean = "item,price\n\"tea, green\",3\nmilk,\nrice,4.5\n";
    let summary = tables.call("save", json!({"name": "shop.csv", "content": clean})).await.unwrap();
    assert_eq!(
        summary["columns"][1],
        json!({"name": "price", "empty": 1, "distinct": 2, "numbers": {"min": 3.0, "max": 4.5, "sum": 7.5, "mean": 3.75}})
    );
    assert_eq!(tables.call("summarize", json!({"name": "shop.csv"})).await.unwrap(), summary);
    assert_eq!(tables.call("tables", json!({})).await.unwrap(), json!(["shop.csv"]));

    let from_a_spreadsheet = "\u{feff}item;price\r\ntea, green;3\r\n\r\nmilk;\r\nrice;4.5\r\n;\r\n";
    let call = tables
        .request("summarize", json!({}))
        .attach(Attachment::new("a.csv", "text/csv", from_a_spreadsheet.as_bytes()).unwrap());
    assert_eq!(tables.0.host.call(call).await.unwrap().output, summary);
    refused(
        tables.call("save", json!({"name": "bad.csv", "content": "a,b\n1,2,3"})).await,
        SkillFailed,
        "line 2 has 3 cells",
    );
    refused(
        tables.call("save", json!({"name": "bad.csv", "content": "Report,,\na,b,c"})).await,
        SkillFailed,
        "title",
    );
    let summary = tables
        .call(
            "save",
            json!({"name": "b.csv", "content": "sep=;\nx;y;z\na;1;1\n  \nb;2;n/a\nTotal;3;1"}),
        )
        .await
        .unwrap();
    assert_eq!(
        json!([
            summary["total_row_left_out"],
            summary["columns"][1]["numbers"]["sum"],
            summary["columns"][2]["not_a_number"]
        ]),
        json!([true, 3.0, "n/a"])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn expenses_imports_thousands_of_rows_and_migrates_as_many_once() {
    let (folder, world) = (built("skill-examples/expenses"), World::new().await);
    let expenses = Example(world, parse("examples/expenses"));
    install(&expenses.0, &folder).await;
    let old = Skill::probe().id("examples/expenses").needs(&["kv"]).timeout(60_000);
    expenses.0.publish(&old).await;
    let pin = |version: &str| {
        let mut binding = Binding::on();
        binding.version = parse(version);
        expenses.0.bind("examples/expenses", "system", binding)
    };
    pin("1.0.0").await;
    let expense = json!({"date": "2027-01-02", "category": "tea", "cents": 100});
    let sets = (1..=5000).map(|n| json!(["kv.set", format!("expense/{n}"), expense]));
    let sets: Vec<_> = sets.chain([json!(["kv.set", "count", 5000])]).collect();
    expenses.call("run", json!({"steps": [["kv.transaction", sets]]})).await.unwrap();

    pin("2.0.0").await;
    // On a slow machine, one migration may hold the store's lock for longer than PostgreSQL lets the other wait.
    let report = async || loop {
        match expenses.call("report", json!({"month": "2027-01"})).await {
            Err(error) if error.code() == Busy => {}
            outcome => break outcome,
        }
    };
    let mut read_only = expenses.request("report", json!({"month": "2027-01"}));
    read_only.read_only = true;
    refused(expenses.0.host.call(read_only.clone()).await, Denied, "read-only");
    read_only.caller = Caller::user("bob");
    assert_eq!(expenses.0.host.call(read_only).await.unwrap().output, json!({}));
    let both = tokio::try_join!(report(), report()).unwrap();
    assert_eq!(json!(both), json!([{"tea": 500_000}, {"tea": 500_000}]));

    let import = async |user: &str| {
        let rows = format!(
            "\u{feff}date,category,amount\r\n{},,\r\n",
            "2027-01-31,Rent,1.5\r\n".repeat(5000)
        );
        let file = Attachment::new("a.csv", "text/csv", rows.into_bytes()).unwrap();
        let mut call = expenses.request("import", json!({})).attach(file);
        (call.caller, call.idempotency_key) = (Caller::user(user), Some("once".into()));
        expenses.0.host.call(call).await
    };
    assert_eq!(import("bob").await.unwrap().output, 5000);
    refused(import("ann").await, OverBudget, "the store is full");
    assert_eq!(report().await.unwrap(), json!({"tea": 500_000}));
}

#[tokio::test]
async fn weather_sends_the_users_key_to_its_server() {
    let server = Server::start(|head, _| match head.contains("q=S%C3%A3o%20Paulo&units=imperial&appid=ann-key ") {
        true => Answer::ok(r#"{"name": "São Paulo", "main": {"temp": 77.0}, "weather": [{"description": "mist"}]}"#),
        false => Answer::Full(404, String::new(), Vec::new()),
    })
    .await;
    let (source, world) = (built("skill-examples/weather"), World::new().await);
    let copy = world.folder.path().join("weather");
    let manifest = std::fs::read_to_string(source.join("skill.toml")).unwrap();
    write(
        copy.join("skill.toml"),
        manifest.replace("https://api.openweathermap.org", &server.origin),
    );
    for name in ["skill.wasm", "config.json"] {
        std::fs::copy(source.join(name), copy.join(name)).unwrap();
    }
    let id = install(&world, &copy).await;
    let mut binding = Binding::on();
    binding.config = Some(json!({"server": server.origin, "units": "imperial"}));
    world.bind(id.as_str(), "system", binding).await;
    world.host.user("ann").set_secret(&id, None, "api_key", "ann-key").await.unwrap();

    let weather = Example(world, id);
    let report = weather.call("current", json!({"city": "São Paulo"})).await.unwrap();
    assert_eq!(
        report,
        json!({"city": "São Paulo", "conditions": "mist", "temperature": 77.0, "units": "imperial"})
    );
    refused(
        weather.call("current", json!({"city": "Nowhere&appid=x"})).await,
        SkillFailed,
        "knows no city",
    );
}

#[tokio::test]
async fn the_decision_clarifier_has_instructions_a_reference_and_a_tool() {
    let clarifier = Example::new("skill-examples/decision-clarifier").await;
    let load = async |path| clarifier.0.host.load(&clarifier.1, path, &ann()).await.unwrap();
    let instructions = load(None).await;
    assert!(instructions.content.contains(&instructions.references[0].path));
    assert!(load(Some("references/questions.md")).await.content.starts_with("# Questions"));

    let mut decision = json!({"weights": {"pay": 3, "commute": 1}, "options": {"stay": {"pay": 5, "commute": 9}, "move": {"pay": 8, "commute": 1}}});
    let comparison = clarifier.call("compare_options", decision.clone()).await.unwrap();
    assert_eq!(
        comparison,
        json!({"ranking": [["move", 6.25], ["stay", 6.0]], "close": true, "hinges_on": ["pay"]})
    );
    decision["weights"]["fun"] = json!(1);
    refused(clarifier.call("compare_options", decision).await, SkillFailed, "on fun");
}

#[tokio::test]
async fn the_prompt_examples_load_where_they_are_meant_to() {
    let listening = Example::new("skill-examples/active-listening").await;
    assert!(
        listening
            .0
            .host
            .load(&listening.1, None, &ann())
            .await
            .unwrap()
            .content
            .contains("understood")
    );
    refused(
        listening.0.host.load(&listening.1, None, &caller(json!({"group": "g"}))).await,
        Unavailable,
        "single_chat",
    );
    let tone = Example::new("skill-examples/concise-tone").await;
    assert_eq!(
        tone.0.operator.show(&tone.1).await.unwrap().manifest.role,
        skillhost::types::Role::Modifier
    );
}

#[tokio::test]
async fn the_card_guard_denies_card_numbers_and_asks_where_told_to() {
    let Example(world, guard) = Example::new("skill-examples/card-guard").await;
    world.install(&Skill::probe()).await;
    let mut binding = Binding::on();
    binding.config = Some(json!({"ask_before": ["acme/probe:keyed"]}));
    world.bind(guard.as_str(), "system", binding).await;
    world.step(json!(["echo", "order 4111 1111 1111 1112, call +47 912 34 567"])).await.unwrap();
    for card in [json!("pay with 4111-1111-1111-1111 12/29"), json!({"n": 378282246310005u64})] {
        refused(world.step(json!(["echo", card])).await, Denied, "payment card");
    }
    refused(
        world.host.call(script(PROBE, ann(), json!([])).tool("keyed").idempotency_key("k")).await,
        ApprovalRequired,
        "confirmed",
    );
}

#[tokio::test]
async fn the_calendar_books_once_and_only_when_approved() {
    let calendar = Example::new("skill-examples/calendar").await;
    let (host, user) = (&calendar.0.host, calendar.0.host.user("ann"));
    let mut event = json!({"title": "Dentist;\nEND:VEVENT", "day": "2027-01-31", "time": "09:30", "minutes": 45});
    let call = calendar.request("add_event", event.clone()).idempotency_key("k");
    let request = refused(host.call(call.clone()).await, ApprovalRequired, "Dentist")
        .approval_request()
        .unwrap();
    user.approve(&request.id).await.unwrap();
    for _ in 0..2 {
        host.call(call.clone().approval(&request.id)).await.unwrap();
    }
    assert_eq!(
        calendar
            .call("list_events", json!({"from": "2027-01-31"}))
            .await
            .unwrap()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        calendar.call("list_events", json!({"from": "2027-02-01"})).await.unwrap(),
        json!([])
    );

    let export = host.call(calendar.request("export", json!({}))).await.unwrap();
    let file = String::from_utf8(user.work().artifact(export.artifacts[0].digest).await.unwrap().1)
        .unwrap();
    assert!(
        file.contains(
            "DTSTART:20270131T093000\r\nDURATION:PT45M\r\nSUMMARY:Dentist\\; END:VEVENT\r\n"
        ),
        "{file}"
    );
    event["day"] = json!("2027-02-30");
    refused(calendar.call("add_event", event).await, InvalidInput, "/day");
}

#[tokio::test]
async fn the_examples_pass_their_trigger_cases_side_by_side() {
    let world = World::new().await;
    for folder in [
        "skill-examples/active-listening",
        "skill-examples/calendar",
        "skill-examples/csv-summary",
        "skill-examples/decision-clarifier",
        "skill-examples/notes",
        "skill-examples/text-stats",
        "skill-examples/weather",
    ] {
        install(&world, &built(folder)).await;
    }
    let evaluation = world.operator.evaluate().await.unwrap();
    assert_eq!((evaluation.skills, evaluation.confusions), (7, vec![]));
}

#[tokio::test]
async fn trip_planner_branches_and_writes_an_itinerary() {
    let Example(world, id) = Example::new("skill-examples/trip-planner").await;
    let session = world.host.start_session(&id, json!({}), &ann()).await.unwrap();
    world.reply(&session, json!("Lisbon")).await.unwrap();
    refused(world.reply(&session, json!("31")).await, InvalidInput, "from 1 to 30");
    assert_eq!(world.reply(&session, json!("2")).await.unwrap().ask.unwrap().choices.len(), 3);
    let done = world.reply(&session, json!("Food")).await.unwrap();
    let (_, text) = world.host.user("ann").work().artifact(done.artifacts[0].digest).await.unwrap();
    assert_eq!(
        String::from_utf8(text).unwrap(),
        "# Lisbon\n\n- Day 1: the main market\n- Day 2: a cooking class\n"
    );

    let short = world.host.start_session(&id, json!({"city": "Oslo"}), &ann()).await.unwrap();
    assert_eq!(world.reply(&short, json!(1)).await.unwrap().output.unwrap()["days"], 1);
}

#[tokio::test]
async fn sales_report_is_done_only_once_report_check_agrees() {
    let Example(world, id) = Example::new("skill-examples/sales-report").await;
    install(&world, &built("skill-examples/report-check")).await;
    let sales = json!([{"region": "North", "cents": 100}, {"region": "South", "cents": 50}, {"region": "North", "cents": 1}]);
    let session = world
        .host
        .start_session(&id, json!({"sales": sales, "booked_cents": 150}), &ann())
        .await
        .unwrap();
    assert!(session.ask.as_ref().unwrap().text.contains("add up to 151, not 150"));
    assert_eq!(
        world.reply(&session, json!("151")).await.unwrap().output.unwrap(),
        json!({"total_cents": 151})
    );
    let (_, report) =
        world.work().task_artifact(session.task.as_ref().unwrap(), "report.csv").await.unwrap();
    assert_eq!(report, b"region,cents\nNorth,101\nSouth,50\ntotal,151\n");

    let line = format!("run skill-examples/sales-report --input {}", json!({"sales": sales}));
    let cli = Cli::new(&repository());
    refused(cli.json(&line), NotFound, "--with");
    assert_eq!(
        cli.ok(&format!("{line} --with skill-examples/report-check"))["status"],
        "completed"
    );
}

#[tokio::test]
async fn birthdays_reminds_each_year_in_the_users_time() {
    let example = Example::new("skill-examples/birthdays").await;
    let world = &example.0;
    world.set_time("2040-12-01T00:00:00Z");
    let mut save = example
        .request("save", json!({"name": "Tom", "month": 2, "day": 29, "note": "He likes tea."}));
    save.caller.tz = Some("Asia/Tokyo".into());
    world.host.call(save).await.unwrap();
    refused(
        example.call("save", json!({"name": "Eve", "month": 4, "day": 31})).await,
        SkillFailed,
        "never fires",
    );
    for (time, reminders) in
        [("2041-02-27T23:59:00Z", 0), ("2041-02-28T00:00:01Z", 1), ("2042-02-28T00:00:01Z", 1)]
    {
        world.set_time(time);
        world.drain().await;
        assert_eq!(
            world.deliver().await,
            vec!["It is Tom's birthday today. He likes tea."; reminders]
        );
    }
    assert_eq!(example.call("forget", json!({"name": "tom"})).await.unwrap(), true);
    world.set_time("2043-03-01T00:00:00Z");
    assert_eq!(world.drain().await.completed, 0);
}

#[tokio::test]
async fn check_in_writes_after_a_week_of_silence() {
    let Example(world, _) = Example::new("skill-examples/check-in").await;
    world.select("hello").await;
    world.runs().await;
    for expected in [&[][..], &["It has been a while. How are things?"], &[]] {
        world.pass_time(std::time::Duration::from_hours(4 * 24));
        world.drain().await;
        assert_eq!(world.deliver().await, expected);
    }
}

#[tokio::test]
async fn dispatch_check_names_each_broken_rule() {
    let example = Example::new("skill-examples/dispatch-check").await;
    let role = |role, model, tier, read_only| json!({"role": role, "model": model, "tier": tier, "read_only": read_only});
    let [lead, doer, judge] = [
        role("Orchestrator", "a", "middle", false),
        role("executor", "b", "top", false),
        role("verifier", "c", "low", true),
    ];
    let extra = role("scout", "a", "low", true);
    for (files, roles, broken) in [
        (5, json!([lead, doer, judge, extra]), &[][..]),
        (1, json!([doer]), &[]),
        (1, json!([lead, doer, judge]), &["small_task"]),
        (5, json!([lead, doer, judge, extra, extra]), &["too_many_roles"]),
        (5, json!([doer]), &["missing_role", "missing_role"]),
        (5, json!([role("orchestrator", "b", "top", false), doer, judge]), &["orchestrator_tier"]),
        (
            5,
            json!([lead, doer, role("verifier", "B", "top", false)]),
            &["verifier_model", "verifier_writes"],
        ),
    ] {
        let found = example
            .call(
                "check",
                json!({"task": {"files": files, "minutes": 10, "checks": 1}, "roles": roles}),
            )
            .await
            .unwrap();
        assert_eq!(
            found["violations"]
                .as_array()
                .unwrap()
                .iter()
                .map(|violation| &violation["rule"])
                .collect::<Vec<_>>(),
            broken
        );
        assert_eq!(found["valid"], broken.is_empty());
    }
}
