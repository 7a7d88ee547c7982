//! The H2S paper's reward, its equation 4, as its authors' release spells it out.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Blocks, Citation, Structure, Trajectory, prompt};
use crate::document::{Document, Span};
use crate::metrics::{Metric, set_f1, summary_rouge_l};

const ANSWER_SHARE: f64 = 0.6;
const NO_EVIDENCE: &str = "The document does not tell.";
const NO_ANSWER: &str = "unanswerable";

/// What is known to be right for a question.
pub struct Reference<'a> {
    /// What it is asked of.
    pub document: &'a Document,
    /// All of that document's blocks.
    pub blocks: &'a Blocks,
    /// The accepted answers. None means that the document does not answer.
    pub answers: &'a [String],
    /// How an answer is scored.
    pub metric: Metric,
    /// The labelled evidence.
    pub evidence: Vec<Span>,
    /// Without one, the evidence stands in for it.
    pub summary: Option<&'a str>,
}

/// A trajectory's reward, and its parts. Each is from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reward {
    /// The gate, times 0.6 of the answer and 0.4 of the harmonic mean of the other three.
    pub total: f64,
    /// [`Structure::gate`].
    pub gate: f64,
    /// By the task's own metric.
    pub answer: f64,
    /// The share of the lines of evidence that quote something new from the block that they name.
    pub grounding: f64,
    /// Of the quoted text against the labelled, by its letters and digits.
    pub span_f1: f64,
    /// ROUGE-L without the `[En]` labels.
    pub summary: f64,
}

impl Reference<'_> {
    /// The sentences of which a label covers half, or that hold half of a label.
    pub fn sentences(&self) -> BTreeSet<usize> {
        self.document.sentences_mostly_in(&self.evidence)
    }

    /// The reference summary, or else the evidence with its labels.
    pub fn summary(&self) -> String {
        let extract = || {
            let quotes = Vec::from_iter(
                (1..)
                    .zip(self.blocks.quotes(&self.sentences()))
                    .map(|(number, (_, text))| format!("{text} [E{number}]")),
            );
            if quotes.is_empty() { NO_EVIDENCE.into() } else { quotes.join(" ") }
        };
        self.summary.map_or_else(extract, String::from)
    }

    /// The trajectory that a model is taught to write. Its quotes are whole sentences.
    pub fn trajectory(&self) -> String {
        // Labels are the summary's own, but nothing else in it may pass for markup.
        let summary = prompt::defuse_prose(&self.summary());
        let answer = prompt::defuse_prose(self.answers.first().map_or(NO_ANSWER, String::as_str));
        format!(
            "<evidence>\n{}</evidence>\n<summary>{summary}</summary>\n<answer>{answer}</answer>",
            prompt::evidence(self.blocks, &self.sentences())
        )
    }

    /// The ids of the blocks that hold labelled evidence.
    pub fn block_ids(&self) -> BTreeSet<&str> {
        let sentences = self.evidence.iter().flat_map(|&span| self.document.sentences_in(span));
        sentences
            .filter_map(|sentence| {
                Some(self.blocks.all()[self.blocks.holding(sentence)?].id.as_str())
            })
            .collect()
    }

    /// Scores what a model wrote.
    pub fn reward(&self, output: &str) -> Reward {
        let Trajectory { items, stray_lines, summary, answer, structure } =
            Trajectory::parse(output);
        let found = Vec::from_iter(items.iter().filter_map(|item| {
            Some((item.block, Citation::check(self.document, self.blocks, item)?))
        }));
        let (mut quoted, mut grounded) = (BTreeSet::new(), 0);
        for (_, citation) in found.iter().filter(|(named, citation)| *named == citation.block) {
            let before = quoted.len();
            quoted.extend(self.letters(citation.span));
            grounded += usize::from(quoted.len() > before);
        }
        let (lines, labelled) = (
            items.len() + stray_lines,
            BTreeSet::from_iter(self.evidence.iter().flat_map(|&span| self.letters(span))),
        );
        let (grounding, span_f1) = match lines {
            0 => (f64::from(labelled.is_empty()), f64::from(labelled.is_empty())),
            _ => (grounded as f64 / lines as f64, set_f1(&quoted, &labelled)),
        };
        let citations = match self.block_ids() {
            none if none.is_empty() => found.len() as f64 / lines.max(1) as f64,
            reference => set_f1(
                &found.iter().map(|(_, citation)| citation.block.as_str()).collect(),
                &reference,
            ),
        };
        let answer = if structure == Structure::Missing {
            0.0
        } else {
            self.metric.score(answer, self.answers, citations)
        };
        let (gate, summary) = (structure.gate(), summary_rouge_l(summary, &self.summary()));
        // A part of zero makes the sum infinite, and so the mean zero.
        let process = 3.0 / [grounding, span_f1, summary].map(f64::recip).iter().sum::<f64>();
        Reward {
            total: gate * (ANSWER_SHARE * answer + (1.0 - ANSWER_SHARE) * process),
            gate,
            answer,
            grounding,
            span_f1,
            summary,
        }
    }

    /// Where each of a span's letters and digits is.
    fn letters(&self, span: Span) -> impl Iterator<Item = usize> {
        self.document
            .slice(span)
            .match_indices(char::is_alphanumeric)
            .map(move |(at, _)| span.start() + at)
    }
}
