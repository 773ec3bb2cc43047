//! Sentence embeddings from a BERT model, run on the CPU.

mod hub;
mod usage;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use skillhost_bert::Bert;
use tokenizers::{Tokenizer, TruncationParams};
use usage::Usage;

use super::embedder::Embedder;
use crate::types::{Digest, OrInternal, Result, text};

const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
const MAX_FILE: usize = 4 << 30;
/// The most tokens of a text that are read, and the least that a model's own limit lowers this to.
const MAX_TOKENS: usize = 128;
const MIN_TOKENS: usize = 8;

type Failure = Box<dyn Error + Send + Sync>;

/// A sentence-transformers model of the BERT family, such as `sentence-transformers/all-MiniLM-L6-v2`.
/// Its pooling and the prefixes for its texts are read from its files.
#[derive(Clone)]
pub struct EmbeddingModel(Arc<Loaded>);

struct Loaded {
    name: String,
    usage: Usage,
    tokenizer: Tokenizer,
    model: Bert,
}

impl EmbeddingModel {
    /// Loads a folder that has `config.json`, `tokenizer.json` and `model.safetensors`. If `model` is no
    /// folder it is a name on Hugging Face, with `@REVISION` for a commit, tag or branch other than `main`.
    /// That is downloaded into `cache` once, and stays at the commit that it had then.
    ///
    /// Fails with `not_found` if there is no such model, and `invalid_input` if it is of another kind.
    pub async fn load(model: &str, cache: &Path) -> Result<Self> {
        let folder =
            if Path::new(model).is_dir() { model.into() } else { hub::fetch(model, cache).await? };
        let load = move || {
            let [config, tokenizer, weights] =
                FILES.map(|name| text::read_file(&folder.join(name), MAX_FILE));
            Loaded::new(&folder, &config?, &tokenizer?, &weights?).map_err(|error| {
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

    async fn embed_after(&self, prefix: &str, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        let (loaded, texts) = (self.0.clone(), texts.iter().map(|text| format!("{prefix}{text}")));
        let texts = texts.collect();
        tokio::task::spawn_blocking(move || loaded.embed(texts)).await?
    }
}

impl Loaded {
    fn new(
        folder: &Path,
        config: &[u8],
        tokenizer: &[u8],
        weights: &[u8],
    ) -> Result<Self, Failure> {
        let (usage, model) = (Usage::read(folder)?, Bert::load(config, weights)?);
        let max_length = usage.max_tokens.unwrap_or(MAX_TOKENS).min(model.max_tokens());
        let max_length = max_length.clamp(MIN_TOKENS, MAX_TOKENS);
        let parts = [config, tokenizer, weights].map(|file| Digest::of(file).hex()).concat();
        let name = Digest::of(format!("{parts}{usage:?}").as_bytes()).to_string();
        let mut tokenizer = Tokenizer::from_bytes(tokenizer)?;
        tokenizer.with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        tokenizer.with_padding(None);
        Ok(Self { name, usage, tokenizer, model })
    }

    fn embed(&self, texts: Vec<String>) -> Result<Vec<Vec<f32>>, Failure> {
        let encode = |text: String| {
            let text = if self.usage.wants_lower_case { text.to_lowercase() } else { text };
            self.tokenizer.encode_fast(text, true)
        };
        let encodings = texts.into_iter().map(encode).collect::<Result<Vec<_>, _>>()?;
        let ids: Vec<_> = encodings.iter().map(|encoding| encoding.get_ids()).collect();
        Ok(self.model.embed(&ids, self.usage.pooling)?)
    }
}

#[async_trait::async_trait]
impl Embedder for EmbeddingModel {
    fn name(&self) -> &str {
        &self.0.name
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        self.embed_after(&self.0.usage.query_prefix, texts).await
    }

    async fn embed_documents(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Failure> {
        self.embed_after(&self.0.usage.document_prefix, texts).await
    }
}

impl std::fmt::Debug for EmbeddingModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("EmbeddingModel").field(&self.0.name).finish()
    }
}
