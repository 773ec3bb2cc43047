//! Several tools over one user's key-value store.

use skillhost_sdk::prelude::*;

/// Finding reads every note, and one call may use `kv` 1,000 times.
const MAX_NOTES: usize = 900;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Note {
    id: i64,
    text: String,
    /// Milliseconds since the Unix epoch.
    saved_at: i64,
}

#[derive(Deserialize, JsonSchema)]
struct NewNote {
    #[schemars(length(min = 1, max = 2000))]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Words that a note must all contain. With none, every note matches.
    #[serde(default)]
    query: String,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    id: i64,
}

/// Padded, so that keys list in the order of their numbers.
fn key(id: i64) -> String {
    format!("note/{id:010}")
}

/// Remember a note for this user.
#[tool]
fn remember(NewNote { text }: NewNote) -> Result<Note> {
    let store = kv::open()?;
    if store.keys("note/")?.len() >= MAX_NOTES {
        return Err(Error::new(
            "full",
            format!("there are {MAX_NOTES} notes already; forget some first"),
        ));
    }
    let note = Note { id: store.increment("last-id", 1)?, text, saved_at: time::now_ms() };
    store.set(&key(note.id), &note)?;
    Ok(note)
}

/// Find this user's notes, oldest first.
#[tool(idempotency = "safe")]
fn find(Search { query }: Search) -> Result<Vec<Note>> {
    let (store, query) = (kv::open()?, query.to_lowercase());
    let mut found = Vec::new();
    for key in store.keys("note/")? {
        let note = store.get::<Note>(&key)?;
        found.extend(note.filter(|note| {
            query.split_whitespace().all(|word| note.text.to_lowercase().contains(word))
        }));
    }
    Ok(found)
}

/// Forget one note.
#[tool]
fn forget(Which { id }: Which) -> Result<()> {
    match kv::open()?.delete(&key(id))? {
        true => Ok(()),
        false => Err(Error::new("unknown_note", format!("there is no note {id}"))),
    }
}

#[test]
fn a_note_has_its_time_and_a_full_store_takes_no_more() -> Result<()> {
    let note = || remember(NewNote { text: "Buy milk".into() });
    skillhost_sdk::mock::set_time(1000);
    assert_eq!(note()?.saved_at, 1000);
    (1..MAX_NOTES).try_for_each(|_| note().map(drop))?;
    assert_eq!(note().err().unwrap().code, "full");
    Ok(())
}
