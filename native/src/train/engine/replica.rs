//! A model on one device, which works through its inputs a pass at a time.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use h2s_core::engine::Engine;
use h2s_core::engine::device::{Device, is_software};
use h2s_core::model::{Checkpoint, Network, Sequence, WINDOW_TOKENS, split_batch};
use rayon::prelude::*;

use super::cpu::CpuKernels;
use super::gpu::GpuKernels;
use super::learner::{Inputs, LossScale, Objective, Slope};
use super::pass::{Pass, Setting};
use super::recompute::{Layers, Sums, differentiate};
use super::text::{Rows, TextHead};
use super::{Kernels, NOT_FINITE, Taped};
use crate::train::{Arithmetic, Gradients, Parameters, Tuning};

/// Enough to fill a large GPU.
const GPU_PASS_TOKENS: usize = 8 * WINDOW_TOKENS;
/// The gradients that passes side by side may hold.
const MOST_PENDING_VALUES: usize = 1 << 27;
const STEPS_TO_GROW_SCALE: usize = 200;

/// [`Learner`](super::Learner)'s methods, for a `share` of the inputs.
pub(super) trait Replica: Send + Sync {
    fn outputs(
        &self,
        parameters: &Parameters,
        inputs: Inputs,
        share: Range<usize>,
    ) -> Result<Vec<Vec<f32>>>;
    fn gradients(
        &self,
        parameters: &Parameters,
        inputs: Inputs,
        share: Range<usize>,
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)>;
}

pub(super) fn load(
    base: &Checkpoint,
    parameters: &Parameters,
    tuning: &Tuning,
    device: &Device,
    most_tokens: usize,
) -> Result<Box<dyn Replica>> {
    let (is_mixed, most_tokens) =
        (tuning.arithmetic == Arithmetic::Mixed, most_tokens.max(WINDOW_TOKENS));
    Ok(match device {
        Device::Cpu => {
            // A decoder's products are large enough to share among the threads.
            let most = if base.is_decoder() { 1 } else { 8 * rayon::current_num_threads() };
            let side_by_side = (MOST_PENDING_VALUES / parameters.trained()).clamp(1, most);
            Box::new(On::load(
                CpuKernels { quantises: is_mixed },
                base,
                parameters,
                tuning,
                [most_tokens, WINDOW_TOKENS, side_by_side],
            )?)
        }
        Device::Gpu(gpu) => {
            base.tensors()
                .iter()
                .filter(|(name, _)| {
                    !name.starts_with("embed")
                        || !base.is_actor()
                        || parameters.slots.contains_key(*name)
                })
                .try_for_each(|(_, weights)| gpu.check_fits(weights.shape()))?;
            let tokens = if is_software(gpu.info()) { WINDOW_TOKENS } else { GPU_PASS_TOKENS };
            Box::new(On::load(
                GpuKernels::new(gpu, is_mixed)?,
                base,
                parameters,
                tuning,
                [most_tokens, tokens, 1],
            )?)
        }
    })
}

struct On<K: Kernels> {
    network: Network<Pass<K>>,
    /// An actor has none.
    text_head: Option<TextHead<K>>,
    /// Without the parameters' values.
    setting: Setting<K>,
    tuning: Tuning,
    pass_tokens: usize,
    side_by_side: usize,
}

/// What one pass reads.
enum Part<'a> {
    Windows(&'a [Sequence]),
    Group(&'a super::Group, Rows),
}

impl Part<'_> {
    fn tokens(&self) -> usize {
        match self {
            Self::Windows(windows) => windows.iter().map(|window| window.ids.len()).sum(),
            Self::Group(_, rows) => rows.ids.len(),
        }
    }
}

impl<K: Kernels> On<K> {
    fn load(
        kernels: K,
        base: &Checkpoint,
        parameters: &Parameters,
        tuning: &Tuning,
        [most_tokens, pass_tokens, side_by_side]: [usize; 3],
    ) -> Result<Self> {
        let text_head =
            (!base.is_actor()).then(|| TextHead::load(&kernels, base, parameters)).transpose()?;
        let scale = (tuning.alpha / tuning.rank as f64) as f32;
        let setting = Setting {
            kernels,
            slots: parameters.slots.clone(),
            values: [].into(),
            scale,
            dropout: (0.0, 0),
        };
        let network =
            Network::load(Pass::new(setting.clone(), false, Layers::Run), base, |_| most_tokens)?;
        Ok(Self { network, text_head, setting, tuning: tuning.clone(), pass_tokens, side_by_side })
    }

    fn upload(&self, parameters: &Parameters) -> Setting<K> {
        let each = parameters.slots.values().zip(&parameters.values);
        let values =
            each.map(|(slot, values)| self.setting.kernels.upload(slot.shape[1], values.clone()));
        Setting { values: values.collect(), ..self.setting.clone() }
    }

    fn text_head(&self) -> Result<&TextHead<K>> {
        self.text_head.as_ref().context("an actor writes no text")
    }

    fn layers(&self, engine: &Pass<K>, part: &Part) -> Vec<Taped<K>> {
        match part {
            Part::Windows(windows) => self.network.layers(engine, windows),
            Part::Group(_, rows) => {
                self.network.decode(engine, &rows.ids, &engine.layout(&rows.segments, rows.shared))
            }
        }
    }

    /// An actor's logits, or the rows from which a language model chooses.
    fn top(&self, engine: &Pass<K>, part: &Part, layers: &[Taped<K>]) -> Taped<K> {
        match part {
            Part::Windows(_) => {
                self.network.logits(engine, layers).expect("windows are for an actor")
            }
            Part::Group(_, rows) => engine.select_rows(&layers[0], &rows.choosing),
        }
    }

    /// Runs `work` on each pass and the index of its first input, and hands the results to `take`
    /// in order, so that sums do not depend on the threads.
    fn each_pass<T: Send>(
        &self,
        inputs: Inputs,
        share: Range<usize>,
        work: impl Fn(usize, &Part) -> Result<T> + Sync,
        mut take: impl FnMut(T),
    ) -> Result<()> {
        let mut end = share.start;
        let passes: Vec<_> = match inputs {
            Inputs::Groups(groups) => {
                share.map(|nth| (nth, Part::Group(&groups[nth], groups[nth].rows()))).collect()
            }
            Inputs::Windows(windows) => {
                Vec::from_iter(split_batch(&windows[share], self.pass_tokens).map(|pass| {
                    end += pass.len();
                    (end - pass.len(), Part::Windows(pass))
                }))
            }
        };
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

    /// One pass's gradients, whose inputs begin at the `first`.
    fn differentiate(
        &self,
        setting: &Setting<K>,
        lowest_layer: usize,
        (first, part): (usize, &Part),
        mut objective: impl FnMut(usize, usize, &[f32]) -> Slope,
    ) -> Result<Sums<K>> {
        let recomputes = self.tuning.recompute.applies(part.tokens() * self.network.activations());
        let slope = |top: Vec<f32>, sums: &mut Sums<K>| match part {
            Part::Windows(windows) => Ok((first..)
                .zip(by_input(windows, top)?)
                .flat_map(|(nth, logits)| objective(nth, 0, &logits).gradient)
                .collect()),
            Part::Group(group, _) => self.text_head()?.backward(
                setting,
                group,
                &top,
                |from, outputs| objective(first, from, outputs),
                sums,
            ),
        };
        differentiate(
            setting,
            recomputes.then_some(lowest_layer),
            |engine| self.layers(engine, part),
            |engine, layers| self.top(engine, part, layers),
            slope,
        )
    }
}

impl<K: Kernels> Replica for On<K> {
    fn outputs(
        &self,
        parameters: &Parameters,
        inputs: Inputs,
        share: Range<usize>,
    ) -> Result<Vec<Vec<f32>>> {
        let (setting, mut all) = (self.upload(parameters), Vec::new());
        let work = |_, part: &Part| {
            let engine = Pass::new(setting.clone(), false, Layers::Run);
            let top = setting
                .kernels
                .download(self.top(&engine, part, &self.layers(&engine, part)).into_primitive())?;
            match part {
                Part::Windows(windows) => by_input(windows, top),
                Part::Group(group, _) => {
                    Ok(vec![self.text_head()?.likelihoods(&setting, group, &top)?])
                }
            }
        };
        self.each_pass(inputs, share, work, |outputs| all.extend(outputs))?;
        Ok(all)
    }

    fn gradients(
        &self,
        parameters: &Parameters,
        inputs: Inputs,
        share: Range<usize>,
        objective: Objective,
        seed: u64,
        scale: &mut LossScale,
    ) -> Result<(f32, Gradients)> {
        let (setting, kernels) = (self.upload(parameters), &self.setting.kernels);
        loop {
            let factor = if kernels.needs_loss_scale() { scale.factor } else { 1.0 };
            let work = |first: usize, part: &Part| {
                let (mut loss, dropout) =
                    (0.0, (self.tuning.dropout as f32, seed.wrapping_add(first as u64)));
                let scaled = |nth, from, outputs: &[f32]| {
                    let mut slope = objective(nth, from, outputs);
                    loss += slope.loss;
                    slope.gradient.iter_mut().for_each(|value| *value *= factor);
                    slope
                };
                let sums = self.differentiate(
                    &Setting { dropout, ..setting.clone() },
                    parameters.lowest_layer,
                    (first, part),
                    scaled,
                )?;
                Ok((loss, sums))
            };
            let (mut total, mut sums) = (0.0, Sums::<K>::new(setting.values.len()));
            self.each_pass(inputs, share.clone(), work, |(loss, part): (f32, Sums<K>)| {
                total += loss;
                part.0
                    .into_iter()
                    .enumerate()
                    .for_each(|(index, gradient)| sums.add(index, gradient));
            })?;
            if kernels.has_overflowed()? {
                ensure!(
                    factor > 1.0,
                    "the model's values are too large for f16; set `arithmetic = \"f32\"`"
                );
                *scale = LossScale { factor: factor / 2.0, steady: 0 };
                continue;
            }
            scale.steady += usize::from(kernels.needs_loss_scale());
            if scale.steady == STEPS_TO_GROW_SCALE {
                *scale = LossScale { factor: (2.0 * factor).min(1e9), steady: 0 };
            }
            let unscaled = |sum: Option<_>| {
                let values = sum.map(|sum| kernels.download(sum)).transpose()?.unwrap_or_default();
                Ok(values.into_iter().map(|value| value / factor).collect())
            };
            return Ok((total, sums.0.into_iter().map(unscaled).collect::<Result<_>>()?));
        }
    }
}

fn by_input(inputs: &[Sequence], logits: Vec<f32>) -> Result<Vec<Vec<f32>>> {
    ensure!(logits.iter().all(|logit| logit.is_finite()), NOT_FINITE);
    let mut logits = logits.into_iter();
    Ok(inputs.iter().map(|input| logits.by_ref().take(input.ids.len()).collect()).collect())
}
