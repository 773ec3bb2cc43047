//! A chat server of plain lines over TCP: turns, tool calls, consent, approval, workflows and notifications.
//!
//! Run `cargo run --example chat -- ~/.skillhost 127.0.0.1:7711`, then `nc 127.0.0.1 7711`.
//! It takes each user's word for their name, where a real server signs them in.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use skillhost::{Caller, Compiler, GrantTerms, Host, Permission, Query, Session, SkillId, Turn};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Screen = Arc<Mutex<OwnedWriteHalf>>;
type Online = Arc<Mutex<HashMap<String, Screen>>>;

#[tokio::main]
async fn main() -> Result<()> {
    let compiler = Compiler::this_program();
    let [_, home, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: chat HOME ADDRESS".into());
    };
    let host = Host::builder(home).compiler(compiler).open().await?;
    let (listener, online) = (TcpListener::bind(address).await?, Online::default());
    println!("{}", listener.local_addr()?);
    tokio::spawn(host.worker().run(std::future::pending()));
    tokio::spawn(deliver(host.clone(), online.clone()));
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(converse(host.clone(), accepted?.0, online.clone()))),
            _ = tokio::signal::ctrl_c() => return Ok(host.close().await?),
        }
    }
}

/// Skills' words reach a terminal here, so they must not hold its control characters.
async fn say(screen: &Screen, text: &str) -> Result<()> {
    let line = text.replace(char::is_control, " ") + "\n";
    Ok(screen.lock().await.write_all(line.as_bytes()).await?)
}

/// What is not acknowledged is offered again, so a user who is away gets it later.
async fn deliver(host: Host, online: Online) -> Result<()> {
    loop {
        let message = host.next_notification().await?;
        let screen = online.lock().await.get(&message.caller.user.unwrap_or_default()).cloned();
        if let Some(screen) = screen
            && say(&screen, &format!("[{}] {}", message.skill, message.text)).await.is_ok()
        {
            host.acknowledge(&message.id).await?;
        }
    }
}

async fn converse(host: Host, stream: TcpStream, online: Online) -> Result<()> {
    let (reader, writer) = stream.into_split();
    let (mut lines, screen) = (BufReader::new(reader).lines(), Arc::new(Mutex::new(writer)));
    say(&screen, "Your name?").await?;
    let user = lines.next_line().await?.unwrap_or_default();
    online.lock().await.insert(user.clone(), screen.clone());
    let mut chat = Chat { host, user, lines, screen };
    while let Some(text) = chat.lines.next_line().await? {
        let answer = chat.answer(&text).await.unwrap_or_else(|error| format!("Sorry: {error}"));
        say(&chat.screen, &answer).await?;
    }
    Ok(())
}

struct Chat {
    host: Host,
    user: String,
    lines: Lines<BufReader<OwnedReadHalf>>,
    screen: Screen,
}

impl Chat {
    async fn answer(&mut self, text: &str) -> Result<String> {
        let caller = Caller::user(&self.user);
        let query = Query::new(text, caller.clone());
        let mut turn = self.host.turn(&query).await?;
        if let Some(wish) = turn.consent.first().filter(|wish| !wish.missing.is_empty())
            && self.consents(&wish.skill, &wish.missing).await?
        {
            turn = self.host.turn(&query).await?;
        }
        match (&turn.session, &turn.selection.primary) {
            (Some(session), _) => Ok(progress(session)),
            (None, Some(pick)) if turn.workflow.is_some() => {
                Ok(progress(&self.host.start_session(&pick.skill, json!({}), &caller).await?))
            }
            _ => match model(&turn, text) {
                Some((tool, input)) => self.call(tool, input, caller).await,
                None => Ok("I have no tool for that.".into()),
            },
        }
    }

    async fn call(&mut self, tool: &str, input: Value, caller: Caller) -> Result<String> {
        let mut call = self.host.named_call(tool, input, caller).await?;
        loop {
            let refusal = match self.host.call(call.clone()).await {
                Ok(result) => return Ok(result.output.to_string()),
                Err(refusal) => refusal,
            };
            match refusal.approval_request() {
                Some(request) if self.agrees(&format!("Run {}?", request.summary)).await? => {
                    self.host.user(&self.user).approve(&request.id).await?;
                    call = call.approval(request.id);
                }
                _ => return Err(refusal.into()),
            }
        }
    }

    async fn consents(&mut self, skill: &SkillId, missing: &[Permission]) -> Result<bool> {
        let agrees = self.agrees(&format!("May {skill} use {}?", json!(missing))).await?;
        if agrees {
            self.host.user(&self.user).consent(skill, missing, &GrantTerms::default()).await?;
        }
        Ok(agrees)
    }

    /// The person answers this, never a model.
    async fn agrees(&mut self, question: &str) -> Result<bool> {
        say(&self.screen, &format!("{question} (yes/no)")).await?;
        Ok(self
            .lines
            .next_line()
            .await?
            .is_some_and(|line| line.trim().eq_ignore_ascii_case("yes")))
    }
}

fn progress(session: &Session) -> String {
    let question =
        session.ask.as_ref().map(|ask| format!("{} {}", ask.text, ask.choices.join(" / ")));
    let trouble = session.failure.as_ref().or(session.problem.as_ref()).map(ToString::to_string);
    let output = session.output.as_ref().map(Value::to_string);
    trouble.or(question).or(output).unwrap_or("I will let you know.".into())
}

/// Here a real server gives its language model `turn.instructions` and `turn.tools`. This one passes
/// the message to the first tool that requires one text and nothing else.
fn model<'a>(turn: &'a Turn, text: &str) -> Option<(&'a str, Value)> {
    turn.tools.iter().filter(|tool| tool.skill.publisher() != "skillhost").find_map(|tool| {
        let [Value::String(field)] = &tool.input_schema["required"].as_array()?[..] else {
            return None;
        };
        let takes_text = tool.input_schema["properties"][field]["type"] == "string";
        takes_text.then(|| (tool.name.as_str(), json!({field: text})))
    })
}
