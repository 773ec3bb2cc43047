//! How the threshold follows the catalog and the embedding model.

use skillhost::{Embedder, EmbeddingModel, Host, PublishOptions, Query};

use crate::support::*;

async fn threshold(host: &Host, caller: Caller) -> f64 {
    let reason = host.select(&Query::new("zzyzx", caller)).await.unwrap().reason;
    parse(reason.rsplit_once("the threshold is ").unwrap().1)
}

fn manual(n: usize) -> Skill {
    Skill::prompt(&format!("acme/manual-{n}"), "A").describe("Kubernetes cluster diagnostics.")
}

#[tokio::test]
async fn the_threshold_rises_with_more_skills_with_chattier_ones_and_with_the_setting() {
    let world = World::new().await;
    let now = async || threshold(&world.host, ann()).await;
    world.publish(&manual(0)).await;
    let of_one = now().await;
    for n in 1..8 {
        world.publish(&manual(n)).await;
    }
    let of_eight = now().await;
    let chatty = ["what do you do", "can you help me with it", "how is that", "I need to know"];
    for n in 0..8 {
        world.publish(&manual(n).version("2.0.0").examples(&chatty)).await;
    }
    let of_chatty = now().await;
    assert!(of_one < of_eight && 1.3 * of_eight < of_chatty, "{of_one} {of_eight} {of_chatty}");
    assert_eq!(threshold(&world.second_host().open().await.unwrap(), ann()).await, of_chatty);

    write(world.home().join("config.toml"), "[selection]\nthreshold = 0.29");
    let doubled = threshold(&world.second_host().open().await.unwrap(), ann()).await;
    assert!((doubled - 2.0 * of_chatty).abs() < 0.002);
}

#[tokio::test]
async fn private_skills_move_the_threshold_of_their_owner_alone() {
    let world = World::new().await;
    world.publish(&manual(0)).await;
    let (before, mut private) = (threshold(&world.host, ann()).await, PublishOptions::approved());
    private.owner = Some(parse("user:bob"));
    for n in 1..8 {
        world.operator.publish(manual(n).signed(&world.key), &private).await.unwrap();
    }
    assert_eq!(threshold(&world.host, ann()).await, before);
    assert!(threshold(&world.host, Caller::user("bob")).await > before);
}

/// A real model whose every cosine is squeezed to between 0.8 and 1, as some models' are.
struct Squeezed(EmbeddingModel);

#[skillhost::async_trait]
impl Embedder for Squeezed {
    fn name(&self) -> &str {
        "squeezed"
    }

    async fn embed(
        &self,
        texts: &[String],
    ) -> Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>> {
        let mut vectors = self.0.embed(texts).await?;
        for vector in &mut vectors {
            vector.push(2.0 * vector.iter().map(|x| x * x).sum::<f32>().sqrt());
        }
        Ok(vectors)
    }
}

async fn check(world: &World, embedder: impl Embedder, cases: &[(&str, &str)]) {
    let host = world.second_host().embedder(embedder).open().await.unwrap();
    for (text, name) in cases {
        let selection = host.select(&Query::new(*text, ann())).await.unwrap();
        let picked = selection.primary.as_ref().map_or("-", |pick| pick.skill.name());
        assert_eq!(picked, *name, "{text}: {}", selection.reason);
    }
}

const ENGLISH: [(&str, &str); 5] = [
    ("set up a call with Bob on Monday", "calendar"),
    ("do I need an umbrella tomorrow", "weather"),
    ("asdf qwer", "-"),
    ("thanks a lot", "-"),
    ("who painted the Mona Lisa", "-"),
];

async fn model(name: &str) -> EmbeddingModel {
    EmbeddingModel::load(name, &models()).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn one_threshold_serves_models_whose_cosines_lie_far_apart() {
    let world = stocked(World::new().await).await;
    let mini = model("sentence-transformers/all-MiniLM-L6-v2").await;
    check(&world, mini.clone(), &ENGLISH).await;
    check(&world, Squeezed(mini), &ENGLISH).await;
    if full() {
        // This model scores the first of them under the threshold.
        check(&world, model("intfloat/e5-small-v2").await, &ENGLISH[1..]).await;
        let chinese = [("明天要带伞吗", "weather"), ("你好啊", "-"), ("怎么才能减肥", "-")];
        let multilingual = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2";
        check(&world, model(multilingual).await, &chinese).await;
    }
}
