//! Times Extism, with its defaults, in the rounds that the main benchmark asks for: one JSON line each way.

use std::time::Instant;

use extism::{CompiledPlugin, Plugin, PluginBuilder};
use serde_json::{Value, json};

fn main() -> Result<(), extism::Error> {
    let guest = std::fs::read(std::env::args().nth(1).expect("the guest's path"))?;
    let (mut plugins, mut turn) = (Vec::new(), 0);
    for line in std::io::stdin().lines() {
        let round: Value = serde_json::from_str(&line?)?;
        let [tool, input] = ["tool", "input"].map(|name| round[name].as_str().unwrap());
        let [calls, skills] =
            ["calls", "skills"].map(|name| round[name].as_u64().unwrap() as usize);
        while plugins.len() < skills {
            let compiled = CompiledPlugin::new(PluginBuilder::new(guest.clone()))?;
            plugins.push((Plugin::new_from_compiled(&compiled)?, compiled));
        }
        let (is_shared, mut nanoseconds, mut output) =
            (round["shared"] == true, Vec::new(), String::new());
        for _ in 0..calls {
            turn += 1;
            let ((shared, compiled), start) = (&mut plugins[turn % skills], Instant::now());
            output = match is_shared {
                true => shared.call(tool, input)?,
                false => Plugin::new_from_compiled(compiled)?.call(tool, input)?,
            };
            nanoseconds.push(start.elapsed().as_nanos() as u64);
        }
        println!("{}", json!({"nanoseconds": nanoseconds, "output": output}));
    }
    Ok(())
}
