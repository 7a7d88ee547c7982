//! Actors, embedders and decoders: from their files to a model that runs on a device.
//!
//! Each architecture is written once, over [`Engine`].

mod adapter;
mod bert;
mod checkpoint;
mod decoder;
mod loader;
mod modernbert;
mod network;
pub mod pack;
mod runner;
mod stack;
mod tokenizer;

use std::sync::Arc;

pub use adapter::{Adapter, adapter_backbone};
pub use checkpoint::{ActorFiles, BackboneFiles, Checkpoint, HEAD};
pub use decoder::DecoderConfig;
pub(crate) use decoder::{Session, Wanted};
pub use network::Network;
pub use runner::{Outputs, Runner, Sequence, split_batch};
pub use tokenizer::Tokenizer;

use crate::Result;
use crate::engine::Engine;
use crate::engine::cpu::Cpu;
use crate::engine::device::Device;

/// The most tokens that an encoder reads at once, with the question and the special tokens.
pub const WINDOW_TOKENS: usize = 512;
/// The longest pass of a decoder actor. Its activations take a few gigabytes.
const MOST_DECODER_TOKENS: usize = 32 << 10;

/// A loaded actor or embedder. Clones share it.
#[derive(Clone)]
pub struct Model {
    tokenizer: Arc<Tokenizer>,
    runner: Arc<dyn Runner>,
    window: usize,
    is_actor: bool,
    device: String,
}

impl Model {
    /// Prepares a checkpoint for `device`. Int8 weights are computed with as int8 on the CPU.
    pub fn load(checkpoint: &Checkpoint, device: &Device) -> Result<Self> {
        match device {
            Device::Cpu => Self::new(
                Network::load(Cpu, checkpoint, |_| MOST_DECODER_TOKENS)?,
                checkpoint,
                device,
            ),
            Device::Gpu(gpu) => Self::new(
                Network::load(gpu.clone(), checkpoint, |cols| {
                    gpu.most_rows(cols).min(MOST_DECODER_TOKENS)
                })?,
                checkpoint,
                device,
            ),
        }
    }

    fn new<E: Engine + 'static>(
        network: Network<E>,
        checkpoint: &Checkpoint,
        device: &Device,
    ) -> Result<Self>
    where
        Network<E>: Runner,
    {
        Ok(Self {
            tokenizer: Tokenizer::new(checkpoint, network.dimensions.vocab_size)?.into(),
            window: network.window,
            runner: Arc::new(network),
            is_actor: checkpoint.is_actor(),
            device: device.to_string(),
        })
    }

    /// The same model, run through `wrap`'s runner: one that shares out its batches, say.
    pub fn map_runner<R: Runner + 'static>(self, wrap: impl FnOnce(Arc<dyn Runner>) -> R) -> Self {
        Self { runner: Arc::new(wrap(self.runner)), ..self }
    }

    /// The same model, given at most this many tokens at once. Zero changes nothing.
    pub fn with_window(self, tokens: usize) -> Self {
        Self { window: if tokens == 0 { self.window } else { tokens.min(self.window) }, ..self }
    }

    /// Turns text into this model's input.
    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// Computes this model's outputs.
    pub fn runner(&self) -> &dyn Runner {
        &*self.runner
    }

    /// The most tokens in one of its sequences. A decoder's window is far longer than an encoder's.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Whether it scores tokens. Otherwise it embeds sequences.
    pub fn is_actor(&self) -> bool {
        self.is_actor
    }

    /// Where it runs.
    pub fn device(&self) -> &str {
        &self.device
    }
}
