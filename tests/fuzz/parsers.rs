//! Feeds the parser that `PARSER` names, through the public API. It may refuse, but not panic, hang or blame the host.

#![no_main]

use std::sync::LazyLock;

use skillhost::{Caller, Compiler, ErrorCode, Host, Package, Permission, Result};
use tempfile::TempDir;
use tokio::runtime::Runtime;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").unwrap());
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let outcome = match PARSER.as_str() {
        "package" => package(bytes),
        "manifest" => file("skill.toml", bytes),
        "skill-md" => file("SKILL.md", bytes),
        "component" => file("skill.wasm", bytes),
        "schema" => file("config.json", bytes),
        "permission" => permission(&String::from_utf8_lossy(bytes)),
        "plan" => plan(&String::from_utf8_lossy(bytes)),
        other => panic!("there is no parser {other}"),
    };
    assert_ne!(outcome.err().map(|error| error.code()), Some(ErrorCode::Internal));
});

fn package(bytes: &[u8]) -> Result<()> {
    let package = Package::from_bytes(bytes)?;
    assert_eq!(Package::from_bytes(package.to_bytes()).unwrap().digest(), package.digest());
    package.inspect().map(drop)
}

fn file(name: &str, bytes: &[u8]) -> Result<()> {
    // So that a manifest gets past naming the other files, and those are read.
    static NAMED: LazyLock<()> = LazyLock::new(|| {
        let kind = match PARSER.as_str() {
            "component" => "kind = 'tool'\ncomponent = 'skill.wasm'",
            _ => "kind = 'prompt'\ninstructions = 'instructions.md'\nconfig_schema = 'config.json'",
        };
        let manifest = format!("id = 'acme/a'\nversion = '1.0.0'\ndescription = 'A'\n{kind}");
        let others =
            [("skill.wasm", "\0asm\x0d\0\x01\0"), ("instructions.md", "A"), ("config.json", "{}")];
        let manifest = Some(("skill.toml", &*manifest)).filter(|_| *PARSER != "skill-md");
        for (name, content) in others.into_iter().chain(manifest) {
            std::fs::write(FOLDER.path().join(name), content).unwrap();
        }
    });
    LazyLock::force(&NAMED);
    std::fs::write(FOLDER.path().join(name), bytes).unwrap();
    skillhost::check(FOLDER.path()).map(drop)
}

/// A grant is stored as text, which must read back as the same permission.
fn permission(text: &str) -> Result<()> {
    let permission: Permission = text.parse()?;
    assert_eq!(permission.to_string().parse::<Permission>().unwrap(), permission);
    Ok(())
}

fn plan(text: &str) -> Result<()> {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    static HOST: LazyLock<Host> = LazyLock::new(|| {
        RUNTIME.block_on(Host::builder(FOLDER.path()).compiler(Compiler::InProcess).open()).unwrap()
    });
    let (task, reply) = text.split_once('\n').unwrap_or((text, ""));
    let (host, caller) = (&*HOST, Caller::user("ann"));
    assert!(
        (1..=10).contains(&RUNTIME.block_on(host.parse_plan(task, reply, &caller))?.steps.len())
    );
    Ok(())
}
