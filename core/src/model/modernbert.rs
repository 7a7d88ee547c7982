//! ModernBERT: rotary positions, mostly sliding attention, and a norm before each block.

use std::num::NonZeroUsize;

use serde::Deserialize;

use super::WINDOW_TOKENS;
use super::loader::{ActivationName, Dimensions, Loader};
use super::stack::run_layers;
use crate::Result;
use crate::engine::Activation::{GatedGelu, Identity};
use crate::engine::{Engine, Heads, Linear, Norm, Reach, Rotation};

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    pub dimensions: Dimensions,
    hidden_activation: ActivationName,
    norm_eps: f32,
    norm_bias: bool,
    attention_bias: bool,
    mlp_bias: bool,
    global_attn_every_n_layers: NonZeroUsize,
    global_rope_theta: f32,
    local_attention: usize,
    local_rope_theta: Option<f32>,
}

pub(super) struct ModernBert<E: Engine> {
    words: E::Table,
    norm: Norm<E>,
    heads: Heads,
    global: Attention<E>,
    local: Attention<E>,
    layers: Vec<Layer<E>>,
    final_norm: Norm<E>,
}

struct Attention<E: Engine> {
    angles: E::Vector,
    reach: Reach,
}

struct Layer<E: Engine> {
    is_global: bool,
    /// The first layer has none: the embeddings are already normalised.
    attention_norm: Option<Norm<E>>,
    qkv: Linear<E>,
    attention_out: Linear<E>,
    mlp_norm: Norm<E>,
    up: Linear<E>,
    down: Linear<E>,
}

impl<E: Engine> ModernBert<E> {
    pub fn load(loader: &Loader<E>, config: &Config) -> Result<Self> {
        let Config { dimensions, hidden_activation: ActivationName::Gelu, .. } = config;
        let (width, inner, heads) =
            (dimensions.hidden_size, dimensions.intermediate_size, dimensions.heads());
        let norm = |name: &str| loader.norm(name, width, config.norm_eps, config.norm_bias);
        let layer = |index: usize| {
            let name = |part: &str| format!("layers.{index}.{part}");
            let linear = |part: &str, [outputs, inputs]: [usize; 2], has_bias, activation| {
                loader.linear(&[(name(part), outputs)], inputs, has_bias, activation)
            };
            Ok(Layer {
                is_global: index % config.global_attn_every_n_layers == 0,
                attention_norm: (index > 0).then(|| norm(&name("attn_norm"))).transpose()?,
                qkv: linear("attn.Wqkv", [3 * width, width], config.attention_bias, Identity)?,
                attention_out: linear("attn.Wo", [width, width], config.attention_bias, Identity)?,
                mlp_norm: norm(&name("mlp_norm"))?,
                up: linear("mlp.Wi", [2 * inner, width], config.mlp_bias, GatedGelu)?,
                down: linear("mlp.Wo", [width, inner], config.mlp_bias, Identity)?,
            })
        };
        let attention = |theta, reach| Attention {
            angles: loader.engine.vector(&Rotation::new(theta, heads.size).angles(WINDOW_TOKENS)),
            reach,
        };
        let local_theta = config.local_rope_theta.unwrap_or(config.global_rope_theta);
        Ok(Self {
            words: loader.table("embeddings.tok_embeddings", [dimensions.vocab_size, width])?,
            norm: norm("embeddings.norm")?,
            heads,
            global: attention(config.global_rope_theta, Reach::ALL),
            local: attention(
                local_theta,
                Reach::around(WINDOW_TOKENS.min(config.local_attention / 2)),
            ),
            layers: loader.layers(dimensions.num_hidden_layers, layer)?,
            final_norm: norm("final_norm")?,
        })
    }

    /// The outputs of the last `kept` layers, the very last after the final norm.
    pub fn forward(
        &self,
        engine: &E,
        ids: &[u32],
        layout: &E::Layout,
        kept: usize,
    ) -> Vec<E::Tensor> {
        let embedded = engine.norm(&engine.embed(&[(&self.words, ids)]), &self.norm);
        let mut outputs = run_layers(engine, embedded, &self.layers, kept, |x, layer| {
            let Attention { angles, reach } =
                if layer.is_global { &self.global } else { &self.local };
            let normed = layer.attention_norm.as_ref().map(|norm| engine.norm(x, norm));
            let qkv = engine.linear(normed.as_ref().unwrap_or(x), &layer.qkv, None);
            let qkv = engine.rotary(qkv, layout, self.heads, angles);
            let attended = engine.attention(&qkv, layout, self.heads, *reach, None);
            let x = engine.linear(&attended, &layer.attention_out, Some(x));
            let inner = engine.linear(&engine.norm(&x, &layer.mlp_norm), &layer.up, None);
            engine.linear(&inner, &layer.down, Some(&x))
        });
        if let Some(last) = outputs.last_mut() {
            *last = engine.norm(last, &self.final_norm);
        }
        outputs
    }
}
