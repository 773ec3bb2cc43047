//! Rebuilds when a file that `new` copies into projects is added or removed.

fn main() {
    for folder in ["../../sdk/src", "../../sdk/macros/src", "../../wit"] {
        println!("cargo:rerun-if-changed={folder}");
    }
}
