//! A plain component's file, turned into a package.

use std::path::Path;

use bytes::Bytes;
use semver::Version;

use super::component::Outline;
use super::naming::{id_name, name_key, suffixed};
use super::{Files, MANIFEST, Package};
use crate::types::{Result, SkillId, text};

const FILE: &str = "skill.wasm";

/// A component that knows nothing of skillhost.
pub(crate) struct PlainComponent {
    /// For its id.
    pub name: String,
    pub description: String,
    permissions: Vec<&'static str>,
    bytes: Bytes,
}

impl PlainComponent {
    pub fn read(file: &Path) -> Result<Self> {
        let bytes = text::read_file(file, Package::MAX_SIZE)?;
        let outline = Outline::of(&bytes, &mut Default::default())?;
        ensure!(
            outline.interface.is_none(),
            InvalidInput,
            "this component was built for skillhost, and needs its {MANIFEST}; install its folder"
        );
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let stem = stem.strip_suffix(".component").unwrap_or(&stem);
        let name = id_name(stem).unwrap_or_else(|| suffixed("skill", &name_key(stem)));
        let tools = outline.tools.iter().flatten().map(|tool| tool.name.replace(['-', '_'], " "));
        let listed = || format!("{}: {}.", name.replace('-', " "), text::list(tools));
        let description =
            outline.description.clone().unwrap_or_else(|| text::clip(&listed(), 1000).into());
        let has_files =
            outline.imports.keys().any(|name| name.starts_with("wasi:filesystem/preopens"));
        let permissions = if has_files { vec!["files:read", "files:write"] } else { Vec::new() };
        Ok(Self { name, description, permissions, bytes: bytes.into() })
    }

    /// Unsigned. Nearly every component imports the file system, whether or not it uses it, so that is optional.
    pub fn package(&self, id: &SkillId, version: &Version) -> Result<Package> {
        let (id, version) = (id.to_string(), version.to_string());
        let (description, permissions) = (self.description.clone(), self.permissions.clone());
        let manifest = toml::toml! {
            id = id
            version = version
            description = description
            kind = "tool"
            component = FILE
            optional_permissions = permissions
        };
        let manifest = (MANIFEST.into(), manifest.to_string().into());
        Package::new(Files::from([manifest, (FILE.into(), self.bytes.clone())]))
    }
}
