//! Trains an actor: from a solver's reward, from evidence labels, or from another actor.

mod labels;
mod policy;
mod reinforce;
mod settings;
mod strays;
mod windows;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use h2s_core::document::Document;
use h2s_core::engine::Weights;
use h2s_core::model::{Checkpoint, HEAD, Model};
use h2s_core::render::Mode;
use serde::Serialize;
use serde_json::{Value, json};
pub use settings::{Preset, Reinforcement, Settings, Supervision};

use self::labels::Labels;
use self::reinforce::Reinforce;
use self::windows::Windows;
use super::engine::Learner;
use super::run::{Ending, Task};
use super::split::Split;
use super::{Job, Tuning, rng_for};
use crate::data::Record;
use crate::examiner::Examiner;
use crate::models::Models;
use crate::solver::Solver;

/// Small enough that a new head marks at random, and large enough to pass a gradient down.
const NEW_HEAD_SPREAD: f32 = 0.1;

/// An actor that is ready to learn.
struct Pupil {
    learner: Learner,
    /// As it began. It also makes the learner's inputs.
    start: Model,
}

impl Job<'_> {
    /// The most calls that a whole run of [`Job::reinforce`] makes, and about how many tokens they take.
    pub fn estimate(
        &self,
        settings: &Settings<Reinforcement>,
        solver: &Solver,
    ) -> Result<(usize, usize)> {
        const FRAME_TOKENS: f64 = 100.0;
        let (Tuning { steps, batch, held_out, validate_every, .. }, how) =
            (&settings.tuning, &settings.signal);
        settings.check().and(how.check())?;
        let lengths: Vec<_> = self
            .sets
            .iter()
            .flatten()
            .map(|record| solver.count(&record.document))
            .collect::<Result<_>>()?;
        let share = how.budget + f64::from(how.mode != Mode::Prune);
        let each = share * lengths.iter().sum::<usize>() as f64 / lengths.len() as f64
            + FRAME_TOKENS
            + how.answer_tokens as f64;
        let validated = self.validation.as_ref().map_or(*held_out, Vec::len)
            * (1 + steps.div_ceil(*validate_every));
        let calls = steps * batch * how.group + validated;
        Ok((calls, (calls as f64 * each) as usize))
    }

    /// Learns from what `solver` makes of the marks.
    pub fn reinforce(
        mut self,
        settings: &Settings<Reinforcement>,
        solver: &Solver,
    ) -> Result<Ending> {
        let how = &settings.signal;
        how.check()?;
        let split = self.split(settings)?;
        let examiner = Examiner::new(
            solver,
            how.reward,
            how.answer_tokens,
            split.records().chain(&split.validation),
        )?;
        let bias = how.temperature * (how.budget / (1.0 - how.budget)).min(1e3).ln();
        self.train_actor(
            settings,
            &split,
            json!({"solver": solver.identity()?}),
            bias as f32,
            |pupil| Ok(Box::new(Reinforce::new(pupil, examiner, how)?)),
        )
    }

    /// Learns from the records' evidence, from a `teacher`'s scores, or from both.
    pub fn supervise(
        mut self,
        settings: &Settings<Supervision>,
        teacher: Option<&Checkpoint>,
        models: &Models,
    ) -> Result<Ending> {
        const USUAL_LOGIT: f32 = -3.0;
        let (how, device) = (&settings.signal, &self.devices[0]);
        how.check()?;
        let split = self.split(settings)?;
        let identity = json!({"teacher": teacher.map(Checkpoint::fingerprint)});
        self.train_actor(settings, &split, identity, USUAL_LOGIT, |pupil| {
            let teacher = teacher.map(|teacher| Model::load(teacher, device)).transpose()?;
            ensure!(
                teacher.as_ref().is_none_or(Model::is_actor),
                "the teacher has no HiLight head"
            );
            let ranker = how.packed.then(|| models.ranker(device)).transpose()?;
            Ok(Box::new(Labels::new(
                pupil.learner,
                Windows::new(pupil.start, ranker, teacher, how, &split),
                how,
                settings.tuning.seed,
            )))
        })
    }

    fn split<T>(&mut self, settings: &Settings<T>) -> Result<Split> {
        settings.check()?;
        Split::new(
            std::mem::take(&mut self.sets),
            self.validation.take(),
            &settings.shares,
            &settings.tuning,
        )
    }

    fn train_actor<'t, T: Serialize>(
        mut self,
        settings: &Settings<T>,
        split: &Split,
        identity: Value,
        bias: f32,
        task: impl FnOnce(Pupil) -> Result<Box<dyn Task + 't>>,
    ) -> Result<Ending> {
        if !self.start.checkpoint.is_actor() {
            self.start.checkpoint = with_new_head(self.start.checkpoint, bias, &settings.tuning)?;
        }
        let start = Model::load(&self.start.checkpoint.quantised(), &self.devices[0])?
            .with_window(settings.window);
        self.train(settings, &settings.tuning, split, identity, start.window(), |learner, _| {
            task(Pupil { learner, start })
        })
    }
}

/// A head that gives every token a logit near `bias`.
fn with_new_head(backbone: Checkpoint, bias: f32, tuning: &Tuning) -> Result<Checkpoint> {
    let width = serde_json::from_slice::<Value>(backbone.files()[0])?["hidden_size"]
        .as_u64()
        .unwrap_or(0) as usize;
    ensure!((1..1 << 16).contains(&width), "config.json has no usable `hidden_size`");
    let mut rng = rng_for(tuning.seed, "head", 0);
    let weights =
        (0..width).map(|_| (2.0 * rng.f32() - 1.0) * NEW_HEAD_SPREAD / (width as f32).sqrt());
    let head = [
        ("mix", vec![0.0; 4]),
        ("norm.weight", vec![1.0; width]),
        ("norm.bias", vec![0.0; width]),
        ("head.weight", weights.collect()),
        ("head.bias", vec![bias]),
    ];
    Ok(backbone.with_tensors(
        head.map(|(name, values)| {
            (format!("{HEAD}{name}"), Weights::from_f32(values.len(), values))
        }),
    ))
}

fn labelled_sentences(record: &Record, document: &Document) -> Option<BTreeSet<usize>> {
    record.evidence.is_some().then(|| document.sentences_mostly_in(&record.spans(document)))
}
