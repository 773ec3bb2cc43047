//! Instructions as prompts; and instructions, references and artifacts as resources.

use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rmcp::model::{GetPromptResult, Prompt, ReadResourceResult, Resource};
use serde_json::{Value, json};
use skillhost::capability::Artifact;
use skillhost::select::Offer;
use skillhost::{Error, ErrorCode, Result, SkillId};

use super::{Skills, typed};

const SKILL: &str = "skill://";
const ARTIFACT: &str = "artifact://";

pub fn prompt(Offer { manifest, .. }: &Offer) -> Option<Prompt> {
    manifest.instructions.as_ref()?;
    Some(typed(
        json!({"name": format!("{}__{}", manifest.id.publisher(), manifest.id.name()), "title": manifest.name, "description": manifest.description}),
    ))
}

pub(super) fn uri(skill: &SkillId, path: &str) -> String {
    format!(
        "{SKILL}{skill}/{}",
        utf8_percent_encode(
            path,
            const { &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_') }
        )
    )
}

/// The skill, and the path within it, which is empty for its own folder.
pub(super) fn read_uri(uri: &str) -> Result<(SkillId, String)> {
    let unknown = || Error::new(ErrorCode::NotFound, "there is no such resource");
    let mut parts = uri.strip_prefix(SKILL).ok_or_else(unknown)?.splitn(3, '/');
    let (publisher, name) = parts.next().zip(parts.next()).ok_or_else(unknown)?;
    Ok((
        format!("{publisher}/{name}").parse()?,
        percent_decode_str(parts.next().unwrap_or_default()).decode_utf8_lossy().into(),
    ))
}

fn text_or_blob(bytes: Vec<u8>) -> (&'static str, String) {
    String::from_utf8(bytes).map_or_else(
        |binary| ("blob", BASE64_STANDARD.encode(binary.as_bytes())),
        |text| ("text", text),
    )
}

pub fn artifact_uri(artifact: &Artifact) -> String {
    format!("{ARTIFACT}{}", artifact.digest.hex())
}

pub fn resources(Offer { manifest, .. }: &Offer) -> Vec<Resource> {
    let instructions = manifest.instructions.iter().map(|path| (path, Some(&manifest.description)));
    let references = manifest
        .references
        .iter()
        .map(|reference| (&reference.path, reference.description.as_ref()));
    instructions.chain(references).map(|(path, description)| {
        typed(json!({"uri": uri(&manifest.id, path), "name": format!("{}/{path}", manifest.id), "description": description, "mimeType": mime_guess::from_path(path).first_raw()}))
 }).collect()
}

impl Skills {
    pub(super) async fn prompt(&self, name: &str) -> Result<GetPromptResult> {
        let skill = name.replacen("__", "/", 1).parse()?;
        let content = self.host.load(&skill, None, &self.caller).await?;
        let references: String = content
            .references
            .iter()
            .map(|reference| format!("\n- {}", uri(&skill, &reference.path)))
            .collect();
        let text = if references.is_empty() {
            content.content
        } else {
            format!(
                "{}\n\nIts references are these resources:{references}",
                content.content.trim_end()
            )
        };
        Ok(GetPromptResult::new(vec![typed(
            json!({"role": "user", "content": {"type": "text", "text": text}}),
        )]))
    }

    pub(super) async fn resource(&self, uri: &str) -> Result<ReadResourceResult> {
        let ((field, content), media_type): (_, Value) = if let Some(digest) =
            uri.strip_prefix(ARTIFACT)
        {
            let (artifact, bytes) = self.user().work().artifact(digest.parse()?).await?;
            (text_or_blob(bytes), artifact.media_type.into())
        } else {
            let (id, path) = read_uri(uri)?;
            // A file that the Skills extension lists must come with exactly the bytes that its digest is of.
            let bytes = match self.host.agent_file(&id, &path, &self.caller).await.ok().flatten() {
                Some(bytes) => bytes,
                None => self.host.load(&id, Some(&path), &self.caller).await?.bytes(),
            };
            (text_or_blob(bytes), mime_guess::from_path(&path).first_raw().into())
        };
        let contents = vec![typed(json!({"uri": uri, "mimeType": media_type, field: content}))];
        Ok(ReadResourceResult::new(contents)
            .with_ttl_ms(0)
            .with_cache_scope(rmcp::model::CacheScope::Private))
    }
}

/// What a tool gave.
pub struct Given {
    pub output: Value,
    pub artifacts: Vec<Artifact>,
    pub warnings: Vec<String>,
}

impl From<Value> for Given {
    fn from(output: Value) -> Self {
        Self { output, artifacts: Vec::new(), warnings: Vec::new() }
    }
}
