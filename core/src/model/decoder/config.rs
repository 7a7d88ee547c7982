//! A decoder's `config.json`, as transformers 4 and 5 write it.

use std::f32::consts::TAU;

use serde::Deserialize;

use crate::engine::{Bits, Heads, Rotation};
use crate::model::loader::Dimensions;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Family {
    Llama,
    /// Has biases on its queries, keys and values.
    Qwen2,
    /// Normalises each query and key head.
    Qwen3,
}

/// The shape of a Llama, Qwen2 or Qwen3.
#[derive(Deserialize)]
pub struct DecoderConfig {
    pub(super) model_type: Family,
    #[serde(flatten)]
    pub(crate) dimensions: Dimensions,
    pub(super) rms_norm_eps: f32,
    #[serde(default)]
    pub(super) attention_bias: bool,
    #[serde(default)]
    pub(super) mlp_bias: bool,
    #[serde(default)]
    pub(super) tie_word_embeddings: bool,
    hidden_act: String,
    #[serde(default)]
    use_sliding_window: bool,
    quantization_config: Option<serde::de::IgnoredAny>,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: Option<Scaling>,
    /// The older name, which some files have beside the newer.
    r#type: Option<Scaling>,
    rope_theta: Option<f32>,
    factor: Option<f32>,
    original_max_position_embeddings: Option<usize>,
    low_freq_factor: Option<f32>,
    high_freq_factor: Option<f32>,
    beta_fast: Option<f32>,
    beta_slow: Option<f32>,
    attention_factor: Option<f32>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scaling {
    Default,
    /// The same as the default within `max_position_embeddings`, which is as far as we go.
    Dynamic,
    Linear,
    Llama3,
    Yarn,
}

impl DecoderConfig {
    /// Reads the file, and refuses what we cannot run.
    pub fn parse(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            model_type: String,
        }
        let Named { model_type } =
            serde_json::from_slice(json).map_err(Error::model("config.json"))?;
        if !["llama", "qwen2", "qwen3"].contains(&model_type.as_str()) {
            return Err(Error::Model(format!(
                "the architecture `{model_type}` is not supported; llama, qwen2 and qwen3 are"
            )));
        }
        let config: Self = serde_json::from_slice(json).map_err(Error::model("config.json"))?;
        config.dimensions.check()?;
        let unsupported = [
            (config.hidden_act != "silu", "an activation other than SiLU"),
            (config.use_sliding_window, "sliding-window attention"),
            (config.quantization_config.is_some(), "weights that are already quantised"),
        ];
        match unsupported.iter().find(|(is_used, _)| *is_used) {
            Some((_, what)) => Err(Error::Model(format!("a decoder with {what} is not supported"))),
            None => Ok(config),
        }
    }

    /// The most tokens in a prompt and its output together.
    pub fn context(&self) -> usize {
        let stated = self.dimensions.max_position_embeddings;
        match self.rope() {
            Some((Scaling::Yarn, rope)) => {
                let original = rope.original_max_position_embeddings.unwrap_or(stated);
                stated.max((original as f32 * rope.factor.unwrap_or(1.0)) as usize)
            }
            _ => stated,
        }
    }

    /// The weights in the layers, each of which costs a multiply-add a token.
    pub fn layer_weights(&self) -> u64 {
        let (Dimensions { hidden_size, intermediate_size, num_hidden_layers, .. }, heads) =
            (self.dimensions, self.dimensions.heads());
        let inner = 2 * (heads.queries + heads.keys) as u64 * heads.size as u64
            + 3 * intermediate_size as u64;
        inner.saturating_mul(hidden_size as u64).saturating_mul(num_hidden_layers as u64)
    }

    /// The multiply-adds in reading a prompt of this many tokens.
    pub fn prefill_work(&self, tokens: usize) -> f64 {
        let Heads { queries, size, .. } = self.dimensions.heads();
        let attention =
            (tokens as f64) * (queries * size * self.dimensions.num_hidden_layers) as f64;
        tokens as f64 * (self.layer_weights() as f64 + attention)
    }

    /// The bytes that the loaded weights take, in groups of `bits` or else in f32.
    pub fn weight_bytes(&self, bits: Option<Bits>) -> u64 {
        let bytes =
            |bits: Option<Bits>| bits.map_or(4.0, |bits| (f64::from(bits as u8) + 0.5) / 8.0);
        let tables = 2.0 * self.dimensions.vocab_size as f64 * self.dimensions.hidden_size as f64;
        (self.layer_weights() as f64 * bytes(bits) + tables * bytes(bits.and(Some(Bits::Eight))))
            as u64
    }

    /// The keys and values that are cached for each token.
    pub fn cached_values(&self) -> u64 {
        let Heads { keys, size, .. } = self.dimensions.heads();
        (2 * keys * size * self.dimensions.num_hidden_layers) as u64
    }

    /// The values that a token leaves behind in training: in one layer, and between all of them.
    pub fn activations(&self) -> [usize; 2] {
        [self.dimensions.layer_activations(), self.dimensions.hidden_size * self.layers()]
    }

    /// How many layers it has.
    pub fn layers(&self) -> usize {
        self.dimensions.num_hidden_layers
    }

    /// The most columns that an activation has in training, where a gate lies beside its values.
    pub fn widest(&self) -> usize {
        self.dimensions.widest().max(2 * self.dimensions.intermediate_size)
    }

    pub(crate) fn head_name(&self) -> &'static str {
        if self.tie_word_embeddings { "embed_tokens" } else { "lm_head" }
    }

    fn rope(&self) -> Option<(Scaling, &Rope)> {
        let rope = self.rope_scaling.as_ref().or(self.rope_parameters.as_ref())?;
        Some((rope.rope_type.or(rope.r#type).unwrap_or(Scaling::Default), rope))
    }

    pub(crate) fn rotation(&self) -> Rotation {
        let size = self.dimensions.heads().size;
        let theta =
            self.rope().and_then(|(_, rope)| rope.rope_theta).or(self.rope_theta).unwrap_or(1e4);
        let mut rotation = Rotation::new(theta, size);
        let Some((scaling, rope)) = self.rope() else { return rotation };
        let factor = rope.factor.unwrap_or(1.0);
        let original = rope
            .original_max_position_embeddings
            .unwrap_or(self.dimensions.max_position_embeddings) as f32;
        let ramp = |value: f32, low: f32, high: f32| {
            ((value - low) / (high - low).max(1e-3)).clamp(0.0, 1.0)
        };
        // The pair that turns this many times in the original context.
        let pair_turning =
            |turns: f32| size as f32 * (original / (turns * TAU)).ln() / (2.0 * theta.ln());
        for (pair, frequency) in rotation.frequencies.iter_mut().enumerate() {
            // How far the pair is slowed down: from not at all to the whole factor.
            let slowed = match scaling {
                Scaling::Default | Scaling::Dynamic => 0.0,
                Scaling::Linear => 1.0,
                Scaling::Llama3 => {
                    1.0 - ramp(
                        original * *frequency / TAU,
                        rope.low_freq_factor.unwrap_or(1.0),
                        rope.high_freq_factor.unwrap_or(4.0),
                    )
                }
                Scaling::Yarn => {
                    let low = pair_turning(rope.beta_fast.unwrap_or(32.0)).floor().max(0.0);
                    ramp(
                        pair as f32,
                        low,
                        pair_turning(rope.beta_slow.unwrap_or(1.0)).ceil().min(size as f32 - 1.0),
                    )
                }
            };
            *frequency *= 1.0 - slowed + slowed / factor;
        }
        if scaling == Scaling::Yarn {
            rotation.amplitude = rope.attention_factor.unwrap_or(0.1 * factor.max(1.0).ln() + 1.0);
        }
        rotation
    }
}
