//! What a workflow asks, and which answers fit.

mod fit;
mod quantity;
mod refusal;
mod typed;

use std::sync::Arc;

pub(crate) use fit::{Fit, is_cancel, is_cancel_command};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::Schema;
use crate::types::json::parse_guest_json;
use crate::types::{ErrorCode, OrInternal, Result, time};

const MAX_TEXT: usize = 8000;
const MAX_CHOICES: usize = 100;
/// The bytes of the longest answer that can be a choice, a number or a word.
const MAX_TYPED: usize = 2000;

/// A question to the user. It is a stranger's words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// What to show.
    pub text: String,
    /// If there are any, the answer is one of them or its number, counted from 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// A JSON Schema for the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    /// Whether the answer is one or more files.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub file: bool,
}

impl Question {
    pub(super) async fn check(&self) -> Result<()> {
        let sized =
            |text: &str, limit| !text.trim().is_empty() && text.chars().nth(limit).is_none();
        ensure!(
            sized(&self.text, MAX_TEXT),
            InvalidOutput,
            "a question needs 1 to {MAX_TEXT} characters"
        );
        let fit = self.choices.len() <= MAX_CHOICES
            && self.choices.iter().all(|choice| sized(choice, 200));
        ensure!(
            fit,
            InvalidOutput,
            "a question may have {MAX_CHOICES} choices of 1 to 200 characters"
        );
        ensure!(
            !self.file || self.choices.is_empty() && self.schema.is_none(),
            InvalidOutput,
            "a question for a file has no choices and no schema"
        );
        self.compile()
            .await
            .map(drop)
            .map_err(|error| error.about("the question's schema").recode(ErrorCode::InvalidOutput))
    }

    async fn compile(&self) -> Result<Option<Arc<Schema>>> {
        let Some(source) = self.schema.clone() else { return Ok(None) };
        let schema = tokio::task::spawn_blocking(move || Schema::compile(&source))
            .await
            .or_internal("compiling a schema")??;
        Ok(Some(Arc::new(schema)))
    }

    /// The answer as the step is to get it. People type text, so `"3."` serves for 3 and `"是"` for true.
    pub(super) async fn accept(
        &self,
        answer: Value,
        size: usize,
        locale: Option<&str>,
    ) -> Result<Value> {
        if self.file {
            return Err(self.refusal(locale));
        }
        let text = answer.as_str().map_or_else(|| answer.to_string(), |text| text.trim().into());
        let short = Some(text.as_str()).filter(|text| text.len() <= MAX_TYPED);
        if !self.choices.is_empty() {
            let chosen = short.and_then(|text| typed::choice(text, &self.choices));
            return chosen.map(|choice| choice.as_str().into()).ok_or_else(|| self.refusal(locale));
        }
        let (Some(schema), Some(source)) = (self.compile().await?, &self.schema) else {
            return Ok(answer);
        };
        let mut readings = Vec::new();
        match &answer {
            Value::String(_) => {
                let json = async |text| parse_guest_json(text, ErrorCode::InvalidInput).await.ok();
                if let Some(text) = short {
                    let bare = typed::bare(text);
                    let date = time::parse_date(&bare);
                    readings.extend(typed::yes_or_no(&bare).map(Value::from));
                    readings.extend(typed::whole_number(&bare).map(Value::from));
                    readings.extend(json(bare.clone()).await.filter(Value::is_number));
                    readings.extend(quantity::read(&bare, &self.text));
                    readings.extend(date.map(|date| date.to_string().into()));
                    readings
                        .extend(typed::named(text, &constants(source)).cloned().map(Value::from));
                }
                readings.extend(json(text).await);
            }
            Value::Number(_) | Value::Bool(_) => readings.push(text.into()),
            _ => {}
        }

        let check = async |reading: Value| {
            let (reading, _share) = match reading.is_object() || reading.is_array() {
                true => schema.as_meant(reading).await?,
                false => (reading, Default::default()),
            };
            ensure!(fits_width(source, &reading), InvalidInput, "the number is out of range");
            schema.check(reading, size, ErrorCode::InvalidInput).await
        };
        let mut outcome = check(answer).await;
        for reading in readings {
            if outcome.is_err() {
                outcome = check(reading).await;
            }
        }
        outcome.map_err(|error| match error.code() {
            ErrorCode::InvalidInput => self.refusal(locale).with("mismatch", error.message()),
            _ => error,
        })
    }
}

/// The schema of a 32-bit type says its bounds by its `format` alone, and the step's refusal would be no sentence for a user.
fn fits_width(schema: &Value, answer: &Value) -> bool {
    let bounds = match schema["format"].as_str() {
        Some("int32") => f64::from(i32::MIN)..=i32::MAX.into(),
        Some("uint32" | "uint") => 0.0..=u32::MAX.into(),
        _ => return true,
    };
    answer.as_f64().is_none_or(|number| bounds.contains(&number))
}

/// The texts that a schema lists as its values, as it does for an enum.
fn constants(schema: &Value) -> Vec<String> {
    let branches = ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let values = branches.chain([schema]).flat_map(|branch| {
        branch["enum"].as_array().into_iter().flatten().chain([&branch["const"]])
    });
    values.filter_map(Value::as_str).map(String::from).collect()
}
