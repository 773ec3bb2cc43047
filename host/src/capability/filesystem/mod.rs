//! `wasi:filesystem`, on a tree in memory: a script's workspace, or a plain component's view of the user's `files`.

mod bundled;
pub(super) mod disk;
pub(super) mod file;
mod mount;
mod wasi;

pub(crate) use bundled::Bundled;
pub(crate) use mount::Mount;
pub(super) use wasi::{CHUNK, link};
