//! What an author does before there is a package: build a component, try it, and test it.

mod cases;
mod matching;
mod play;
mod scene;
mod suite;
mod trial;

use std::path::{Path, PathBuf};

pub use suite::{TestOutcome, TestResult, TestSuite};
pub use trial::Trial;

use crate::{Result, package, sandbox};

/// Where the skill in `folder` keeps its component, if it has one.
/// Fails with `invalid_manifest`, or `not_found` if there is no manifest.
pub fn component_path(folder: &Path) -> Result<Option<PathBuf>> {
    Ok(package::component_path(folder)?.map(|path| folder.join(path)))
}

/// Makes a skill's component, with the tools that it describes inside: from the core module that cargo
/// built, or from the component that holds an interpreter and a script.
///
/// This compiles and runs it in this process and blocks, so it is for an author's own code. Fails with `build_failed`.
pub fn componentize(built: &[u8]) -> Result<Vec<u8>> {
    let is_interpreter = wasmparser::Parser::is_component(built);
    let mut component = if is_interpreter { built.into() } else { package::componentize(built)? };
    if let Some(mut description) = sandbox::describe(&component)? {
        description["interpreter"] = is_interpreter.into();
        package::embed_description(&mut component, &description.to_string());
    }
    Ok(component)
}
