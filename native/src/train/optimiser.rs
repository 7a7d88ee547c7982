//! AdamW, with clipping and a schedule.

use anyhow::{Result, ensure};
use h2s_core::model::HEAD;
use rayon::prelude::*;

use super::{Gradients, Parameters, Schedule, Tuning};

const BETAS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;

pub(super) struct Optimiser {
    /// For each parameter, the running means of its gradient and of its square.
    pub moments: [Vec<Vec<f32>>; 2],
    /// Steps that had a gradient.
    pub updates: usize,
}

/// The share of the peak rate at a step, counted from 0.
pub(super) fn rate_share(tuning: &Tuning, step: usize) -> f64 {
    let (step, steps) = (step as f64, tuning.steps as f64);
    let warmup = (tuning.warmup * steps).floor();
    let done = (step - warmup) / (steps - warmup);
    match tuning.schedule {
        _ if step < warmup => (step + 1.0) / (warmup + 1.0),
        Schedule::Constant => 1.0,
        Schedule::Linear => 1.0 - done,
        Schedule::Cosine => 0.5 + 0.5 * (std::f64::consts::PI * done).cos(),
    }
}

impl Optimiser {
    pub fn new(parameters: &Parameters) -> Self {
        let zeros = || parameters.values.iter().map(|values| vec![0.0; values.len()]).collect();
        Self { moments: [zeros(), zeros()], updates: 0 }
    }

    /// Returns the gradient's norm before clipping. If that is not finite, nothing changes.
    pub fn step(
        &mut self,
        parameters: &mut Parameters,
        gradients: &Gradients,
        tuning: &Tuning,
        step: usize,
    ) -> Result<f64> {
        let norm =
            gradients.iter().flatten().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        ensure!(norm.is_finite(), "the gradient is not a number; start again with a lower `rate`");
        self.updates += 1;
        let clipped = (tuning.clip / norm).min(1.0) as f32;
        let [first, second] = BETAS.map(|beta| 1.0 - beta.powf(self.updates as f32));
        let [means, squares] = &mut self.moments;
        for (name, slot) in parameters.slots.iter() {
            let peak = if name.starts_with(HEAD) { tuning.head_rate } else { tuning.rate };
            let rate = (peak * rate_share(tuning, step)) as f32;
            // Gains and biases do not decay.
            let kept = if slot.shape[0] > 1 { 1.0 - rate * tuning.decay as f32 } else { 1.0 };
            let at = slot.index;
            let each =
                (&mut parameters.values[at], &mut means[at], &mut squares[at], &gradients[at]);
            each.into_par_iter().with_min_len(1 << 16).for_each(
                |(value, mean, square, gradient)| {
                    let gradient = gradient * clipped;
                    *mean += (1.0 - BETAS[0]) * (gradient - *mean);
                    *square += (1.0 - BETAS[1]) * (gradient * gradient - *square);
                    *value = *value * kept
                        - rate * *mean / first / ((*square / second).sqrt() + EPSILON);
                },
            );
        }
        Ok(norm)
    }
}
