//! Files: a table comes in as text or as an attachment, and is kept in the user's folder.

use std::collections::HashSet;

use skillhost_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Save {
    /// What to call the table.
    name: String,
    /// CSV text whose first row names the columns. Leave it out to save the call's attachment.
    content: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// A saved table. Leave it out to summarize the call's attachment.
    name: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    rows: usize,
    columns: Vec<Column>,
    /// Whether a last row labelled as the total was left out.
    total_row_left_out: bool,
}

#[derive(Serialize, JsonSchema)]
struct Column {
    name: String,
    empty: usize,
    distinct: usize,
    /// Present if every filled cell is a plain number such as -12.5. Others, like 1,234, mean
    /// different things in different countries, and count as text.
    numbers: Option<Numbers>,
    /// In a column with some numbers, the first cell that is not one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    not_a_number: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Numbers {
    min: f64,
    max: f64,
    sum: f64,
    mean: f64,
}

/// Save a CSV table under a name, and summarize it.
#[tool]
fn save(Save { name, content }: Save) -> Result<Summary> {
    let content = content.map_or_else(attached, |text| Ok(text.into()))?;
    let summary = summary(&content)?;
    files::open()?.write(&name, content)?;
    Ok(summary)
}

/// Summarize the columns of a saved or attached CSV table.
#[tool(idempotency = "safe")]
fn summarize(Which { name }: Which) -> Result<Summary> {
    summary(&name.map_or_else(attached, |name| files::open()?.read(&name))?)
}

/// List this user's saved tables.
#[tool(idempotency = "safe")]
fn tables() -> Result<Vec<String>> {
    Ok(files::open()?.entries()?.into_iter().map(|entry| entry.path).collect())
}

fn attached() -> Result<Vec<u8>> {
    attachments::open()
        .first()
        .ok_or_else(|| Error::new("no_table", "give the table, or attach it"))?
        .read()
}

fn summary(content: &[u8]) -> Result<Summary> {
    let invalid = |why: &dyn std::fmt::Display| Error::new("invalid_csv", why.to_string());
    let text = str::from_utf8(content)
        .map_err(|_| invalid(&"the table is not UTF-8 text; save it as CSV UTF-8"))?;
    let text = text.trim_start_matches(['\u{feff}', '\r', '\n']);
    // Excel's note of the delimiter.
    let text =
        text.split_once('\n').filter(|_| text.starts_with("sep=")).map_or(text, |(_, rest)| rest);
    let header = text.lines().next().ok_or_else(|| invalid(&"the table is empty"))?;
    let delimiter = [b'\t', b';', b',']
        .into_iter()
        .max_by_key(|mark| header.bytes().filter(|byte| byte == mark).count());
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .trim(csv::Trim::All)
        .flexible(true)
        .from_reader(text.as_bytes());
    let names = reader.headers().map_err(|error| invalid(&error))?.clone();
    let mut rows: Vec<_> =
        reader.records().collect::<Result<_, _>>().map_err(|error| invalid(&error))?;
    rows.retain(|row| row.iter().any(|cell| !cell.is_empty()));
    if names.len() > 2 && names.iter().filter(|name| !name.is_empty()).count() < 2 {
        return Err(invalid(&"the first row must name the columns; remove any title above it"));
    }
    if let Some(row) = rows.iter().find(|row| row.len() != names.len()) {
        let line = row.position().map_or(0, csv::Position::line);
        return Err(invalid(&format!(
            "line {line} has {} cells, and the first row names {} columns",
            row.len(),
            names.len()
        )));
    }
    let total_row_left_out = rows
        .pop_if(|row| ["total", "totals", "sum"].contains(&row[0].to_lowercase().as_str()))
        .is_some();

    let column = |(index, name): (usize, &str)| {
        let cells: Vec<_> =
            rows.iter().map(|row| &row[index]).filter(|cell| !cell.is_empty()).collect();
        let number = |cell: &&str| cell.parse().ok().filter(|n: &f64| n.is_finite());
        let values: Option<Vec<f64>> = cells.iter().map(number).collect();
        let odd = cells
            .iter()
            .find(|cell| number(cell).is_none())
            .filter(|_| cells.iter().any(|cell| number(cell).is_some()));
        let numbers = values.and_then(|values| {
            let (min, max) = (
                values.iter().copied().reduce(f64::min)?,
                values.iter().copied().reduce(f64::max)?,
            );
            let sum: f64 = values.iter().sum();
            Some(Numbers { min, max, sum, mean: sum / values.len() as f64 })
        });
        Column {
            name: name.into(),
            empty: rows.len() - cells.len(),
            distinct: cells.iter().collect::<HashSet<_>>().len(),
            numbers,
            not_a_number: odd.map(|cell| cell.to_string()),
        }
    };
    Ok(Summary {
        rows: rows.len(),
        columns: names.iter().enumerate().map(column).collect(),
        total_row_left_out,
    })
}
