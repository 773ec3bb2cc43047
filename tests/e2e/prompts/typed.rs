//! File names, answers and times as people type them.

use skillhost::input::{parse_duration, parse_time};

use super::*;

#[tokio::test]
async fn a_files_name_loads_as_it_is_typed_if_only_one_file_fits() {
    let world = World::new().await;
    let paths = [
        "references/forms.md",
        "references/cafe\u{301} menu.md",
        "references/a/notes.md",
        "references/b/notes.md",
        "scripts/run.py",
    ];
    world
        .publish(&paths.iter().fold(Skill::prompt(ID, "A"), |skill, path| skill.file(path, *path)))
        .await;
    let load = async |path| world.host.load(&parse(ID), Some(path), &ann()).await;
    for (typed, path) in [
        ("FORMS.md", 0),
        ("References/FORMS.MD", 0),
        (" `references\\forms.md` ", 0),
        ("/references/forms.md#fields", 0),
        ("Café%20menu.md", 1),
        ("B/notes.md", 3),
        ("{baseDir}/scripts/run.py", 4),
        ("${SKILL_DIR}/scripts/run.py", 4),
        ("~/.claude/skills/words/scripts/run.py", 4),
    ] {
        let loaded = load(typed).await.unwrap();
        assert_eq!([loaded.path, loaded.content], [paths[path]; 2], "{typed}");
    }
    assert_eq!(load("INSTRUCTIONS.md").await.unwrap().content, "A\n");
    refused(load("Notes.md").await, NotFound, "references/a/notes.md, references/b/notes.md");
    for other in
        ["orms.md", "assets/forms.md", "../other/forms.md", "skills/other/scripts/run.py", ""]
    {
        refused(load(other).await, NotFound, "no reference");
    }
}

#[tokio::test]
async fn an_answer_is_read_as_it_is_meant() {
    let world = World::new().await;
    world.install(&Skill::probe()).await;
    let (yes_or_no, number) = (json!(["ask-yes-or-no", "?"]), json!(["ask-number", "?"]));
    let drinks = json!(["choose", "?", "Coffee", "Tea", "C", "C++", "绿茶"]);
    let cases: [(&Value, &[&str], Value); 11] = [
        (&yes_or_no, &["是", "是的。", "Yes.", "ＹＥＳ！", "ok", "👍"], json!(true)),
        (&yes_or_no, &["否", "不是", "No!", "“no”"], json!(false)),
        (&number, &["２", "2.", "２。", "2.0", "two", "两", "٢", "②"], json!(2)),
        (&number, &["二十一"], json!(21)),
        (
            &drinks,
            &["Tea.", "\"TEA\"", "Ｔｅａ！", "２", "2.", "(2)", "#2", "第二个", "2. Tea"],
            json!("Tea"),
        ),
        (&drinks, &["c++."], json!("C++")),
        (&drinks, &["绿茶。"], json!("绿茶")),
        (&json!(["choose", "?", "Yes", "No"]), &["是", "y"], json!("Yes")),
        (&json!(["choose", "?", "2", "1"]), &["１", "1.", "一"], json!("1")),
        (&json!(["ask-size", "?"]), &["large.", "LARGE"], json!("Large")),
        (&json!(["ask", "?"]), &["Yes."], json!("Yes.")),
    ];
    for (question, answers, meant) in cases {
        let mut session = world.start(vec![question.clone(); answers.len()].into()).await;
        for answer in answers {
            let reply = world.reply(&session, json!(answer)).await;
            session = reply.unwrap_or_else(|error| panic!("{answer}: {error}"));
        }
        assert_eq!(session.output.unwrap(), json!(vec![meant; answers.len()]), "{answers:?}");
    }

    let unclear: [(&Value, &[&str], &str); 5] = [
        (&yes_or_no, &["是不是", "yes, no", "yes?", "2", "."], "yes or no"),
        (&number, &["2²", "1,000", "2 or 3", ".5"], "a whole number"),
        (&number, &["2.5", "-2."], "a whole number"),
        (&drinks, &["6", "0", "1. Tea", "Tea or coffee", "C#", "."], "one of these: Coffee, Tea"),
        (&json!(["choose", "?", "SE", "NO"]), &["否"], "one of these: SE, NO"),
    ];
    for (question, answers, words) in unclear {
        let session = world.start(json!([question])).await;
        for answer in answers {
            refused(world.reply(&session, json!(answer)).await, InvalidInput, words);
        }
    }
}

#[test]
fn spellings_of_one_time_agree_and_an_unclear_one_names_its_cause() {
    let read = |text| parse_time(text, Some("Europe/Oslo")).map(|time| time.to_string());
    let morning = [
        "2027-03-05 9:00",
        "2027-3-5 9:00:00",
        "2027/3/5  09:00",
        "2027.03.05 9.00",
        "2027-03-05T9:00",
        "2027-03-05, 9am",
        "2027-03-05 at 9:00 A.M.",
        "２０２７－０３－０５　９：００",
        "2027年3月5日9点",
        "2027年3月5日 上午9:00",
        "5 March 2027 9:00",
        "Mar 5th, 2027 9:00",
        "20270305T0900",
        "2027-03-05 8:00 UTC",
        "2027-03-05 8:00Z",
        "2027-03-05 16:00 +08:00",
        "2027-3-5 3:00 GMT-5",
        "2027-03-05T17:00[Asia/Tokyo]",
        "2027-03-05T09:00:00+01:00",
    ];
    for (spellings, time) in [
        (&morning[..], "2027-03-05T08:00:00Z"),
        (&["2027-03-05 9:30pm", "2027年3月5日晚上9点30分"], "2027-03-05T20:30:00Z"),
        (&["2027-03-05 12pm"], "2027-03-05T11:00:00Z"),
        (
            &[" 2027/3/5 ", "2027.03.05", "2027-03-05 12:00 am", "5 Mar 2027"],
            "2027-03-04T23:00:00Z",
        ),
    ] {
        spellings.iter().for_each(|text| assert_eq!(read(text).unwrap(), time, "{text}"));
    }
    for (texts, cause) in [
        (
            &["01/02/2027", "01-02-27 9:00", "soon", "9:00", "2027-03-059", ""][..],
            "not an unambiguous date",
        ),
        (&["2027-02-30", "2027-13-01 9:00", "0027-03-05"], "not a day of the calendar"),
        (
            &[
                "2027-03-05 25:00",
                "2027-03-05 13am",
                "2027-03-05 9:00 EST",
                "2027-03-05 9:00-10:00",
            ],
            "no time of day",
        ),
    ] {
        texts.iter().for_each(|text| drop(refused(read(text), InvalidInput, cause)));
    }
    assert_eq!(parse_duration("１小时30分钟").unwrap(), Duration::from_mins(90));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schedule_takes_an_hour_of_one_digit() {
    let world = World::new().await;
    world.install(&Skill::background().needs(&["schedule"])).await;
    let line =
        format!(r#"schedule add {PROBE} --tool run --input {{"steps":[]}} --user ann --json --at"#);
    let output = world.cli().command(&line).arg("2127-03-05 9:00").output().unwrap();
    let schedule: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(schedule["at"], "2127-03-05T09:00:00Z", "{schedule}");
}
