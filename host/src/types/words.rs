//! Splitting text into words, in any script.

use std::collections::HashSet;
use std::sync::LazyLock;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

static COMMON_ENGLISH: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about all also am an and any are as at be been being but by can could did do does for from had has have he her here \
     him his how i if in into is it its just me my no not of on or our please she should so some than that the their them \
     then there these they this those to us was we were what when where which who why will with would you your m s d ll ve re t"
        .split(' ')
        .collect()
});

/// Of Spanish, Portuguese, Italian, French, German, Russian, Arabic, Hebrew and Hindi, as [`normalize`] writes them.
/// Those that mean something in English, such as "die" and "pour", are left out.
static COMMON_ELSEWHERE: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "el la los las una unos del de que qué en por para es lo mis tus como cómo pero muy está não uma você meu minha \
     il che della gli sono le les une du et je tu vous nous avec dans sur qui ce cette mes \
     der das und ich nicht ein eine einen zu auf für von wie bitte mir mich mein meine dem \
     и в во не на я ты вы мы он она что как это с со по к у о из за для мне меня мои а но же бы ли пожалуйста \
     في من علي الي عن ما هل هذا هذه انا انت ان لي لا مع كيف של את על עם זה אני אתה מה לא לי איך \
     है हैं का की के को में से पर और यह मैं मुझे आप क्या नहीं एक"
        .split(' ')
        .collect()
});

/// Whether a character is a syllable or a word by itself, as those of Chinese and Korean are.
pub(crate) fn is_dense(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3134f}')
}

/// Whether a character is from a script in which spaces do not end every word: Chinese, Japanese, Thai, Lao,
/// Burmese and Khmer, and Korean, which joins its particles on.
pub(crate) fn is_unspaced(c: char) -> bool {
    is_dense(c)
        || matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}')
}

/// Whether a character is an accent, a vowel sign or the like, which belongs to the one before it.
pub(crate) fn is_mark(c: char) -> bool {
    !c.is_ascii() && is_combining_mark(c)
}

/// Whether a character can be part of a word of any script.
pub(crate) fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || is_mark(c)
}

/// Whether a character continues a word that spaces would end.
pub(crate) fn is_letter(c: char) -> bool {
    is_in_word(c) && !is_unspaced(c)
}

/// Whether a normalized word says little about a topic.
pub(crate) fn is_common(word: &str) -> bool {
    is_common_english(word) || COMMON_ELSEWHERE.contains(word)
}

pub(crate) fn is_common_english(word: &str) -> bool {
    COMMON_ENGLISH.contains(word)
}

/// One spelling for all the ways in which keyboards and chat clients write the same words. It does what [`fold`]
/// does, unifies Unicode's equivalent forms, and drops what is invisible or optional. Accents stay.
pub(crate) fn normalize(text: &str) -> String {
    if text.is_ascii() {
        return fold(text);
    }
    // Or the sign would become two letters of the word before it.
    let visible =
        text.chars().filter(|c| !is_invisible(*c)).map(|c| if c == '™' { ' ' } else { c });
    let mut plain = String::with_capacity(text.len());
    for c in visible.nfkc().flat_map(char::to_lowercase) {
        match c {
            // Hebrew's and Arabic's vowel points, and the stroke that stretches an Arabic word.
            '\u{591}'..='\u{5c7}' if is_mark(c) => {}
            '\u{64b}'..='\u{65f}' | '\u{670}' | '\u{640}' => {}
            // Turkish has an i with a dot and one without, and their capitals do not say which language is meant.
            '\u{307}' if plain.ends_with('i') => {}
            'ı' => plain.push('i'),
            'ß' => plain.push_str("ss"),
            'ς' => plain.push('σ'),
            'ё' => plain.push('е'),
            'أ' | 'إ' | 'آ' => plain.push('ا'),
            'ى' | 'ی' => plain.push('ي'),
            'ک' => plain.push('ك'),
            '‘' | '’' | 'ʼ' => plain.push('\''),
            '“' | '”' => plain.push('"'),
            '\u{2010}'..='\u{2013}' => plain.push('-'),
            other => plain.push(other),
        }
    }
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Soft hyphens, joiners, marks of direction, and what chooses an emoji's style.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{20e3}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{e0100}'..='\u{e01ef}')
}

/// Lower case, with full-width forms as their ASCII ones and each run of white space as one space.
pub(crate) fn fold(text: &str) -> String {
    let narrow = |c: char| {
        if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
    };
    text.chars()
        .map(narrow)
        .collect::<String>()
        .to_lowercase()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

/// The words of a text with their positions. Each character of an unspaced script is one, with its marks.
pub(crate) fn split(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let (offset, first) = text[from..].char_indices().find(|(_, c)| c.is_alphanumeric())?;
        let rest = &text[from + offset..];
        let continues = if is_unspaced(first) { is_mark } else { is_letter };
        let end = rest.char_indices().skip(1).find(|(_, c)| !continues(*c));
        let length = end.map_or(rest.len(), |(end, _)| end);
        let start = from + offset;
        from = start + length;
        Some((start, &rest[..length]))
    })
}

/// How many words of a text are not common ones. Two characters of an unspaced script count as one.
pub(crate) fn substance(text: &str) -> usize {
    let folded = normalize(text);
    split(&folded)
        .filter(|(_, word)| !is_common(word))
        .map(|(_, word)| if word.starts_with(is_unspaced) { 1 } else { 2 })
        .sum::<usize>()
        / 2
}

/// About how many tokens a model would make of a text: a quarter for an ASCII character, and one for any other.
pub(crate) fn tokens(text: &str) -> usize {
    text.chars().map(quarter_tokens).sum::<usize>().div_ceil(4)
}

/// The longest start of `text` within `budget` [`tokens`].
pub(crate) fn within_tokens(text: &str, budget: usize) -> &str {
    let mut spent = 0;
    let over = text.char_indices().find(|(_, c)| {
        spent += quarter_tokens(*c);
        spent > budget * 4
    });
    over.map_or(text, |(end, _)| &text[..end])
}

fn quarter_tokens(c: char) -> usize {
    if c.is_ascii() { 1 } else { 4 }
}
