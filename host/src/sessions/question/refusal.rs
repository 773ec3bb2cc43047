//! What to tell a user whose answer does not fit.

use serde_json::Value;

use super::{Question, constants};
use crate::types::{Error, Sentence};

fn one_of(choices: &[String]) -> Sentence {
    Sentence::new(
        format!("Please answer with one of these: {}.", choices.join(", ")),
        format!("请从以下选项中选择一个：{}。", choices.join("、")),
    )
}

fn number(schema: &Value, en: &str, zh: &str) -> Sentence {
    // A least value of zero is seldom the author's word, but that of an unsigned type.
    let (least, most) = (schema["minimum"].as_number(), schema["maximum"].as_number());
    let (range, range_zh) = match (least, most) {
        (Some(least), Some(most)) => {
            (format!(" from {least} to {most}"), format!(" {least} 到 {most} 之间的"))
        }
        (Some(least), None) if least.as_f64() != Some(0.0) => {
            (format!(" of at least {least}"), format!("不小于 {least} 的"))
        }
        (None, Some(most)) => (format!(" of at most {most}"), format!("不大于 {most} 的")),
        _ => Default::default(),
    };
    Sentence::new(format!("Please answer with {en}{range}."), format!("请回答一个{range_zh}{zh}。"))
}

impl Question {
    fn wanted(&self) -> Sentence {
        let schema = self.schema.as_ref().unwrap_or(&Value::Null);
        // One that may also be null has its type first.
        let schema =
            schema["anyOf"].get(0).filter(|_| constants(schema).is_empty()).unwrap_or(schema);
        let kind = schema["type"].as_str().or(schema["type"][0].as_str());
        match (kind, schema["format"].as_str(), &constants(schema)[..]) {
            _ if self.file => Sentence::new("Please send a file.", "请发送一个文件。"),
            _ if !self.choices.is_empty() => one_of(&self.choices),
            (_, _, choices @ [_, ..]) if choices.len() <= super::MAX_CHOICES => one_of(choices),
            (Some("boolean"), ..) => {
                Sentence::new("Please answer yes or no.", "请回答“是”或“否”。")
            }
            (Some("integer"), ..) => number(schema, "a whole number", "整数"),
            (Some("number"), ..) => number(schema, "a number", "数字"),
            (_, Some("date"), _) => Sentence::new(
                "Please answer with a date, such as 2027-03-31.",
                "请回答一个日期，例如 2027-03-31。",
            ),
            (_, Some("email"), _) => {
                Sentence::new("Please answer with an email address.", "请回答一个电子邮件地址。")
            }
            _ => Sentence::new(
                "That does not fit the question. Please try again, or say \"cancel\".",
                "这个回答不符合要求。请重试，或回复“取消”。",
            ),
        }
    }

    /// Its message is a sentence that a chat can show.
    pub(super) fn refusal(&self, locale: Option<&str>) -> Error {
        let sentence = self.wanted();
        err!(InvalidInput, "{}", sentence.for_locale(locale)).with("sentence", sentence)
    }
}
