//! Debug samples: a redacted copy of a run's input, output and log, kept briefly for admins.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::CallResult;
use crate::capability::Invocation;
use crate::config::Settings;
use crate::storage::runs::Failure;
use crate::storage::{self, Storage, Tx};
use crate::types::{Error, ErrorCode, Result, RunId, text};

const REDACTED: &str = "[redacted]";
const MAX_TEXT: usize = 2000;
const MAX_VALUES: usize = 500;

static SENSITIVE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)pass(word|wd|phrase|code)|secret|token|authorization|cookie|credential|(api|private|access).?key|^(key|pin|pwd|pass|cvv|ssn|otp)$",
    )
});
/// Labelled credentials, email addresses, long numbers (phones, cards), and long words with a digit (keys).
static SENSITIVE_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?ix) (bearer\s+ | (password|passwd|secret|token|api.?key)["']?\s*[=:]\s*) \S+
        | [\w.+-]+@[\w-]+(\.[\w-]+)+
        | \+?[0-9]([\ ().-]{0,2}[0-9]){8,}
        | [a-z0-9_+/=-]{24,}"#,
    )
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a constant")
}

/// What a run saw and said, with likely secrets and contact details blanked out and long parts cut.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sample {
    /// The input.
    pub input: Value,
    /// The output, if it succeeded.
    pub output: Option<Value>,
    /// The error's message, if it failed.
    pub error: Option<String>,
    /// The skill's log.
    pub log: String,
}

pub(crate) struct Samples {
    pub(super) storage: Storage,
    pub(super) settings: Arc<Settings>,
}

impl Samples {
    pub(super) fn store(
        &self,
        tx: &mut Tx,
        call: &Invocation,
        input: &str,
        outcome: &Result<CallResult>,
    ) -> Result<()> {
        let sample = Sample {
            input: redact(&serde_json::from_str(input).unwrap_or_default(), &mut { MAX_VALUES }),
            output: outcome.as_ref().ok().map(|result| redact(&result.output, &mut { MAX_VALUES })),
            error: outcome.as_ref().err().map(|error| redact_text(error.message())),
            log: redact_text(&call.meter.log.text()),
        };
        let (sealed, expires_at) = self.seal(call.run_id, &sample)?;
        storage::samples::insert(
            tx,
            call.run_id,
            &call.release.manifest.id,
            &call.caller,
            &sealed,
            expires_at,
        );
        Ok(())
    }

    fn seal(&self, run: RunId, sample: &Sample) -> Result<(Vec<u8>, i64)> {
        let life = Duration::from_hours(self.settings.retention.samples_hours.into());
        Ok((self.storage.vault.seal(&run.to_string(), sample)?, self.storage.clock.after(life)))
    }

    /// What is kept of every failure. If the run `is_sampled`, its sample has the message.
    pub(super) fn failure(&self, run: RunId, error: &Error, is_sampled: bool) -> Failure {
        let sample = Sample {
            input: Value::Null,
            output: None,
            error: Some(redact_text(error.message())),
            log: String::new(),
        };
        // A code is stored in the clear, so only a plain name is: other text may be what the user gave.
        let is_name = |code: &str| {
            code.len() <= 40 && code.bytes().all(|it| it.is_ascii_alphabetic() || it == b'_')
        };
        Failure {
            own_code: Some(error.own_code().to_string())
                .filter(|code| error.code() == ErrorCode::SkillFailed && is_name(code)),
            sample: if is_sampled { None } else { self.seal(run, &sample).ok() },
        }
    }

    /// One with a null input has only the message of a failure.
    pub async fn get(&self, run: RunId) -> Result<Option<Sample>> {
        let sealed =
            storage::samples::sealed(&self.storage, run, self.storage.clock.millis()).await?;
        self.storage.vault.open_optional(&run.to_string(), sealed.as_deref())
    }
}

fn redact_text(text: &str) -> String {
    // Cut after redacting, or half a key could slip through.
    let blank = |found: &regex::Captures| {
        let plain_word = found[0].bytes().all(|b| b.is_ascii_alphabetic() || b"_-/".contains(&b));
        if plain_word { found[0].to_owned() } else { REDACTED.to_owned() }
    };
    text::clip(&SENSITIVE_TEXT.replace_all(&text::clip(text, 4 * MAX_TEXT), blank), MAX_TEXT).into()
}

/// A copy with no more than `room` values in it.
fn redact(value: &Value, room: &mut usize) -> Value {
    *room = room.saturating_sub(1);
    match value {
        Value::String(text) => redact_text(text).into(),
        Value::Number(number) if number.as_u64().is_some_and(|n| n >= 100_000_000) => {
            REDACTED.into()
        }
        Value::Array(items) => {
            items.iter().map_while(|item| (*room > 0).then(|| redact(item, room))).collect()
        }
        Value::Object(fields) => {
            let fields = fields.iter().map_while(|(name, field)| {
                let field = (*room > 0).then(|| redact(field, room))?;
                Some((
                    redact_text(name),
                    if SENSITIVE_NAME.is_match(name) { REDACTED.into() } else { field },
                ))
            });
            Value::Object(fields.collect())
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn likely_secrets_are_blanked_and_the_rest_stays() {
        let value = json!({
            "city": "Oslo on 2027-01-31",
            "apiKey": "short",
            "card": 4111111111111111u64,
            "notes": ["mail ann@example.com or call +47 912 34 567", "Bearer abc", "sk-0123456789abcdefghijklmnop"],
        });
        let expected = json!({
            "city": "Oslo on 2027-01-31",
            "apiKey": REDACTED,
            "card": REDACTED,
            "notes": ["mail [redacted] or call [redacted]", REDACTED, REDACTED],
        });
        assert_eq!(redact(&value, &mut 100), expected);
        assert_eq!(redact(&json!([1, 2, 3, 4]), &mut 3), json!([1, 2]));
    }
}
