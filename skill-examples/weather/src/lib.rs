//! A web lookup. The API key appears nowhere in this code: the host adds it to the request.

use skillhost_sdk::prelude::*;

#[derive(Deserialize)]
struct Config {
    units: Option<String>,
    server: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// A city, with its country if need be: "Paris" or "Paris,US".
    city: String,
}

#[derive(Serialize, JsonSchema)]
struct Weather {
    city: String,
    conditions: String,
    temperature: f64,
    /// "metric" for degrees Celsius, "imperial" for Fahrenheit.
    units: String,
}

/// Look up the current weather in a city.
#[tool(idempotency = "safe")]
fn current(Place { city }: Place) -> Result<Weather> {
    let Config { units, server } = context::config()?;
    let units = units.unwrap_or("metric".into());
    let server = server.as_deref().unwrap_or("https://api.openweathermap.org");
    let response = http::get(format!("{server}/data/2.5/weather"))
        .query("q", &city)
        .query("units", &units)
        .send()?;
    let report: Value = match response.status {
        401 => return Err(Error::new("bad_api_key", "the weather service refused the API key")),
        404 => {
            return Err(Error::new(
                "unknown_city",
                format!("the weather service knows no city called {city}"),
            ));
        }
        _ => response.success()?.json()?,
    };
    Ok(Weather {
        city: report["name"].as_str().unwrap_or(&city).into(),
        conditions: report["weather"][0]["description"].as_str().unwrap_or("unknown").into(),
        temperature: report["main"]["temp"]
            .as_f64()
            .ok_or_else(|| Error::new("bad_reply", "the report has no temperature"))?,
        units,
    })
}
