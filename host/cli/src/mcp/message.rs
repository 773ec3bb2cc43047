//! What can be told of a JSON-RPC message without building it, so that one which is refused gets an answer.

use std::io::Read;

use rmcp::ErrorData;
use rmcp::model::RequestId;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::json;
use skillhost::{Error, ErrorCode};

#[derive(Default)]
pub struct Envelope {
    pub id: Option<RequestId>,
    pub method: Option<String>,
    /// Whether it has a result or an error, and so answers a request of ours.
    pub is_response: bool,
    /// Whether it is an object by JSON's grammar, whatever its strings and numbers hold.
    pub is_whole: bool,
}

impl Envelope {
    /// Keeps what it has found if the text breaks off.
    pub fn read(json: impl Read) -> Self {
        let (mut envelope, mut json) =
            (Self::default(), serde_json::Deserializer::from_reader(json));
        envelope.is_whole = json.deserialize_map(&mut envelope).and_then(|()| json.end()).is_ok();
        envelope
    }

    /// `error` as JSON-RPC has it.
    pub fn refusal(&self, error: Error) -> ErrorData {
        let make = match error.code() {
            ErrorCode::Busy | ErrorCode::Internal => ErrorData::internal_error,
            _ if self.is_whole => ErrorData::invalid_request,
            _ => ErrorData::parse_error,
        };
        let error = crate::remedy::for_mcp(error).about("the message");
        make(error.to_string(), Some(json!(error)))
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "id" => self.id = fields.next_value()?,
                "method" => self.method = Some(fields.next_value()?),
                other => {
                    self.is_response |= matches!(other, "result" | "error");
                    fields.next_value::<IgnoredAny>()?;
                }
            }
        }
        Ok(())
    }
}
