//! What the scan reports.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::excerpt::excerpt;

/// Something in a package that a reviewer should look at.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Finding {
    /// What was found.
    pub kind: FindingKind,
    /// Whether it holds the package for the operator.
    pub severity: Severity,
    /// The file's path in the package.
    pub file: String,
    /// The line where it starts, counted from 1. A binary file, a file's name and a skill's id have none.
    pub line: Option<u32>,
    /// Why it was reported.
    pub reason: String,
    /// A short quotation, with hidden characters escaped and keys cut short.
    pub excerpt: String,
}

/// What a [`Finding`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// Characters that are invisible, or that change the order in which text is shown.
    HiddenUnicode,
    /// Code or instructions in an encoding that a reviewer cannot read.
    EncodedPayload,
    /// A download that is piped to a shell or run in another way.
    DownloadAndRun,
    /// Reading or sending credentials.
    CredentialAccess,
    /// An instruction to hide something from the user.
    Concealment,
    /// A private key or an access token.
    EmbeddedKey,
    /// A name close to one that the host already has.
    LookalikeName,
}

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Shown in the review, and common in harmless packages.
    Note,
    /// Holds the package until the operator accepts it.
    Serious,
}

/// A finding in a text whose file is not yet known.
pub(super) struct Hit {
    pub kind: FindingKind,
    pub severity: Severity,
    pub line: u32,
    pub reason: &'static str,
    pub excerpt: String,
}

impl Hit {
    pub fn in_file(self, path: &str, line: Option<u32>) -> Finding {
        let Self { kind, severity, reason, excerpt, .. } = self;
        Finding { kind, severity, file: path.into(), line, reason: reason.into(), excerpt }
    }
}

/// Collects the first few hits of one check in one text. Notes never crowd out serious hits.
pub(super) struct Hits<'a> {
    text: &'a [u8],
    kind: FindingKind,
    offset: usize,
    line: u32,
    pub found: Vec<Hit>,
}

impl<'a> Hits<'a> {
    const PER_SEVERITY: usize = 5;

    pub fn new(text: &'a [u8], kind: FindingKind) -> Self {
        Self { text, kind, offset: 0, line: 1, found: Vec::new() }
    }

    /// Records a hit. `offset` must not be less than that of the previous one.
    pub fn add(&mut self, offset: usize, severity: Severity, reason: &'static str, quote: &[u8]) {
        if self.found.iter().filter(|hit| hit.severity == severity).count() < Self::PER_SEVERITY {
            self.line +=
                self.text[self.offset..offset].iter().filter(|byte| **byte == b'\n').count() as u32;
            self.offset = offset;
            self.found.push(Hit {
                kind: self.kind,
                severity,
                line: self.line,
                reason,
                excerpt: excerpt(quote),
            });
        }
    }
}
