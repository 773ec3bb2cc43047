//! Agent Skills bundles: a folder with a `SKILL.md`, turned into a package.

use std::path::{Path, PathBuf};

use semver::Version;
use walkdir::WalkDir;

use super::folder::{Collector, is_clutter};
use super::front_matter::{FILE, FrontMatter, trim_blank_lines};
use super::resolve::MAX_INSTRUCTIONS;
use super::{CASES_FILE, MANIFEST, Package, TriggerCases};
use crate::id::MAX_NAME;
use crate::{Digest, Error, ErrorCode, Result, SkillId, text};

/// The longest description that the Agent Skills format allows. Longer ones are kept, with a warning.
const FORMAT_DESCRIPTION: usize = 1024;

pub(crate) struct Bundle {
    pub name: String,
    pub description: String,
    pub version: Option<Version>,
    pub warnings: Vec<String>,
    collector: Collector,
}

/// The `SKILL.md` of `folder`, in any letter case.
pub(super) fn entry_file(folder: &Path) -> Option<PathBuf> {
    let names = folder.read_dir().ok()?.flatten().map(|entry| entry.file_name());
    // Capitals sort first, so the proper spelling wins where there are two.
    names.filter(|name| name.eq_ignore_ascii_case(FILE)).min().map(|name| folder.join(name))
}

impl Bundle {
    pub const FIRST_VERSION: Version = Version::new(1, 0, 0);

    /// Every bundle's `SKILL.md` under `root` in path order, and the folders that could not be searched.
    pub fn find(root: &Path) -> Vec<Result<PathBuf, (PathBuf, Error)>> {
        let walk = WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_clutter(entry.file_name()));
        let found = walk.filter_map(|entry| match entry {
            Ok(entry) if entry.file_type().is_dir() => entry_file(entry.path()).map(Ok),
            // A collection is often a folder of links to bundles. Such a link is not searched further.
            Ok(entry) if entry.path_is_symlink() && !inside_bundle(root, entry.path()) => {
                entry_file(entry.path()).map(Ok)
            }
            Ok(_) => None,
            Err(error) => {
                Some(Err((error.path().unwrap_or(root).into(), err!(InvalidInput, "{error}"))))
            }
        });
        found.collect()
    }

    /// Reads the `SKILL.md` at `file`, and none of the bundle's other files. Fails only if it is unusable.
    pub fn read(file: &Path) -> Result<Self> {
        let folder = file.parent().unwrap_or(file);
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let mut collector = Collector::new(folder)?;
        collector.add(&file_name)?;
        let bytes = collector.files.remove(&*file_name).unwrap_or_default();
        ensure!(
            bytes.len() <= MAX_INSTRUCTIONS,
            TooLarge,
            "{FILE} may have {MAX_INSTRUCTIONS} bytes at most"
        );
        let text = text::decode(&bytes)
            .map_err(|error| error.about(FILE).recode(ErrorCode::InvalidManifest))?;
        let FrontMatter { name, description, version, mut warnings } =
            FrontMatter::parse(&text).map_err(|error| error.about(FILE))?;
        let description = description.ok_or_else(|| {
            err!(InvalidManifest, "{FILE} has no description; add a `description:` line")
        })?;

        if file_name != FILE {
            warnings.push(format!("{file_name} should be named {FILE}"));
        }
        if description.chars().count() > FORMAT_DESCRIPTION {
            warnings.push(format!("the description is longer than the format's {FORMAT_DESCRIPTION} characters, and is kept whole"));
        }
        let folder_name = folder.canonicalize().ok().and_then(|real| {
            Some(folder.file_name().or(real.file_name())?.to_string_lossy().into_owned())
        });
        let name = choose_name(name.as_deref(), &folder_name.unwrap_or_default(), &mut warnings);
        let version = version.and_then(|written| {
            let version = lenient_version(&written);
            if version.is_none() {
                warnings.push(format!(
                    "the version {:?} is not like 1.2.0, and is ignored",
                    text::clip(&written, 40)
                ));
            }
            version
        });

        // Saving the file on another system must not make a new version.
        collector.files.insert(FILE.into(), format!("{}\n", trim_blank_lines(&text)).into());
        Ok(Self { name, description, version, warnings, collector })
    }

    /// Reads the other files too.
    pub fn with_files(mut self) -> Result<Self> {
        let Self { collector, warnings, .. } = &mut self;
        for path in collector.walk("") {
            let added = path.and_then(|path| match path.as_str() {
                MANIFEST => Err(err!(InvalidPackage, "the path {MANIFEST:?} is reserved")),
                path if path.eq_ignore_ascii_case(FILE) => Ok(()),
                path => collector.add(path),
            });
            match added {
                Err(error) if error.code() == ErrorCode::TooLarge => return Err(error),
                Err(error) => warnings.push(format!("skipped: {error}")),
                Ok(()) => {}
            }
        }
        // A file of this name that another tool wrote must not make the bundle unusable.
        if let Some(Err(error)) =
            collector.files.get(CASES_FILE).map(|bytes| TriggerCases::parse(bytes))
        {
            collector.files.remove(CASES_FILE);
            warnings.push(format!("skipped: {error}"));
        }
        Ok(self)
    }

    /// The bundle as an unsigned prompt skill, with every other file as a reference.
    pub fn package(&self, id: &SkillId, version: &Version) -> Result<Package> {
        let (id, version, description) =
            (id.to_string(), version.to_string(), self.description.clone());
        let references = self
            .collector
            .files
            .keys()
            .filter(|path| *path != FILE)
            .cloned()
            .map(|path| toml::toml! { path = path });
        let references: Vec<_> = references.collect();
        let manifest = toml::toml! {
            id = id
            version = version
            description = description
            kind = "prompt"
            instructions = FILE
            references = references
        };
        let mut files = self.collector.files.clone();
        files.insert(MANIFEST.into(), manifest.to_string().into());
        Package::new(files)
    }

    /// A name for when another bundle has this one's. `place` tells them apart, the same way each time.
    pub fn distinct_name(&self, place: &str) -> String {
        format!("{}-{}", slug(&self.name, MAX_NAME - 7), short_hash(place))
    }
}

fn inside_bundle(root: &Path, path: &Path) -> bool {
    path.ancestors()
        .skip(1)
        .take_while(|folder| folder.starts_with(root))
        .any(|folder| entry_file(folder).is_some())
}

fn choose_name(written: Option<&str>, folder: &str, warnings: &mut Vec<String>) -> String {
    let usable = written
        .into_iter()
        .chain([folder])
        .map(|text| slug(text, MAX_NAME))
        .find(|name| !name.is_empty());
    let name = usable.unwrap_or_else(|| format!("skill-{}", short_hash(written.unwrap_or(folder))));
    match written {
        None => warnings.push(format!("there is no name, so it is called {name}")),
        Some(written) if written != name => {
            warnings.push(format!("the name {:?} became {name}", text::clip(written, 80)))
        }
        Some(_) if name != folder => {
            warnings.push(format!("the name {name} differs from the folder's"))
        }
        Some(_) => {}
    }
    name
}

fn slug(text: &str, limit: usize) -> String {
    let lower = text.to_lowercase();
    let mut slug = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    slug.truncate(limit);
    slug.trim_end_matches('-').into()
}

fn short_hash(text: &str) -> String {
    Digest::of(text.as_bytes()).hex()[..6].into()
}

/// Reads `v2`, `1.2` and `1.2.3+build` too.
fn lenient_version(written: &str) -> Option<Version> {
    let core = written.trim_start_matches(['v', 'V']).split('+').next()?;
    ["", ".0", ".0.0"].iter().find_map(|padding| format!("{core}{padding}").parse().ok())
}
