//! A backbone and what reads its output: the HiLight head, or a mean that embeds the sequence.

use serde::Deserialize;

use super::bert::{self, Bert};
use super::checkpoint::{Checkpoint, HEAD};
use super::decoder::Decoder;
use super::loader::{Dimensions, Loader};
use super::modernbert::{self, ModernBert};
use super::{Sequence, WINDOW_TOKENS};
use crate::engine::{Engine, Heads, Inference, Reach, ScoreHead, Segment};
use crate::{Error, Result};

const MIXED_LAYERS: usize = 4;
const HEAD_EPSILON: f32 = 1e-5;

#[derive(Deserialize)]
#[serde(tag = "model_type", rename_all = "lowercase")]
enum EncoderConfig {
    Bert(bert::Config),
    ModernBert(modernbert::Config),
}

enum Backbone<E: Engine> {
    Bert(Bert<E>),
    ModernBert(ModernBert<E>),
    /// With its rotary angles.
    Decoder(Decoder<E>, E::Vector),
}

/// A model's weights on one engine.
pub struct Network<E: Engine> {
    pub(super) engine: E,
    pub(super) dimensions: Dimensions,
    /// The most tokens in a sequence.
    pub(super) window: usize,
    backbone: Backbone<E>,
    head: Option<ScoreHead<E>>,
}

impl<E: Engine> Network<E> {
    /// `most_rows` says how many rows the engine allows a tensor of some width.
    pub fn load(
        engine: E,
        checkpoint: &Checkpoint,
        most_rows: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let loader = Loader { engine: &engine, checkpoint };
        let (dimensions, window, backbone) = if checkpoint.is_decoder() {
            let config = checkpoint.decoder_config()?;
            let window = config.context().min(most_rows(config.dimensions.widest()));
            let angles = engine.vector(&config.rotation().angles(window));
            (config.dimensions, window, Backbone::Decoder(Decoder::load(&loader, &config)?, angles))
        } else {
            let config: EncoderConfig = serde_json::from_slice(&checkpoint.config).map_err(
                Error::model("config.json is not a supported BERT, ModernBERT, Llama or Qwen"),
            )?;
            let (EncoderConfig::Bert(bert::Config { dimensions, .. })
            | EncoderConfig::ModernBert(modernbert::Config { dimensions, .. })) = config;
            dimensions.check()?;
            let Heads { queries, keys, size } = dimensions.heads();
            if keys != queries || queries * size != dimensions.hidden_size {
                return Err(Error::Model(format!(
                    "{queries} heads do not divide the model's width"
                )));
            }
            let backbone = match &config {
                EncoderConfig::Bert(config) => Backbone::Bert(Bert::load(&loader, config)?),
                EncoderConfig::ModernBert(config) => {
                    Backbone::ModernBert(ModernBert::load(&loader, config)?)
                }
            };
            (dimensions, WINDOW_TOKENS.min(dimensions.max_position_embeddings), backbone)
        };
        if window < WINDOW_TOKENS {
            return Err(Error::Model(format!(
                "the model has {window} positions; a window needs {WINDOW_TOKENS}"
            )));
        }
        let head = checkpoint.is_actor().then(|| load_head(&loader, dimensions)).transpose()?;
        Ok(Self { engine, dimensions, window, backbone, head })
    }

    /// The outputs of the layers that the head reads. Training passes its own `engine`, which
    /// records what is done with these weights.
    pub fn layers(&self, engine: &E, batch: &[Sequence]) -> Vec<E::Tensor> {
        let layout = layout(engine, batch);
        let kept = self.kept();
        let ids: Vec<u32> =
            batch.iter().flat_map(|sequence| sequence.ids.iter().copied()).collect();
        match &self.backbone {
            Backbone::Bert(bert) => bert.forward(engine, batch, &layout, kept),
            Backbone::ModernBert(bert) => bert.forward(engine, &ids, &layout, kept),
            Backbone::Decoder(..) => self.decode(engine, &ids, &layout),
        }
    }

    /// The same for a decoder's tokens, whose sequences may share a start. Empty for an encoder.
    pub fn decode(&self, engine: &E, ids: &[u32], layout: &E::Layout) -> Vec<E::Tensor> {
        let Backbone::Decoder(decoder, angles) = &self.backbone else { return Vec::new() };
        decoder.forward(engine, ids, layout, angles, self.kept(), |qkv| {
            engine.attention(qkv, layout, decoder.heads, Reach::CAUSAL, None)
        })
    }

    fn kept(&self) -> usize {
        if self.head.is_some() { MIXED_LAYERS } else { 1 }
    }

    /// An actor's logit for each token, from its [`Network::layers`]. `None` without a head.
    pub fn logits(&self, engine: &E, layers: &[E::Tensor]) -> Option<E::Tensor> {
        let head = self.head.as_ref()?;
        Some(engine.score_tokens(std::array::from_fn(|layer| &layers[layer]), head))
    }

    /// About how many values a token leaves behind in all layers, if none is dropped.
    pub fn activations(&self) -> usize {
        self.dimensions.num_hidden_layers * self.dimensions.layer_activations()
    }
}

impl<E: Inference> Network<E> {
    /// For each sequence, a logit a token if there is a head, else its embedding.
    pub(super) async fn run(&self, batch: &[Sequence]) -> Result<Vec<Vec<f32>>> {
        let values = self.engine.read(self.record(batch)).await?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::device("the model gave a score that is not a number"));
        }
        let mut values = values.into_iter();
        let count = |sequence: &Sequence| match self.head {
            Some(_) => sequence.ids.len(),
            None => self.dimensions.hidden_size,
        };
        Ok(batch.iter().map(|sequence| values.by_ref().take(count(sequence)).collect()).collect())
    }

    fn record(&self, batch: &[Sequence]) -> E::Tensor {
        let (engine, layers) = (&self.engine, self.layers(&self.engine, batch));
        self.logits(engine, &layers)
            .unwrap_or_else(|| engine.mean_pool(&layers[0], &layout(engine, batch)))
    }
}

fn layout<E: Engine>(engine: &E, batch: &[Sequence]) -> E::Layout {
    engine.layout(&Segment::packed(batch.iter().map(|sequence| sequence.ids.len())), 0)
}

fn load_head<E: Engine>(loader: &Loader<E>, dimensions: Dimensions) -> Result<ScoreHead<E>> {
    let Dimensions { num_hidden_layers: layers, hidden_size: width, .. } = dimensions;
    if layers < MIXED_LAYERS {
        return Err(Error::Model(format!(
            "the head mixes {MIXED_LAYERS} layers, but the model has {layers}"
        )));
    }
    let values = |name: &str, count| loader.values(&format!("{HEAD}{name}"), count);
    let mix = values("mix", MIXED_LAYERS)?;
    let has_temperature = loader.checkpoint.tensors.contains_key(&format!("{HEAD}temperature"));
    Ok(ScoreHead {
        mix: std::array::from_fn(|layer| {
            mix.iter().map(|other| (other - mix[layer]).exp()).sum::<f32>().recip()
        }),
        norm: loader.norm(&format!("{HEAD}norm"), width, HEAD_EPSILON, true)?,
        weights: loader.vector(&[format!("{HEAD}head.weight")], width)?,
        bias: values("head.bias", 1)?[0],
        temperature: if has_temperature { values("temperature", 1)?[0] } else { 1.0 },
    })
}
