//! Adding secrets to a request, and taking their echoes out of the response.

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{self, HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use url::form_urlencoded;

use super::oauth::Sent;
use crate::capability::invocation::Invocation;
use crate::capability::services::Granted;
use crate::storage::secrets::SecretRow;
use crate::types::{ErrorCode, OrInternal, Origin, Permission, Result};

const BLANK: &str = "[secret]";
/// What must be escaped to stand anywhere in a URL.
pub(super) const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Adds each of the manifest's secrets for `origin`. An optional one is left out if it has no grant
/// or no value. Returns the access tokens among them.
pub(super) async fn attach(
    call: &Invocation,
    granted: &Granted,
    origin: &Origin,
    request: &mut reqwest::Request,
    scrubber: &mut Scrubber,
) -> Result<Vec<(SecretRow, SecretString)>> {
    let (manifest, access, mut tokens) = (call.manifest(), &granted.access, Vec::new());
    for (name, declared) in
        manifest.secrets.iter().filter(|(_, declared)| declared.origin == *origin)
    {
        let permission = Permission::Secret(name.clone());
        let is_granted = access.is_granted(&call.release, &permission);
        if manifest.permissions.contains(&permission) {
            if !is_granted {
                return Err(access.permission_required(&call.release, &[permission], None));
            }
            access.require_secrets(&call.release)?;
        }
        let Some(stored) = access.secret(&call.release, name, declared).filter(|_| is_granted)
        else {
            continue;
        };
        let sent = match super::oauth::value(granted, &call.services.shutdown, stored).await {
            Err(error)
                if error.code() == ErrorCode::SecretRequired
                    && !error.is_retryable()
                    && !manifest.permissions.contains(&permission) =>
            {
                continue;
            }
            sent => sent?,
        };
        let (Sent::Plain(secret) | Sent::AccessToken(secret)) = &sent;
        scrubber.add(secret.expose_secret(), BLANK)?;
        let value = format!("{}{}", declared.prefix, secret.expose_secret());

        if let Some(header) = &declared.header {
            let mut value =
                HeaderValue::try_from(value).or_internal("the secret does not fit a header")?;
            value.set_sensitive(true);
            request
                .headers_mut()
                .insert(HeaderName::try_from(header).or_internal("the secret's header")?, value);
        } else if let Some(parameter) = &declared.query {
            // The guest's own parameters stay byte for byte, but for one of this name.
            let url = request.url_mut();
            let is_ours = |pair: &str| {
                form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == *parameter)
            };
            let others = url.query().map(|query| {
                query.split('&').filter(|pair| !is_ours(pair)).collect::<Vec<_>>().join("&")
            });
            url.set_query(others.as_deref());
            url.query_pairs_mut().append_pair(parameter, &value);
        }
        // An echo that came in pieces could not be found.
        request.headers_mut().remove(header::RANGE);
        if let Sent::AccessToken(token) = sent {
            tokens.push((stored.clone(), token));
        }
    }
    Ok(tokens)
}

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
