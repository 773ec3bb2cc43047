//! A tool that saves a date, and the trigger that fires on it, in one package with one store.

use skillhost_sdk::prelude::*;
use skillhost_sdk::schedule::When;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Birthday {
    #[schemars(length(min = 1, max = 40))]
    name: String,
    #[schemars(range(min = 1, max = 12))]
    month: u8,
    #[schemars(range(min = 1, max = 31))]
    day: u8,
    /// Something to be reminded of with it, such as an idea for a present.
    #[schemars(length(max = 500))]
    note: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Person {
    name: String,
}

fn key(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Save a birthday. The user is reminded of it each year at nine in the morning.
#[tool(idempotency = "safe")]
fn save(birthday: Birthday) -> Result<()> {
    let Birthday { name, month, day, .. } = &birthday;
    // `L` is a month's last day, so that 29 February comes round in every year.
    let cron =
        if (*month, *day) == (2, 29) { "0 9 L 2 *".into() } else { format!("0 9 {day} {month} *") };
    schedule::set(&key(name), When::Cron(&cron), "remind", &Person { name: name.clone() })?;
    kv::open()?.set(&key(name), &birthday)
}

/// Forget a birthday, and say whether it was saved.
#[tool(idempotency = "safe")]
fn forget(Person { name }: Person) -> Result<bool> {
    schedule::cancel(&key(&name))?;
    kv::open()?.delete(&key(&name))
}

/// Send the reminder of a birthday. Its schedule calls this.
#[tool]
fn remind(Person { name }: Person) -> Result<()> {
    let Some(Birthday { name, note, .. }) = kv::open()?.get(&key(&name))? else { return Ok(()) };
    notify::send(format!("It is {name}'s birthday today. {}", note.unwrap_or_default()).trim_end())
}
