//! Skills made to measure.

use std::collections::BTreeMap;
use std::path::Path;

use skillhost::{Package, SigningKey};

use super::{PROBE, built, write};

#[derive(Clone)]
pub struct Skill {
    pub id: String,
    version: String,
    description: String,
    /// The manifest's further keys, and after them its tables.
    keys: String,
    tables: String,
    files: BTreeMap<String, Vec<u8>>,
}

impl Skill {
    fn new(keys: &str) -> Self {
        Self {
            id: PROBE.into(),
            version: "1.0.0".into(),
            description: "For a test.".into(),
            keys: format!("{keys}\n"),
            tables: String::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn component(bytes: Vec<u8>) -> Self {
        Self::new("kind = 'tool'\ncomponent = 'skill.wasm'").file("skill.wasm", bytes)
    }

    /// The guest that runs a test's steps.
    pub fn probe() -> Self {
        Self::component(std::fs::read(built("tests/guests/probe").join("skill.wasm")).unwrap())
    }

    /// A probe that runs in chats and in the background.
    pub fn background() -> Self {
        Self::probe().key("scopes = ['single_chat', 'group_chat', 'background']")
    }

    /// The probe as `acme/check`, with a custom section that makes it another component.
    pub fn verifier() -> Self {
        let mut verifier = Self::probe().id("acme/check");
        verifier.files.get_mut("skill.wasm").unwrap().extend(b"\x00\x02\x01v");
        verifier
    }

    /// A component that was not made with the SDK. Its one tool is `run`.
    pub fn prebuilt(id: &str, bytes: Vec<u8>) -> Self {
        Self::component(bytes).id(id).table("[[tools]]\nname = 'run'\ndescription = 'Runs.'")
    }

    pub fn prompt(id: &str, instructions: &str) -> Self {
        Self::new("kind = 'prompt'\ninstructions = 'instructions.md'")
            .id(id)
            .file("instructions.md", instructions)
    }

    pub fn id(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    pub fn version(self, version: &str) -> Self {
        Self { version: version.into(), ..self }
    }

    pub fn describe(self, description: &str) -> Self {
        Self { description: description.into(), ..self }
    }

    pub fn examples(self, examples: &[impl serde::Serialize]) -> Self {
        self.key(&format!("trigger_examples = {}", serde_json::json!(examples)))
    }

    pub fn key(self, line: &str) -> Self {
        Self { keys: format!("{}{line}\n", self.keys), ..self }
    }

    pub fn table(self, lines: &str) -> Self {
        Self { tables: format!("{}{lines}\n", self.tables), ..self }
    }

    pub fn needs(self, permissions: &[&str]) -> Self {
        self.key(&format!("permissions = {permissions:?}"))
    }

    pub fn wants(self, permissions: &[&str]) -> Self {
        self.key(&format!("optional_permissions = {permissions:?}"))
    }

    /// Fuel that no test outlasts, and this deadline.
    pub fn timeout(self, milliseconds: u32) -> Self {
        self.table(&format!("[limits]\nfuel = 1_000_000_000_000\ntimeout_ms = {milliseconds}"))
    }

    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.insert(path.into(), content.into());
        self
    }

    pub fn write_to(&self, folder: &Path) {
        let Self { id, version, description, keys, tables, files } = self;
        let description = serde_json::json!(description);
        // Far below the defaults, so that a test of a limit reaches it soon.
        let is_limited = tables.contains("[limits]") || keys.contains("limits");
        let limits = match files.contains_key("skill.wasm") && !is_limited {
            true => "[limits]\nfuel = 1_000_000_000\ntimeout_ms = 5000\nmemory_mb = 64",
            false => "",
        };
        write(
            folder.join("skill.toml"),
            format!(
                "id = '{id}'\nversion = '{version}'\ndescription = {description}\n{keys}{tables}{limits}"
            ),
        );
        files.iter().for_each(|(path, content)| write(folder.join(path), content));
    }

    pub fn signed(&self, key: &SigningKey) -> Package {
        let folder = tempfile::tempdir().unwrap();
        self.write_to(folder.path());
        let mut package = Package::from_folder(folder.path()).unwrap();
        package.sign(key);
        package
    }
}
