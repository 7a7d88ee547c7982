//! The Llama and Qwen decoders: causal, with rotary positions and an RMS norm before each block.

mod config;
mod session;

pub use config::DecoderConfig;
pub(crate) use session::{Session, Wanted};

use self::config::Family;
use super::loader::Loader;
use super::stack::run_layers;
use crate::Result;
use crate::engine::Activation::{GatedSilu, Identity};
use crate::engine::{Engine, Heads, Linear, Norm};

pub(super) struct Decoder<E: Engine> {
    pub heads: Heads,
    words: E::Table,
    layers: Vec<Layer<E>>,
    final_norm: Norm<E>,
}

struct Layer<E: Engine> {
    attention_norm: Norm<E>,
    qkv: Linear<E>,
    head_gains: Option<E::Vector>,
    attention_out: Linear<E>,
    mlp_norm: Norm<E>,
    up: Linear<E>,
    down: Linear<E>,
}

impl<E: Engine> Decoder<E> {
    pub fn load(loader: &Loader<E>, config: &DecoderConfig) -> Result<Self> {
        let dimensions = config.dimensions;
        let (width, inner, heads) =
            (dimensions.hidden_size, dimensions.intermediate_size, dimensions.heads());
        let (queries, keys) = (heads.queries * heads.size, heads.keys * heads.size);
        let is_qwen2 = config.model_type == Family::Qwen2;
        let norm = |name: &str| {
            loader
                .norm(name, width, config.rms_norm_eps, false)
                .map(|norm| Norm { centres: false, ..norm })
        };
        let layer = |index: usize| {
            let name = |part: &str| format!("layers.{index}.{part}");
            let attention =
                |part: &str, outputs| (name(&format!("self_attn.{part}_proj")), outputs);
            let mlp = |part: &str, outputs| (name(&format!("mlp.{part}_proj")), outputs);
            let gains = ["q", "k"].map(|part| name(&format!("self_attn.{part}_norm.weight")));
            let qkv = [attention("q", queries), attention("k", keys), attention("v", keys)];
            Ok(Layer {
                attention_norm: norm(&name("input_layernorm"))?,
                qkv: loader.linear(&qkv, width, is_qwen2 || config.attention_bias, Identity)?,
                head_gains: match config.model_type {
                    Family::Qwen3 => Some(loader.vector(&gains, heads.size)?),
                    Family::Llama | Family::Qwen2 => None,
                },
                attention_out: loader.linear(
                    &[attention("o", width)],
                    queries,
                    !is_qwen2 && config.attention_bias,
                    Identity,
                )?,
                mlp_norm: norm(&name("post_attention_layernorm"))?,
                up: loader.linear(
                    &[mlp("gate", inner), mlp("up", inner)],
                    width,
                    config.mlp_bias,
                    GatedSilu,
                )?,
                down: loader.linear(&[mlp("down", width)], inner, config.mlp_bias, Identity)?,
            })
        };
        Ok(Self {
            heads,
            words: loader.table("embed_tokens", [dimensions.vocab_size, width])?,
            layers: loader.layers(dimensions.num_hidden_layers, layer)?,
            final_norm: norm("norm")?,
        })
    }

    /// The outputs of the last `kept` layers, the very last after the final norm.
    /// `attend` is called for each layer in turn, and decides whether there is a cache.
    pub fn forward(
        &self,
        engine: &E,
        ids: &[u32],
        layout: &E::Layout,
        angles: &E::Vector,
        kept: usize,
        mut attend: impl FnMut(&E::Tensor) -> E::Tensor,
    ) -> Vec<E::Tensor> {
        let mut outputs = run_layers(
            engine,
            engine.embed(&[(&self.words, ids)]),
            &self.layers,
            kept,
            |x, layer| {
                let mut qkv =
                    engine.linear(&engine.norm(x, &layer.attention_norm), &layer.qkv, None);
                if let Some(gains) = &layer.head_gains {
                    qkv = engine.norm_heads(qkv, self.heads, gains, self.final_norm.epsilon);
                }
                let attended = attend(&engine.rotary(qkv, layout, self.heads, angles));
                let x = engine.linear(&attended, &layer.attention_out, Some(x));
                let inner = engine.linear(&engine.norm(&x, &layer.mlp_norm), &layer.up, None);
                engine.linear(&inner, &layer.down, Some(&x))
            },
        );
        if let Some(last) = outputs.last_mut() {
            *last = engine.norm(last, &self.final_norm);
        }
        outputs
    }
}
