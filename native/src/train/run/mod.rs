//! The loop and the folder that every trainer shares. `docs/training.md` describes the folder.

mod curves;
mod saved;
mod stop;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::saved::Best;
use self::saved::Saved;
pub use self::stop::Stop;
use super::engine::LossScale;
use super::optimiser::rate_share;
use super::split::Split;
use super::{Gradients, Parameters, Tuning, rng_for};
use crate::data::Record;
use crate::journal::Journal;
use crate::models::Unpacked;
use crate::progress;
use crate::solver::Outage;

const BEST: &str = "checkpoints/best.safetensors";
const LATEST: &str = "checkpoints/latest.safetensors";
const SAVE_EVERY: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this many records in a row that taught nothing, the rest will not either.
const MOST_FRUITLESS: usize = 128;

/// The measure by which validation chooses the best step. Higher is better.
pub const SCORE: &str = "score";
/// The measure that counts calls to a solver. It is logged as a running total.
pub const CALLS: &str = "calls";

/// Named figures of a step or a validation.
pub type Measures = BTreeMap<String, f64>;

/// What is learned.
pub trait Task {
    /// The gradients that `records` give, if they give any.
    fn step(
        &mut self,
        parameters: &Parameters,
        records: &[&Record],
        rng: &mut fastrand::Rng,
        scale: &mut LossScale,
    ) -> Result<(Option<Gradients>, Measures)>;

    /// How good `parameters` are. `records` are the same each time, and the result has a [`SCORE`].
    fn validate(&mut self, parameters: &Parameters, records: &[Record]) -> Result<Measures>;
}

/// The mean of each name's values.
pub(super) fn means<'a>(values: impl IntoIterator<Item = (&'a str, f64)>) -> Measures {
    let mut lists = BTreeMap::<_, Vec<f64>>::new();
    values.into_iter().for_each(|(name, value)| lists.entry(name).or_default().push(value));
    lists
        .into_iter()
        .map(|(name, list)| (name.into(), list.iter().sum::<f64>() / list.len() as f64))
        .collect()
}

/// A line of `metrics.jsonl`.
#[derive(Serialize, Deserialize)]
struct Entry {
    step: usize,
    split: Part,
    #[serde(flatten)]
    measures: Measures,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Train,
    Validation,
}

/// How a run ended.
#[derive(Debug, Serialize)]
pub struct Ending {
    /// The steps taken, in this sitting and earlier ones.
    pub steps: usize,
    /// Whether it was asked to stop before its last step.
    pub is_stopped: bool,
    /// The validation score before the first step.
    pub first_score: f64,
    /// The step whose weights the folder holds.
    pub best: Best,
    /// The calls to a solver.
    pub calls: usize,
}

/// A model in training, and where it is kept.
pub(super) struct Run<'a> {
    folder: PathBuf,
    journal: Journal<Entry>,
    tuning: &'a Tuning,
    /// What the parameters go with.
    base: &'a Unpacked,
    now: Saved,
    saved_at: Instant,
}

impl<'a> Run<'a> {
    /// Goes on from the latest checkpoint of a run with the same `settings`, or starts one.
    pub fn open(
        folder: &Path,
        settings: Value,
        tuning: &'a Tuning,
        base: &'a Unpacked,
        parameters: Parameters,
    ) -> Result<Self> {
        let journal = Journal::open(folder, "metrics.jsonl", settings, false)?;
        let mut run = Self {
            folder: folder.into(),
            journal,
            tuning,
            base,
            now: Saved::new(parameters),
            saved_at: Instant::now(),
        };
        if folder.join(LATEST).exists() {
            // A kill may have come between two of the model's files.
            run.now.load(&folder.join(BEST))?;
            run.export()?;
            run.now.load(&folder.join(LATEST))?;
        }
        run.journal.truncate(run.now.state.entries)?;
        Ok(run)
    }

    /// The steps that are still to be taken.
    pub fn steps_left(&self) -> usize {
        self.tuning.steps - self.now.state.step
    }

    /// Takes those steps, or as many as it can before `stop` is asked.
    pub fn train(mut self, task: &mut dyn Task, split: &Split, stop: &Stop) -> Result<Ending> {
        let _heeding = stop.heed();
        let Tuning { steps, batch, validate_every, .. } = *self.tuning;
        let bar = progress::bar(steps as u64, "step {pos}/{len}")
            .with_position(self.now.state.step as u64);
        let mut draws = split.draws().skip(self.now.state.step * batch);
        let (mut records, mut pause) = (Vec::new(), FIRST_PAUSE);
        loop {
            let (step, state) = (self.now.state.step, &self.now.state);
            let is_due =
                (step % validate_every == 0 || step == steps) && state.validated != Some(step);
            if let Some(best) = state.best.filter(|_| stop.is_asked() || (step == steps && !is_due))
            {
                self.save()?;
                let first_score = self
                    .journal
                    .entries()
                    .first()
                    .map_or(best.score.into(), |first| first.measures[SCORE]);
                let ending = Ending {
                    steps: step,
                    is_stopped: step < steps || is_due,
                    first_score,
                    best,
                    calls: self.now.state.calls,
                };
                if self.tuning.merge && !ending.is_stopped {
                    self.export_merged()?;
                }
                return Ok(ending);
            }
            records.extend(draws.by_ref().take(batch - records.len()));
            let outcome = if is_due {
                self.validate(task, &split.validation)
            } else {
                self.step(task, &records).map(|()| records.clear())
            };
            bar.set_position(self.now.state.step as u64);
            let Err(error) = outcome else {
                pause = FIRST_PAUSE;
                continue;
            };
            // A server that has never answered is more likely a mistake than an outage.
            if self.now.state.best.is_none() {
                return Err(error);
            }
            if let Err(unsaved) = self.save() {
                return Err(error.context(unsaved));
            }
            if !error.is::<Outage>() {
                return Err(error);
            }
            progress::note(format_args!(
                "Paused for {} s, with everything saved: {error:#}",
                pause.as_secs()
            ));
            let until = Instant::now() + pause;
            while Instant::now() < until && !stop.is_asked() {
                std::thread::sleep(FIRST_PAUSE / 10);
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// If it fails, nothing has changed.
    fn step(&mut self, task: &mut dyn Task, records: &[&Record]) -> Result<()> {
        let (Saved { parameters, optimiser, state }, started) = (&mut self.now, Instant::now());
        ensure!(
            state.fruitless < MOST_FRUITLESS,
            "the last {} questions got the same reward for every sample, so nothing can be learned from them",
            state.fruitless
        );
        let (mut rng, mut scale) = (rng_for(self.tuning.seed, "step", state.step), state.scale);
        let (gradients, mut measures) = task.step(parameters, records, &mut rng, &mut scale)?;
        if let Some(gradients) = &gradients {
            measures.insert(
                "gradient_norm".into(),
                optimiser.step(parameters, gradients, self.tuning, state.step)?,
            );
        }
        measures.insert("rate".into(), self.tuning.rate * rate_share(self.tuning, state.step));
        state.fruitless = if gradients.is_some() { 0 } else { state.fruitless + records.len() };
        state.scale = scale;
        state.step += 1;
        self.log(Part::Train, measures, started)?;
        if self.saved_at.elapsed() > SAVE_EVERY { self.save() } else { Ok(()) }
    }

    fn validate(&mut self, task: &mut dyn Task, records: &[Record]) -> Result<()> {
        let started = Instant::now();
        let measures = task.validate(&self.now.parameters, records)?;
        let latest = Best { step: self.now.state.step, score: measures[SCORE] as f32 };
        let figures = Vec::from_iter(
            measures
                .iter()
                .filter(|(name, _)| *name != CALLS)
                .map(|(name, value)| format!("{name} {value:.4}")),
        );
        progress::note(format_args!("Validation at step {}: {}", latest.step, figures.join(", ")));
        self.log(Part::Validation, measures, started)?;
        self.now.state.validated = Some(latest.step);
        // Of two steps that tie, the later has learned more; but the start must be beaten.
        let is_best =
            |best: Best| latest.score > best.score || (latest.score == best.score && best.step > 0);
        if self.now.state.best.is_none_or(is_best) {
            self.now.state.best = Some(latest);
            self.now.write(&self.folder.join(BEST))?;
            self.export()?;
        }
        self.save()
    }

    fn log(&mut self, split: Part, mut measures: Measures, started: Instant) -> Result<()> {
        let state = &mut self.now.state;
        if let Some(calls) = measures.get_mut(CALLS) {
            state.calls += *calls as usize;
            *calls = state.calls as f64;
        }
        measures.insert("seconds".into(), started.elapsed().as_secs_f64());
        self.journal.add(Entry { step: state.step, split, measures })?;
        state.entries = self.journal.entries().len();
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.now.write(&self.folder.join(LATEST))?;
        self.saved_at = Instant::now();
        self.journal.write_beside(
            "report.html",
            curves::page(&self.base.backbone, self.now.state.best, self.journal.entries())
                .as_bytes(),
        )
    }

    fn export(&self) -> Result<()> {
        let files = self.now.parameters.export(self.base, self.tuning)?;
        files.iter().try_for_each(|(name, bytes)| self.journal.write_beside(name, bytes))
    }

    fn export_merged(&mut self) -> Result<()> {
        self.now.load(&self.folder.join(BEST))?;
        let files = self.now.parameters.export_merged(self.base, self.tuning)?;
        files.iter().try_for_each(|(name, bytes)| {
            self.journal.write_beside(&format!("merged/{name}"), bytes)
        })
    }
}
