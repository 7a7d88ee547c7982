//! HiLight's Algorithm 1: marks are drawn, a frozen solver rewards them, and the better ones are
//! made likelier.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use h2s_core::document::Document;
use h2s_core::highlight::{Budget, Evidence, Excerpt, Question, Unit};
use h2s_core::model::Sequence;
use h2s_core::render::Style;

use super::policy::{Policy, Sampler};
use super::{Pupil, Reinforcement, labelled_sentences};
use crate::data::Record;
use crate::examiner::Examiner;
use crate::train::engine::{Inputs, LossScale, Slope};
use crate::train::run::{CALLS, Measures, SCORE, Task, means};
use crate::train::{Gradients, Parameters, advantages};
use crate::workers;

/// Records whose logits are held at once in validation.
const VALIDATED_TOGETHER: usize = 16;

pub(super) struct Reinforce<'a> {
    pupil: Pupil,
    examiner: Examiner<'a>,
    how: &'a Reinforcement,
    budget: Budget,
}

/// A record as the actor has read it.
struct Reading<'a> {
    record: &'a Record,
    document: Document,
    excerpt: Excerpt,
    units: Vec<Unit>,
    logits: Vec<Vec<f32>>,
}

impl<'a> Reinforce<'a> {
    pub fn new(pupil: Pupil, examiner: Examiner<'a>, how: &'a Reinforcement) -> Result<Self> {
        Ok(Self { pupil, examiner, how, budget: Budget::try_from(how.budget as f32)? })
    }

    fn read<'r>(
        &self,
        parameters: &Parameters,
        records: impl Iterator<Item = &'r Record>,
    ) -> Result<Vec<Reading<'r>>> {
        let open = |record: &'r Record| {
            let document = Document::new(&record.document)?;
            let excerpt =
                Excerpt::whole(&self.pupil.start, &document, &Question::new(&record.question)?)?;
            Ok(Reading {
                record,
                document,
                units: excerpt.units(self.how.unit),
                excerpt,
                logits: Vec::new(),
            })
        };
        let mut readings: Vec<_> = records.map(open).collect::<Result<_>>()?;
        let inputs =
            Vec::from_iter(readings.iter().flat_map(|reading| reading.excerpt.inputs()).cloned());
        let mut logits =
            self.pupil.learner.outputs(parameters, Inputs::Windows(&inputs))?.into_iter();
        for reading in &mut readings {
            reading.logits.extend(logits.by_ref().take(reading.excerpt.inputs().len()));
        }
        Ok(readings)
    }

    fn policy(&self, units: &[Unit], logits: &[Vec<f32>]) -> Policy {
        Policy(units.iter().map(|unit| unit.logit(logits) / self.how.temperature as f32).collect())
    }

    fn project(
        &self,
        reading: &Reading,
        policy: &Policy,
        mask: &[bool],
        sampler: Sampler,
        rng: &mut fastrand::Rng,
    ) -> Vec<Evidence> {
        let Reading { excerpt, units, document, .. } = reading;
        let costs = Vec::from_iter(units.iter().map(|unit| unit.tokens));
        let kept = policy.project(mask, &costs, self.budget.of(excerpt.tokens()), sampler, rng);
        excerpt.mark(
            document,
            kept.into_iter().map(|unit| &units[unit]),
            self.how.unit,
            self.how.bridge,
        )
    }

    /// The reward for each marking of a reading, and the number of calls. The same prompt is sent
    /// once, and prompts that begin alike are sent in a row, for the solver's cache.
    fn rewards(
        &self,
        readings: &[Reading],
        markings: &[(usize, Vec<Evidence>)],
    ) -> Result<(Vec<f64>, usize)> {
        let Reinforcement { mode, marker, instruction, .. } = self.how;
        let style = Style {
            mode: *mode,
            marker: *marker,
            instruction: instruction.as_deref(),
            candidates: &[],
        };
        let prompt = |(nth, spans): &(usize, Vec<Evidence>)| {
            Ok((
                *nth,
                self.examiner.prompt(
                    readings[*nth].record,
                    &readings[*nth].document,
                    style,
                    spans,
                )?,
            ))
        };
        let prompts: Vec<_> = markings.iter().map(prompt).collect::<Result<_>>()?;
        let distinct = Vec::from_iter(BTreeSet::from_iter(&prompts));
        let scores =
            workers::map(&distinct, self.examiner.solver.concurrency(), |(), (nth, prompt)| {
                let record = readings[*nth].record;
                Ok(self
                    .examiner
                    .grade(prompt, record)
                    .with_context(|| format!("the question {:?}", record.question))?
                    .score)
            })?;
        Ok((
            prompts
                .iter()
                .map(|prompt| scores[distinct.partition_point(|other| *other < prompt)])
                .collect(),
            distinct.len(),
        ))
    }

    /// The share of the labelled sentences that the best-scored units reach within the budget.
    /// It is only logged.
    fn evidence_found(&self, reading: &Reading) -> Option<(&'static str, f64)> {
        let labelled = labelled_sentences(reading.record, &reading.document)
            .filter(|labelled| !labelled.is_empty())?;
        let (policy, all) =
            (self.policy(&reading.units, &reading.logits), vec![true; reading.units.len()]);
        let spans =
            self.project(reading, &policy, &all, Sampler::Greedy, &mut fastrand::Rng::with_seed(0));
        let marked = reading
            .document
            .sentences_mostly_in(&Vec::from_iter(spans.iter().map(|found| found.span)));
        Some((
            "evidence_found",
            labelled.intersection(&marked).count() as f64 / labelled.len() as f64,
        ))
    }

    /// The slope of each of a reading's inputs, from that of its units.
    fn spread(&self, reading: &Reading, of_units: &Slope, weight: f32) -> Vec<Slope> {
        let flat = |logits: &Vec<f32>| Slope {
            loss: weight * of_units.loss / reading.logits.len() as f32,
            gradient: vec![0.0; logits.len()],
        };
        let mut slopes = Vec::from_iter(reading.logits.iter().map(flat));
        for (unit, gradient) in reading.units.iter().zip(&of_units.gradient) {
            let each = weight * gradient / self.how.temperature as f32 / unit.rows.len() as f32;
            unit.rows.iter().for_each(|&(window, row)| slopes[window].gradient[row] = each);
        }
        slopes
    }
}

impl Task for Reinforce<'_> {
    fn step(
        &mut self,
        parameters: &Parameters,
        records: &[&Record],
        rng: &mut fastrand::Rng,
        scale: &mut LossScale,
    ) -> Result<(Option<Gradients>, Measures)> {
        let (how, mut readings) = (self.how, self.read(parameters, records.iter().copied())?);
        readings.retain(|reading| !reading.units.is_empty());
        let policies = Vec::from_iter(
            readings.iter().map(|reading| self.policy(&reading.units, &reading.logits)),
        );
        let (mut masks, mut markings) = (Vec::new(), Vec::new());
        for nth in (0..readings.len()).flat_map(|nth| std::iter::repeat_n(nth, how.group)) {
            let mask = policies[nth].draw(rng);
            markings
                .push((nth, self.project(&readings[nth], &policies[nth], &mask, how.sampler, rng)));
            masks.push(mask);
        }
        let (rewards, calls) = self.rewards(&readings, &markings)?;

        let (mut inputs, mut slopes, mut figures) =
            (Vec::<Sequence>::new(), Vec::new(), vec![(CALLS, calls as f64)]);
        for ((reading, policy), (masks, rewards)) in readings
            .iter()
            .zip(&policies)
            .zip(masks.chunks(how.group).zip(rewards.chunks(how.group)))
        {
            let is_flat = rewards.iter().all(|reward| *reward == rewards[0]);
            figures.extend(
                rewards.iter().map(|&reward| (SCORE, reward)).chain(self.evidence_found(reading)),
            );
            figures.extend([
                ("flat_groups", is_flat.into()),
                ("entropy", policy.entropy().into()),
                ("mean_probability", policy.mean_probability().into()),
            ]);
            if is_flat && how.skip_flat {
                continue;
            }
            let start = (how.anchor > 0.0)
                .then(|| {
                    pollster::block_on(self.pupil.start.runner().run(reading.excerpt.inputs()))
                })
                .transpose()?;
            let start = start.map(|logits| self.policy(&reading.units, &logits));
            let group = masks.iter().cloned().zip(advantages(rewards, how.epsilon)).collect();
            slopes.extend(self.spread(
                reading,
                &policy.slope(&group, start.as_ref(), how),
                (records.len() as f32).recip(),
            ));
            inputs.extend_from_slice(reading.excerpt.inputs());
        }
        let objective = |nth: usize, _, _: &[f32]| slopes[nth].clone();
        let gradients = (!inputs.is_empty()).then(|| {
            self.pupil.learner.gradients(
                parameters,
                Inputs::Windows(&inputs),
                &objective,
                rng.u64(..),
                scale,
            )
        });
        Ok((gradients.transpose()?.map(|(_, gradients)| gradients), means(figures)))
    }

    fn validate(&mut self, parameters: &Parameters, records: &[Record]) -> Result<Measures> {
        let mut figures = vec![(CALLS, records.len() as f64)];
        for records in records.chunks(VALIDATED_TOGETHER) {
            let readings = self.read(parameters, records.iter())?;
            let select = |reading: &Reading| {
                reading.excerpt.select(
                    &reading.document,
                    &reading.logits,
                    self.how.unit,
                    self.budget,
                )
            };
            let (rewards, _) =
                self.rewards(&readings, &Vec::from_iter(readings.iter().map(select).enumerate()))?;
            figures.extend(rewards.into_iter().map(|reward| (SCORE, reward)));
            figures.extend(readings.iter().filter_map(|reading| self.evidence_found(reading)));
        }
        Ok(means(figures))
    }
}
