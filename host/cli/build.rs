//! Rebuilds when a file that the binary embeds is added or removed.

fn main() {
    println!("cargo:rerun-if-changed=console");
}
