//! `new`: the files of a new skill.

use std::path::Path;

use include_dir::{Dir, include_dir};
use skillhost::{Error, ErrorCode, Kind, Result, SkillId};

use crate::invalid;

const SDK: &str = "vendor/skillhost-sdk";

/// The SDK travels inside the binary, so a project needs no checkout or registry to find it.
static SDK_FOLDERS: [(&str, Dir); 3] = [
    ("src", include_dir!("$CARGO_MANIFEST_DIR/../../sdk/src")),
    ("macros/src", include_dir!("$CARGO_MANIFEST_DIR/../../sdk/macros/src")),
    ("wit", include_dir!("$CARGO_MANIFEST_DIR/../../wit")),
];
const SDK_MANIFESTS: [(&str, &str); 2] = [
    ("Cargo.toml", include_str!("../../../sdk/Cargo.toml")),
    ("macros/Cargo.toml", include_str!("../../../sdk/macros/Cargo.toml")),
];

const RUST: &[(&str, &str)] = &[
    ("skill.toml", include_str!("../templates/skill.toml.in")),
    ("Cargo.toml", include_str!("../templates/Cargo.toml.in")),
    (".gitignore", "/target\n/skill.wasm\n*.skill\n*.key\n"),
];
const TOOL: &[(&str, &str)] = &[("src/lib.rs", include_str!("../templates/lib.rs.in"))];
const WORKFLOW: &[(&str, &str)] = &[("src/lib.rs", include_str!("../templates/workflow.rs.in"))];
const PROMPT: &[(&str, &str)] = &[
    ("skill.toml", include_str!("../templates/prompt.toml.in")),
    ("instructions.md", include_str!("../templates/instructions.md.in")),
];

pub fn create(folder: &Path, id: &SkillId, kind: Kind) -> Result<()> {
    let templates = match kind {
        Kind::Prompt => PROMPT.to_vec(),
        Kind::Tool | Kind::Background => [RUST, TOOL].concat(),
        Kind::Workflow => [RUST, WORKFLOW].concat(),
        other => return Err(invalid(format!("there is no template for the kind {other}"))),
    };
    let fill = |template: &str| {
        // The prefix keeps names like `2fa` and `serde` valid for cargo.
        template
            .replace("{{id}}", id.as_str())
            .replace("{{kind}}", &kind.to_string())
            .replace("{{crate}}", &format!("skill-{}", id.name()))
    };
    let mut files: Vec<_> = templates
        .iter()
        .map(|(path, template)| (folder.join(path), fill(template).into_bytes()))
        .collect();
    if kind != Kind::Prompt {
        let sdk = folder.join(SDK);
        files.extend(SDK_MANIFESTS.map(|(path, text)| (sdk.join(path), text.into())));
        for (place, source) in &SDK_FOLDERS {
            files.extend(
                source
                    .files()
                    .map(|file| (sdk.join(place).join(file.path()), file.contents().into())),
            );
        }
    }

    if let Some((path, _)) = files.iter().find(|(path, _)| path.exists()) {
        return Err(Error::new(
            ErrorCode::Conflict,
            format!("{} exists, and `new` overwrites nothing", path.display()),
        ));
    }
    files.iter().try_for_each(|(path, content)| {
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(path, content))
            .map_err(|error| Error::file(path, error))
    })
}
