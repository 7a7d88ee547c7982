//! Trains a language model to highlight, summarise and answer: by SFT, by GRPO, or by both in turn.

mod curriculum;
mod forecast;
mod grpo;
pub mod loss;
mod progression;
mod settings;
mod sft;
mod writer;

use anyhow::{Result, ensure};
pub use curriculum::Course;
pub use progression::Progression;
use serde_json::json;
pub use settings::{Curriculum, Grpo, Preset, Sft, Stage};

use self::forecast::Load;
use self::grpo::Improve;
use self::sft::Imitate;
use self::writer::Writer;
use super::run::Ending;
use super::split::Split;
use super::{Job, Tuning};
use crate::data::Record;
use crate::progress;

/// A stage that is known to fit.
struct Ready<T> {
    /// With the steps that it really takes.
    stage: Stage<T>,
    writer: Writer,
    split: Split,
    too_long: usize,
    longest: usize,
}

impl Job<'_> {
    /// Learns each record's trajectory: its evidence, its summary and its first answer.
    pub fn imitate(mut self, stage: &Stage<Sft>) -> Result<Ending> {
        let Ready { stage, writer, split, too_long, longest } = self.prepare(stage, 0)?;
        let (signal, devices) = (json!({"stage": "sft", "too_long": too_long}), self.devices.len());
        self.train(&stage, &stage.tuning, &split, signal, longest, |learner, _| {
            Ok(Box::new(Imitate { learner, writer, devices }))
        })
    }

    /// Learns from the H2S reward of its own samples.
    pub fn improve(mut self, stage: &Stage<Grpo>) -> Result<Ending> {
        stage.signal.check()?;
        ensure!(
            stage.tuning.dropout == 0.0,
            "GRPO takes no `dropout`, which would make the trainer's distribution differ from the sampler's"
        );
        let Ready { stage, writer, split, too_long, longest } =
            self.prepare(stage, stage.signal.group)?;
        self.train(
            &stage,
            &stage.tuning,
            &split,
            json!({"stage": "grpo", "too_long": too_long}),
            longest + 1,
            |learner, (base, parameters)| {
                let start = (stage.signal.kl > 0.0).then(|| parameters.clone());
                Ok(Box::new(Improve { learner, writer, stage: &stage, base: base.clone(), start }))
            },
        )
    }

    /// Leaves out the records that are too long, and says so. With no `samples`, they have targets.
    fn prepare<T: Clone>(&mut self, stage: &Stage<T>, samples: usize) -> Result<Ready<T>> {
        stage.check()?;
        let mut writer = Writer::load(&self.start, stage.tuning.arithmetic, &self.devices[0])?;
        let (limit, mut lengths, mut too_long) =
            (stage.length.min(writer.model.config().context()), Vec::new(), 0);
        for records in self.sets.iter_mut().chain(&mut self.validation) {
            let length = |record: &Record| {
                let posed = writer.pose(record)?;
                let output =
                    if samples == 0 { writer.target(&posed)?.len() } else { stage.max_tokens };
                Ok(Some(posed.prompt.len() + output)
                    .filter(|&length| length <= limit && output <= stage.max_tokens))
            };
            let each: Vec<_> = records.iter().map(length).collect::<Result<_>>()?;
            let mut fits = each.iter().map(Option::is_some);
            too_long += records.extract_if(.., |_| fits.next() == Some(false)).count();
            lengths.extend(each.into_iter().flatten());
        }
        let limits = format!(
            "longer than {limit} tokens with their output, or have a target longer than {}",
            stage.max_tokens
        );
        ensure!(
            !lengths.is_empty(),
            "all {too_long} records are {limits}; raise `length` or `max_tokens`"
        );
        if too_long > 0 {
            progress::note(format_args!(
                "Left out {too_long} of {} records, which are {limits}.",
                too_long + lengths.len()
            ));
        }
        let split =
            Split::new(std::mem::take(&mut self.sets), self.validation.take(), &[], &stage.tuning)?;
        let tuning = Tuning { steps: stage.steps(split.records().count()), ..stage.tuning.clone() };
        let stage = Stage { tuning, ..stage.clone() };
        let load = Load::new(&stage, samples, &lengths);
        load.check(writer.model.config(), &self.devices[0])?;
        progress::note(format_args!("Estimate: {}", load.describe(&mut writer, self.devices)?));
        Ok(Ready {
            stage,
            writer,
            split,
            too_long,
            longest: lengths.into_iter().max().unwrap_or(0),
        })
    }
}
