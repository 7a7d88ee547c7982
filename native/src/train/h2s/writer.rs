//! The model on the inference engine: it makes the tokens of prompts and targets, and samples.

use std::time::Instant;

use anyhow::{Context, Result};
use h2s_core::ask::{Blocks, prompt};
use h2s_core::document::Document;
use h2s_core::engine::Bits;
use h2s_core::engine::device::Device;
use h2s_core::generate::{LanguageModel, Sampling, Unguided};
use h2s_core::highlight::Question;
use h2s_core::model::Checkpoint;
use pollster::block_on;

use crate::data::Record;
use crate::models::Unpacked;
use crate::train::Arithmetic;

pub(super) struct Writer {
    pub model: LanguageModel,
    device: Device,
    arithmetic: Arithmetic,
}

/// A record as a model reads it.
pub(super) struct Posed<'a> {
    pub record: &'a Record,
    pub document: Document,
    pub blocks: Blocks,
    pub prompt: Vec<u32>,
}

fn rounded(checkpoint: Checkpoint, arithmetic: Arithmetic) -> Checkpoint {
    if arithmetic == Arithmetic::Mixed { checkpoint.grouped(Bits::Eight) } else { checkpoint }
}

impl Writer {
    pub fn load(start: &Unpacked, arithmetic: Arithmetic, device: &Device) -> Result<Self> {
        let chat = start.chat.as_ref().context("the model was not opened as a language model")?;
        let model =
            LanguageModel::load(&rounded(start.checkpoint.clone(), arithmetic), chat, device)?;
        Ok(Self { model, device: device.clone(), arithmetic })
    }

    pub fn reload(&mut self, checkpoint: Checkpoint) -> Result<()> {
        Ok(self.model.reload(&rounded(checkpoint, self.arithmetic), &self.device)?)
    }

    /// The prompt is the one that `ask` uses.
    pub fn pose<'a>(&self, record: &'a Record) -> Result<Posed<'a>> {
        let document = Document::new(&record.document)?;
        let blocks = Blocks::new(&document);
        let prompt = self.model.prompt(&prompt::h2s(&blocks, &Question::new(&record.question)?))?;
        Ok(Posed { record, document, blocks, prompt })
    }

    /// The trajectory to learn, and the token that ends the turn.
    pub fn target(&self, Posed { record, document, blocks, .. }: &Posed) -> Result<Vec<u32>> {
        let mut tokens = self
            .model
            .vocabulary()
            .spell(record.reference(document, blocks).trajectory().as_bytes());
        tokens.push(self.model.end_token()?);
        Ok(tokens)
    }

    /// The seconds that a multiply-add of prompt takes here, and a token for each of `samples`.
    pub fn gauge(&mut self, samples: usize) -> Result<[f64; 2]> {
        const READ: usize = 192;
        const WRITTEN: usize = 4;
        let mut time = |prompt: &[u32], tokens| {
            let (started, mut guides) = (Instant::now(), vec![Unguided::default(); samples]);
            block_on(self.model.generate(prompt, &mut guides, &Sampling::greedy(tokens), |_| {}))?;
            anyhow::Ok(started.elapsed().as_secs_f64())
        };
        // The first pass also sets the device up.
        time(&[0; 8], 1)?;
        let [reading, writing] = [time(&[1; READ], 0)?, time(&[1; READ], WRITTEN)?];
        Ok([reading / self.model.config().prefill_work(READ), writing / WRITTEN as f64])
    }
}
