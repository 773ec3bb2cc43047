//! A guest that does what a test tells it to, through every capability.

mod flow;
mod store;

use skillhost_sdk::prelude::*;
use store::kv_step;

#[derive(Deserialize, JsonSchema)]
struct Script {
    /// Each is `[operation, argument…]`. The output lists their results.
    steps: Vec<Vec<Value>>,
}

/// Short as text, and large as a JSON value.
#[derive(Serialize, Deserialize)]
struct Lists {
    a: Vec<[u8; 1]>,
}

/// Handles are opened once and kept, as a guest that hopes to outlast its grant would.
#[derive(Default)]
struct Handles {
    store: Option<kv::Store>,
    folder: Option<files::Folder>,
}

impl Handles {
    fn store(&mut self) -> Result<&kv::Store> {
        let store = self.store.take().map_or_else(kv::open, Ok)?;
        Ok(self.store.insert(store))
    }

    fn folder(&mut self) -> Result<&files::Folder> {
        let folder = self.folder.take().map_or_else(files::open, Ok)?;
        Ok(self.folder.insert(folder))
    }
}

/// Run the steps.
#[tool]
fn run(Script { steps }: Script) -> Result<Vec<Value>> {
    let mut handles = Handles::default();
    steps.iter().map(|arguments| step(&mut handles, arguments)).collect()
}

/// Run the steps, once approved.
#[tool(approval = "always")]
fn approved(script: Script) -> Result<Vec<Value>> {
    run(script)
}

/// Run the steps under an idempotency key.
#[tool(idempotency = "key")]
fn keyed(script: Script) -> Result<Vec<Value>> {
    run(script)
}

/// Run the steps, for anyone but a model.
#[tool(hidden)]
fn unlisted(script: Script) -> Result<Vec<Value>> {
    run(script)
}

/// As a guard, run the steps in the config, and give the last one's result as the answer.
#[tool]
fn before_call(_: guard::Call) -> Result<Value> {
    Ok(run(context::config()?)?.pop().unwrap_or_default())
}

/// As a verifier, do the same. The answer "echo" rejects the claim with the claim itself as the reason.
#[tool]
fn verify(claim: skillhost_sdk::serde_json::Map<String, Value>) -> Result<Value> {
    let answer = run(context::config()?)?.pop().unwrap_or_default();
    Ok(if answer == "echo" {
        json!({"verdict": "fail", "reasons": [json!(claim).to_string()]})
    } else {
        answer
    })
}

fn step(handles: &mut Handles, arguments: &[Value]) -> Result<Value> {
    let value = |index: usize| arguments.get(index).filter(|value| !value.is_null());
    let text = |index| value(index).and_then(Value::as_str).unwrap_or_default();
    let number = |index| value(index).and_then(Value::as_i64).unwrap_or_default();
    let filler = |index| vec![b'x'; number(index) as usize];
    let lists = |index| Lists { a: vec![[0]; number(index) as usize] };
    Ok(match text(0) {
        "echo" => json!(value(1)),
        "outside" => step(handles, &arguments[1..])?,
        "try" => step(handles, &arguments[1..])
            .unwrap_or_else(|error| json!({"code": error.code, "message": error.message})),
        "repeat" => {
            json!((0..number(1)).try_for_each(|_| step(handles, &arguments[2..]).map(drop))?)
        }
        "fail" => return Err(Error::new(text(1), text(2))),
        "fail-retryably" => return Err(Error::new(text(1), text(2)).retryable()),
        "panic" => panic!("{}", text(1)),
        "log" => json!(log!("{}", text(1))),
        "progress" => json!(progress::report(text(1), value(2).map(|_| number(2) as u8))),
        "spin" => json!((0..number(1)).map(std::hint::black_box).max()),
        "allocate" => json!(std::hint::black_box(filler(1)).len()),
        "hold" => json!(std::hint::black_box(filler(1)).leak().len()),
        "now" => json!(time::now_ms()),
        "random" => json!(random::u64()),
        "context" => {
            let c = context::get();
            json!({
                "scene": c.scene, "locale": c.locale, "time_zone": c.time_zone, "config": c.config, "time_left_ms": c.time_left_ms,
                "user": c.user, "calling_skill": c.calling_skill, "effect_key": c.effect_key, "read_only": c.read_only, "trigger": c.trigger,
            })
        }
        "kv.open" => {
            let open = [
                ("conversation", kv::open_conversation as fn() -> _),
                ("shared", kv::open_shared),
                ("user", kv::open),
            ];
            handles.store = open
                .iter()
                .find(|(name, _)| *name == text(1))
                .map(|(_, open)| open())
                .transpose()?;
            Value::Null
        }
        "kv.transaction" => {
            let steps = Vec::<Vec<Value>>::deserialize(&arguments[1])?;
            let store = handles.store.take().map_or_else(kv::open, Ok)?;
            let results = store.transaction(|view| {
                // Other steps, those under `outside` among them, do not see the transaction.
                let step = |it: &Vec<Value>| match it[0].as_str() {
                    Some(name) if name.starts_with("kv.") => kv_step(view, it),
                    _ => step(handles, it),
                };
                steps.iter().map(step).collect::<Result<Value>>()
            });
            handles.store = Some(store);
            results?
        }
        name if name.starts_with("kv.") => kv_step(handles.store()?, arguments)?,
        "endpoint" => json!(http::endpoint(text(1))?),
        "files.read" => json!(String::from_utf8(handles.folder()?.read(text(1))?)?),
        "files.write" => json!(handles.folder()?.write(text(1), text(2))?),
        "files.fill" => json!(handles.folder()?.write(text(1), filler(2))?),
        "files.remove" => json!(handles.folder()?.remove(text(1))?),
        "files.entries" => handles
            .folder()?
            .entries()?
            .into_iter()
            .map(|entry| json!([entry.path, entry.size]))
            .collect(),
        "http" => {
            let headers = value(3).and_then(Value::as_object).into_iter().flatten();
            let request = headers
                .fold(http::request(text(1), text(2)), |request, (name, value)| {
                    request.header(name, value.as_str().unwrap_or_default())
                });
            let body: Vec<u8> = value(4).map(Vec::deserialize).transpose()?.unwrap_or_default();
            let response = request.body(body).send()?;
            let tail = &response.body[response.body.len().saturating_sub(4)..];
            json!({"status": response.status, "headers": response.headers, "body": String::from_utf8_lossy(&response.body), "tail": tail})
        }
        "request" => {
            // With a random query, so that a second run must be given the same random number to match.
            let response = http::request(text(1), format!("{}?{}", text(2), random::u64())).send();
            match response {
                Ok(response) if response.status >= 500 => {
                    return Err(Error::new("upstream", "try later").retryable());
                }
                Ok(response) => {
                    skillhost_sdk::serde_json::from_slice(&response.body).unwrap_or_default()
                }
                Err(error) if error.code == "outcome_unknown" => {
                    json!(handles.store()?.set(text(2), "unknown")?)
                }
                Err(error) => return Err(error),
            }
        }
        "notify" => json!(notify::send(text(1))?),
        "notify-once" => json!(notify::send_once(text(1), text(2))?),
        "notify-context" => {
            json!(notify::send(&step(handles, &[json!("context")])?[text(1)].to_string())?)
        }
        "schedule" => {
            let when = match text(2) {
                "cron" => schedule::When::Cron,
                "at" => schedule::When::At,
                "event" => schedule::When::Event,
                "state" => schedule::When::State,
                _ => schedule::When::Inactive,
            };
            json!(schedule::set(text(1), when(text(3)), "run", &json!({"steps": value(4)}))?)
        }
        "schedule.cancel" => json!(schedule::cancel(text(1))?),
        "schedule.names" => json!(schedule::names()?),
        "leak" => {
            let reply = step(handles, &arguments[1..])?.to_string();
            log!("{reply}");
            return Err(Error::new("leak", reply));
        }
        "skill" => skills::open(text(1))?.call(text(2), &json!({"steps": value(3)}))?,
        "call" => skills::open(text(1))?.call(text(2), &value(3))?,
        "model" => {
            let completion = model::complete(
                &vec![(text(1), text(2)); number(4).max(1) as usize],
                number(3) as u32,
            )?;
            json!([completion.text, completion.tokens])
        }
        "tool" => host_tools::open(text(1))?.call(&value(2))?,
        "tool.wide" => host_tools::open(text(1))?.call(&u128::MAX)?,
        "tool.lists" => host_tools::open(text(1))?.call(&lists(2))?,
        "skill.lists" => json!(skills::open(text(1))?.call::<Lists>("run", &lists(2))?.a.len()),
        "attachments" => {
            let read = |file: attachments::Attachment| {
                Ok(json!([
                    file.name(),
                    file.media_type(),
                    file.size(),
                    String::from_utf8(file.read_at(number(1) as u64, 5)?)?
                ]))
            };
            attachments::open().into_iter().map(read).collect::<Result<_>>()?
        }
        "attachment.read" => json!(attachments::open()[0].read_at(0, u32::MAX)?.len()),
        "artifact" => json!(artifacts::put(text(1), "text/plain", text(2))?),
        "artifact.fill" => json!(artifacts::put(text(1), "text/plain", filler(2))?),
        other => return Err(Error::new("unknown_step", other)),
    })
}
