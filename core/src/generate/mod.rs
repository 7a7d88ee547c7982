//! Writing with a decoder.
//!
//! The cache keeps the last prompt. The next reads only what differs from it, and all the samples
//! of one prompt attend to the same copy.

mod chat;
mod sample;
mod vocabulary;

pub use chat::{ChatFiles, Message};
pub use sample::{Choice, Guide, Output, Step, Unguided};
pub use vocabulary::{TokenSet, Vocabulary};

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::chat::Chat;
use self::sample::Sample;
use crate::engine::cpu::Cpu;
use crate::engine::device::{Device, is_software};
use crate::engine::gpu::Gpu;
use crate::engine::{Draw, Segment};
use crate::model::{Checkpoint, DecoderConfig, Session, Wanted};
use crate::{Error, Result};

/// Tokens read in one pass. Only their activations are held, so memory is linear in the prompt.
const CHUNK_TOKENS: usize = 384;
const GPU_CHUNK_TOKENS: usize = 1024;
/// Tokens whose logits are held at once.
const SCORED_TOKENS: usize = 64;

/// How continuations are drawn.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// The most tokens that the model reads or chooses. A guide may finish its text beyond them.
    pub most_tokens: usize,
    /// At 0, the likeliest token is always taken.
    pub temperature: f32,
    /// With a sample's index, it fixes that sample's random numbers.
    pub seed: u64,
    /// Two tags. Once both are written, what lies between them is masked from attention.
    pub hidden: Option<[String; 2]>,
}

impl Sampling {
    /// The likeliest continuation, up to `most_tokens`.
    pub fn greedy(most_tokens: usize) -> Self {
        Self { most_tokens, temperature: 0.0, seed: 0, hidden: None }
    }
}

/// A report on a generation under way.
pub enum Event<'a> {
    /// This share of the prompt's new tokens has been read.
    Read(f32),
    /// A sample's index, and all its text so far.
    Wrote(usize, &'a str),
}

enum AnySession {
    Cpu(Session<Cpu>),
    Gpu(Session<Gpu>),
}

impl AnySession {
    /// With the most tokens that it is to read at once.
    fn load(
        checkpoint: &Checkpoint,
        config: &DecoderConfig,
        device: &Device,
    ) -> Result<(Self, usize)> {
        Ok(match device {
            Device::Cpu => (Self::Cpu(Session::load(Cpu, checkpoint, config)?), CHUNK_TOKENS),
            Device::Gpu(gpu) => {
                let chunk = if is_software(gpu.info()) { CHUNK_TOKENS } else { GPU_CHUNK_TOKENS };
                (
                    Self::Gpu(Session::load(gpu.clone(), checkpoint, config)?),
                    chunk.min(gpu.most_rows(config.dimensions.widest())),
                )
            }
        })
    }
}

/// A loaded Llama or Qwen.
pub struct LanguageModel {
    session: Box<AnySession>,
    config: DecoderConfig,
    chat: Chat,
    vocabulary: Vocabulary,
    chunk: usize,
    /// The tokens in the cache's first slots.
    cached: Vec<u32>,
    is_cancelled: Arc<AtomicBool>,
}

impl LanguageModel {
    /// Prepares a decoder for `device`.
    pub fn load(checkpoint: &Checkpoint, chat: &ChatFiles, device: &Device) -> Result<Self> {
        let config = checkpoint.decoder_config()?;
        let tokenizer = checkpoint.open_tokenizer(config.dimensions.vocab_size)?;
        let chat = Chat::new(chat, &tokenizer)?;
        let vocabulary =
            Vocabulary::new(tokenizer, config.dimensions.vocab_size, chat.stops.clone());
        let (session, chunk) = AnySession::load(checkpoint, &config, device)?;
        Ok(Self {
            session: Box::new(session),
            config,
            chat,
            vocabulary,
            chunk,
            cached: Vec::new(),
            is_cancelled: Arc::default(),
        })
    }

    /// Takes the weights of another checkpoint of the same model.
    pub fn reload(&mut self, checkpoint: &Checkpoint, device: &Device) -> Result<()> {
        (*self.session, self.chunk) = AnySession::load(checkpoint, &self.config, device)?;
        self.cached.clear();
        Ok(())
    }

    /// From now on, work stops with [`Error::Cancelled`] whenever `flag` is set.
    pub fn cancel_on(&mut self, flag: Arc<AtomicBool>) {
        self.is_cancelled = flag;
    }

    /// The token that ends its turn.
    pub fn end_token(&self) -> Result<u32> {
        self.chat
            .stops
            .last()
            .copied()
            .ok_or_else(|| Error::Model("the model names no end token".into()))
    }

    /// Its shape.
    pub fn config(&self) -> &DecoderConfig {
        &self.config
    }

    /// Its tokens.
    pub fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    /// A conversation in the model's own template, up to the assistant's turn.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        self.chat.render(messages)
    }

    /// The tokens of [`LanguageModel::render`].
    pub fn prompt(&self, messages: &[Message]) -> Result<Vec<u32>> {
        self.vocabulary.encode(&self.render(messages)?)
    }

    /// The logits of the token that follows `prompt`.
    pub async fn logits(&mut self, prompt: &[u32]) -> Result<Vec<f32>> {
        self.at_last_token(prompt, Wanted::Logits).await
    }

    /// The log-probability that `prompt` is followed by `continuation`.
    pub async fn likelihood(&mut self, prompt: &[u32], continuation: &[u32]) -> Result<f32> {
        let mut slot = self.prefill(prompt, continuation.len(), 1, |_| {}).await?;
        let read = [&prompt[slot..], continuation].concat();
        let mut sum = 0.0;
        for (ids, next) in read.chunks(SCORED_TOKENS).zip(continuation.chunks(SCORED_TOKENS)) {
            let segment = Segment { length: next.len(), position: slot, slot, first_slot: 0 };
            let each =
                self.feed(&ids[..next.len()], &[segment], 0, Wanted::Likelihoods(next)).await?;
            sum += each.iter().sum::<f32>();
            slot += next.len();
        }
        Ok(sum)
    }

    /// How the last token of `text`, a rendered prompt, shares its attention among these ranges of
    /// the text's bytes, averaged over heads and layers.
    pub async fn attention(
        &mut self,
        text: &str,
        ranges: &[std::ops::Range<usize>],
    ) -> Result<Vec<f32>> {
        let encoding = self
            .vocabulary
            .tokenizer
            .encode(text, false)
            .map_err(Error::model("the tokenizer failed"))?;
        let shares = self.at_last_token(encoding.get_ids(), Wanted::Attention).await?;
        let tokens_before =
            |byte| encoding.get_offsets().partition_point(|&(start, _)| start < byte);
        Ok(ranges
            .iter()
            .map(|range| shares[tokens_before(range.start)..tokens_before(range.end)].iter().sum())
            .collect())
    }

    /// Writes one continuation of `prompt` for each guide, all in the same batches.
    pub async fn generate(
        &mut self,
        prompt: &[u32],
        guides: &mut [impl Guide],
        sampling: &Sampling,
        mut report: impl FnMut(Event),
    ) -> Result<Vec<Output>> {
        let shared = self
            .prefill(prompt, sampling.most_tokens, guides.len(), |done| report(Event::Read(done)))
            .await?;
        let mut seeds = fastrand::Rng::with_seed(sampling.seed);
        let sample =
            |index| Sample::new(prompt, shared + index * (sampling.most_tokens + 1), seeds.fork());
        let mut samples: Vec<Sample> = (0..guides.len()).map(sample).collect();
        let most_each = (self.chunk / guides.len().max(1)).max(1);
        let mut active: Vec<usize> = (0..guides.len()).collect();
        loop {
            let (mut ids, mut segments, mut choices) = (Vec::<u32>::new(), Vec::new(), Vec::new());
            for index in std::mem::take(&mut active) {
                let sample = &mut samples[index];
                let choice =
                    sample.advance(&mut guides[index], &self.vocabulary, sampling.most_tokens);
                sample.output.text = sample.text();
                report(Event::Wrote(index, &sample.output.text));
                let Some(allowed) = choice else { continue };
                sampling.hidden.iter().for_each(|tags| sample.hide_between(tags));
                loop {
                    let (unread, segment, is_last) = sample.take_unread(most_each);
                    if is_last {
                        ids.extend(unread);
                        segments.push(segment);
                        break;
                    }
                    self.feed(unread, &[segment], shared, Wanted::Nothing).await?;
                }
                choices.push((allowed, sample.rng.f32()));
                active.push(index);
            }
            if active.is_empty() {
                return Ok(samples.into_iter().map(|sample| sample.output).collect());
            }
            let draws = choices.iter().map(|(allowed, uniform)| Draw {
                temperature: sampling.temperature,
                uniform: *uniform,
                allowed: allowed.as_deref(),
            });
            let drawn =
                self.feed(&ids, &segments, shared, Wanted::Draws(&Vec::from_iter(draws))).await?;
            for ((&index, (allowed, _)), &[token, log_probability]) in
                active.iter().zip(choices).zip(drawn.as_chunks().0)
            {
                let (token, output) = (token as u32, &mut samples[index].output);
                output.choices.push(Choice {
                    after: output.tokens.len(),
                    token,
                    allowed,
                    log_probability,
                });
                if guides[index].accept(&self.vocabulary, token) {
                    samples[index].push(&self.vocabulary, token);
                } else {
                    samples[index].unread_last();
                }
            }
        }
    }

    async fn at_last_token(&mut self, prompt: &[u32], wanted: Wanted<'_>) -> Result<Vec<f32>> {
        let last = self.prefill(prompt, 0, 1, |_| {}).await?;
        self.feed(
            &prompt[last..],
            &[Segment { length: 1, position: last, slot: last, first_slot: 0 }],
            0,
            wanted,
        )
        .await
    }

    /// Caches all of `prompt` but its last token, with room for the samples, and returns how many
    /// tokens that is.
    async fn prefill(
        &mut self,
        prompt: &[u32],
        output: usize,
        samples: usize,
        mut report: impl FnMut(f32),
    ) -> Result<usize> {
        let context = self.config.context();
        if prompt.len().saturating_add(output) > context {
            return Err(Error::PromptTooLong { prompt: prompt.len(), output, context });
        }
        let (_, prefix) =
            prompt.split_last().ok_or_else(|| Error::Model("the prompt is empty".into()))?;
        let slots = prefix.len() + samples * (output + 1);
        match &mut *self.session {
            AnySession::Cpu(session) => session.reserve(slots)?,
            AnySession::Gpu(session) => session.reserve(slots)?,
        }
        let known = self.cached.iter().zip(prefix).take_while(|(a, b)| a == b).count();
        self.cached.truncate(known);
        for chunk in prefix[known..].chunks(self.chunk) {
            let slot = self.cached.len();
            self.feed(
                chunk,
                &[Segment { length: chunk.len(), position: slot, slot, first_slot: 0 }],
                0,
                Wanted::Nothing,
            )
            .await?;
            self.cached.extend(chunk);
            report((self.cached.len() - known) as f32 / (prefix.len() - known) as f32);
        }
        Ok(prefix.len())
    }

    async fn feed(
        &mut self,
        ids: &[u32],
        segments: &[Segment],
        shared: usize,
        wanted: Wanted<'_>,
    ) -> Result<Vec<f32>> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        match &mut *self.session {
            AnySession::Cpu(session) => Cpu::run(session.feed(ids, segments, shared, wanted)),
            AnySession::Gpu(session) => session.feed(ids, segments, shared, wanted).await,
        }
    }
}
