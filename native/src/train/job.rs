//! What any training is given, and how it is set going.

use std::path::Path;

use anyhow::Result;
use h2s_core::engine::device::Device;
use h2s_core::model::Checkpoint;
use serde::Serialize;
use serde_json::Value;

use super::engine::Learner;
use super::run::{Ending, Run, Stop, Task};
use super::split::Split;
use super::{Parameters, Tuning};
use crate::data::Record;
use crate::models::Unpacked;
use crate::{journal, progress};

/// A model, its data, and where it is trained.
pub struct Job<'a> {
    /// What training starts from. A backbone that is to be an actor gets a new head.
    pub start: Unpacked,
    /// The records of each data file.
    pub sets: Vec<Vec<Record>>,
    /// By default, some of `sets` are held out.
    pub validation: Option<Vec<Record>>,
    /// At least one. They share each step's inputs, and the first does all else.
    pub devices: &'a [Device],
    /// The run's folder.
    pub out: &'a Path,
    /// Ends the run after its present step.
    pub stop: &'a Stop,
}

impl Job<'_> {
    /// `signal` tells what is learned from apart from anything else. `task` is given the model
    /// that the parameters go with.
    pub(super) fn train<'t>(
        self,
        settings: &impl Serialize,
        tuning: &Tuning,
        split: &Split,
        signal: Value,
        most_tokens: usize,
        task: impl FnOnce(Learner, (&Checkpoint, &Parameters)) -> Result<Box<dyn Task + 't>>,
    ) -> Result<Ending> {
        let mut resolved = serde_json::to_value(settings)?;
        resolved["data"] = journal::fingerprint(split.records())?.into();
        resolved["validation"] = journal::fingerprint(&split.validation)?.into();
        resolved["model"] = self.start.checkpoint.fingerprint().into();
        resolved["signal"] = signal;

        let (parameters, checkpoint) = Parameters::new(&self.start.checkpoint, tuning)?;
        let learner = Learner::new(&checkpoint, &parameters, tuning, self.devices, most_tokens)?;
        let (mut task, trained) =
            (task(learner, (&checkpoint, &parameters))?, parameters.trained());
        let base = Unpacked { checkpoint, ..self.start };
        let run = Run::open(self.out, resolved, tuning, &base, parameters)?;
        progress::note(format_args!(
            "Training {trained} values on {}, from {} records, with {} for validation. Steps to take: {}.",
            Vec::from_iter(self.devices.iter().map(Device::to_string)).join(" and "),
            split.records().count(),
            split.validation.len(),
            run.steps_left()
        ));
        run.train(&mut *task, split, self.stop)
    }
}
