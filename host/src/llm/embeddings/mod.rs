//! Sentence embeddings from a BERT model, run on the CPU by candle.

mod hub;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use tokenizers::{PaddingParams, Tokenizer, TruncationParams};

use super::embedder::Embedder;
use crate::types::{Digest, OrInternal, Result, text};

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_FILE: usize = 4 << 30;
const MAX_TOKENS: usize = 128;
const BATCH: usize = 16;

type Failure = Box<dyn Error + Send + Sync>;

/// A sentence-transformers model of the BERT family that uses mean pooling, such as
/// `sentence-transformers/all-MiniLM-L6-v2`.
#[derive(Clone)]
pub struct EmbeddingModel(Arc<Loaded>);

struct Loaded {
    name: String,
    tokenizer: Tokenizer,
    model: BertModel,
}

impl EmbeddingModel {
    /// Loads a folder that has `config.json`, `tokenizer.json` and `model.safetensors`. If `model` is
    /// no folder it is a name on Hugging Face, which is downloaded into `cache` once.
    ///
    /// Fails with `not_found` if there is no such model, and `invalid_input` if it is of another kind.
    pub async fn load(model: &str, cache: &Path) -> Result<Self> {
        let folder = if Path::new(model).is_dir() {
            model.into()
        } else {
            hub::fetch(model, &FILES, cache).await?
        };
        let load = move || {
            let [config, tokenizer, weights] =
                FILES.map(|name| text::read_file(&folder.join(name), MAX_FILE));
            Loaded::new(&config?, &tokenizer?, weights?).map_err(|error| {
                err!(
                    InvalidInput,
                    "{} is not a BERT sentence model: {}",
                    folder.display(),
                    error.to_string().lines().next().unwrap_or_default()
                )
            })
        };
        Ok(Self(Arc::new(
            tokio::task::spawn_blocking(load).await.or_internal("loading the model")??,
        )))
    }
}

impl Loaded {
    fn new(config: &[u8], tokenizer: &[u8], weights: Vec<u8>) -> Result<Self, Failure> {
        let name = Digest::of(
            [config, tokenizer, &weights].map(|file| Digest::of(file).hex()).concat().as_bytes(),
        )
        .to_string();
        let config: Config = serde_json::from_slice(config)?;
        if config.model_type.as_ref().is_some_and(|kind| kind != "bert") {
            return Err("its `model_type` is not \"bert\"".into());
        }
        let mut tokenizer = Tokenizer::from_bytes(tokenizer)?;
        tokenizer.with_truncation(Some(TruncationParams {
            max_length: MAX_TOKENS,
            ..Default::default()
        }))?;
        tokenizer.with_padding(Some(PaddingParams::default()));
        let model = BertModel::load(
            VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?,
            &config,
        )?;
        Ok(Self { name, tokenizer, model })
    }

    fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let encodings = self.tokenizer.encode_batch(texts.to_vec(), true)?;
        let tensor = |rows: Vec<&[u32]>| Tensor::new(rows, &Device::Cpu);
        let ids = tensor(encodings.iter().map(|encoding| encoding.get_ids()).collect())?;
        let mask =
            tensor(encodings.iter().map(|encoding| encoding.get_attention_mask()).collect())?;
        let hidden = self.model.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
        // The sum points the same way as the mean, and only the direction is used.
        Ok(hidden.broadcast_mul(&mask.to_dtype(DType::F32)?.unsqueeze(2)?)?.sum(1)?.to_vec2()?)
    }
}

#[async_trait::async_trait]
impl Embedder for EmbeddingModel {
    fn name(&self) -> &str {
        &self.0.name
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let (loaded, texts) = (self.0.clone(), texts.to_vec());
        let embed = move || {
            texts.chunks(BATCH).map(|batch| loaded.embed(batch)).collect::<Result<Vec<_>, _>>()
        };
        Ok(tokio::task::spawn_blocking(embed).await??.concat())
    }
}

impl std::fmt::Debug for EmbeddingModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("EmbeddingModel").field(&self.0.name).finish()
    }
}
