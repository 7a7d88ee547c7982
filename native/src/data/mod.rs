//! Data sets: JSON Lines of questions, documents and answers.

pub mod attach;
pub mod build;
pub mod import;
pub(crate) mod json_lines;
pub mod lengthen;
pub mod recommend;
pub mod trl;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use h2s_core::ask::{Blocks, Reference};
use h2s_core::document::{Document, Span};
use h2s_core::highlight::{Index, Question};
use h2s_core::metrics::Metric;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files;

/// One line of a data set. `docs/evaluation.md` describes the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Any value; it is only passed on.
    #[serde(default)]
    pub id: Value,
    /// What is asked.
    pub question: String,
    /// What it is asked of.
    pub document: String,
    /// The accepted answers. None means that the document does not answer.
    pub answers: Vec<String>,
    /// What a solver is to rank, if the task is to recommend one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<String>,
    /// `[start, end)` in code points, if the evidence is labelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<Vec<[usize; 2]>>,
    /// A reference summary of the evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// The task under which it is averaged; by default its file's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// How its answer is scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metric: Option<Metric>,
    /// Fields that we do not read, and keep.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What each record must have beside its question and its document.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    /// `answers`
    Answers,
    /// `evidence`
    Evidence,
    /// Both.
    Both,
    /// Neither.
    Nothing,
}

impl Record {
    /// Its labelled evidence in `document`, which is its own.
    pub fn spans(&self, document: &Document) -> Vec<Span> {
        self.evidence
            .iter()
            .flatten()
            .filter_map(|&[start, end]| document.span_of_chars(start, end))
            .collect()
    }

    /// What an answer to it is scored against, given its own document and blocks.
    pub fn reference<'a>(&'a self, document: &'a Document, blocks: &'a Blocks) -> Reference<'a> {
        let (metric, summary) = (self.metric.unwrap_or_default(), self.summary.as_deref());
        Reference {
            document,
            blocks,
            answers: &self.answers,
            metric,
            evidence: self.spans(document),
            summary,
        }
    }

    /// The index of its document: the one in `kept` if that is of the same text.
    pub(crate) fn index<'a>(&self, kept: &'a mut Option<Index>) -> Result<&'a mut Index> {
        let same = kept.take().filter(|index| index.document().text() == self.document);
        Ok(kept.insert(same.map_or_else(|| Document::new(&self.document).map(Index::new), Ok)?))
    }

    fn checked(mut fields: Map<String, Value>, needs: Needs) -> Result<Self> {
        if matches!(needs, Needs::Evidence | Needs::Nothing) {
            fields.entry("answers").or_insert(Value::Array(Vec::new()));
        }
        let record = Self::deserialize(Value::Object(fields))?;
        ensure!(
            matches!(needs, Needs::Answers | Needs::Nothing) || record.evidence.is_some(),
            "missing field `evidence`"
        );
        record.check().map(|()| record)
    }

    fn check(&self) -> Result<()> {
        Question::new(&self.question)?;
        Document::new(&self.document)?;
        let length = self.document.chars().count();
        for &[start, end] in self.evidence.iter().flatten() {
            ensure!(
                start < end && end <= length,
                "the evidence [{start}, {end}] is not within the document's {length} characters"
            );
        }
        Ok(())
    }
}

/// The first `most` records of a file, plain or compressed, each checked.
pub fn read(path: &Path, most: usize, needs: Needs) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let read = |bytes: Vec<u8>| {
        json_lines::for_each(&bytes, most, |_, fields| {
            records.push(Record::checked(fields, needs)?);
            Ok(())
        })
    };
    files::read_data(path).and_then(read).with_context(|| files::name(path))?;
    Ok(records)
}
