//! The mock host, through the same functions that a skill calls.

use std::time::Duration;

use skillhost_sdk::{mock, prelude::*};

fn code<T>(outcome: Result<T>) -> String {
    outcome.err().expect("a failure").code
}

#[test]
fn stores_are_apart_and_keep_the_hosts_rules() -> Result<()> {
    let store = kv::open()?;
    store.set("a/2", "two")?;
    assert_eq!((store.increment("a/1", 2)?, store.increment("a/1", 3)?), (2, 5));
    assert_eq!(code(store.increment("a/2", 1)), "invalid_input");
    assert!(
        !store.compare_and_swap("a/1", Some(&4), None)?
            && store.compare_and_swap("b", None, Some(&1))?
    );
    assert_eq!(store.keys("a/")?, ["a/1", "a/2"]);
    assert_eq!(store.keys_after("", Some("a/1"), 1)?, ["a/2"]);
    assert!(kv::open_shared()?.keys("")?.is_empty());
    mock::deny("kv");
    assert_eq!(code(store.delete("b")), "permission_required");
    Ok(())
}

#[test]
fn files_go_in_and_out() -> Result<()> {
    mock::attach("in.txt", "text/plain", "hello");
    let folder = files::open()?;
    folder.write("a/b", attachments::open()[0].read_at(1, 3)?)?;
    assert_eq!(
        (folder.entries()?[0].size, code(folder.read("c")), code(folder.write("../c", ""))),
        (3, "not_found".into(), "denied".into())
    );
    assert!(artifacts::put("empty", "text/plain", "")?.starts_with("sha256:e3b0c442"));
    artifacts::put("out", "text/plain", folder.read("a/b")?)?;
    assert_eq!(mock::artifact("out").unwrap(), b"ell");
    Ok(())
}

#[test]
fn servers_models_and_other_skills_are_stood_in_for() -> Result<()> {
    let send = || http::post("https://a.example/x").query("q", "1").body("hi").send();
    assert_eq!(code(send()), "http_failed");
    mock::respond("POST", "https://a.example/", 503, "");
    assert!(send()?.success().unwrap_err().retryable);
    mock::deny("http:https://a.example");
    assert_eq!((code(send()), mock::requests().len()), ("permission_required".into(), 2));

    mock::complete_with("Oslo");
    assert_eq!(model::complete(&[("user", "Where?")], 9)?.text, "Oslo");
    assert_eq!(
        (code(model::complete(&[], 9)), &mock::prompts()[0][0].1),
        ("model_failed".into(), &"Where?".into())
    );

    mock::skill("acme/notes", |tool, input| Ok(json!([tool, input, time::now_ms()])));
    mock::host_tool("mail", |_| Err(Error::new("bounced", "no")));
    mock::set_time(7);
    assert_eq!(skills::open("acme/notes")?.call::<Value>("find", &1)?, json!(["find", 1, 7]));
    assert_eq!(code(host_tools::open("mail")?.call::<Value>(&1)), "bounced");
    Ok(())
}

#[test]
fn context_notifications_and_schedules() -> Result<()> {
    mock::set_context("config", json!({"n": 1}));
    assert_eq!(context::config::<Value>()?["n"], 1);
    assert!(notify::send_once("k", "first")? && !notify::send_once("k", "second")?);
    assert_eq!(mock::notifications(), ["first"]);
    schedule::set("daily", schedule::When::Cron("@daily"), "send", &json!({}))?;
    assert_eq!(mock::schedule("daily").unwrap()["cron"], "@daily");
    assert!(schedule::cancel("daily")? && schedule::names()?.is_empty());
    assert_ne!(random::u64(), random::u64());
    Ok(())
}

#[derive(Default, Serialize, Deserialize)]
struct Tea {
    kind: String,
}

#[workflow]
impl Tea {
    fn start(&mut self) -> Result<Next<String>> {
        choose("Which?", ["green", "black"], Self::steep)
    }

    fn steep(&mut self, kind: String) -> Result<Next<String>> {
        self.kind = kind;
        sleep(Duration::from_secs(180), Self::serve)
    }

    fn serve(&mut self) -> Result<Next<String>> {
        claim(self.kind.clone(), [], Self::rejected)
    }

    fn rejected(&mut self, reasons: Vec<String>) -> Result<Next<String>> {
        done(reasons.concat())
    }
}

#[test]
fn a_workflow_asks_sleeps_and_hears_a_rejection() -> Result<()> {
    let (mut session, start) = (mock::Session::start(json!({}))?, time::now_ms());
    assert_eq!(
        (code(session.reply("red")), session.question()),
        ("invalid_input".into(), Some("Which?"))
    );
    session.reply("green")?;
    assert_eq!((session.output(), time::now_ms() - start), (Some(&json!("green")), 180_000));
    session.reject(&["cold"])?;
    assert_eq!(
        (session.output().cloned(), code(session.reject(&[]))),
        (Some(json!("cold")), "invalid_input".into())
    );
    Ok(())
}
