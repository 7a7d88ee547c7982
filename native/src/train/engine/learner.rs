//! A model on one or more devices: its outputs and its gradients for any values of the parameters.

use std::ops::Range;

use anyhow::{Result, ensure};
use h2s_core::engine::device::Device;
use h2s_core::generate::Choice;
use h2s_core::model::{Checkpoint, Sequence};
use serde::{Deserialize, Serialize};

use super::replica::{self, Replica};
use super::text::Group;
use crate::train::{Arithmetic, Gradients, Parameters, Tuning};
use crate::workers;

/// A loss, and its gradient with respect to each output.
#[derive(Clone, Debug)]
pub struct Slope {
    /// The loss.
    pub loss: f32,
    /// One value an output.
    pub gradient: Vec<f32>,
}

/// What a model is run on.
#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    /// An actor's. Each token's logit is an output.
    Windows(&'a [Sequence]),
    /// A language model's. Each choice's log-probability is an output.
    Groups(&'a [Group]),
}

/// The [`Slope`] of the `nth` input's outputs from a `first` one on. A window's come all at once.
pub type Objective<'a> = &'a (dyn Fn(usize, usize, &[f32]) -> Slope + Sync);

/// Multiplies the loss so that its gradients survive f16. It halves when they overflow, and
/// doubles after a long time without that.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LossScale {
    /// The factor.
    pub factor: f32,
    /// Steps since it last changed.
    pub steady: usize,
}

impl Default for LossScale {
    fn default() -> Self {
        Self { factor: 4096.0, steady: 0 }
    }
}

/// A model that can be trained. Each device has a copy, and takes a share of the inputs.
pub struct Learner(Vec<Box<dyn Replica>>);

impl Learner {
    /// Loads `base`, which came with `parameters` from [`Parameters::new`], for sequences of up to
    /// `most_tokens`. A GPU must give the CPU's gradient for a short one: a driver's fault would
    /// otherwise show only as a run that does not learn.
    pub fn new(
        base: &Checkpoint,
        parameters: &Parameters,
        tuning: &Tuning,
        devices: &[Device],
        most_tokens: usize,
    ) -> Result<Self> {
        const LEAST_COSINE: f64 = 0.95;
        let (mut replicas, mut expected) = (Vec::new(), None);
        for device in devices {
            let replica = replica::load(base, parameters, tuning, device, most_tokens)?;
            if matches!(device, Device::Gpu(_)) {
                let exact = Tuning { arithmetic: Arithmetic::F32, ..tuning.clone() };
                let on_cpu = || {
                    probe(
                        &*replica::load(base, parameters, &exact, &Device::Cpu, 0)?,
                        base,
                        parameters,
                    )
                };
                let known = expected.take().map_or_else(on_cpu, Ok)?;
                let (ours, expected): (_, &Vec<f32>) =
                    (probe(&*replica, base, parameters)?, expected.insert(known));
                let dot = |a: &[f32], b: &[f32]| {
                    a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>()
                };
                ensure!(
                    dot(&ours, expected)
                        >= LEAST_COSINE * (dot(&ours, &ours) * dot(expected, expected)).sqrt(),
                    "the gradients on {device} differ from the CPU's; set `arithmetic = \"f32\"`, or use --device cpu"
                );
            }
            replicas.push(replica);
        }
        Ok(Self(replicas))
    }

    /// Each input's outputs.
    pub fn outputs(&self, parameters: &Parameters, inputs: Inputs) -> Result<Vec<Vec<f32>>> {
        Ok(self
            .share(inputs, |replica, share| replica.outputs(parameters, inputs, share))?
            .concat())
    }

    /// The sum of the inputs' losses, and its gradient. `seed` fixes the dropout.
    pub fn gradients(
        &self,
        parameters: &Parameters,
        inputs: Inputs,
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)> {
        let parts = self.share(inputs, |replica, share| {
            let mut scale = *scale;
            Ok((replica.gradients(parameters, inputs, share, objective, seed, &mut scale)?, scale))
        })?;
        let (mut total, mut sums) = (0.0, vec![Vec::new(); parameters.values.len()]);
        *scale = parts
            .iter()
            .map(|(_, scale)| *scale)
            .min_by(|a, b| a.factor.total_cmp(&b.factor))
            .unwrap_or(*scale);
        for ((loss, gradients), _) in parts {
            total += loss;
            for (sum, gradient) in sums.iter_mut().zip(gradients) {
                if sum.is_empty() {
                    *sum = gradient;
                } else {
                    sum.iter_mut().zip(gradient).for_each(|(sum, value)| *sum += value);
                }
            }
        }
        Ok((total, sums))
    }

    fn share<T: Send>(
        &self,
        inputs: Inputs,
        work: impl Fn(&dyn Replica, Range<usize>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let count = match inputs {
            Inputs::Windows(windows) => windows.len(),
            Inputs::Groups(groups) => groups.len(),
        };
        let end = |nth: usize| (nth * count).div_ceil(self.0.len());
        let shares = Vec::from_iter(
            self.0
                .iter()
                .enumerate()
                .map(|(nth, replica)| (replica, end(nth)..end(nth + 1)))
                .filter(|(_, share)| !share.is_empty()),
        );
        workers::map(&shares, shares.len(), |(), (replica, share)| work(&***replica, share.clone()))
    }
}

/// The gradient for a fixed short input.
fn probe(replica: &dyn Replica, base: &Checkpoint, parameters: &Parameters) -> Result<Vec<f32>> {
    let ids = Vec::from_iter((0..40).map(|at| at * at % 5));
    let groups = [Group {
        prompt: ids[..8].into(),
        texts: vec![(ids.clone(), Choice::each_of(&ids, 0))],
        temperature: 1.0,
    }];
    let windows = [Sequence { ids, second_segment: 8 }];
    let inputs = if base.is_actor() { Inputs::Windows(&windows) } else { Inputs::Groups(&groups) };
    let objective = |_, first, outputs: &[f32]| Slope {
        loss: 0.0,
        gradient: (first..first + outputs.len()).map(|at| (at as f32).sin() / 40.0).collect(),
    };
    Ok(replica
        .gradients(parameters, inputs, 0..1, &objective, 0, &mut LossScale::default())?
        .1
        .concat())
}
