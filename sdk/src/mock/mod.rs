//! The host that `cargo test` gets: each test has its own, in memory, with everything granted.
//!
//! Call a tool as the function that it is. Use [`kv`](crate::kv) and [`files`](crate::files) to set and check data.
//!
//! ```
//! use skillhost_sdk::{mock, prelude::*};
//!
//! /// Tell the user the temperature.
//! #[tool]
//! fn report() -> Result<()> {
//!     let degrees: f64 = http::get("https://api.example.com/now").send()?.json()?;
//!     notify::send(&format!("It is {degrees} °C"))
//! }
//!
//! mock::respond("GET", "https://api.example.com/now", 200, "4.5");
//! report().unwrap();
//! assert_eq!(mock::notifications(), ["It is 4.5 °C"]);
//!
//! mock::deny("notify");
//! assert_eq!(report().unwrap_err().code, "permission_required");
//! ```
//!
//! It knows nothing of the manifest, schemas, quotas or limits. `skillhost test` checks those, in the real sandbox.

pub(crate) mod bindings;
mod session;
mod stores;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Map, Value};
pub use session::Session;

use crate::Result;

type Function = Rc<dyn Fn(&str, Value) -> Result<Value>>;

#[derive(Default)]
struct Host {
    denied: Vec<String>,
    context: Map<String, Value>,
    now_ms: i64,
    random_draws: u64,
    /// By permission, and then by key.
    stores: BTreeMap<&'static str, BTreeMap<String, Vec<u8>>>,
    files: BTreeMap<String, Vec<u8>>,
    responses: Vec<(String, String, bindings::http::Response)>,
    requests: Vec<Request>,
    completions: VecDeque<String>,
    prompts: Vec<Vec<(String, String)>>,
    /// By permission.
    functions: BTreeMap<String, Function>,
    attachments: Vec<bindings::attachments::Attachment>,
    artifacts: BTreeMap<String, Vec<u8>>,
    notifications: Vec<(Option<String>, String)>,
    progress: Vec<String>,
    schedules: BTreeMap<String, Value>,
}

thread_local! {
 static HOST: RefCell<Host> = RefCell::new(Host { now_ms: 1_800_000_000_000, ..Host::default() });
}

fn with<T>(work: impl FnOnce(&mut Host) -> T) -> T {
    HOST.with_borrow_mut(work)
}

/// A request that the skill has sent.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Request {
    /// Its method.
    pub method: String,
    /// Its URL, with the query.
    pub url: String,
    /// Its headers.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Vec<u8>,
}

/// Takes a permission away, such as `kv` or `http:https://api.example.com`.
pub fn deny(permission: &str) {
    with(|host| host.denied.push(permission.into()));
}

/// Sets a field of the [context](crate::context::Context), such as `config`, `endpoints`, `locale` or `user`.
pub fn set_context(field: &str, value: impl Into<Value>) {
    with(|host| host.context.insert(field.into(), value.into()));
}

/// Sets the clock, which otherwise stands at 2027-01-15 08:00 UTC.
pub fn set_time(unix_ms: i64) {
    with(|host| host.now_ms = unix_ms);
}

/// Moves the clock on.
pub fn pass_time(span: Duration) {
    with(|host| host.now_ms += span.as_millis() as i64);
}

/// Answers the requests whose URL starts with `url`. The latest that fits wins, and with none a request fails.
pub fn respond(method: &str, url: &str, status: u16, body: impl Into<Vec<u8>>) {
    let response = bindings::http::Response { status, headers: Vec::new(), body: body.into() };
    with(|host| host.responses.push((method.into(), url.into(), response)));
}

/// The requests so far.
pub fn requests() -> Vec<Request> {
    with(|host| host.requests.clone())
}

/// Adds an answer of the model's. Each is given once, in order.
pub fn complete_with(text: &str) {
    with(|host| host.completions.push_back(text.into()));
}

/// The messages of each request to the model so far.
pub fn prompts() -> Vec<Vec<(String, String)>> {
    with(|host| host.prompts.clone())
}

/// Stands in for another skill. `answer` gets the tool's name and its input.
pub fn skill(id: &str, answer: impl Fn(&str, Value) -> Result<Value> + 'static) {
    with(|host| host.functions.insert(format!("skill:{id}"), Rc::new(answer)));
}

/// Stands in for a function of the server's.
pub fn host_tool(name: &str, answer: impl Fn(Value) -> Result<Value> + 'static) {
    with(|host| {
        host.functions.insert(format!("tool:{name}"), Rc::new(move |_, input| answer(input)))
    });
}

/// Adds an attachment.
pub fn attach(name: &str, media_type: &str, content: impl Into<Vec<u8>>) {
    let file = bindings::attachments::Attachment {
        name: name.into(),
        media_type: media_type.into(),
        content: content.into(),
    };
    with(|host| host.attachments.push(file));
}

/// The content of the artifact of this name, if the skill has made one.
pub fn artifact(name: &str) -> Option<Vec<u8>> {
    with(|host| host.artifacts.get(name).cloned())
}

/// The texts of the notifications so far.
pub fn notifications() -> Vec<String> {
    with(|host| host.notifications.iter().map(|(_, text)| text.clone()).collect())
}

/// The messages of the progress reports so far.
pub fn progress() -> Vec<String> {
    with(|host| host.progress.clone())
}

/// The schedule of this name, as in `{"cron": "0 9 * * *", "tool": "send", "input": {}}`. None ever fires.
pub fn schedule(name: &str) -> Option<Value> {
    with(|host| host.schedules.get(name).cloned())
}
