//! The one grammar of permissions, for manifests, grants, consent and refusals.

mod address;
mod base_url;
mod origin;

use std::fmt;
use std::str::FromStr;

pub use address::AddressRange;
pub(crate) use address::is_private;
pub use base_url::BaseUrl;
pub use origin::Origin;
use semver::VersionReq;

use super::error::{Error, Result};
use super::id::{SkillId, check_identifier};
use super::text;

/// Something that a skill may do only if it is both declared and granted.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Permission {
    /// `kv`: the calling user's store.
    Kv,
    /// `kv:conversation`: the conversation's store.
    KvConversation,
    /// `kv:shared`: one store for all the skill's users.
    KvShared,
    /// `files:read`: read the calling user's folder.
    FilesRead,
    /// `files:write`: change the calling user's folder.
    FilesWrite,
    /// `http:ORIGIN`: send requests there.
    Http(Origin),
    /// `endpoint:NAME`: send requests to the origin of the URL that is set for that endpoint.
    Endpoint(String),
    /// `secret:NAME`: have the host add that secret to requests.
    Secret(String),
    /// `skill:ID` or `skill:ID@RANGE`: call another skill. Only a manifest's range has an effect.
    Skill(SkillId, Option<VersionReq>),
    /// `tool:NAME`: call a function of the embedding server.
    Tool(String),
    /// `artifacts`: make files for the caller.
    Artifacts,
    /// `model`: ask the host's chat model.
    Model,
    /// `notify`: send the caller messages outside any reply.
    Notify,
    /// `schedule`: run in the background, by its own schedules and its manifest's triggers.
    Schedule,
    /// `scripts`: run command lines in the sandbox, by the tool `run`.
    Scripts,
}

static PLAIN: [(&str, Permission); 10] = [
    ("kv", Permission::Kv),
    ("kv:conversation", Permission::KvConversation),
    ("kv:shared", Permission::KvShared),
    ("files:read", Permission::FilesRead),
    ("files:write", Permission::FilesWrite),
    ("artifacts", Permission::Artifacts),
    ("model", Permission::Model),
    ("notify", Permission::Notify),
    ("schedule", Permission::Schedule),
    ("scripts", Permission::Scripts),
];

impl Permission {
    /// Whether having this permission includes having `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Http(mine), Self::Http(theirs)) => mine.covers(theirs),
            (Self::Skill(mine, _), Self::Skill(theirs, _)) => mine == theirs,
            _ => self == other,
        }
    }

    /// The form in which it is granted: without a version range.
    #[must_use]
    pub fn grantable(&self) -> Self {
        match self {
            Self::Skill(id, _) => Self::Skill(id.clone(), None),
            other => other.clone(),
        }
    }

    /// Whether it lets a skill send requests.
    pub fn opens_network(&self) -> bool {
        matches!(self, Self::Http(_) | Self::Endpoint(_))
    }

    /// Whether it opens a user's own data.
    pub(crate) fn is_personal(&self) -> bool {
        matches!(self, Self::Kv | Self::FilesRead | Self::FilesWrite)
    }

    /// Whether it reaches beyond what a user owns, so that no user can consent to it.
    pub fn needs_admin(&self) -> bool {
        match self {
            Self::Tool(_) | Self::KvShared => true,
            Self::Http(origin) => origin.address().is_some_and(is_private),
            _ => false,
        }
    }
}

/// The permission that an imported function needs. Capitals stand for any argument.
pub(crate) fn permission_for(interface: &str, function: &str) -> Option<&'static str> {
    Some(match (interface, function) {
        ("kv", "open") => "kv",
        ("kv", "open-conversation") => "kv:conversation",
        ("kv", "open-shared") => "kv:shared",
        ("files", "[method]folder.read" | "[method]folder.entries") => "files:read",
        ("files", "[method]folder.write" | "[method]folder.remove") => "files:write",
        ("http", "open") => "http:ORIGIN",
        ("skills", "open") => "skill:PUBLISHER/NAME",
        ("host-tools", "open") => "tool:NAME",
        ("artifacts", "open") => "artifacts",
        ("model", "open") => "model",
        ("notify", "open") => "notify",
        ("schedule", "open") => "schedule",
        _ => return None,
    })
}

impl FromStr for Permission {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((_, permission)) = PLAIN.iter().find(|(name, _)| *name == text) {
            return Ok(permission.clone());
        }
        match text.split_once(':') {
            Some(("http", rest)) if !rest.starts_with("//") => rest.parse().map(Self::Http),
            Some(("http" | "https", _)) => Err(err!(
                InvalidInput,
                "{text:?} is not a permission; did you mean \"http:{text}\"?"
            )),
            Some(("secret", name)) => check_identifier(name).map(|()| Self::Secret(name.into())),
            Some(("endpoint", name)) => {
                check_identifier(name).map(|()| Self::Endpoint(name.into()))
            }
            Some(("tool", name)) => check_identifier(name).map(|()| Self::Tool(name.into())),
            Some(("skill", rest)) => {
                let (id, range) =
                    rest.split_once('@').map_or((rest, None), |(id, range)| (id, Some(range)));
                let range = range.map(str::parse).transpose();
                let range = range.map_err(|error| {
                    err!(InvalidInput, "{text:?} has a bad version range: {error}")
                })?;
                Ok(Self::Skill(id.parse()?, range))
            }
            _ => {
                let names = || PLAIN.iter().map(|(name, _)| *name);
                let hint = match text::closest(text, names()) {
                    Some(name) => format!("did you mean {name:?}?"),
                    None => format!(
                        "use {}, http:ORIGIN, endpoint:NAME, secret:NAME, skill:ID or tool:NAME",
                        text::list(names())
                    ),
                };
                Err(err!(InvalidInput, "{text:?} is not a permission; {hint}"))
            }
        }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(origin) => write!(f, "http:{origin}"),
            Self::Endpoint(name) => write!(f, "endpoint:{name}"),
            Self::Secret(name) => write!(f, "secret:{name}"),
            Self::Skill(id, None) => write!(f, "skill:{id}"),
            Self::Skill(id, Some(range)) => write!(f, "skill:{id}@{range}"),
            Self::Tool(name) => write!(f, "tool:{name}"),
            plain => {
                f.write_str(PLAIN.iter().find(|(_, known)| known == plain).ok_or(fmt::Error)?.0)
            }
        }
    }
}

serialize_as_text!(Permission);

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Permission {
        text.parse().unwrap()
    }

    #[test]
    fn every_form_is_written_as_it_is_read() {
        let forms = [
            "http:https://*.example.com",
            "http:http://[::1]:81",
            "endpoint:e",
            "secret:k",
            "skill:a/b@^1.2",
            "tool:t",
        ];
        for text in PLAIN.iter().map(|(name, _)| *name).chain(forms) {
            assert_eq!(parse(text).to_string(), text);
        }
        assert_eq!(parse("http:HTTPS://Example.COM:443/"), parse("http:https://example.com"));
    }

    #[test]
    fn a_wildcard_covers_subdomains_on_its_scheme_and_port_only() {
        let wildcard = parse("http:https://*.example.com");
        for covered in
            ["https://a.example.com", "https://a.b.example.com", "https://*.a.example.com"]
        {
            assert!(wildcard.covers(&parse(&format!("http:{covered}"))), "{covered}");
        }
        for other in [
            "https://example.com",
            "https://badexample.com",
            "http://a.example.com",
            "https://a.example.com:8443",
        ] {
            assert!(!wildcard.covers(&parse(&format!("http:{other}"))), "{other}");
        }
        assert!(!parse("http:https://example.com").covers(&wildcard));
    }

    #[test]
    fn malformed_permissions_name_the_fix() {
        for (text, hint) in [
            ("KV", "\"kv\""),
            ("file:read", "files:read"),
            ("https://example.com", "http:https://example.com"),
            ("http:example.com", "https://"),
            ("http:https://example.com/v1", "path"),
            ("http:https://me@example.com", "user name"),
            ("http:https://*.com", "wildcard"),
            ("http:https://a.*.com", "wildcard"),
            ("http:https://*.127.0.0.1", "wildcard"),
            ("skill:a/b@x.y", "range"),
            ("secret:", "valid name"),
        ] {
            let error = text.parse::<Permission>().unwrap_err();
            assert!(error.message().contains(hint), "{text}: {error}");
        }
    }

    #[test]
    fn every_spelling_of_a_private_address_needs_an_admin() {
        for host in ["127.0.0.1", "2130706433", "0x7f.1", "[::ffff:10.0.0.1]", "[fe80::1]"] {
            assert!(parse(&format!("http:http://{host}")).needs_admin(), "{host}");
        }
        assert!(!parse("http:https://example.com").needs_admin());
    }
}
