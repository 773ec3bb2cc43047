//! The same script as a workflow, with further operations that each end a step.

use std::collections::VecDeque;
use std::time::Duration;

use skillhost_sdk::prelude::*;

use crate::{Handles, Script, step};

type Results = Vec<Value>;

#[derive(Serialize, Deserialize, JsonSchema)]
enum Size {
    Small,
    Large,
}

#[derive(Default, Serialize, Deserialize)]
struct Flow {
    steps: VecDeque<Vec<Value>>,
    /// With the answers, and the reasons for rejections, among them.
    results: Results,
}

#[workflow]
impl Flow {
    fn start(&mut self, script: Script) -> Result<Next<Results>> {
        self.steps = script.steps.into();
        self.go_on()
    }

    fn go_on(&mut self) -> Result<Next<Results>> {
        let mut handles = Handles::default();
        while let Some(arguments) = self.steps.pop_front() {
            let text =
                |index: usize| arguments.get(index).and_then(Value::as_str).unwrap_or_default();
            let number = || arguments[1].as_u64().unwrap_or_default();
            match text(0) {
                "goto" => return goto(Self::go_on),
                "loop" => {
                    self.steps
                        .extend((number() > 1).then(|| vec![json!("loop"), json!(number() - 1)]));
                    return goto(Self::go_on);
                }
                "sleep" => return sleep(Duration::from_millis(number()), Self::go_on),
                "ask" => return ask(text(1), Self::heard),
                "ask-number" => return ask(text(1), Self::heard_number),
                "ask-yes-or-no" => return ask(text(1), Self::heard_yes_or_no),
                "ask-size" => return ask(text(1), Self::heard_size),
                "ask-file" => return ask_for_file(text(1), Self::go_on),
                "choose" => {
                    return choose(text(1), (2..arguments.len()).map(text), Self::heard_choice);
                }
                "grow" => self.results.push("x".repeat(number() as usize).into()),
                "claim" => {
                    let digest = artifacts::put("work.txt", "text/plain", text(2))?;
                    return claim(
                        self.results.clone(),
                        [Evidence::observed(text(1), "work.txt", &digest)],
                        Self::rejected,
                    );
                }
                _ => self.results.push(step(&mut handles, &arguments)?),
            }
        }
        done(self.results.clone())
    }

    fn heard(&mut self, answer: Value) -> Result<Next<Results>> {
        self.results.push(answer);
        self.go_on()
    }

    fn heard_number(&mut self, answer: u32) -> Result<Next<Results>> {
        self.heard(answer.into())
    }

    fn heard_yes_or_no(&mut self, answer: bool) -> Result<Next<Results>> {
        self.heard(answer.into())
    }

    fn heard_size(&mut self, answer: Size) -> Result<Next<Results>> {
        self.heard(json!(answer))
    }

    fn heard_choice(&mut self, answer: String) -> Result<Next<Results>> {
        self.heard(answer.into())
    }

    fn rejected(&mut self, reasons: Vec<String>) -> Result<Next<Results>> {
        self.heard(reasons.into())
    }
}
