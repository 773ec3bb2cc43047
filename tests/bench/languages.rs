//! For each language: the time from an edit to its result, and a warm call.
//!
//! `SKILLHOST_BENCH_COMPONENTS` may name a folder with `python.wasm`, `js.wasm` and `ts.wasm`: the templates as another tool has built them.

use std::path::PathBuf;
use std::time::Instant;

use crate::scripts::median;
use crate::support::*;

const GREET: &str = "run x --input {}";

pub async fn compare() {
    println!("| p50 | `run` | An edit and `run` | Ratio | Component |\n|---|---|---|---|---|");
    let mut components = Vec::new();
    for (language, file) in
        [("rust", "src/lib.rs"), ("python", "skill.py"), ("js", "skill.js"), ("ts", "skill.ts")]
    {
        let folder = tempfile::tempdir().unwrap();
        share_npm_packages(folder.path());
        let cli = Cli::new(folder.path());
        cli.ok(&format!("new x --id acme/x --lang {language}"));
        components.push((
            language.to_owned(),
            edit_loop(&format!("The template in {language}"), &cli, file, GREET),
        ));
    }
    for (skill, file, line) in [
        ("tests/guests/python-libraries", "skill.py", "run x --tool zones"),
        ("tests/guests/ts-libraries", "skill.ts", "run x --tool node"),
    ] {
        let (folder, _) = copy_of(skill);
        edit_loop(skill, &Cli::new(folder.path()), file, line);
    }
    if let Some(folder) = std::env::var_os("SKILLHOST_BENCH_COMPONENTS").map(PathBuf::from) {
        let other = |name| {
            (format!("other-{name}"), std::fs::read(folder.join(format!("{name}.wasm"))).unwrap())
        };
        components.extend(["python", "js", "ts"].map(other));
    }
    warm_calls(components).await;
}

/// Returns the component.
fn edit_loop(name: &str, cli: &Cli, file: &str, line: &str) -> Vec<u8> {
    let (path, mut same, mut edited) = (cli.folder.join("x").join(file), Vec::new(), Vec::new());
    let time = || {
        let started = Instant::now();
        cli.ok(line);
        started.elapsed()
    };
    time();
    let source = std::fs::read_to_string(&path).unwrap();
    for round in 0..5 {
        same.push(time());
        // Each has one of these in a string that ends up in the component.
        write(
            &path,
            source
                .replace("Hello", &format!("Hello {round}"))
                .replace("For a test", &format!("Test {round}")),
        );
        edited.push(time());
    }
    let component = std::fs::read(cli.folder.join("x/skill.wasm")).unwrap();
    let (same, edited) = (median(same) / 1000.0, median(edited) / 1000.0);
    println!(
        "| {name} | {same:.2} s | {edited:.2} s | {:.1}× | {:.1} MB |",
        edited / same,
        component.len() as f64 / 1e6
    );
    component
}

async fn warm_calls(components: Vec<(String, Vec<u8>)>) {
    let (world, mut times) = (World::new().await, vec![Vec::new(); components.len()]);
    for (name, component) in &components {
        let skill = Skill::component(component.clone()).id(&format!("acme/{name}"));
        world.publish(&skill.table("[[tools]]\nname = 'greet'\ndescription = 'Greets.'")).await;
    }
    for _ in 0..20 {
        for ((name, _), times) in components.iter().zip(&mut times) {
            for _ in 0..25 {
                let call = Call::new(parse(&format!("acme/{name}")), json!({"name": "Ann"}), ann());
                let started = Instant::now();
                world.host.call(call).await.unwrap();
                times.push(started.elapsed());
            }
        }
    }
    println!("\n| A warm call of the template | p50, ms |\n|---|---|");
    for ((name, _), times) in components.iter().zip(times) {
        println!("| {name} | {:.3} |", median(times));
    }
}
