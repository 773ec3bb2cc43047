//! What a chat can show to its user as it is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::permission::Permission;

/// Plain text for an end user, in English and in Chinese.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Sentence {
    /// In English.
    pub en: String,
    /// In Simplified Chinese.
    pub zh: String,
}

impl Sentence {
    pub(crate) fn new(en: impl Into<String>, zh: impl Into<String>) -> Self {
        Self { en: en.into(), zh: zh.into() }
    }

    /// The Chinese one for a locale such as `zh-CN`, and otherwise the English one.
    pub fn for_locale(&self, locale: Option<&str>) -> &str {
        let language = locale.and_then(|locale| locale.split(['-', '_']).next());
        if language.is_some_and(|it| it.eq_ignore_ascii_case("zh")) { &self.zh } else { &self.en }
    }
}

impl Permission {
    /// What a user allows a skill by consenting to it.
    pub fn sentence(&self) -> Sentence {
        match self {
            Self::Kv => Sentence::new(
                "Remember information about you between chats.",
                "在对话之间保存你的信息。",
            ),
            Self::KvConversation => Sentence::new(
                "Remember information for everyone in this conversation.",
                "为本对话的所有成员保存信息。",
            ),
            Self::KvShared => Sentence::new(
                "Keep information that all its users share.",
                "保存其所有用户共用的信息。",
            ),
            Self::FilesRead => {
                Sentence::new("Read the files that it keeps for you.", "读取它为你保存的文件。")
            }
            Self::FilesWrite => Sentence::new(
                "Save, change and delete files that it keeps for you.",
                "为你保存文件，并修改或删除这些文件。",
            ),
            Self::Http(origin) => Sentence::new(
                format!("Exchange data with {origin}."),
                format!("与 {origin} 交换数据。"),
            ),
            Self::Endpoint(name) => Sentence::new(
                format!("Exchange data with the server that is set as \"{name}\"."),
                format!("与设置为“{name}”的服务器交换数据。"),
            ),
            Self::Secret(name) => Sentence::new(
                format!("Use the account or key \"{name}\" in its requests."),
                format!("在请求中使用账号或密钥“{name}”。"),
            ),
            Self::Skill(id, _) => Sentence::new(
                format!("Use the skill {id} for you."),
                format!("代你使用技能 {id}。"),
            ),
            Self::Tool(name) => Sentence::new(
                format!("Use this service's function \"{name}\" for you."),
                format!("代你使用本服务的功能“{name}”。"),
            ),
            Self::Artifacts => {
                Sentence::new("Make files for you to download.", "生成供你下载的文件。")
            }
            Self::Model => Sentence::new(
                "Send what you give it to this service's AI model.",
                "把你提供的内容发送给本服务的 AI 模型。",
            ),
            Self::Notify => Sentence::new("Send you notifications.", "向你发送通知。"),
            Self::Schedule => {
                Sentence::new("Run in the background while you are away.", "在你不在时于后台运行。")
            }
            Self::Scripts => Sentence::new(
                "Run its scripts on the files that you give it.",
                "对你提供的文件运行它的脚本。",
            ),
        }
    }
}
