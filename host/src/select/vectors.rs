//! Embeddings of skills and messages. A skill's is kept in the database, so it is computed once.

use super::index::{Index, Probe};
use super::{Selector, features};
use crate::llm::Embedder;
use crate::storage;
use crate::types::{Digest, OrInternal, Result};

pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    // In lanes, which the compiler can run side by side.
    let mut lanes = [0.0; 8];
    for (a, b) in a.chunks(8).zip(b.chunks(8)) {
        lanes.iter_mut().zip(a.iter().zip(b)).for_each(|(lane, (a, b))| *lane += a * b);
    }
    lanes.iter().sum()
}

fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|x| *x /= length);
    vector
}

/// The mean of unit vectors, in which texts that say the same share one vote. The weights solve
/// `(G + I) w = 1` for the vectors' dot products `G`.
fn centre(vectors: &[Vec<f32>]) -> Vec<f32> {
    let products: Vec<Vec<f32>> =
        vectors.iter().map(|a| vectors.iter().map(|b| dot(a, b)).collect()).collect();
    let mut weights = vec![0.0; vectors.len()];
    for index in (0..50).flat_map(|_| 0..vectors.len()) {
        weights[index] += (1.0 - dot(&products[index], &weights) - weights[index]) / 2.0;
    }
    unit(
        (0..vectors[0].len())
            .map(|axis| {
                vectors.iter().zip(&weights).map(|(vector, weight)| vector[axis] * weight).sum()
            })
            .collect(),
    )
}

async fn embed(embedder: &dyn Embedder, texts: &[String]) -> Result<Vec<Vec<f32>>> {
    let vectors = embedder.embed(texts).await.or_internal("embedding")?;
    let sound = |vector: &Vec<f32>| {
        !vector.is_empty()
            && vector.len() == vectors[0].len()
            && vector.iter().all(|x| x.is_finite())
    };
    ensure!(
        vectors.len() == texts.len() && vectors.iter().all(sound),
        Internal,
        "the embedder gave no sound vector for each text"
    );
    Ok(vectors.into_iter().map(unit).collect())
}

impl Selector {
    /// Prepares messages for ranking against `index`, with embeddings if there is an embedder that works.
    pub(super) async fn probes(&self, index: &Index, texts: &[&str]) -> Vec<Probe> {
        let settings = &self.settings.selection;
        let mut probes: Vec<_> = texts
            .iter()
            .map(|text| Probe::new(text, index.threshold(settings.threshold)))
            .collect();
        let Some(embedder) = &self.embedder else { return probes };
        let texts: Vec<_> = probes.iter().map(|probe| probe.text.clone()).collect();
        let embedded = async {
            self.embed_skills(&**embedder, index).await?;
            embed(&**embedder, &texts).await
        };
        match Box::pin(embedded).await {
            Ok(vectors) => {
                for (probe, vector) in
                    probes.iter_mut().zip(vectors).filter(|(probe, _)| !probe.folded.is_empty())
                {
                    (probe.vector, probe.threshold) =
                        (Some(vector), index.threshold(settings.embeddings_threshold));
                }
            }
            Err(error) => tracing::warn!(%error, "selecting by words alone"),
        }
        probes
    }

    /// Gives each entry that lacks one its vector.
    async fn embed_skills(&self, embedder: &dyn Embedder, index: &Index) -> Result<()> {
        let lacking = || index.entries().filter(|entry| entry.vector.get().is_none());
        if lacking().next().is_none() {
            return Ok(());
        }
        let _turn = self.embedding.lock().await;
        let lacking: Vec<_> = lacking().collect();
        let only = match lacking[..] {
            [] => return Ok(()),
            [only] => Some(only.id()),
            _ => None,
        };
        let stored = storage::vectors::load(&self.storage, embedder.name(), only).await?;
        for entry in lacking {
            let manifest = &entry.release.manifest;
            let texts = [
                &[format!("{}: {}", features::name(manifest), manifest.description)],
                features::examples(manifest),
            ]
            .concat();
            let digest = Digest::of(serde_json::json!(texts).to_string().as_bytes());
            if let Some(vector) = stored.get(&digest) {
                entry.vector.get_or_init(|| vector.clone());
                continue;
            }
            let vector = centre(&embed(embedder, &texts).await?);
            storage::vectors::insert(&self.storage, embedder.name(), entry.id(), digest, &vector)
                .await?;
            entry.vector.get_or_init(|| vector);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeating_an_example_barely_moves_the_centre() {
        let (a, b) = (vec![1.0, 0.0], vec![0.0, 1.0]);
        let repeated = centre(&[vec![a; 20], vec![b]].concat());
        assert!(repeated[1] > 0.45, "a plain mean would give 0.05, and this gives {repeated:?}");
    }
}
