//! The examples in `--help`.

use clap::{Command, CommandFactory};

/// Command lines, each shown in the help of the command that it runs.
const EXAMPLES: &str = include_str!("examples.txt");

pub fn command() -> Command {
    with_examples(crate::Cli::command(), "skillhost")
}

fn with_examples(command: Command, path: &str) -> Command {
    let is_own = |line: &&str| {
        line.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    let is_top = path == "skillhost";
    let lines: String = EXAMPLES
        .lines()
        .filter(is_own)
        .take(if is_top { 4 } else { 8 })
        .map(|line| format!("\n  {line}"))
        .collect();
    command.after_help(format!("Examples:{lines}")).mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        with_examples(inner, &path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let mut commands = vec![command()];
        while let Some(command) = commands.pop() {
            assert!(
                command.get_after_help().unwrap().to_string().contains("skillhost"),
                "{command}"
            );
            commands.extend(command.get_subcommands().cloned());
        }
        for line in EXAMPLES.lines() {
            let words = line.split('\'').enumerate().flat_map(|(n, part)| {
                if n % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
            });
            assert!(
                command()
                    .try_get_matches_from(words.take_while(|word| !word.starts_with(['<', '>'])))
                    .is_ok(),
                "{line}"
            );
        }
    }
}
