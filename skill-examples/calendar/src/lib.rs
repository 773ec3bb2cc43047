//! Tool policy: a change needs the user's approval, and adding needs an idempotency key, so that a
//! retry cannot book twice. The host enforces both; the code only declares them.

use skillhost_sdk::prelude::*;

const DAY: &str = r"^[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])$";
const TIME: &str = r"^([01][0-9]|2[0-3]):[0-5][0-9]$";
const PAGE: u32 = 500;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Appointment {
    #[schemars(length(min = 1, max = 200))]
    title: String,
    /// As 2027-01-31.
    #[schemars(regex(pattern = DAY), extend("format" = "date"))]
    day: String,
    /// The user's local time, as 09:30.
    #[schemars(regex(pattern = TIME))]
    time: String,
    #[schemars(range(min = 1, max = 1440))]
    minutes: u32,
}

#[derive(Serialize, JsonSchema)]
struct Event {
    id: String,
    #[serde(flatten)]
    appointment: Appointment,
}

#[derive(Deserialize, JsonSchema)]
struct Period {
    /// The first day to include, as 2027-01-31. By default, the first that has an event.
    #[schemars(regex(pattern = DAY))]
    from: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    id: String,
}

/// Add an event to this user's calendar.
#[tool(approval = "always", idempotency = "key")]
fn add_event(appointment: Appointment) -> Result<Event> {
    // Keys sort by time. The effect key makes a repeated write land on the same one.
    let id =
        format!("{}T{}-{}", appointment.day, appointment.time, &context::get().effect_key[..8]);
    kv::open()?.set(&id, &appointment)?;
    Ok(Event { id, appointment })
}

/// Remove an event from this user's calendar.
#[tool(approval = "always")]
fn cancel_event(Which { id }: Which) -> Result<()> {
    kv::open()?
        .delete(&id)?
        .then_some(())
        .ok_or_else(|| Error::new("unknown_event", format!("there is no event {id}")))
}

/// List this user's events in order of time, 500 at most.
#[tool(idempotency = "safe")]
fn list_events(Period { from }: Period) -> Result<Vec<Event>> {
    let (store, mut events) = (kv::open()?, Vec::new());
    for id in store.keys_after("", from.as_deref(), PAGE)? {
        events.extend(store.get(&id)?.map(|appointment| Event { id, appointment }));
    }
    Ok(events)
}

/// Export this user's events as the file calendar.ics, and return how many it has.
#[tool(idempotency = "safe")]
fn export(period: Period) -> Result<usize> {
    let events = list_events(period)?;
    let mut lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//skillhost//calendar example//EN"]
        .map(String::from)
        .to_vec();
    for Event { id, appointment: Appointment { title, day, time, minutes } } in &events {
        let start = format!("{day}T{time}00").replace(['-', ':'], "");
        // Escaped, so that a title cannot add lines of its own to the file.
        let title = title
            .replace('\\', r"\\")
            .replace(';', r"\;")
            .replace(',', r"\,")
            .replace(char::is_control, " ");
        lines.extend([
            "BEGIN:VEVENT".into(),
            format!("UID:{id}"),
            format!("DTSTAMP:{start}Z"),
            format!("DTSTART:{start}"),
        ]);
        lines.extend([
            format!("DURATION:PT{minutes}M"),
            format!("SUMMARY:{title}"),
            "END:VEVENT".into(),
        ]);
    }
    artifacts::put("calendar.ics", "text/calendar", lines.join("\r\n") + "\r\nEND:VCALENDAR\r\n")?;
    Ok(events.len())
}
