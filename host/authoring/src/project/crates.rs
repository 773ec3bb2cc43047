//! What to change for the well-known crates that expect an operating system or a browser.

/// A crate and the features that are on, from a line of `cargo tree --format '{p}|{f}'`.
struct Crate<'a> {
    name: &'a str,
    version: &'a str,
    features: Vec<&'a str>,
}

impl<'a> Crate<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (package, features) = line.trim_end_matches(" (*)").rsplit_once('|')?;
        let mut words = package.split(' ');
        let (name, version) = (words.next()?, words.next()?.strip_prefix('v')?);
        Some(Self { name, version, features: features.split(',').collect() })
    }

    fn has(&self, features: &[&str]) -> bool {
        features.iter().any(|feature| self.features.contains(feature))
    }

    fn fix(&self) -> Option<String> {
        let name = self.name;
        Some(match name {
            "chrono" if self.has(&["wasmbind"]) => {
                r#"chrono's default features need a browser; write `chrono = { version = "0.4", default-features = false, features = ["std", "serde"] }`, and get the time by `DateTime::<Utc>::from(time::now())`"#.into()
            }
            "getrandom" | "jiff" | "time" | "uuid" if self.has(&["js", "wasm_js", "wasm-bindgen"]) => {
                let feature = self.features.iter().find(|it| it.ends_with("js")).unwrap_or(&"wasm-bindgen");
                format!("{name}'s feature `{feature}` needs a browser; turn it off")
            }
            "uuid" if self.has(&["rng"]) && !self.has(&["rng-getrandom", "rng-rand"]) => {
                r#"uuid needs a source of randomness; write `uuid = { version = "1", features = ["v4", "rng-getrandom"] }`"#.into()
            }
            "getrandom" if self.version.starts_with("0.2.") && !self.has(&["custom"]) => {
                r#"getrandom 0.2 needs a source of randomness; add `getrandom02 = { package = "getrandom", version = "0.2", features = ["custom"] }`"#.into()
            }
            _ => return None,
        })
    }
}

/// The changes to `Cargo.toml` that the crates in `tree` need.
pub fn fixes(tree: &str) -> Vec<String> {
    let crates: Vec<_> = tree.lines().filter_map(Crate::parse).collect();
    let mut fixes: Vec<_> = crates.iter().filter_map(Crate::fix).collect();
    if fixes.is_empty() && crates.iter().any(|it| it.name == "wasm-bindgen") {
        fixes.push("wasm-bindgen needs a browser; `cargo tree --target wasm32-unknown-unknown --invert wasm-bindgen` shows which crate uses it".into());
    }
    fixes.sort();
    fixes.dedup();
    fixes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_crate_gets_its_line() {
        for (line, fix) in [
            ("uuid v1.18.1|default,rng,std,v4", Some("rng-getrandom")),
            ("uuid v1.18.1|default,js,rng,std,v4 (*)", Some("feature `js`")),
            ("uuid v1.18.1|rng,rng-getrandom,v4", None),
            ("uuid v1.18.1|serde,v5", None),
            ("getrandom v0.2.17|std", Some("\"custom\"")),
            ("getrandom v0.2.17|custom", None),
            ("getrandom v0.3.4|std", None),
            ("chrono v0.4.42|clock,default,wasmbind", Some("default-features = false")),
            ("wasm-bindgen v0.2.100|std", Some("--invert")),
            ("skill v0.1.0 (/a|b)|", None),
        ] {
            let fixes = fixes(&format!("{line}\n{line}"));
            assert_eq!(fixes.len(), usize::from(fix.is_some()), "{line}");
            assert!(fixes.iter().zip(fix).all(|(said, fix)| said.contains(fix)), "{fixes:?}");
        }
    }
}
