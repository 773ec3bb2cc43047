//! A workflow under a contract: it can only claim to be done, and `report-check` decides.

use std::collections::BTreeMap;

use skillhost_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[schemars(length(min = 1))]
    sales: Vec<Sale>,
    /// The total in the books, in cents, if the report is to state that one.
    booked_cents: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
struct Sale {
    #[schemars(regex(pattern = r#"^[^,"=+@\r\n-][^,"\r\n]*$"#))]
    region: String,
    cents: i32,
}

#[derive(Serialize, JsonSchema)]
struct Summary {
    total_cents: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Report {
    by_region: BTreeMap<String, i64>,
}

#[workflow]
impl Report {
    fn start(&mut self, input: Input) -> Result<Next<Summary>> {
        for sale in input.sales {
            *self.by_region.entry(sale.region).or_default() += i64::from(sale.cents);
        }
        self.write(input.booked_cents.unwrap_or(self.by_region.values().sum()))
    }

    fn write(&mut self, total_cents: i64) -> Result<Next<Summary>> {
        let rows: String =
            self.by_region.iter().map(|(region, cents)| format!("{region},{cents}\n")).collect();
        let digest = artifacts::put(
            "report.csv",
            "text/csv",
            format!("region,cents\n{rows}total,{total_cents}\n"),
        )?;
        let evidence = ["regions", "sums"]
            .map(|criterion| Evidence::observed(criterion, "report.csv", &digest));
        claim(Summary { total_cents }, evidence, Self::rejected)
    }

    fn rejected(&mut self, reasons: Vec<String>) -> Result<Next<Summary>> {
        ask(
            format!(
                "The report was rejected: {}. What is the total, in cents?",
                reasons.join("; ")
            ),
            Self::write,
        )
    }
}
