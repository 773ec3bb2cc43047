//! The time to embed one message, beside ONNX Runtime with the same model.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use skillhost::{Embedder, EmbeddingModel};

use crate::routing::{Case, ENGLISH, read};
use crate::support::*;

const ROUNDS: usize = 5;
const MESSAGES: usize = 100;

#[derive(serde::Deserialize)]
struct Round {
    /// For each message, with ONNX Runtime's own choice of threads.
    milliseconds: Vec<f64>,
    on_one_thread: Vec<f64>,
    /// The last message's.
    vector: Vec<f32>,
}

fn median(mut times: Vec<f64>) -> f64 {
    let middle = times.len() / 2;
    *times.select_nth_unstable_by(middle, f64::total_cmp).1
}

pub async fn compare() {
    let Some(python) = std::env::var_os("SKILLHOST_BENCH_ONNX") else {
        return println!(
            "\nEmbedding is not timed: `scripts/bench` installs ONNX Runtime for that."
        );
    };
    let model = EmbeddingModel::load(ENGLISH, &models()).await.unwrap();
    let mut command = Command::new(python);
    command.arg(repository().join("tests/bench/onnx_embedding.py"));
    let mut onnx = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(onnx.stdout.take().unwrap()).lines();
    println!(
        "\n{:<32}{:>12}{:>16}{:>8}{:>22}",
        "Embedding one message, p50 ms", "skillhost", "ONNX Runtime", "ratio", "ONNX on one thread"
    );
    for set in ["clinc150", "toole"] {
        let cases = read::<Case>(&format!("{set}/dev.jsonl"));
        let texts: Vec<_> =
            cases.iter().step_by(cases.len() / MESSAGES).map(|case| case.text.clone()).collect();
        let [mut ours, mut theirs, mut alone] = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            writeln!(onnx.stdin.as_mut().unwrap(), "{}", json!(texts)).unwrap();
            let round: Round = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
            theirs.extend(round.milliseconds);
            alone.extend(round.on_one_thread);
            let mut last = Vec::new();
            for text in texts.chunks(1) {
                let start = Instant::now();
                last = model.embed(text).await.unwrap().remove(0);
                ours.push(start.elapsed().as_secs_f64() * 1e3);
            }
            assert_eq!(last.len(), round.vector.len());
            assert!(last.iter().zip(&round.vector).all(|(a, b)| (a - b).abs() < 1e-4));
        }
        let [ours, theirs, alone] = [ours, theirs, alone].map(median);
        println!("{set:<32}{ours:>12.2}{theirs:>16.2}{:>7.2}×{alone:>22.2}", ours / theirs);
    }
    assert!(onnx.wait().unwrap().success());
}
