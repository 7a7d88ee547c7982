//! Finds out whether marked evidence helps a solver, and in which form.

mod arm;
mod marks;
mod report;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
pub use arm::{Arm, Way};
use h2s_core::document::Document;
use h2s_core::highlight::{Budget, Evidence, Grain, Highlighter, Index, Question, Selection};
use h2s_core::render::Style;
pub use report::Report;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::data::Record;
use crate::examiner::{Examiner, Grade};
use crate::journal::Journal;
use crate::{progress, workers};

const COPY_EVIDENCE: &str = "Do not answer yet. Copy out the sentences of the document that are evidence for the question, word for word, one on each line.";
const COPIED_TOKENS: usize = 256;

/// A line of `results.jsonl`.
#[derive(Serialize, Deserialize)]
struct Outcome {
    #[serde(flatten)]
    arm: Arm,
    /// The record's place in the data.
    case: usize,
    id: Value,
    #[serde(flatten)]
    grade: Grade,
    /// Whether the prompt did not fit, which scores 0.
    too_long: bool,
}

/// Ways of asking, and the records to try them on.
pub struct Comparison<'a> {
    /// The first is the plain prompt, with which the rest are paired.
    pub arms: Vec<Arm>,
    /// The questions.
    pub records: &'a [Record],
    /// Who answers them.
    pub examiner: Examiner<'a>,
    /// What the highlighter marks.
    pub grain: Grain,
    /// The most tokens in a prompt and its answer.
    pub context: usize,
}

/// A comparison's outcomes so far.
pub struct Folder {
    journal: Journal<Outcome>,
    /// For each record, the arms that are still to be run.
    pending: Vec<(usize, Vec<Arm>)>,
}

impl Comparison<'_> {
    /// Opens the folder of an earlier run with the same `settings`, or starts one.
    /// With `is_dry`, nothing is written.
    pub fn open(&self, path: &Path, settings: Value, is_dry: bool) -> Result<Folder> {
        let journal = Journal::<Outcome>::open(path, "results.jsonl", settings, is_dry)?;
        let done = HashSet::<_>::from_iter(
            journal.entries().iter().map(|outcome| (outcome.case, &outcome.arm)),
        );
        let left = |case| {
            (
                case,
                Vec::from_iter(
                    self.arms.iter().filter(|arm| !done.contains(&(case, *arm))).cloned(),
                ),
            )
        };
        let pending =
            (0..self.records.len()).map(left).filter(|(_, arms)| !arms.is_empty()).collect();
        Ok(Folder { journal, pending })
    }

    /// The calls that are still to be made, and about how many tokens they take at most.
    pub fn estimate(&self, folder: &Folder) -> Result<(usize, usize)> {
        let (mut calls, mut tokens) = (0, 0);
        for (case, arms) in &folder.pending {
            let record = &self.records[*case];
            let plain = self.examiner.prompt(
                record,
                &Document::new(&record.document)?,
                Style::default(),
                &[],
            )?;
            let length = self.examiner.solver.count(&plain)?;
            for arm in arms {
                let extra = usize::from(arm.way == Way::SelfMarked);
                calls += 1 + extra;
                tokens += length
                    + arm.budget().map_or(0, |budget| budget.of(length))
                    + self.examiner.answer_tokens
                    + extra * (length + COPIED_TOKENS);
            }
        }
        Ok((calls, tokens))
    }

    /// Runs whatever `folder` does not hold yet, and writes `report.json` and `report.html`.
    pub fn run(
        &self,
        highlighter: &Highlighter,
        folder: Folder,
        solver_name: &str,
    ) -> Result<Report> {
        let bar = progress::bar(folder.pending.len() as u64, "{pos}/{len}");
        let journal = Mutex::new(folder.journal);
        workers::map(&folder.pending, self.examiner.solver.concurrency(), |kept, (case, arms)| {
            let record = &self.records[*case];
            let mut trial = Trial {
                comparison: self,
                highlighter,
                record,
                index: record.index(kept)?,
                marks: HashMap::new(),
                grades: HashMap::new(),
            };
            for arm in arms {
                let grade = trial
                    .grade(arm, *case)
                    .with_context(|| format!("the question {:?}", record.question))?;
                let outcome = Outcome {
                    arm: arm.clone(),
                    case: *case,
                    id: record.id.clone(),
                    too_long: grade.is_none(),
                    grade: grade.unwrap_or_default(),
                };
                journal.lock().unwrap_or_else(PoisonError::into_inner).add(outcome)?;
            }
            bar.inc(1);
            Ok(())
        })?;
        let journal = journal.into_inner().unwrap_or_else(PoisonError::into_inner);
        let report = Report::new(solver_name, &self.arms, self.records.len(), journal.entries());
        journal.write_beside("report.json", &serde_json::to_vec_pretty(&report)?)?;
        journal.write_beside("report.html", report.page().as_bytes())?;
        Ok(report)
    }
}

/// One record's runs, which share what they can.
struct Trial<'a> {
    comparison: &'a Comparison<'a>,
    highlighter: &'a Highlighter,
    record: &'a Record,
    index: &'a mut Index,
    /// By the budget.
    marks: HashMap<Option<Number>, Vec<Evidence>>,
    /// By the prompt.
    grades: HashMap<String, Grade>,
}

impl Trial<'_> {
    /// `None` if a prompt does not fit.
    fn grade(&mut self, arm: &Arm, case: usize) -> Result<Option<Grade>> {
        let Comparison { examiner, context, .. } = self.comparison;
        let (mut copying, budget) = (Grade::default(), arm.budget().unwrap_or(Budget::DEFAULT));
        let spans = match arm.way {
            Way::Plain => Vec::new(),
            Way::Emphasis | Way::Recap | Way::Prune => self.highlights(arm)?,
            Way::Random => {
                let bytes =
                    self.highlights(arm)?.iter().map(|found| found.span.range().len()).sum();
                marks::random(
                    self.index.document(),
                    bytes,
                    &mut fastrand::Rng::with_seed(case as u64),
                )
            }
            Way::SelfMarked => {
                let style = Style { instruction: Some(COPY_EVIDENCE), ..Default::default() };
                let prompt = examiner.prompt(self.record, self.index.document(), style, &[])?;
                if !examiner.fits(&prompt, COPIED_TOKENS, *context)? {
                    return Ok(None);
                }
                if !self.grades.contains_key(&prompt) {
                    self.grades.insert(prompt.clone(), examiner.reply(&prompt, COPIED_TOKENS)?);
                }
                copying = self.grades[&prompt].clone();
                marks::copied(
                    self.index.document(),
                    &copying.answer,
                    budget.of(self.record.document.len()),
                )
            }
        };
        let prompt = examiner.prompt(self.record, self.index.document(), arm.style(), &spans)?;
        if !examiner.fits(&prompt, examiner.answer_tokens, *context)? {
            return Ok(None);
        }
        let mut grade = self
            .grades
            .get(&prompt)
            .cloned()
            .map_or_else(|| examiner.grade(&prompt, self.record), Ok)?;
        self.grades.insert(prompt, grade.clone());
        grade.prompt_tokens += copying.prompt_tokens;
        grade.output_tokens += copying.output_tokens;
        Ok(Some(grade))
    }

    fn highlights(&mut self, arm: &Arm) -> Result<Vec<Evidence>> {
        if !self.marks.contains_key(&arm.budget) {
            let (selection, question) = (
                Selection::of(self.comparison.grain, arm.budget()),
                Question::new(&self.record.question)?,
            );
            let found = pollster::block_on(self.highlighter.highlight(
                self.index,
                &question,
                selection,
                |_| {},
            ))?;
            self.marks.insert(arm.budget.clone(), found.spans);
        }
        Ok(self.marks[&arm.budget].clone())
    }
}
