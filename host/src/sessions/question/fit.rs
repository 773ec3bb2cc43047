//! Whether a chat message reads like an answer to a question, or like the wish to leave.

use super::{MAX_TYPED, Question, constants, typed};
use crate::types::words;

const CANCEL: &str = "cancel|stop|quit|exit|abort|never mind|nevermind|forget it|cancel it|cancel that|cancel this|stop it|stop that|stop this|\
    取消|取消一下|停止|停|停下|退出|算了|结束|結束|中止|终止|終止|放弃|放棄";
/// What people say by itself that answers no question.
const SMALL_TALK: &str = "hi hello hey thanks thank thx bye goodbye good morning evening ok okay yes help 你好 您好 谢谢 謝謝 再见 再見 早上好 好的 在吗";
const MAX_WORDS: usize = 3;

/// How well a message answers a question.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// It is a choice, a number or a file as asked, or the wish to leave.
    Plain,
    /// The question takes any text, and this is a few words with no sentence around them.
    Likely,
    /// It may as well be about something else.
    Unclear,
    /// It is a command, or only files that were not asked for.
    Foreign,
}

/// Whether it is `/cancel` or the like, as a chat client writes it.
pub(crate) fn is_cancel_command(text: &str) -> bool {
    let bare =
        Some(text).filter(|text| text.len() <= MAX_TYPED).map(typed::bare).unwrap_or_default();
    let name = bare.strip_prefix('/').and_then(|command| command.split('@').next());
    name.is_some_and(|name| ["cancel", "stop", "取消", "停止"].contains(&name))
}

/// Whether the user wants to end the session, and has not made a choice of that name.
pub(crate) fn is_cancel(text: &str, question: Option<&Question>) -> bool {
    if text.len() > MAX_TYPED {
        return false;
    }
    let bare = typed::bare(text);
    let is_word = |clause: &str| {
        let word = clause.trim().trim_start_matches("please ").trim_start_matches(['请', '請']);
        let word = word.trim_end_matches(" please").trim_end_matches('吧');
        CANCEL.split('|').any(|it| it == word)
    };
    // As in "never mind, thanks", and not in a list or a longer thought.
    let clauses: Vec<_> = bare.split(',').collect();
    let is_wish = clauses.len() <= 2
        && words::substance(&bare) <= 2 * MAX_WORDS
        && clauses.into_iter().any(is_word);
    let offers = |question: &Question| {
        let choices =
            [question.choices.clone(), question.schema.iter().flat_map(constants).collect()]
                .concat();
        typed::named(text, &choices).is_some()
    };
    is_cancel_command(text) || is_wish && !question.is_some_and(offers)
}

impl Question {
    fn takes_any_text(&self) -> bool {
        let is_narrow = |schema: &serde_json::Value| {
            !constants(schema).is_empty()
                || ["format", "pattern"].iter().any(|key| schema.get(key).is_some())
        };
        self.choices.is_empty() && !self.schema.as_ref().is_some_and(is_narrow)
    }

    pub(crate) async fn fit(&self, text: &str, has_files: bool) -> Fit {
        if is_cancel(text, Some(self)) || self.file && has_files {
            return Fit::Plain;
        } else if text.trim().is_empty() || is_command(text) {
            return Fit::Foreign;
        } else if text.len() > MAX_TYPED || has_files {
            return Fit::Unclear;
        }
        match self.accept(text.into(), text.len(), None).await {
            Ok(answer) if answer.is_string() && self.takes_any_text() => of_free_text(text),
            Ok(_) => Fit::Plain,
            Err(_) => Fit::Unclear,
        }
    }
}

fn of_free_text(text: &str) -> Fit {
    let bare = typed::bare(text);
    let all: Vec<_> = words::split(&bare).map(|(_, word)| word).collect();
    let is_small_talk = |word: &str| SMALL_TALK.split(' ').any(|it| it == word);
    let is_sentence = bare.contains(['?', '吗', '嗎', '请', '請', '帮', '幫', '我'])
        || is_small_talk(&bare)
        || all.iter().any(|word| words::is_common(word) || is_small_talk(word));
    let is_brief = !is_sentence && !all.is_empty() && words::substance(&bare) <= MAX_WORDS;
    if is_brief { Fit::Likely } else { Fit::Unclear }
}

/// Whether it starts with `/word`, and not with a path.
fn is_command(text: &str) -> bool {
    let word = text.split_whitespace().next().and_then(|first| first.strip_prefix(['/', '／']));
    word.is_some_and(|word| !word.is_empty() && !word.contains('/'))
}
