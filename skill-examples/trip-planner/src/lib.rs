//! A workflow of several turns, with a branch and an artifact.

use skillhost_sdk::prelude::*;

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Where to; by default the workflow asks.
    city: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Days(#[schemars(range(min = 1, max = 30))] u32);

#[derive(Serialize, JsonSchema)]
struct Plan {
    city: String,
    days: u32,
    /// The digest of `itinerary.md`.
    itinerary: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Trip {
    city: String,
    days: u32,
}

#[workflow]
impl Trip {
    fn start(&mut self, input: Input) -> Result<Next<Plan>> {
        match input.city {
            Some(city) => self.city(city),
            None => ask("Where would you like to go?", Self::city),
        }
    }

    fn city(&mut self, city: String) -> Result<Next<Plan>> {
        self.city = city;
        ask(format!("How many days in {}?", self.city), Self::days)
    }

    fn days(&mut self, Days(days): Days) -> Result<Next<Plan>> {
        self.days = days;
        match days {
            1 => self.write("sights".into()),
            _ => {
                choose("What should the days be about?", ["sights", "food", "nature"], Self::write)
            }
        }
    }

    fn write(&mut self, theme: String) -> Result<Next<Plan>> {
        let ideas = match theme.as_str() {
            "food" => ["the main market", "a cooking class", "a long dinner"],
            "nature" => ["the largest park", "a hike out of town", "the waterfront by bicycle"],
            _ => ["the old town on foot", "the best-known museum", "a viewpoint at sunset"],
        };
        let days = (1..=self.days).zip(ideas.iter().cycle());
        let lines: String = days.map(|(day, idea)| format!("- Day {day}: {idea}\n")).collect();
        let itinerary =
            artifacts::put("itinerary.md", "text/markdown", format!("# {}\n\n{lines}", self.city))?;
        done(Plan { city: self.city.clone(), days: self.days, itinerary })
    }
}
