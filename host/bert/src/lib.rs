//! The forward pass of a BERT encoder on the CPU, for sentence embeddings.
//!
//! It is a crate of its own so that a debug build of the host can have it optimized.

mod attention;
mod config;
mod layer;
mod linear;
mod weights;

use config::Config;
use layer::{Layer, Norm};
use rayon::{ThreadPool, ThreadPoolBuilder};
use weights::Weights;

/// About how many tokens go through the layers together. More would not stay in the processor's cache.
const BATCH_TOKENS: usize = 128;

/// Why a model cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is malformed.
    #[error("config.json: {0}")]
    Config(#[from] serde_json::Error),
    /// The configuration is of a model that this crate does not run.
    #[error("config.json: {0}")]
    Unsupported(&'static str),
    /// The weights are not in the safetensors format.
    #[error("model.safetensors: {0}")]
    Format(#[from] safetensors::SafeTensorError),
    /// The tensor of this name is missing, or is not what the configuration implies.
    #[error("model.safetensors has no tensor {0} of floats in the shape that config.json gives")]
    Tensor(String),
    /// A sequence is empty or too long, or has a token that the model does not know.
    #[error("the tokens do not fit the model")]
    Tokens,
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

/// How the tokens' vectors become the text's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// That of the first token, `[CLS]`.
    First,
    /// The greatest value on each axis.
    Max,
}

/// A loaded encoder, with a thread for each core.
pub struct Bert {
    width: usize,
    words: Vec<f32>,
    /// With the first segment's vector added, since every text is one segment.
    positions: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
    /// Its own, as rayon's global pool may be busy for seconds.
    threads: ThreadPool,
}

impl Bert {
    /// Takes the contents of `config.json` and `model.safetensors`. Fails if they are not those of a BERT model.
    pub fn load(config: &[u8], weights: &[u8]) -> Result<Self, Error> {
        let (config, weights) = (Config::parse(config)?, Weights::parse(weights)?);
        let width = config.hidden_size;
        let table = |name: &str, rows: usize| {
            weights.get(&format!("embeddings.{name}_embeddings.weight"), &[rows, width])
        };
        let segments = table("token_type", config.type_vocab_size)?;
        let mut positions = table("position", config.max_position_embeddings)?;
        positions.chunks_exact_mut(width).for_each(|position| layer::add(position, &segments));
        Ok(Self {
            width,
            words: table("word", config.vocab_size)?,
            positions,
            norm: Norm::load(&weights, "embeddings.LayerNorm", &config)?,
            layers: (0..config.num_hidden_layers)
                .map(|number| Layer::load(&weights, number, &config))
                .collect::<Result<_, _>>()?,
            threads: ThreadPoolBuilder::new().thread_name(|_| "embedding".into()).build()?,
        })
    }

    /// The most tokens that a sequence may have.
    pub fn max_tokens(&self) -> usize {
        self.positions.len() / self.width
    }

    /// One vector for each sequence of token ids. Fails with [`Error::Tokens`].
    pub fn embed(&self, sequences: &[&[u32]], pooling: Pooling) -> Result<Vec<Vec<f32>>, Error> {
        let fits = |ids: &&[u32]| {
            (1..=self.max_tokens()).contains(&ids.len())
                && ids.iter().all(|id| (*id as usize) < self.words.len() / self.width)
        };
        if !sequences.iter().all(fits) {
            return Err(Error::Tokens);
        }
        let (mut vectors, mut rest) = (Vec::with_capacity(sequences.len()), sequences);
        while !rest.is_empty() {
            let mut tokens = 0;
            let within = rest.iter().take_while(|ids| {
                tokens += ids.len();
                tokens <= BATCH_TOKENS
            });
            let batch;
            (batch, rest) = rest.split_at(within.count().max(1));
            vectors.extend(self.threads.install(|| self.embed_batch(batch, pooling)));
        }
        Ok(vectors)
    }

    /// The sequences' tokens are rows of one matrix, with no padding. Only attention tells them apart.
    fn embed_batch(&self, sequences: &[&[u32]], pooling: Pooling) -> Vec<Vec<f32>> {
        let (width, mut states) = (self.width, Vec::new());
        for ids in sequences {
            for (id, position) in ids.iter().zip(self.positions.chunks_exact(width)) {
                let word = &self.words[*id as usize * width..][..width];
                states.extend(word.iter().zip(position).map(|(word, position)| word + position));
            }
        }
        self.norm.apply(&mut states);
        let lengths: Vec<_> = sequences.iter().map(|ids| ids.len()).collect();
        let states =
            self.layers.iter().fold(states, |states, layer| layer.apply(&states, &lengths));

        let mut rows = states.chunks_exact(width);
        let pool = |length: &usize| {
            let own: Vec<_> = rows.by_ref().take(*length).collect();
            let axis = |axis: usize| {
                let values = own.iter().map(|row| row[axis]);
                match pooling {
                    Pooling::Mean => values.sum::<f32>() / *length as f32,
                    Pooling::First => own[0][axis],
                    Pooling::Max => values.fold(f32::MIN, f32::max),
                }
            };
            (0..width).map(axis).collect()
        };
        lengths.iter().map(pool).collect()
    }
}
