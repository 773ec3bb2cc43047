//! What a person means by the text that they type in answer to a question.

use unicode_normalization::UnicodeNormalization;

use crate::types::words;

const YES: &str = "yes y true yeah yep yup sure ok okay ja oui sí si sim да はい 네 예 👍 \
    是 是的 对 对的 對 對的 好 好的 行 要 可以 确认 確認 确定 確定 同意";
const NO: &str = "no n false nope nah nein nei nej nee non não нет いいえ 아니요 아니오 👎 \
    否 不 不是 不对 不對 不好 不行 不要 不用 不可以 不同意";
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve";
/// What may close a short answer or stand around it, and is no part of it.
const ENDINGS: &str = ".,;!~。、… ";
const WRAPPERS: &str = "\"'`*“”‘’«»「」『』【】()[] ";

/// In lower case, with one spelling for each character.
pub(super) fn fold(text: &str) -> String {
    let visible = text.nfc().filter(|c| !matches!(c, '\u{200b}' | '\u{fe0f}' | '\u{feff}'));
    words::fold(&visible.collect::<String>())
}

/// Folded, and without quotes around it or a full stop after it.
pub(super) fn bare(text: &str) -> String {
    fold(text)
        .trim_start_matches(|c| WRAPPERS.contains(c))
        .trim_end_matches(|c| WRAPPERS.contains(c) || ENDINGS.contains(c))
        .into()
}

/// Whether a [`bare`] text says yes or no.
pub(super) fn yes_or_no(bare: &str) -> Option<bool> {
    let says = |words: &str| words.split(' ').any(|word| word == bare);
    says(YES).then_some(true).or(says(NO).then_some(false))
}

/// The whole number that a [`bare`] text is, in digits of any common script or as a small number's word.
pub(super) fn whole_number(bare: &str) -> Option<i64> {
    // Arabic, Persian, Devanagari, Bengali and Thai digits, and circled ones.
    const ZEROES: [char; 5] = ['٠', '۰', '०', '০', '๐'];
    let ascii = |c: char| {
        let mut values = ZEROES.iter().filter_map(|zero| (c as u32).checked_sub(*zero as u32));
        values.find_map(|value| char::from_digit(value, 10)).unwrap_or(if c == '−' {
            '-'
        } else {
            c
        })
    };
    let digits: String = match bare.parse::<char>() {
        Ok('①'..='⑳') => bare.nfkc().collect(),
        _ => bare.chars().map(ascii).collect(),
    };
    let digits = match digits.split_once('.') {
        // Three zeroes may be a thousand.
        Some((whole, "0" | "00")) => whole,
        _ => &digits,
    };
    let word = || NUMBERS.split(' ').position(|word| word == bare).map(|number| number as i64);
    digits.parse().ok().or_else(word).or_else(|| chinese_number(bare))
}

/// Up to 99.
fn chinese_number(text: &str) -> Option<i64> {
    let digit = |text: &str| {
        let digit = if matches!(text, "两" | "兩") { '二' } else { text.parse().ok()? };
        "零一二三四五六七八九".chars().position(|known| known == digit).map(|value| value as i64)
    };
    let or = |text: &str, absent| if text.is_empty() { Some(absent) } else { digit(text) };
    match text.split_once('十') {
        Some((tens, ones)) => Some(or(tens, 1)? * 10 + or(ones, 0)?),
        None => digit(text),
    }
}

/// The one choice that `text` names, by its words or by its number, counted from 1.
pub(super) fn choice<'a>(text: &str, choices: &'a [String]) -> Option<&'a String> {
    let numbered = |number: &str| {
        let number =
            number.trim_start_matches(['#', '第']).trim_end_matches(['个', '個', '项', '号']);
        let number = whole_number(number.trim())?;
        // Where the choices are numbers themselves, that is what a number means.
        let own = choices.iter().find(|choice| bare(choice) == number.to_string());
        own.or_else(|| choices.get(usize::try_from(number).ok()?.checked_sub(1)?))
    };
    // A line of the list, as in "2. Tea".
    let listed = || {
        let line = bare(text);
        let (number, rest) = line.split_once(['.', ')', '、', ':', ' '])?;
        let position = usize::try_from(whole_number(number)?).ok()?.checked_sub(1)?;
        choices.get(position).filter(|choice| bare(choice) == bare(rest))
    };
    named(text, choices).or_else(|| numbered(&bare(text))).or_else(listed)
}

/// The one choice that `text` names by its words.
pub(super) fn named<'a>(text: &str, choices: &'a [String]) -> Option<&'a String> {
    let sole = |fits: &dyn Fn(&str) -> bool| {
        let mut fitting = choices.iter().filter(|choice| fits(choice));
        fitting.next().filter(|first| fitting.all(|other| other == *first))
    };
    let (folded, stripped) = (fold(text), bare(text));
    let verdict = yes_or_no(&stripped);
    sole(&|choice| choice.trim() == text.trim())
        .or_else(|| choices.iter().find(|choice| fold(choice) == folded))
        .or_else(|| sole(&|choice| !stripped.is_empty() && bare(choice) == stripped))
        .or_else(|| {
            // Only in a choice between yes and no: among countries, "NO" is not what "否" means.
            let verdicts: Vec<_> = choices.iter().filter_map(|c| yes_or_no(&bare(c))).collect();
            let is_yes_or_no = verdicts.contains(&true) && verdicts.contains(&false);
            sole(&|choice| is_yes_or_no && verdict.is_some() && yes_or_no(&bare(choice)) == verdict)
        })
}
