//! The settings that every trainer has. `docs/training.md` describes them.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What is trained, and how it is stepped.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Tuning {
    pub steps: usize,
    pub batch: usize,
    pub seed: u64,
    pub weights: Trained,
    pub layers: usize,
    pub targets: Targets,
    pub rank: usize,
    pub alpha: f64,
    pub dropout: f64,
    pub arithmetic: Arithmetic,
    pub recompute: Recompute,
    pub rate: f64,
    pub head_rate: f64,
    pub schedule: Schedule,
    pub warmup: f64,
    pub decay: f64,
    pub clip: f64,
    pub held_out: usize,
    pub validate_every: usize,
    pub save_f16: bool,
    pub merge: bool,
}

/// Which of the backbone's weights change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trained {
    /// Low-rank factors beside its maps.
    Lora,
    /// Its own.
    All,
}

/// The maps that get low-rank factors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Targets {
    /// Every linear map of a layer.
    All,
    /// Attention's.
    Attention,
}

/// The numbers that products are computed with. Parameters and sums are always f32.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arithmetic {
    /// Frozen weights in int8 on the CPU; f16 with loss scaling on a GPU.
    Mixed,
    /// Nothing is rounded.
    F32,
}

/// Whether a layer's activations are dropped, and worked out again for its gradient.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Recompute {
    /// For inputs that would take much memory.
    Auto,
    /// For every input.
    Always,
    /// For none.
    Never,
}

impl Recompute {
    /// Whether a pass that would keep this many values is recomputed.
    pub(super) fn applies(self, values: usize) -> bool {
        const MOST_KEPT_VALUES: usize = 1 << 30;
        self == Self::Always || (self == Self::Auto && values > MOST_KEPT_VALUES)
    }
}

/// How the rate falls after its warm-up.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// It does not.
    Constant,
    /// Evenly, to zero.
    Linear,
    /// Along half a cosine, to zero.
    Cosine,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            steps: 300,
            batch: 16,
            seed: 0,
            weights: Trained::Lora,
            layers: 0,
            targets: Targets::All,
            rank: 8,
            alpha: 16.0,
            dropout: 0.0,
            arithmetic: Arithmetic::Mixed,
            recompute: Recompute::Auto,
            rate: 2e-4,
            head_rate: 1e-3,
            schedule: Schedule::Linear,
            warmup: 0.05,
            decay: 0.01,
            clip: 1.0,
            held_out: 128,
            validate_every: 50,
            save_f16: false,
            merge: false,
        }
    }
}

impl Tuning {
    pub(super) fn check(&self) -> Result<()> {
        let Self { batch, rank, held_out, validate_every, .. } = *self;
        within(&[("steps", self.steps as f64)], 0.0..=1e9)?;
        let counts = [
            ("batch", batch),
            ("rank", rank),
            ("held_out", held_out),
            ("validate_every", validate_every),
        ];
        within(&counts.map(|(name, count)| (name, count as f64)), 1.0..=1e6)?;
        within(&[("dropout", self.dropout)], 0.0..=0.9)?;
        let Self { rate, head_rate, warmup, decay, .. } = *self;
        within(
            &[("rate", rate), ("head_rate", head_rate), ("warmup", warmup), ("decay", decay)],
            0.0..=1.0,
        )?;
        within(&[("alpha", self.alpha), ("clip", self.clip)], 1e-6..=1e6)
    }
}

pub(super) fn within(settings: &[(&str, f64)], range: std::ops::RangeInclusive<f64>) -> Result<()> {
    for (name, value) in settings {
        ensure!(
            range.contains(value),
            "`{name}` must be from {} to {}, not {value}",
            range.start(),
            range.end()
        );
    }
    Ok(())
}

/// `preset`, with the settings of a user's file in place of its own.
pub fn overlay<T: Serialize + DeserializeOwned>(preset: &T, changes: &toml::Table) -> Result<T> {
    let mut settings = serde_json::to_value(preset)?;
    let mut pending = Vec::from_iter(changes.iter().map(|(name, value)| (name.clone(), value)));
    // One at a time, so that an error can name its setting.
    while let Some((name, value)) = pending.pop() {
        let place = name.split('.').try_fold(&mut settings, |within, part| within.get_mut(part));
        let place = place.with_context(|| format!("there is no setting `{name}`"))?;
        match value.as_table().filter(|_| place.is_object()) {
            Some(table) => pending
                .extend(table.iter().map(|(inner, value)| (format!("{name}.{inner}"), value))),
            None => *place = serde_json::to_value(value)?,
        }
        T::deserialize(&settings).with_context(|| format!("the setting `{name}`"))?;
    }
    Ok(T::deserialize(settings)?)
}
