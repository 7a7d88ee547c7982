//! A decoder on this machine.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use h2s_core::engine::device::{Device, is_software};
use h2s_core::generate::{Event, Guide, LanguageModel, Message, Sampling};
use h2s_core::model::Checkpoint;
use pollster::block_on;

use super::Completion;
use crate::models::{Decoder, Models, Precision, memory};

/// Below this many weights, a model that was not tuned for the protocol picks poor evidence.
const SMALL_MODEL_WEIGHTS: u64 = 4_000_000_000;
/// The multiply-adds of prompt that take a thread, and a GPU, about half a minute.
const THREAD_WORK: f64 = 6e12;
const GPU_WORK: f64 = 3e14;

/// A loaded decoder.
pub struct Local {
    model: Mutex<LanguageModel>,
    /// Its files are mapped, so keeping it costs nothing.
    checkpoint: Checkpoint,
    precision: Precision,
    pub(super) device: Device,
    /// The memory that a cached token takes, and how much was left for that after loading.
    token_bytes: u64,
    cache_bytes: u64,
    /// Whether it is small, and has no adapter.
    pub wants_help: bool,
}

impl Local {
    pub(crate) fn load(name: &str, models: &Models, device: &Device) -> Result<Self> {
        let Decoder { checkpoint, chat, is_tuned } = models.decoder(name)?;
        let model = LanguageModel::load(&checkpoint, &chat, device)?;
        let is_compact = models.precision != Precision::F32 && matches!(device, Device::Cpu);
        Ok(Self {
            device: device.clone(),
            token_bytes: model.config().cached_values() * if is_compact { 2 } else { 4 },
            cache_bytes: memory::available(),
            wants_help: !is_tuned && model.config().layer_weights() < SMALL_MODEL_WEIGHTS,
            model: Mutex::new(model),
            checkpoint,
            precision: models.precision,
        })
    }

    /// The model itself.
    pub fn model(&self) -> MutexGuard<'_, LanguageModel> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The longest prompt that this device reads in about half a minute, by a fixed estimate, so
    /// that the same question always gets the same blocks.
    pub fn quick_tokens(&self) -> usize {
        let work = match &self.device {
            Device::Gpu(gpu) if !is_software(gpu.info()) => GPU_WORK,
            _ => THREAD_WORK * rayon::current_num_threads() as f64,
        };
        let model = self.model();
        (1..)
            .map(|steps| steps * 1024)
            .take_while(|&tokens| model.config().prefill_work(tokens) <= work)
            .last()
            .unwrap_or(1024)
    }

    pub(super) fn identity(&self) -> String {
        format!("{} in {:?}", self.checkpoint.fingerprint(), self.precision).to_lowercase()
    }

    fn ensure_room(&self, tokens: usize) -> Result<()> {
        memory::ensure(
            (tokens as u64).saturating_mul(self.token_bytes),
            self.cache_bytes,
            &format!("the cache of {tokens} tokens"),
            "lower --context",
        )
    }

    /// The log-probability that the reply begins with `answer`, and the tokens read.
    pub fn likelihood(&self, messages: &[Message], answer: &str) -> Result<(f64, usize)> {
        let mut model = self.model();
        let (prompt, answer) = (model.prompt(messages)?, model.vocabulary().encode(answer)?);
        self.ensure_room(prompt.len() + answer.len())?;
        Ok((block_on(model.likelihood(&prompt, &answer))?.into(), prompt.len() + answer.len()))
    }

    /// Writes one continuation for each guide.
    pub fn generate(
        &self,
        messages: &[Message],
        guides: &mut [impl Guide],
        sampling: &Sampling,
        report: &mut dyn FnMut(Event),
    ) -> Result<Vec<Completion>> {
        let mut model = self.model();
        let prompt = model.prompt(messages)?;
        self.ensure_room(
            prompt.len().saturating_add(guides.len().saturating_mul(sampling.most_tokens)),
        )?;
        let outputs = block_on(model.generate(&prompt, guides, sampling, report))?.into_iter();
        Ok(outputs
            .map(|output| Completion {
                prompt_tokens: prompt.len(),
                output_tokens: output.tokens.len(),
                is_cut: output.is_cut,
                text: output.text,
            })
            .collect())
    }
}
