//! The H2S paper's data pipeline (section 3.3): gives each record its evidence and its summary.

mod claims;
mod counts;
mod teacher;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
pub use counts::Counts;
use h2s_core::ask::Blocks;
use h2s_core::engine::device::Device;
use h2s_core::highlight::{Highlighter, Index, Question, Selection};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::teacher::Lesson;
use super::Record;
use crate::journal::{self, Journal};
use crate::models::Models;
use crate::solver::Solver;
use crate::{progress, workers};

/// `docs/training-h2s.md` describes them.
#[derive(Clone, Debug, Serialize, Deserialize, clap::Args)]
#[group(id = "building")]
pub struct Settings {
    /// How often a teacher tries a record before it is left out
    #[arg(long, value_name = "N", default_value_t = Self::default().attempts)]
    pub attempts: usize,
    /// How many blocks a teacher reads for each subquery; a later attempt reads more
    #[arg(long, value_name = "N", default_value_t = Self::default().blocks)]
    pub blocks: usize,
    /// The share of the records that goes to SFT; the rest go to RL
    #[arg(long, value_name = "SHARE", default_value_t = Self::default().sft_share)]
    pub sft_share: f64,
}

impl Default for Settings {
    /// The paper's split.
    fn default() -> Self {
        Self { attempts: 3, blocks: 4, sft_share: 0.64 }
    }
}

impl Settings {
    /// Fails if one is out of its range.
    pub fn check(&self) -> Result<()> {
        ensure!(
            (1..=100).contains(&self.attempts) && (1..=1000).contains(&self.blocks),
            "`attempts` must be from 1 to 100, and `blocks` from 1 to 1000"
        );
        ensure!(
            (0.0..=1.0).contains(&self.sft_share),
            "the share for SFT must be from 0 to 1, not {}",
            self.sft_share
        );
        Ok(())
    }

    /// The most calls that a teacher gets for this many records, and about how many tokens they take.
    pub fn estimate(&self, records: usize) -> (usize, usize) {
        let (calls, tokens) = teacher::most_cost(self.blocks + self.attempts / 2);
        (records * self.attempts * calls, records * self.attempts * tokens)
    }
}

/// What gives records their evidence and summaries.
pub struct Builder<'a> {
    /// How.
    pub settings: &'a Settings,
    /// Without one, a record's own labels are used, or else the highlighter.
    pub teacher: Option<&'a Solver>,
    /// Where the highlighter's models come from.
    pub models: &'a Models,
    /// Where they run.
    pub device: &'a Device,
}

/// The accepted records, in two parts that share no document.
pub struct Built {
    /// For supervised fine-tuning.
    pub sft: Vec<Record>,
    /// For GRPO.
    pub rl: Vec<Record>,
    /// The paper's Table 7.
    pub counts: Counts,
}

/// A line of `cases.jsonl`.
#[derive(Serialize, Deserialize)]
struct Case {
    /// The record's place in the data.
    case: usize,
    /// `None` if it was left out.
    labels: Option<Labels>,
    counts: Counts,
}

#[derive(Serialize, Deserialize)]
struct Labels {
    evidence: Vec<[usize; 2]>,
    summary: String,
    summary_by: Author,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Author {
    Teacher,
    /// The evidence itself, end to end.
    Extractive,
    /// The record came with it.
    Record,
}

impl Builder<'_> {
    /// Builds whatever the folder `out` does not hold yet, and writes `sft.jsonl` and `rl.jsonl` there.
    pub fn build(&self, records: &[Record], out: &Path) -> Result<Built> {
        self.settings.check()?;
        let mut settings = serde_json::to_value(self.settings)?;
        settings["data"] = journal::fingerprint(records)?.into();
        settings["teacher"] = self.teacher.map(Solver::identity).transpose()?.into();
        let journal = Journal::<Case>::open(out, "cases.jsonl", settings, false)?;
        let done = BTreeSet::from_iter(journal.entries().iter().map(|done| done.case));
        let pending =
            Vec::from_iter(records.iter().enumerate().filter(|(case, _)| !done.contains(case)));
        let highlighter = match self.teacher {
            _ if pending.iter().all(|(_, record)| self.is_settled(record)) => None,
            Some(_) => Some(self.models.for_highlighting().ranker(self.device)?),
            None => Some(self.models.for_highlighting().highlighter(self.device)?),
        };
        let (bar, journal) =
            (progress::bar(pending.len() as u64, "{pos}/{len}"), Mutex::new(journal));
        workers::map(
            &pending,
            self.teacher.map_or(1, Solver::concurrency),
            |kept, &(case, record)| {
                let mut counts = Counts { cases: 1, ..Default::default() };
                let labels = self
                    .label(record, record.index(kept)?, highlighter.as_ref(), &mut counts)
                    .with_context(|| format!("record {}", case + 1))?;
                counts.accepted = usize::from(labels.is_some());
                bar.inc(1);
                journal.lock().unwrap_or_else(PoisonError::into_inner).add(Case {
                    case,
                    labels,
                    counts,
                })
            },
        )?;

        let journal = journal.into_inner().unwrap_or_else(PoisonError::into_inner);
        let labels = BTreeMap::from_iter(
            journal.entries().iter().filter_map(|done| Some((done.case, done.labels.as_ref()?))),
        );
        let labelled =
            labels.into_iter().map(|(case, Labels { evidence, summary, summary_by })| {
                let mut record = Record {
                    evidence: Some(evidence.clone()),
                    summary: Some(summary.clone()),
                    ..records[case].clone()
                };
                record.other.insert("summary_by".into(), json!(summary_by));
                record
            });
        let [sft, rl] = divide(labelled.collect(), self.settings.sft_share);
        let counts = Counts {
            sft: sft.len(),
            rl: rl.len(),
            ..journal.entries().iter().map(|done| done.counts).sum()
        };
        for (name, part) in [("sft.jsonl", &sft), ("rl.jsonl", &rl)] {
            let lines: Vec<_> = part
                .iter()
                .map(|record| Ok(serde_json::to_string(record)? + "\n"))
                .collect::<Result<_>>()?;
            journal.write_beside(name, lines.concat().as_bytes())?;
        }
        journal.write_beside("counts.json", &serde_json::to_vec_pretty(&counts)?)?;
        Ok(Built { sft, rl, counts })
    }

    /// Whether its evidence is known without a model. One that has no answer has none.
    fn is_settled(&self, record: &Record) -> bool {
        record.answers.is_empty() || (self.teacher.is_none() && record.evidence.is_some())
    }

    fn label(
        &self,
        record: &Record,
        index: &mut Index,
        highlighter: Option<&Highlighter>,
        counts: &mut Counts,
    ) -> Result<Option<Labels>> {
        let blocks = Blocks::new(index.document());
        counts.blocks = blocks.all().len();
        let (spans, own_summary) =
            match (highlighter.filter(|_| !self.is_settled(record)), self.teacher) {
                (Some(retriever), Some(teacher)) => {
                    return Lesson { teacher, retriever, record, index, blocks }
                        .build(self.settings, counts);
                }
                (Some(highlighter), None) => {
                    let found = pollster::block_on(highlighter.highlight(
                        index,
                        &Question::new(&record.question)?,
                        Selection::default(),
                        |_| {},
                    ))?;
                    (
                        found.spans.iter().map(|found| found.span).collect(),
                        record.summary.as_deref(),
                    )
                }
                (None, _) => (record.spans(index.document()), record.summary.as_deref()),
            };
        if spans.is_empty() && !record.answers.is_empty() {
            return Ok(None);
        }
        let evidence =
            Vec::from_iter(spans.iter().map(|&span| index.document().chars_of_span(span)));
        (counts.citations, counts.exact) = (spans.len(), spans.len());
        let summary = h2s_core::ask::Reference {
            evidence: spans,
            ..record.reference(index.document(), &blocks)
        }
        .summary();
        counts.extractive = usize::from(own_summary.is_none());
        Ok(Some(Labels {
            evidence,
            summary,
            summary_by: if own_summary.is_some() { Author::Record } else { Author::Extractive },
        }))
    }
}

/// Whole documents go to the first part, in the order of their hashes, until it has its `share`.
fn divide(records: Vec<Record>, share: f64) -> [Vec<Record>; 2] {
    let (wanted, mut documents) = (share * records.len() as f64, BTreeMap::<_, Vec<_>>::new());
    records.into_iter().for_each(|record| {
        documents
            .entry(*blake3::hash(record.document.as_bytes()).as_bytes())
            .or_default()
            .push(record)
    });
    let mut parts = [Vec::new(), Vec::new()];
    for records in documents.into_values() {
        parts[usize::from(parts[0].len() as f64 + records.len() as f64 / 2.0 > wanted)]
            .extend(records);
    }
    parts
}
