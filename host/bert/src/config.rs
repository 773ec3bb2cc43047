//! The sizes and choices in a model's `config.json`.

use serde::Deserialize;

use crate::Error;

#[derive(Deserialize)]
pub(crate) struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub intermediate_size: usize,
    pub hidden_act: Activation,
    pub max_position_embeddings: usize,
    pub type_vocab_size: usize,
    pub layer_norm_eps: f32,
    model_type: Option<String>,
    position_embedding_type: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Activation {
    /// The variants that use tanh are within 0.001 of it.
    #[serde(alias = "gelu_new", alias = "gelu_pytorch_tanh", alias = "geluapproximate")]
    Gelu,
    Relu,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        let config: Self = serde_json::from_slice(json)?;
        let sizes = [
            config.hidden_size,
            config.intermediate_size,
            config.num_attention_heads,
            config.type_vocab_size,
        ];
        let fault = if config.model_type.as_ref().is_some_and(|kind| kind != "bert") {
            "its `model_type` is not \"bert\""
        } else if config.position_embedding_type.as_ref().is_some_and(|kind| kind != "absolute") {
            "its `position_embedding_type` is not \"absolute\""
        } else if sizes.contains(&0) || !sizes[0].is_multiple_of(config.num_attention_heads) {
            "a size is zero, or the heads do not divide `hidden_size`"
        } else {
            return Ok(config);
        };
        Err(Error::Unsupported(fault))
    }
}
