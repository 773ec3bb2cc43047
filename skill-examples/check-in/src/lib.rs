//! A background skill, fired by the trigger in its manifest for each user who has granted `schedule`.

use skillhost_sdk::prelude::*;

/// Ask how the user is doing.
#[tool]
fn check_in() -> Result<()> {
    let is_chinese = context::get().locale.is_some_and(|locale| locale.starts_with("zh"));
    notify::send(if is_chinese {
        "好久不见，最近怎么样？"
    } else {
        "It has been a while. How are things?"
    })
}
