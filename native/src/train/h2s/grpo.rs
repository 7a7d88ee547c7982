//! GRPO: the model samples a group of trajectories, and the better ones are made likelier.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::Result;
use h2s_core::ask::{Constraint, Reward};
use h2s_core::generate::{Output, Sampling, Unguided};
use h2s_core::model::Checkpoint;
use pollster::block_on;

use super::loss::Improvement;
use super::writer::{Posed, Writer};
use super::{Grpo, Stage};
use crate::data::Record;
use crate::train::engine::{Group, Inputs, Learner, LossScale};
use crate::train::run::{Measures, SCORE, Task, means};
use crate::train::{Gradients, Parameters};

pub(super) struct Improve<'a> {
    pub learner: Learner,
    pub writer: Writer,
    pub stage: &'a Stage<Grpo>,
    /// What the parameters go with.
    pub base: Checkpoint,
    /// The parameters as they began, if `kl` needs them.
    pub start: Option<Parameters>,
}

type Figures = Vec<(&'static str, f64)>;

impl Improve<'_> {
    /// Samples from one reading of the prompt, with their rewards, whose parts go to `figures`.
    fn sample(
        &mut self,
        posed: &Posed,
        count: usize,
        sampling: &Sampling,
        figures: &mut Figures,
    ) -> Result<(Vec<Output>, Vec<f64>)> {
        let (model, Posed { record, document, blocks, prompt }) = (&mut self.writer.model, posed);
        let outputs = if self.stage.signal.constrained {
            block_on(model.generate(
                prompt,
                &mut Vec::from_iter((0..count).map(|_| Constraint::new(blocks))),
                sampling,
                |_| {},
            ))
        } else {
            block_on(model.generate(
                prompt,
                &mut vec![Unguided::default(); count],
                sampling,
                |_| {},
            ))
        }?;
        let reference = record.reference(document, blocks);
        let score = |output: &Output| {
            let Reward { total, gate, answer, grounding, span_f1, summary } =
                reference.reward(&output.text);
            figures.extend([
                (SCORE, total),
                ("gate", gate),
                ("answer", answer),
                ("grounding", grounding),
                ("span_f1", span_f1),
                ("summary", summary),
            ]);
            figures.extend([
                ("output_tokens", output.tokens.len() as f64),
                ("cut", output.is_cut.into()),
            ]);
            total
        };
        let rewards = outputs.iter().map(score).collect();
        Ok((outputs, rewards))
    }
}

impl Task for Improve<'_> {
    fn step(
        &mut self,
        parameters: &Parameters,
        records: &[&Record],
        rng: &mut fastrand::Rng,
        scale: &mut LossScale,
    ) -> Result<(Option<Gradients>, Measures)> {
        let (how, temperature) = (&self.stage.signal, self.stage.signal.temperature as f32);
        self.writer.reload(parameters.applied(&self.base, &self.stage.tuning))?;
        let (mut groups, mut rewards, mut figures) = (Vec::new(), Vec::new(), Vec::new());
        for record in records {
            let (posed, sampling) = (
                self.writer.pose(record)?,
                Sampling {
                    temperature,
                    seed: rng.u64(..),
                    ..Sampling::greedy(self.stage.max_tokens)
                },
            );
            let (outputs, earned) = self.sample(&posed, how.group, &sampling, &mut figures)?;
            let is_flat = earned.iter().all(|reward| *reward == earned[0]);
            figures.push(("flat_groups", is_flat.into()));
            if !is_flat {
                groups.push(Group {
                    prompt: posed.prompt,
                    texts: outputs
                        .into_iter()
                        .map(|output| (output.tokens, output.choices))
                        .collect(),
                    temperature,
                });
                rewards.push(earned);
            }
        }
        if groups.is_empty() {
            return Ok((None, means(figures)));
        }
        let start = self
            .start
            .as_ref()
            .map(|start| self.learner.outputs(start, Inputs::Groups(&groups)))
            .transpose()?;
        let (loss, gap) = (
            Improvement::new(&groups, &rewards, &start.unwrap_or_default(), records.len(), how),
            AtomicU32::new(0),
        );
        let objective = |nth, first, likelihoods: &[f32]| {
            // The bits of positive numbers are in their order.
            gap.fetch_max(loss.gap(nth, first, likelihoods).to_bits(), Ordering::Relaxed);
            loss.slope(nth, first, likelihoods)
        };
        let (_, gradients) = self.learner.gradients(
            parameters,
            Inputs::Groups(&groups),
            &objective,
            rng.u64(..),
            scale,
        )?;
        figures.push(("sampler_gap", f32::from_bits(gap.into_inner()).into()));
        Ok((Some(gradients), means(figures)))
    }

    fn validate(&mut self, parameters: &Parameters, records: &[Record]) -> Result<Measures> {
        self.writer.reload(parameters.applied(&self.base, &self.stage.tuning))?;
        let mut figures = Vec::new();
        for record in records {
            self.sample(
                &self.writer.pose(record)?,
                1,
                &Sampling::greedy(self.stage.max_tokens),
                &mut figures,
            )?;
        }
        Ok(means(figures))
    }
}
