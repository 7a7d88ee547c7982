//! What a stage will take, worked out before it starts.

use std::time::Duration;

use anyhow::{Result, bail};
use h2s_core::engine::Bits;
use h2s_core::engine::device::{Device, is_software};
use h2s_core::model::DecoderConfig;
use indicatif::{DecimalBytes, HumanDuration};

use super::Stage;
use super::sft::PACKED_TOKENS;
use super::writer::Writer;
use crate::models::memory;
use crate::train::{Arithmetic, Recompute, Trained, Tuning};

/// Chunks of logits, an adapter and its optimiser, and the program itself.
const OTHER_BYTES: u64 = 500_000_000;
/// A trained value, its moments, its gradients and a checkpoint's copy; and its part on a GPU.
const TRAINED_BYTES: [u64; 2] = [32, 12];

/// What a stage's cost depends on.
#[derive(Clone)]
pub(super) struct Load {
    tuning: Tuning,
    /// Of the longest prompt with its target, or with one sample.
    longest: usize,
    mean: usize,
    /// How many samples a prompt gets, and their most tokens.
    samples: [usize; 2],
    steps: usize,
    gpu_bytes: u64,
}

impl Load {
    /// `lengths` are those of the records that the stage takes.
    pub fn new<T>(stage: &Stage<T>, samples: usize, lengths: &[usize]) -> Self {
        Self {
            tuning: stage.tuning.clone(),
            longest: lengths.iter().copied().max().unwrap_or(0),
            mean: lengths.iter().sum::<usize>() / lengths.len().max(1),
            samples: [samples, stage.max_tokens],
            steps: stage.steps(lengths.len()),
            gpu_bytes: (stage.gpu_gigabytes * 1e9) as u64,
        }
    }

    /// The most tokens in a pass.
    fn rows(&self) -> usize {
        match self.samples {
            [0, _] => self.longest.max(PACKED_TOKENS),
            [samples, tokens] => self.longest + (samples - 1) * tokens,
        }
    }

    fn recomputes(&self, config: &DecoderConfig, rows: usize) -> bool {
        self.tuning.recompute.applies(rows * config.activations()[0] * config.layers())
    }

    /// In main memory, and on each GPU.
    fn bytes(&self, config: &DecoderConfig, is_gpu: bool) -> [u64; 2] {
        let ([in_layer, between], rows) = (config.activations(), self.rows());
        let kept = |rows: usize| {
            4 * rows
                * if self.recomputes(config, rows) {
                    3 * in_layer + between
                } else {
                    in_layer * (config.layers() + 2)
                }
        };
        // A shorter pass that is not recomputed may take more than the longest.
        let activations =
            (1..=16).map(|sixteenths| kept(rows * sixteenths / 16)).max().unwrap_or(0) as u64;
        let (exact, rounded) = (
            config.weight_bytes(None),
            config
                .weight_bytes((self.tuning.arithmetic == Arithmetic::Mixed).then_some(Bits::Eight)),
        );
        let cache = if self.samples[0] > 0 { 4 * rows as u64 * config.cached_values() } else { 0 };
        let [trained, trained_on_gpu] = TRAINED_BYTES
            .map(|bytes| bytes * exact / 4 * u64::from(self.tuning.weights == Trained::All));
        // The sampler is held twice while it reloads, and the CPU holds each frozen map's transpose.
        let working = OTHER_BYTES + activations + cache + 2 * rounded;
        if is_gpu {
            [OTHER_BYTES + trained + 2 * exact, working + exact + trained_on_gpu]
        } else {
            [working + 2 * rounded + trained, 0]
        }
    }

    /// Why it does not fit, if it does not.
    fn obstacle(&self, config: &DecoderConfig, device: &Device, available: u64) -> Option<String> {
        let [main, on_gpu] = self.bytes(config, matches!(device, Device::Gpu(_)));
        let short = |needed: u64, has: u64, of: &str| {
            (needed > has).then(|| {
                format!("it needs {} of {of}, and has {}", DecimalBytes(needed), DecimalBytes(has))
            })
        };
        let Device::Gpu(gpu) = device else { return short(main, available, "memory") };
        let (rows, most) = (self.rows(), gpu.most_rows(config.widest()));
        let of_rows = (rows > most)
            .then(|| format!("a pass has {rows} tokens, and this GPU's buffers hold {most}"));
        of_rows.or(short(on_gpu, self.gpu_bytes, "GPU memory (see `gpu_gigabytes`)")).or(short(
            main + on_gpu * u64::from(is_software(gpu.info())),
            available,
            "memory",
        ))
    }

    /// Fails if the stage cannot fit, naming the settings with which it would.
    pub fn check(&self, config: &DecoderConfig, device: &Device) -> Result<()> {
        let available = memory::available();
        let fits = |load: &Self| load.obstacle(config, device, available).is_none();
        let Some(obstacle) = self.obstacle(config, device, available) else { return Ok(()) };
        let (mut lighter, mut changes) = (self.clone(), Vec::new());
        if !fits(&lighter)
            && std::mem::replace(&mut lighter.tuning.recompute, Recompute::Always)
                != Recompute::Always
        {
            changes.push("`recompute = \"always\"`".into());
        }
        if !fits(&lighter)
            && std::mem::replace(&mut lighter.tuning.weights, Trained::Lora) != Trained::Lora
        {
            changes.push("`weights = \"lora\"`".into());
        }
        while !fits(&lighter) && lighter.longest > 1 << 10 {
            lighter.longest = 1 << (lighter.longest - 1).ilog2();
        }
        changes.extend(
            (lighter.longest < self.longest).then(|| format!("`length = {}`", lighter.longest)),
        );
        if fits(&lighter) {
            bail!("{obstacle}; it would fit with {}", changes.join(" and "));
        }
        bail!("{obstacle}; it needs a smaller model, or a smaller `group` and `max_tokens`")
    }

    /// The estimates, as a sentence.
    pub fn describe(&self, writer: &mut Writer, devices: &[Device]) -> Result<String> {
        let ([samples, most], Tuning { batch, held_out, validate_every, weights, .. }) =
            (self.samples, &self.tuning);
        let ([per_work, per_token], config) =
            (writer.gauge(samples.max(1))?, writer.model.config());
        // Samples are taken to be half as long as they may be.
        let (prompt, written) =
            if samples == 0 { (self.mean, 0) } else { (self.mean.saturating_sub(most), most / 2) };
        let rows = prompt + samples * written;
        let passes =
            2.5 + f64::from(*weights == Trained::All) + f64::from(self.recomputes(config, rows));
        let reading = per_work * config.prefill_work(prompt) + per_token * written as f64;
        let learning =
            passes * per_work * config.prefill_work(rows) / devices.len().min(*batch) as f64;
        let validated = held_out * (1 + self.steps.div_ceil(*validate_every));
        let seconds = (self.steps * batch) as f64 * (learning + reading * f64::from(samples > 0))
            + validated as f64 * reading;
        let [main, on_gpu] =
            self.bytes(config, matches!(devices[0], Device::Gpu(_))).map(DecimalBytes);
        let gpu = if on_gpu.0 > 0 { format!(" and {on_gpu} on the GPU") } else { String::new() };
        let time = HumanDuration(Duration::try_from_secs_f64(seconds).unwrap_or_default());
        Ok(format!(
            "{} steps on {} take about {time}, with up to {main} of memory{gpu}.",
            self.steps, devices[0]
        ))
    }
}
