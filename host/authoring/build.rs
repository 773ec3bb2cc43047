//! Rebuilds when a file that the crate embeds is added or removed.

fn main() {
    for folder in ["embedded", "templates"] {
        println!("cargo:rerun-if-changed={folder}");
    }
}
