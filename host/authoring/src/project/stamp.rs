//! Whether a component was built from the source that lies beside it.
//!
//! Files' times cannot tell: a checkout, a copy or an archive sets them at will, and a deleted file has
//! none. So `build` leaves a digest of the source in the component.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use skillhost::{Digest, Package};
use wasm_encoder::{ComponentSection, CustomSection};

use super::{Language, saved};

/// The name of the custom section, after its length.
const SECTION: &[u8] = b"\x10skillhost-source";

#[derive(Serialize, Deserialize)]
pub struct Stamp {
    /// The files that the compiler says it read, from the skill's folder.
    inputs: BTreeSet<PathBuf>,
    /// There is none if the source was saved during the build.
    digest: Option<Digest>,
}

impl Stamp {
    /// For a build that began at `started` and read `inputs`.
    pub fn new(language: Language, folder: &Path, inputs: &[PathBuf], started: SystemTime) -> Self {
        let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
        let mut stamp = Self {
            inputs: inputs.iter().map(|file| relative(file, &real)).collect(),
            digest: None,
        };
        let (digest, during) = (stamp.measure(language, folder), started..SystemTime::now());
        let mut files = stamp.files(language, folder).into_iter();
        let was_saved = files.any(|file| {
            !file.ends_with("Cargo.lock")
                && modified(&folder.join(file)).is_some_and(|time| during.contains(&time))
        });
        stamp.digest = (!was_saved).then_some(digest);
        stamp
    }

    /// The stamp in the component at `path`, if `build` left one.
    pub fn read(path: &Path) -> Option<Self> {
        let component = skillhost::input::read_file(path, Package::MAX_SIZE).ok()?;
        let start = component.windows(SECTION.len()).rposition(|window| window == SECTION)?;
        let json = &component[start + SECTION.len()..];
        serde_json::Deserializer::from_slice(json).into_iter().next()?.ok()
    }

    pub fn append_to(&self, component: &mut Vec<u8>) {
        let data = serde_json::to_vec(self).unwrap_or_default().into();
        CustomSection { name: String::from_utf8_lossy(&SECTION[1..]), data }
            .append_to_component(component);
    }

    pub fn matches(&self, language: Language, folder: &Path) -> bool {
        self.digest == Some(self.measure(language, folder))
    }

    /// Cargo goes by files' times. If the source has changed and none is newer than the component, this
    /// marks its Rust files as just saved.
    pub fn expose_changes(&self, folder: &Path, component: &Path) {
        let built = modified(component);
        let hidden = self.inputs.iter().all(|file| modified(&folder.join(file)) <= built);
        if hidden && !self.matches(Language::Rust, folder) {
            let own = saved(folder, &[".rs"]).into_iter().map(|(_, file)| file);
            let read = self.inputs.iter().filter(|file| file.extension() == Some("rs".as_ref()));
            for file in own.chain(read.map(|file| folder.join(file))) {
                let _ =
                    std::fs::File::open(file).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
    }

    fn files(&self, language: Language, folder: &Path) -> BTreeSet<PathBuf> {
        let mut files = self.inputs.clone();
        if language == Language::Rust {
            // Cargo would find this one without being told.
            files.insert("build.rs".into());
        } else {
            let own = super::source_files(language, folder).into_iter();
            files.extend(own.filter_map(|(_, file)| Some(file.strip_prefix(folder).ok()?.into())));
        }
        files
    }

    fn measure(&self, language: Language, folder: &Path) -> Digest {
        let read = |file: &Path| {
            let path = Some(folder.join(file)).filter(|path| path.is_file())?;
            skillhost::input::read_file(&path, Package::MAX_SIZE).ok()
        };
        let mut listing = String::new();
        for file in self.files(language, folder) {
            listing +=
                &format!("{:?} {}\n", read(&file).map(|bytes| Digest::of(&bytes)), file.display());
        }
        // Installed packages are not among those files. So each version is built anew.
        if language != Language::Rust {
            let manifest = read(Path::new("skill.toml")).unwrap_or_default();
            let manifest = String::from_utf8_lossy(&manifest);
            let lines = manifest.trim_start_matches('\u{feff}').lines().map(str::trim);
            listing.extend(lines.filter(|line| line.starts_with("version")));
        }
        Digest::of(listing.as_bytes())
    }
}

pub fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|about| about.modified()).ok()
}

/// The way from `folder` to `file`, which holds wherever the two are checked out.
fn relative(file: &Path, folder: &Path) -> PathBuf {
    let shared = file.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    up.chain(file.components().skip(shared)).collect()
}
