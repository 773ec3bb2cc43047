//! What a workflow asks, and which answers fit.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::OrInternal;
use crate::schema::Schema;
use crate::{ErrorCode, Result, text};

const MAX_TEXT: usize = 8000;
const MAX_CHOICES: usize = 100;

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

    /// The answer as the step is to get it. People type text, so `"3"` serves for 3 and `"yes"` for true.
    pub(super) async fn accept(&self, answer: Value, size: usize) -> Result<Value> {
        let typed = answer.as_str().map_or_else(|| answer.to_string(), |text| text.trim().into());
        if !self.choices.is_empty() {
            let named = self.choices.iter().find(|choice| **choice == typed);
            let named = named.or_else(|| {
                self.choices.iter().find(|choice| choice.to_lowercase() == typed.to_lowercase())
            });
            let chosen =
                named.or_else(|| self.choices.get(typed.parse::<usize>().ok()?.checked_sub(1)?));
            return chosen.map(|choice| choice.as_str().into()).ok_or_else(|| {
                err!(InvalidInput, "the answer must be one of {}", text::list(&self.choices))
            });
        }
        let Some(schema) = self.compile().await? else { return Ok(answer) };
        let meant = match (&answer, typed.to_lowercase().as_str()) {
            (Value::String(_), "yes" | "y" | "true") => Some(true.into()),
            (Value::String(_), "no" | "n" | "false") => Some(false.into()),
            (Value::String(_), _) => {
                crate::json::parse_guest_json(typed, ErrorCode::InvalidInput).await.ok()
            }
            (Value::Number(_) | Value::Bool(_), _) => Some(typed.into()),
            _ => None,
        };
        let outcome = match (schema.check(answer, size, ErrorCode::InvalidInput).await, meant) {
            (Err(_), Some(meant)) => schema.check(meant, size, ErrorCode::InvalidInput).await,
            (outcome, _) => outcome,
        };
        outcome.map_err(|error| error.about("the answer does not fit the question"))
    }
}
