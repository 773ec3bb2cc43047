//! Reading expenses from a CSV file.

use skillhost_sdk::prelude::*;

use crate::Expense;

fn invalid(why: impl ToString) -> Error {
    Error::new("invalid_csv", why.to_string())
}

pub fn read(content: &[u8]) -> Result<Vec<Expense>> {
    let mut reader = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(content);
    let names = reader.headers().map_err(invalid)?.clone();
    let [Some(date), Some(category), Some(amount)] = ["date", "category", "amount"]
        .map(|wanted| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
    else {
        return Err(invalid(
            "the first row must name the columns date, category and amount, with commas between",
        ));
    };
    let mut expenses = Vec::new();
    for row in reader.records() {
        let row = row.map_err(invalid)?;
        if row.iter().all(str::is_empty) {
            continue;
        }
        let line = row.position().map_or(0, csv::Position::line);
        let unlike = |cell: usize, example| {
            invalid(format!("line {line}: write {:?} like {example}", &row[cell]))
        };
        expenses.push(Expense {
            date: is_date(&row[date])
                .then(|| row[date].into())
                .ok_or_else(|| unlike(date, "2027-01-31"))?,
            category: row[category].to_lowercase(),
            cents: cents(&row[amount]).ok_or_else(|| unlike(amount, "1234.50"))?,
        });
    }
    Ok(expenses)
}

/// Other spellings, such as 01/02/2027, mean different days in different countries.
fn is_date(text: &str) -> bool {
    let parts: Vec<_> = text.split('-').map(|part| (part.len(), part.parse::<u16>())).collect();
    matches!(parts[..], [(4, Ok(_)), (2, Ok(1..=12)), (2, Ok(1..=31))])
}

/// With three decimals, the point may stand for thousands.
fn cents(text: &str) -> Option<i64> {
    let (whole, decimals) = text.split_once('.').unwrap_or((text, ""));
    let fits = !text.is_empty() && whole.len() <= 12 && decimals.len() <= 2;
    format!("{whole}{decimals:0<2}").parse().ok().filter(|_| fits)
}
