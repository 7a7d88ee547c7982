//! An actor on a device: its logits and its gradients for any values of the parameters.

use anyhow::{Context, Result, ensure};
use h2s_core::engine::device::{Device, is_software};
use h2s_core::model::{Checkpoint, Network, Sequence, WINDOW_TOKENS, split_batch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Kernels;
use super::cpu::CpuKernels;
use super::gpu::GpuKernels;
use super::pass::{Pass, Setting};
use super::recompute::{Layers, Sums, differentiate};
use crate::train::{Arithmetic, Gradients, Parameters, Recompute, Tuning};

/// Enough to fill a large GPU.
const GPU_PASS_TOKENS: usize = 8 * WINDOW_TOKENS;
/// Above this many activations a pass, layers are recomputed.
const MOST_KEPT_VALUES: usize = 1 << 28;
/// The gradients that passes side by side may hold.
const MOST_PENDING_VALUES: usize = 1 << 27;

/// A loss, and its gradient with respect to each logit.
#[derive(Clone, Debug)]
pub struct Slope {
    /// The loss.
    pub loss: f32,
    /// One value a token.
    pub gradient: Vec<f32>,
}

/// The [`Slope`] of the `nth` input, given its logits.
pub type Objective<'a> = &'a (dyn Fn(usize, &[f32]) -> Slope + Sync);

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

impl LossScale {
    const STEPS_TO_GROW: usize = 200;
}

/// An actor that can be trained.
pub struct Learner(Box<dyn Replica>);

trait Replica: Send + Sync {
    fn logits(&self, parameters: &Parameters, inputs: &[Sequence]) -> Result<Vec<Vec<f32>>>;
    fn gradients(
        &self,
        parameters: &Parameters,
        inputs: &[Sequence],
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)>;
}

impl Learner {
    /// Loads `base`, which came with `parameters` from [`Parameters::new`].
    pub fn new(
        base: &Checkpoint,
        parameters: &Parameters,
        tuning: &Tuning,
        device: &Device,
    ) -> Result<Self> {
        let is_mixed = tuning.arithmetic == Arithmetic::Mixed;
        Ok(Self(match device {
            Device::Cpu => {
                let side_by_side = (MOST_PENDING_VALUES / parameters.trained())
                    .clamp(1, 8 * rayon::current_num_threads());
                let kernels = CpuKernels { quantises: is_mixed };
                Box::new(On::load(
                    kernels,
                    base,
                    parameters,
                    tuning,
                    [WINDOW_TOKENS, side_by_side],
                )?)
            }
            Device::Gpu(gpu) => {
                parameters.slots.values().try_for_each(|slot| gpu.check_fits(slot.shape))?;
                let tokens = if is_software(gpu.info()) { WINDOW_TOKENS } else { GPU_PASS_TOKENS };
                Box::new(On::load(
                    GpuKernels::new(gpu, is_mixed)?,
                    base,
                    parameters,
                    tuning,
                    [tokens, 1],
                )?)
            }
        }))
    }

    /// Fails unless a short input gives the gradient that it does on the CPU. A driver's fault
    /// would otherwise show only as a run that does not learn.
    pub fn check_against_cpu(
        &self,
        base: &Checkpoint,
        parameters: &Parameters,
        tuning: &Tuning,
    ) -> Result<()> {
        const LEAST_COSINE: f64 = 0.95;
        let input = [Sequence { ids: (0..40).map(|at| at * at % 5).collect(), second_segment: 8 }];
        let objective = |_, logits: &[f32]| Slope {
            loss: 0.0,
            gradient: (0..logits.len()).map(|at| (at as f32).sin() / 40.0).collect(),
        };
        let of = |learner: &Self| {
            learner.gradients(parameters, &input, &objective, 0, &mut LossScale::default())
        };
        let cpu = Self::new(
            base,
            parameters,
            &Tuning { arithmetic: Arithmetic::F32, ..tuning.clone() },
            &Device::Cpu,
        )?;
        let ((_, ours), (_, expected)) = (of(self)?, of(&cpu)?);
        let dot = |a: &Gradients, b: &Gradients| {
            a.iter().flatten().zip(b.iter().flatten()).map(|(a, b)| f64::from(a * b)).sum::<f64>()
        };
        ensure!(
            dot(&ours, &expected)
                >= LEAST_COSINE * (dot(&ours, &ours) * dot(&expected, &expected)).sqrt(),
            "the GPU's gradients differ from the CPU's; set `arithmetic = \"f32\"`, or use --device cpu"
        );
        Ok(())
    }

    /// For each input, a logit a token.
    pub fn logits(&self, parameters: &Parameters, inputs: &[Sequence]) -> Result<Vec<Vec<f32>>> {
        self.0.logits(parameters, inputs)
    }

    /// The sum of the inputs' losses, and its gradient. `seed` fixes the dropout.
    pub fn gradients(
        &self,
        parameters: &Parameters,
        inputs: &[Sequence],
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)> {
        self.0.gradients(parameters, inputs, objective, seed, scale)
    }
}

struct On<K: Kernels> {
    network: Network<Pass<K>>,
    /// Without the parameters' values.
    setting: Setting<K>,
    tuning: Tuning,
    pass_tokens: usize,
    side_by_side: usize,
}

impl<K: Kernels> On<K> {
    fn load(
        kernels: K,
        base: &Checkpoint,
        parameters: &Parameters,
        tuning: &Tuning,
        [pass_tokens, side_by_side]: [usize; 2],
    ) -> Result<Self> {
        ensure!(base.is_actor(), "the model has no HiLight head");
        let scale = (tuning.alpha / tuning.rank as f64) as f32;
        let setting = Setting {
            kernels,
            slots: parameters.slots.clone(),
            values: [].into(),
            scale,
            dropout: (0.0, 0),
        };
        let network =
            Network::load(Pass::new(setting.clone(), false, Layers::Run), base, |_| usize::MAX)?;
        Ok(Self { network, setting, tuning: tuning.clone(), pass_tokens, side_by_side })
    }

    fn upload(&self, parameters: &Parameters) -> Setting<K> {
        let each = parameters.slots.values().zip(&parameters.values);
        let values =
            each.map(|(slot, values)| self.setting.kernels.upload(slot.shape[1], values.clone()));
        Setting { values: values.collect(), ..self.setting.clone() }
    }

    /// Runs `work` on each pass's inputs and the index of its first, and hands the results to
    /// `take` in order, so that sums do not depend on the threads.
    fn each_pass<T: Send>(
        &self,
        inputs: &[Sequence],
        work: impl Fn(usize, &[Sequence]) -> Result<T> + Sync,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let mut end = 0;
        let passes = Vec::from_iter(split_batch(inputs, self.pass_tokens).map(|pass| {
            end += pass.len();
            (end - pass.len(), pass)
        }));
        for passes in passes.chunks(self.side_by_side) {
            let results: Result<Vec<T>> = match passes {
                // burn orders a GPU's work by the thread that gave it.
                [(first, pass)] => work(*first, pass).map(|result| vec![result]),
                _ => passes
                    .par_iter()
                    .with_max_len(1)
                    .map(|(first, pass)| work(*first, pass))
                    .collect(),
            };
            results?.into_iter().for_each(&mut take);
        }
        Ok(())
    }

    fn scaled_gradients(
        &self,
        setting: &Setting<K>,
        lowest_layer: usize,
        inputs: &[Sequence],
        objective: Objective,
        seed: u64,
        factor: f32,
    ) -> Result<(f32, Sums<K>)> {
        let work = |first: usize, pass: &[Sequence]| {
            let tokens: usize = pass.iter().map(|input| input.ids.len()).sum();
            let recomputes = match self.tuning.recompute {
                Recompute::Auto => tokens * self.network.activations() > MOST_KEPT_VALUES,
                choice => choice == Recompute::Always,
            };
            let mut loss = 0.0;
            let slope = |logits| {
                let slopes = (first..)
                    .zip(by_input(pass, logits)?)
                    .map(|(nth, logits)| objective(nth, &logits));
                Ok(slopes
                    .inspect(|slope| loss += slope.loss)
                    .flat_map(|slope| slope.gradient)
                    .map(|value| value * factor)
                    .collect())
            };
            let sums = differentiate(
                &Setting {
                    dropout: (self.tuning.dropout as f32, seed.wrapping_add(first as u64)),
                    ..setting.clone()
                },
                recomputes.then_some(lowest_layer),
                |engine| self.network.layers(engine, pass),
                |engine, layers| self.network.logits(engine, layers).expect("checked on loading"),
                slope,
            )?;
            Ok((loss, sums))
        };
        let (mut total, mut sums) = (0.0, Sums::new(setting.values.len()));
        self.each_pass(inputs, work, |(loss, part): (f32, Sums<K>)| {
            total += loss;
            part.0.into_iter().enumerate().for_each(|(index, gradient)| sums.add(index, gradient));
        })?;
        Ok((total, sums))
    }
}

impl<K: Kernels> Replica for On<K> {
    fn logits(&self, parameters: &Parameters, inputs: &[Sequence]) -> Result<Vec<Vec<f32>>> {
        let (setting, mut all) = (self.upload(parameters), Vec::new());
        let work = |_, pass: &[Sequence]| {
            let engine = Pass::new(setting.clone(), false, Layers::Run);
            let logits = self
                .network
                .logits(&engine, &self.network.layers(&engine, pass))
                .context("no head")?;
            by_input(pass, setting.kernels.download(logits.into_primitive())?)
        };
        self.each_pass(inputs, work, |logits| all.extend(logits))?;
        Ok(all)
    }

    fn gradients(
        &self,
        parameters: &Parameters,
        inputs: &[Sequence],
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)> {
        let (setting, kernels) = (self.upload(parameters), &self.setting.kernels);
        loop {
            let factor = if kernels.needs_loss_scale() { scale.factor } else { 1.0 };
            let (loss, sums) = self.scaled_gradients(
                &setting,
                parameters.lowest_layer,
                inputs,
                objective,
                seed,
                factor,
            )?;
            if kernels.has_overflowed()? {
                ensure!(
                    factor > 1.0,
                    "the model's values are too large for f16; set `arithmetic = \"f32\"`"
                );
                *scale = LossScale { factor: factor / 2.0, steady: 0 };
                continue;
            }
            scale.steady += usize::from(kernels.needs_loss_scale());
            if scale.steady == LossScale::STEPS_TO_GROW {
                *scale = LossScale { factor: (2.0 * factor).min(1e9), steady: 0 };
            }
            let unscaled = |sum: Option<_>| {
                let values = sum.map(|sum| kernels.download(sum)).transpose()?.unwrap_or_default();
                Ok(values.into_iter().map(|value| value / factor).collect())
            };
            return Ok((loss, sums.0.into_iter().map(unscaled).collect::<Result<_>>()?));
        }
    }
}

fn by_input(inputs: &[Sequence], logits: Vec<f32>) -> Result<Vec<Vec<f32>>> {
    ensure!(
        logits.iter().all(|logit| logit.is_finite()),
        "the actor's scores are no longer numbers; start again with a lower `rate`"
    );
    let mut logits = logits.into_iter();
    Ok(inputs.iter().map(|input| logits.by_ref().take(input.ids.len()).collect()).collect())
}
