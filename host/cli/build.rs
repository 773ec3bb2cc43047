//! Rebuilds when a file that the binary embeds is added or removed.

fn main() {
    for folder in ["../../sdk/src", "../../sdk/macros/src", "../../wit", "console"] {
        println!("cargo:rerun-if-changed={folder}");
    }
}
