//! Transactions: an import of thousands of rows that is stored whole or not at all, and a migration.

mod statement;

use std::collections::BTreeMap;

use skillhost_sdk::prelude::*;

#[derive(Serialize, Deserialize)]
struct Expense {
    /// As in 2027-01-31.
    date: String,
    category: String,
    cents: i64,
}

impl Expense {
    /// The month comes first, so that a report reads only its own.
    fn key(&self, id: &str) -> String {
        format!("month/{}/{id}", self.date.get(..7).unwrap_or_default())
    }
}

/// Version 1 kept each expense under `expense/ID`.
fn file_by_month(store: &kv::Store) -> Result<()> {
    for (key, expense) in store.scan::<Expense>("expense/")? {
        store.delete(&key)?;
        store.set(&expense.key(key.trim_start_matches("expense/")), &expense)?;
    }
    Ok(())
}

fn open() -> Result<kv::Store> {
    kv::open()?.migrate(&[file_by_month])
}

/// Import the attached CSV file, whose columns are date, category and amount. Returns how many rows it had.
#[tool(idempotency = "key")]
fn import() -> Result<usize> {
    let file =
        attachments::open().pop().ok_or_else(|| Error::new("no_file", "attach a CSV file"))?;
    let expenses = statement::read(&file.read()?)?;
    open()?.transaction(|store| {
        for expense in &expenses {
            store.set(&expense.key(&store.increment("count", 1)?.to_string()), expense)?;
        }
        Ok(expenses.len())
    })
}

#[derive(Deserialize, JsonSchema)]
struct Month {
    /// As in 2027-01.
    #[schemars(regex(pattern = r"^[0-9]{4}-[0-9]{2}$"))]
    month: String,
}

/// Total a month's expenses by category, in cents.
#[tool(idempotency = "safe")]
fn report(Month { month }: Month) -> Result<BTreeMap<String, i64>> {
    let mut totals = BTreeMap::new();
    for (_, expense) in open()?.scan::<Expense>(&format!("month/{month}/"))? {
        *totals.entry(expense.category).or_default() += expense.cents;
    }
    Ok(totals)
}

#[test]
fn an_old_store_is_migrated_once() {
    let old = json!({"date": "2027-01-31", "category": "tea", "cents": 250});
    kv::open().unwrap().set("expense/1", &old).unwrap();
    for _ in 0..2 {
        assert_eq!(report(Month { month: "2027-01".into() }).unwrap()["tea"], 250);
    }
    assert_eq!(kv::open().unwrap().keys("").unwrap(), ["month/2027-01/1"]);
}
