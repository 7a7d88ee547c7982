//! The values that training changes. They live in main memory, whatever the device.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use h2s_core::engine::Weights;
use h2s_core::model::{Checkpoint, HEAD};

use super::{Targets, Trained, Tuning, rng_for};

/// For each of the [`Parameters`], its gradient. Empty where there is none.
pub type Gradients = Vec<Vec<f32>>;

/// One tensor of the [`Parameters`].
#[derive(Clone, Copy)]
pub struct Slot {
    /// Its place in [`Parameters::values`].
    pub index: usize,
    /// Its rows and columns. A vector has one row.
    pub shape: [usize; 2],
    /// False for an adapter's factors that are only carried along.
    pub is_trained: bool,
}

/// Named tensors: low-rank factors or a backbone's own weights, and any head.
#[derive(Clone)]
pub struct Parameters {
    /// By their names in a checkpoint, or in a PEFT adapter.
    pub slots: Arc<BTreeMap<String, Slot>>,
    /// In the order of their names.
    pub values: Vec<Vec<f32>>,
    /// No layer below this one needs a gradient.
    pub(super) lowest_layer: usize,
}

/// The rank and alpha of a model's adapter, if it has one.
pub(super) fn adapter_shape(start: &Checkpoint) -> Option<(usize, f64)> {
    let (_, adapter) = start.clone().split();
    let rank = adapter.factors.values().next()?[1].shape()[0];
    Some((rank, f64::from(adapter.scale * rank as f32)))
}

/// The names of a map's factors `B` and `A`.
pub(super) fn factor_names(map: &str) -> [String; 2] {
    ["B", "A"].map(|factor| format!("{map}.lora_{factor}.weight"))
}

fn layer_of(name: &str) -> Option<usize> {
    name.strip_prefix("layers.")
        .or(name.strip_prefix("encoder.layer."))?
        .split('.')
        .next()?
        .parse()
        .ok()
}

impl Parameters {
    /// The parameters that `tuning` asks for, and the model that they are to be used with.
    /// Training goes on from an adapter that `start` has.
    pub fn new(start: &Checkpoint, tuning: &Tuning) -> Result<(Self, Checkpoint)> {
        let is_lora = tuning.weights == Trained::Lora;
        if let Some((rank, alpha)) = adapter_shape(start).filter(|_| is_lora) {
            ensure!(
                (rank, alpha) == (tuning.rank, tuning.alpha),
                "the model's adapter has rank {rank} and alpha {alpha}, which cannot change; start from its backbone instead"
            );
        }
        let (base, adapter) = if is_lora { start.clone() } else { start.clone().merged() }.split();
        let layers = base
            .tensors()
            .keys()
            .filter_map(|name| layer_of(name))
            .max()
            .map_or(0, |last| last + 1);
        let lowest_layer =
            if tuning.layers == 0 { 0 } else { layers.saturating_sub(tuning.layers) };
        let mut rng = rng_for(tuning.seed, "factors", 0);
        let mut tensors = BTreeMap::new();
        for (name, weights) in base.tensors() {
            let [outputs, inputs] = weights.shape();
            let is_high = layer_of(name)
                .map_or(lowest_layer == 0 || !name.starts_with("embed"), |layer| {
                    layer >= lowest_layer
                });
            let is_own = match name.strip_prefix(HEAD) {
                Some(part) => part != "temperature",
                None if name == "lm_head.weight" => {
                    !is_lora && !base.is_actor() && base.text_head()?.0 == *name
                }
                None => !is_lora && is_high && !name.ends_with("position_ids"),
            };
            if is_own {
                tensors.insert(name.clone(), (weights.clone(), true));
            }
            let is_target = is_lora
                && is_high
                && layer_of(name).is_some()
                && outputs > 1
                && (tuning.targets == Targets::All
                    || name.contains("attn")
                    || name.contains("attention"));
            // As PEFT starts them: their product is zero.
            let fresh = || {
                let bound = (inputs as f32).sqrt().recip();
                let a = (0..tuning.rank * inputs).map(|_| (2.0 * rng.f32() - 1.0) * bound);
                [
                    Weights::from_f32(tuning.rank, vec![0.0; outputs * tuning.rank]),
                    Weights::from_f32(inputs, a.collect()),
                ]
            };
            let factors = adapter.factors.get(name).cloned().or_else(|| is_target.then(fresh));
            let names = factor_names(name.trim_end_matches(".weight"));
            tensors.extend(
                names
                    .into_iter()
                    .zip(factors.into_iter().flatten().map(|factor| (factor, is_target))),
            );
        }
        let values = tensors.values().map(|(weights, _)| weights.to_f32()).collect();
        let slot = |(index, (name, (weights, is_trained))): (_, (_, (Weights, _)))| {
            (name, Slot { index, shape: weights.shape(), is_trained })
        };
        let slots = Arc::new(tensors.into_iter().enumerate().map(slot).collect());
        Ok((Self { slots, values, lowest_layer }, base))
    }

    /// How many values are trained.
    pub fn trained(&self) -> usize {
        self.slots
            .values()
            .filter(|slot| slot.is_trained)
            .map(|slot| slot.shape[0] * slot.shape[1])
            .sum()
    }
}
