//! Taking the echoes of secrets out of a response.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use url::form_urlencoded;

use crate::types::{OrInternal, Result};

pub(super) const BLANK: &str = "[secret]";
/// What must be escaped to stand anywhere in a URL.
pub(super) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Blanks out secrets in their common spellings. A server that means to hand one over can always
/// find another.
#[derive(Default)]
pub(super) struct Scrubber {
    spellings: Vec<String>,
    /// What takes the place of each.
    blanks: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Scrubber {
    pub fn add(&mut self, secret: &str, blank: &str) -> Result<()> {
        let json = serde_json::json!(secret).to_string();
        let json = &json[1..json.len() - 1];
        self.spellings.extend([
            secret.into(),
            json.into(),
            json.replace('/', "\\/"),
            form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
            utf8_percent_encode(secret, RESERVED).collect(),
            hex::encode(secret),
        ]);
        // Inside longer base64 text the secret starts at one of three offsets, and the characters
        // at its two ends depend on its neighbours.
        for offset in 0..3 {
            let aligned = secret.as_bytes().get(offset..).unwrap_or_default();
            let whole = &aligned[..aligned.len() / 3 * 3];
            if whole.len() >= 6 {
                self.spellings
                    .extend([BASE64_STANDARD.encode(whole), BASE64_URL_SAFE.encode(whole)]);
            }
        }
        self.blanks.resize(self.spellings.len(), blank.into());
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .ascii_case_insensitive(true)
            .build(&self.spellings);
        self.finder = Some(finder.or_internal("scrubbing")?);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.finder.is_none()
    }

    pub fn bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        let Some(finder) = &self.finder else { return bytes };
        finder.replace_all_bytes(&bytes, &self.blanks)
    }

    pub fn text(&self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.bytes(bytes.into())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_spellings_of_a_secret_are_blanked() {
        let secret = "k3y/with \"odd\"+chars";
        let mut scrubber = Scrubber::default();
        scrubber.add(secret, BLANK).unwrap();
        let base64 =
            ["", "a", "ab"].map(|before| BASE64_STANDARD.encode(format!("{before}{secret}!")));
        let others = [
            r#"k3y\/with \"odd\"+chars"#,
            "k3y%2fwith+%22odd%22%2bchars",
            "k3y%2Fwith%20%22odd%22%2Bchars",
            secret,
        ];
        for echo in base64.iter().map(String::as_str).chain(others) {
            let scrubbed = scrubber.text(format!("<{echo}>").as_bytes());
            assert!(
                scrubbed.contains("[secret]") && scrubbed.len() <= 22,
                "{echo} became {scrubbed}"
            );
        }
        assert_eq!(scrubber.text(b"nothing here"), "nothing here");
    }
}
