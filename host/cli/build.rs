//! Rebuilds when a file that the binary embeds is added or removed.

fn main() {
    for folder in ["console", "embedded", "templates"] {
        println!("cargo:rerun-if-changed={folder}");
    }
}
