//! A decoder with its language-model head and its cache, on one engine.

use super::{Decoder, DecoderConfig};
use crate::engine::{Activation, Draw, Heads, Inference, Linear, Reach, Rotation, Segment};
use crate::model::Checkpoint;
use crate::model::loader::Loader;
use crate::{Error, Result};

/// What is wanted of each segment's last token.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// Only that it is cached.
    Nothing,
    Logits,
    /// The token drawn, and its log-probability.
    Draws(&'a [Draw<'a>]),
    /// For one segment, each slot's share of the attention, averaged over heads and layers.
    Attention,
    /// For each row, not only the last, the log-probability that this token comes next.
    Likelihoods(&'a [u32]),
}

pub(crate) struct Session<E: Inference> {
    engine: E,
    decoder: Decoder<E>,
    head: Linear<E>,
    caches: Vec<E::Cache>,
    rotation: Rotation,
    angles: E::Vector,
    slots: usize,
}

impl<E: Inference> Session<E> {
    pub fn load(engine: E, checkpoint: &Checkpoint, config: &DecoderConfig) -> Result<Self> {
        let loader = Loader { engine: &engine, checkpoint };
        let shape = [config.dimensions.vocab_size, config.dimensions.hidden_size];
        let weights = loader.table_weights(config.head_name(), shape)?;
        let activation = Activation::Identity;
        let head = Linear {
            weights: engine.matrix(&weights, activation)?,
            bias: engine.vector(&vec![0.0; shape[0]]),
            activation,
        };
        drop(weights);
        let (decoder, rotation) = (Decoder::load(&loader, config)?, config.rotation());
        let caches = decoder
            .layers
            .iter()
            .map(|_| engine.cache(decoder.heads, checkpoint.grouped.is_some()))
            .collect();
        Ok(Self {
            angles: engine.vector(&rotation.angles(1)),
            engine,
            decoder,
            head,
            caches,
            rotation,
            slots: 0,
        })
    }

    /// Makes room for this many slots, and as many positions.
    pub fn reserve(&mut self, slots: usize) -> Result<()> {
        if slots > self.slots {
            // The next question is a little longer as often as not.
            let slots = slots.next_multiple_of(256);
            self.caches.iter_mut().try_for_each(|cache| self.engine.reserve(cache, slots))?;
            self.angles = self.engine.vector(&self.rotation.angles(slots));
            self.slots = slots;
        }
        Ok(())
    }

    /// Reads `ids`, which are the segments' tokens end to end, into the cache.
    pub async fn feed(
        &mut self,
        ids: &[u32],
        segments: &[Segment],
        shared: usize,
        wanted: Wanted<'_>,
    ) -> Result<Vec<f32>> {
        let (engine, decoder) = (&self.engine, &self.decoder);
        let last_rows = Segment::packed(segments.iter().map(|segment| segment.length));
        let last_rows: Vec<u32> =
            last_rows.iter().map(|rows| (rows.slot + rows.length - 1) as u32).collect();
        let mut queries = Vec::new();
        let hidden = {
            let (layout, mut caches) = (engine.layout(segments, shared), self.caches.iter_mut());
            let mut outputs = decoder.forward(engine, ids, &layout, &self.angles, 1, |qkv| {
                if matches!(wanted, Wanted::Attention) {
                    queries.push(engine.select_rows(qkv, &last_rows));
                }
                engine.attention(qkv, &layout, decoder.heads, Reach::CAUSAL, caches.next())
            });
            match wanted {
                Wanted::Likelihoods(_) => outputs.remove(0),
                _ => engine.select_rows(&outputs[0], &last_rows),
            }
        };
        let logits = || engine.linear(&hidden, &self.head, None);
        let values = match wanted {
            // Reading keeps a GPU's queue short, and brings its errors out.
            Wanted::Nothing => engine.read(hidden).await?,
            Wanted::Logits => engine.read(logits()).await?,
            Wanted::Draws(draws) => engine.read(engine.sample(&logits(), draws)).await?,
            Wanted::Likelihoods(next) => {
                let mut logits = engine.read(logits()).await?;
                let vocabulary = logits.len() / next.len();
                let pick = |(row, &token): (&mut [f32], &u32)| {
                    rten_simd::SimdOp::dispatch(rten_vecmath::LogSoftmax::new_mut(row))
                        [token as usize]
                };
                logits.chunks_mut(vocabulary).zip(next).map(pick).collect()
            }
            Wanted::Attention => {
                let mut shares = vec![0.0; segments[0].slot + segments[0].length];
                for (qkv, cache) in queries.into_iter().zip(&self.caches) {
                    let slots = engine.read(engine.cached(cache, shares.len())).await?;
                    add_attention(&engine.read(qkv).await?, &slots, decoder.heads, &mut shares);
                }
                shares
                    .iter()
                    .map(|share| share / (self.caches.len() * decoder.heads.queries) as f32)
                    .collect()
            }
        };
        if !values.iter().all(|value| value.is_finite()) {
            return Err(Error::device("the model gave a value that is not a number"));
        }
        Ok(values)
    }
}

/// Adds each head's attention weights, which the fused kernels never hold, to `shares`.
fn add_attention(qkv: &[f32], slots: &[f32], heads: Heads, shares: &mut [f32]) {
    for (head, query) in qkv.chunks(heads.size).take(heads.queries).enumerate() {
        let key = head / (heads.queries / heads.keys) * heads.size;
        let score = |slot: &[f32]| {
            query.iter().zip(&slot[key..]).map(|(q, k)| q * k).sum::<f32>()
                / (heads.size as f32).sqrt()
        };
        let mut weights: Vec<f32> = slots.chunks(2 * heads.keys * heads.size).map(score).collect();
        rten_simd::SimdOp::dispatch(rten_vecmath::Softmax::new_mut(&mut weights));
        shares.iter_mut().zip(weights).for_each(|(share, weight)| *share += weight);
    }
}
