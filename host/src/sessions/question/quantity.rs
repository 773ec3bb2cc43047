//! A number as people say it in an answer: "3 days", "about $20" or "三天".

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::typed;
use crate::types::words;

/// The spellings of each unit that has a size, so that "2 weeks" is no answer to "How many days?".
const UNITS: [&str; 16] = [
    "second sec 秒",
    "minute min 分钟 分鐘",
    "hour hr h 小时 小時 钟头",
    "day night 天 日 晚",
    "week wk 周 週 星期",
    "month 月",
    "year yr 年",
    "cent 分",
    "dollar euro yuan usd eur 元 块 $ € £ ¥",
    "gram g 克",
    "kilogram kilo kg 公斤 千克",
    "pound lb 磅",
    "kilometer kilometre km 公里 千米",
    "mile 英里",
    "meter metre 米",
    "centimeter centimetre cm 厘米",
];
/// After a number they change it, or make it a time of day.
const NO_UNITS: &str = "k m b bn hundred thousand million billion dozen half quarter third less more fewer am pm st nd rd th";
const NO_UNITS_IN_CHINESE: &str = "百千万萬亿億半多几幾点點";

/// The units that a folded text names.
fn units(text: &str) -> impl Iterator<Item = usize> {
    let is_named = move |name: &str| match name.is_ascii() && name != "$" {
        true => words::split(text).any(|(_, word)| {
            word.trim_start_matches(|c: char| c.is_ascii_digit())
                .strip_prefix(name)
                .is_some_and(|end| ["", "s"].contains(&end))
        }),
        false => text.contains(name),
    };
    (0..UNITS.len()).filter(move |unit| UNITS[*unit].split(' ').any(is_named))
}

/// The number in a [bare](typed::bare) text that has at most a filler before it and a unit after it.
pub(super) fn read(bare: &str, question: &str) -> Option<Value> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let before = r"(?:(?:about|around|approximately|roughly|maybe|for|just|only) |大概|大约|大約|约|就)*[$€£¥]? ?";
        let number = r"-?\d+(?:\.\d+)?|[a-z]+\b|[零一二两兩三四五六七八九十]+";
        let pattern = format!(
            r"^{before}({number}) ?(?:([a-z]+|%)|[个個]?(\p{{Han}}{{1,2}}?))??(?:,? please|左右|吧)?$"
        );
        Regex::new(&pattern).expect("the pattern is a constant")
    });
    let parts = SHAPE.captures(bare)?;
    let changes_it =
        parts.get(2).is_some_and(|word| NO_UNITS.split(' ').any(|it| it == word.as_str()))
            || parts
                .get(3)
                .is_some_and(|word| word.as_str().contains(|c| NO_UNITS_IN_CHINESE.contains(c)));
    let question = typed::fold(question);
    let (asked, given): (Vec<_>, Vec<_>) = (units(&question).collect(), units(bare).collect());
    // "one moment" and "一下" are no numbers, and "2 people" is no number of days.
    let is_counted = |word: regex::Match| match asked.is_empty()
        && parts[1].ends_with(|c: char| c.is_ascii_digit())
    {
        true => true,
        false => !given.is_empty() || question.contains(word.as_str().trim_end_matches('s')),
    };
    if changes_it
        || !parts.get(2).or(parts.get(3)).is_none_or(is_counted)
        || !(asked.is_empty() || given.is_empty() || given.iter().any(|unit| asked.contains(unit)))
    {
        return None;
    }
    typed::whole_number(&parts[1])
        .map(Value::from)
        .or_else(|| serde_json::from_str(&parts[1]).ok().filter(Value::is_number))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_unit_may_follow_unless_it_changes_the_number() {
        for (answer, number) in [
            ("3 days", json!(3)),
            ("about three days, please", json!(3)),
            ("1day", json!(1)),
            ("三天吧", json!(3)),
            ("2.5 days", json!(2.5)),
            ("for 4 nights", json!(4)),
        ] {
            assert_eq!(super::read(answer, "How many days in Lisbon?"), Some(number), "{answer}");
        }
        for answer in [
            "2 weeks",
            "两个星期",
            "3k",
            "三百",
            "3 or 4",
            "not 3",
            "weather in 3 days",
            "3 pm",
            "many days",
            "三天半",
            "one moment",
            "just one question",
            "一下",
            "2 people",
        ] {
            assert_eq!(super::read(answer, "How many days in Lisbon?"), None, "{answer}");
        }
        assert_eq!(super::read("4 people", "How many?"), Some(json!(4)));
        assert_eq!(super::read("one moment", "How many?"), None);
        assert_eq!(super::read("two guests", "How many guests?"), Some(json!(2)));
        assert_eq!(super::read("$20", "How much?"), Some(json!(20)));
        assert_eq!(super::read("$20", "How much was it, in cents?"), None);
    }
}
