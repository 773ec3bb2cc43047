//! Ranking by meaning.

mod models;

use std::sync::{Arc, Mutex};

use skillhost::{Embedder, Query};

use crate::support::*;

/// Knows one topic, notes what it is asked, and fails on request.
#[derive(Clone, Default)]
struct Wet(Arc<Mutex<Vec<String>>>);

#[skillhost::async_trait]
impl Embedder for Wet {
    fn name(&self) -> &str {
        "wet"
    }

    async fn embed(
        &self,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>> {
        self.0.lock().unwrap().extend_from_slice(texts);
        let wet = |text: &String| {
            ["rain", "weather", "warm", "umbrella"].iter().any(|word| text.contains(word))
        };
        match texts[0].as_str() {
            text if text.ends_with("fail") => Err("out of order".into()),
            text if text.ends_with("junk") => Ok(vec![vec![f32::NAN; 2]]),
            _ => Ok(texts
                .iter()
                .map(|text| if wet(text) { vec![3.0, 0.0] } else { vec![0.0, 3.0] })
                .collect()),
        }
    }
}

#[tokio::test]
async fn an_embedders_own_model_is_used_its_vectors_are_cached_and_its_failure_is_survived() {
    let embedder = Wet::default();
    let world = stocked(World::with("", |builder| builder.embedder(embedder.clone())).await).await;
    let asked = || std::mem::take(&mut *embedder.0.lock().unwrap());
    assert_eq!(world.pick("umbrella").await, "weather");
    let background = include_str!("../../host/src/select/background.txt").lines().count();
    assert_eq!(asked().len(), background + 14);

    let restarted = world.second_host().embedder(embedder.clone()).open().await.unwrap();
    assert!(restarted.select(&Query::new("umbrella", ann())).await.unwrap().primary.is_some());
    assert_eq!(asked(), ["umbrella"]);
    world.publish(&Skill::prompt("acme/new", "A")).await;
    world.select("umbrella").await;
    assert_eq!(asked(), ["new: For a test.", "umbrella"]);

    for text in ["schedule a meeting, fail", "schedule a meeting, junk"] {
        assert_eq!(world.pick(text).await, "calendar");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_real_model_finds_a_skill_that_shares_no_word_with_the_message() {
    let world = World::new().await;
    world.publish(&Skill::prompt("acme/doctor", "A").describe("Physician appointments.")).await;
    world.publish(&Skill::prompt("acme/cars", "A").describe("Automobile repair.")).await;
    let select = |model: &str| {
        world.cli().json(&format!("select vehicle-mechanic-fix --embeddings {model}"))
    };
    assert_eq!(world.pick("vehicle-mechanic-fix").await, "-");
    let name = "sentence-transformers/all-MiniLM-L6-v2";
    let by_name = select(name).unwrap();
    assert_eq!(by_name["primary"]["skill"], "acme/cars", "{by_name}");
    std::os::unix::fs::symlink(models().join(name), world.folder.path().join("folder")).unwrap();
    assert_eq!(select("folder").unwrap(), by_name);

    refused(select("../nowhere"), NotFound, "neither a folder nor");
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        write(world.folder.path().join("junk").join(file), "{}");
    }
    refused(select("junk"), InvalidInput, "not a BERT");
    let hub = Server::start(|_, _| Answer::Full(404, String::new(), Vec::new())).await;
    refused(
        world.cli().with("HF_ENDPOINT", &hub.origin).json("select x --embeddings no/such"),
        NotFound,
        "404",
    );
}
