//! The versions that a binding admits.

use std::fmt;
use std::str::FromStr;

use semver::{Version, VersionReq};

use super::error::{Error, Result};
use super::{Digest, text};

/// For the text of a version or a range. It is checked on storing, so that longer stored ones still parse.
pub(crate) const MAX_VERSION: usize = 256;

/// Which versions a binding admits. Written `latest`, `1.2.0`, as a range such as `^1.2`, or as `sha256:…`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum VersionChoice {
    /// The highest that this host supports and that is not held.
    #[default]
    Latest,
    /// The same, within a range.
    Compatible(VersionReq),
    /// This one, held or not.
    Exact(Version),
    /// The one with this [content](crate::Package::content) or this package. It is stored as `Exact`.
    Digest(Digest),
    /// No choice: `bind` keeps the scope's version, and makes a new binding for the latest.
    Unspecified,
}

impl VersionChoice {
    pub(crate) fn admits(&self, version: &Version) -> bool {
        match self {
            Self::Latest | Self::Unspecified => true,
            Self::Compatible(range) => range.matches(version),
            Self::Exact(exact) => exact == version,
            Self::Digest(_) => false,
        }
    }
}

impl FromStr for VersionChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text == "latest" {
            return Ok(Self::Latest);
        }
        if text.starts_with("sha256:") {
            return text.parse().map(Self::Digest);
        }
        let choice = text
            .trim_start_matches('=')
            .parse()
            .map(Self::Exact)
            .or_else(|_| text.parse().map(Self::Compatible));
        choice.map_err(|_| {
            err!(
                InvalidInput,
                "{:?} is not `latest`, a version like 1.2.0, or a range like ^1.2",
                text::clip(text, 80)
            )
        })
    }
}

impl fmt::Display for VersionChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest | Self::Unspecified => f.write_str("latest"),
            Self::Compatible(range) => range.fmt(f),
            Self::Exact(version) => version.fmt(f),
            Self::Digest(digest) => digest.fmt(f),
        }
    }
}

serialize_as_text!(VersionChoice);
