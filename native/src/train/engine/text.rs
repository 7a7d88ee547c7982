//! A language model's choices of tokens, and their log-probabilities.

use anyhow::{Result, ensure};
use burn::backend::ops::FloatTensorOps;
use h2s_core::engine::Segment;
use h2s_core::generate::Choice;
use h2s_core::model::Checkpoint;
use rayon::prelude::*;

use super::learner::Slope;
use super::pass::Setting;
use super::recompute::Sums;
use super::{Kernels, Raw};
use crate::train::Parameters;

/// Logits are held for this many values at a time, never for a whole text.
const CHUNK_VALUES: usize = 1 << 23;

/// Texts that begin alike. The `prompt` is read once, forwards and backwards.
#[derive(Clone, Debug)]
pub struct Group {
    /// At least one token.
    pub prompt: Vec<u32>,
    /// The tokens that follow it in each text, and the choices that were made among them.
    pub texts: Vec<(Vec<u32>, Vec<Choice>)>,
    /// Divides the logits.
    pub temperature: f32,
}

/// A group as a decoder reads it.
pub(super) struct Rows {
    pub ids: Vec<u32>,
    pub segments: Vec<Segment>,
    pub shared: usize,
    /// For each choice, the row that makes it.
    pub choosing: Vec<u32>,
}

impl Group {
    /// Every text's choices, end to end.
    pub fn choices(&self) -> impl Iterator<Item = &Choice> {
        self.texts.iter().flat_map(|(_, choices)| choices)
    }

    /// As in sampling, each text has the prompt's last token to itself.
    pub(super) fn rows(&self) -> Rows {
        let shared = self.prompt.len() - 1;
        let mut rows = Rows {
            ids: self.prompt[..shared].into(),
            segments: Segment::packed((shared > 0).then_some(shared)),
            shared,
            choosing: Vec::new(),
        };
        for (tokens, choices) in &self.texts {
            let (slot, Some(last)) = (rows.ids.len(), choices.last()) else { continue };
            rows.segments.push(Segment {
                length: 1 + last.after,
                position: shared,
                slot,
                first_slot: slot,
            });
            rows.ids.extend(self.prompt[shared..].iter().chain(&tokens[..last.after]));
            rows.choosing.extend(choices.iter().map(|choice| (slot + choice.after) as u32));
        }
        rows
    }
}

/// The map from a decoder's output to its logits.
pub(super) struct TextHead<K: Kernels> {
    shape: [usize; 2],
    weights: HeadWeights<K>,
}

enum HeadWeights<K: Kernels> {
    Frozen(K::Frozen),
    /// A parameter's index.
    Trained(usize),
}

impl<K: Kernels> TextHead<K> {
    pub fn load(kernels: &K, base: &Checkpoint, parameters: &Parameters) -> Result<Self> {
        ensure!(
            !parameters.slots.keys().any(|name| name.starts_with("lm_head.lora")),
            "an adapter on `lm_head` cannot be trained further"
        );
        let (name, weights) = base.text_head()?;
        let shape = weights.shape();
        let weights = match parameters.slots.get(&name) {
            Some(slot) => HeadWeights::Trained(slot.index),
            None => HeadWeights::Frozen(kernels.freeze(&weights, vec![0.0; shape[0]])?),
        };
        Ok(Self { shape, weights })
    }

    /// Each choice's log-probability, from the `hidden` rows that make them.
    pub fn likelihoods(
        &self,
        setting: &Setting<K>,
        group: &Group,
        hidden: &[f32],
    ) -> Result<Vec<f32>> {
        let mut all = Vec::new();
        self.each_chunk(setting, group, hidden, |_, _, likelihoods| {
            all.extend(likelihoods);
            Ok(())
        })?;
        Ok(all)
    }

    /// The gradient of `hidden`. `slope` is given the index of a first choice, and the
    /// log-probabilities from there on. The head's own gradient is added to `sums`.
    pub fn backward(
        &self,
        setting: &Setting<K>,
        group: &Group,
        hidden: &[f32],
        mut slope: impl FnMut(usize, &[f32]) -> Slope,
        sums: &mut Sums<K>,
    ) -> Result<Vec<f32>> {
        let (kernels, [vocabulary, _], mut of_hidden) = (&setting.kernels, self.shape, Vec::new());
        let (mut choices, mut first) = (group.choices(), 0);
        self.each_chunk(setting, group, hidden, |x, mut values, likelihoods| {
            let (slopes, tokens) = (
                slope(first, &likelihoods).gradient,
                Vec::from_iter(choices.by_ref().take(likelihoods.len()).map(|choice| choice.token)),
            );
            first += likelihoods.len();
            (values.par_chunks_mut(vocabulary), slopes, tokens).into_par_iter().for_each(
                |(row, slope, token)| {
                    row[token as usize] -= 1.0;
                    row.iter_mut().for_each(|value| *value *= -slope / group.temperature);
                },
            );
            let upstream = kernels.upload(vocabulary, values);
            of_hidden.extend(kernels.download(match &self.weights {
                HeadWeights::Frozen(weights) => kernels.linear_backward(&upstream, weights),
                &HeadWeights::Trained(index) => {
                    let so_far = sums.0[index].take();
                    sums.0[index] = Some(kernels.product(
                        &K::Backend::float_transpose(upstream.clone()),
                        &x,
                        so_far,
                    ));
                    kernels.product(&upstream, &setting.values[index], None)
                }
            })?);
            Ok(())
        })?;
        Ok(of_hidden)
    }

    /// Hands `take` each chunk's hidden rows, every token's probability, and the choices'
    /// log-probabilities.
    fn each_chunk(
        &self,
        setting: &Setting<K>,
        group: &Group,
        hidden: &[f32],
        mut take: impl FnMut(Raw<K>, Vec<f32>, Vec<f32>) -> Result<()>,
    ) -> Result<()> {
        let (kernels, [vocabulary, width], choices) =
            (&setting.kernels, self.shape, Vec::from_iter(group.choices()));
        let rows = CHUNK_VALUES.div_ceil(vocabulary);
        for (hidden, choices) in hidden.chunks(rows * width).zip(choices.chunks(rows)) {
            let x = kernels.upload(width, hidden.into());
            let mut values = kernels.download(match &self.weights {
                HeadWeights::Frozen(weights) => kernels.linear(&x, weights, None),
                HeadWeights::Trained(index) => kernels.product(
                    &x,
                    &K::Backend::float_transpose(setting.values[*index].clone()),
                    None,
                ),
            })?;
            let each = values.par_chunks_mut(vocabulary).zip(choices);
            let likelihoods: Vec<f32> =
                each.map(|(row, choice)| choice.normalise(row, group.temperature)).collect();
            ensure!(likelihoods.iter().all(|value| value.is_finite()), super::NOT_FINITE);
            take(x, values, likelihoods)?;
        }
        Ok(())
    }
}
