//! BERT: learned positions, and a norm after each residual.

use serde::Deserialize;

use super::Sequence;
use super::loader::{ActivationName, Dimensions, Loader};
use super::stack::run_layers;
use crate::Result;
use crate::engine::Activation::{Gelu, Identity};
use crate::engine::{Engine, Heads, Linear, Norm, Reach};

#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(flatten)]
    pub dimensions: Dimensions,
    type_vocab_size: usize,
    layer_norm_eps: f32,
    hidden_act: ActivationName,
    position_embedding_type: Option<Positions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Positions {
    Absolute,
}

pub(super) struct Bert<E: Engine> {
    words: E::Table,
    positions: E::Table,
    token_types: E::Table,
    text_type: u32,
    norm: Norm<E>,
    heads: Heads,
    layers: Vec<Layer<E>>,
}

struct Layer<E: Engine> {
    qkv: Linear<E>,
    attention_out: Linear<E>,
    attention_norm: Norm<E>,
    up: Linear<E>,
    down: Linear<E>,
    out_norm: Norm<E>,
}

impl<E: Engine> Bert<E> {
    pub fn load(loader: &Loader<E>, config: &Config) -> Result<Self> {
        let Config {
            dimensions,
            hidden_act: ActivationName::Gelu,
            position_embedding_type: None | Some(Positions::Absolute),
            ..
        } = config;
        let (width, inner) = (dimensions.hidden_size, dimensions.intermediate_size);
        let norm = |name: &str| {
            loader.norm(&format!("{name}.LayerNorm"), width, config.layer_norm_eps, true)
        };
        let layer = |index| {
            let name = |part: &str| format!("encoder.layer.{index}.{part}");
            let linear = |part: &str, [outputs, inputs]: [usize; 2], activation| {
                loader.linear(&[(name(part), outputs)], inputs, true, activation)
            };
            let qkv = ["query", "key", "value"]
                .map(|part| (name(&format!("attention.self.{part}")), width));
            Ok(Layer {
                qkv: loader.linear(&qkv, width, true, Identity)?,
                attention_out: linear("attention.output.dense", [width, width], Identity)?,
                attention_norm: norm(&name("attention.output"))?,
                up: linear("intermediate.dense", [inner, width], Gelu)?,
                down: linear("output.dense", [width, inner], Identity)?,
                out_norm: norm(&name("output"))?,
            })
        };
        let table = |name: &str, rows| {
            loader.table(&format!("embeddings.{name}_embeddings"), [rows, width])
        };
        Ok(Self {
            words: table("word", dimensions.vocab_size)?,
            positions: table("position", dimensions.max_position_embeddings)?,
            token_types: table("token_type", config.type_vocab_size)?,
            text_type: (config.type_vocab_size > 1).into(),
            norm: norm("embeddings")?,
            heads: dimensions.heads(),
            layers: loader.layers(dimensions.num_hidden_layers, layer)?,
        })
    }

    /// The outputs of the last `kept` layers.
    pub fn forward(
        &self,
        engine: &E,
        batch: &[Sequence],
        layout: &E::Layout,
        kept: usize,
    ) -> Vec<E::Tensor> {
        let (mut ids, mut positions, mut types) = (Vec::new(), Vec::new(), Vec::new());
        for sequence in batch {
            ids.extend(&sequence.ids);
            positions.extend(0..sequence.ids.len() as u32);
            types.extend(
                (0..sequence.ids.len())
                    .map(|at| u32::from(at >= sequence.second_segment) * self.text_type),
            );
        }
        let embedded = engine.embed(&[
            (&self.words, &ids),
            (&self.token_types, &types),
            (&self.positions, &positions),
        ]);
        run_layers(engine, engine.norm(&embedded, &self.norm), &self.layers, kept, |x, layer| {
            let qkv = engine.linear(x, &layer.qkv, None);
            let attended = engine.attention(&qkv, layout, self.heads, Reach::ALL, None);
            let x = engine.linear(&attended, &layer.attention_out, Some(x));
            let x = engine.norm(&x, &layer.attention_norm);
            let inner = engine.linear(&x, &layer.up, None);
            engine.norm(&engine.linear(&inner, &layer.down, Some(&x)), &layer.out_norm)
        })
    }
}
