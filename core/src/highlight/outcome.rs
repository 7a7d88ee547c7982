//! What a question yields, on the way and at the end.

use serde::{Deserialize, Serialize};

use super::Question;
use crate::document::{Document, Span};

/// A stretch of the document, and how sure the actor is of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Where it is.
    pub span: Span,
    /// From 0 to 1: the score of its best sentence or token.
    pub score: f32,
}

impl Evidence {
    /// Whether it scores enough to count as evidence, and not as a guess.
    pub fn passes(self) -> bool {
        self.score >= super::select::FLOOR
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self { span: self.span.cover(other.span), score: self.score.max(other.score) }
    }
}

/// The evidence for a question. Finding none is a normal result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Highlights {
    /// In document order, never overlapping.
    pub spans: Vec<Evidence>,
    /// When `spans` is empty, up to three best guesses, in document order. They are not evidence.
    pub closest: Vec<Evidence>,
    /// The best sentences that are in neither list, best first, for a reader who wants more.
    pub runners_up: Vec<Evidence>,
    /// Sentences that passed the floor but were not marked.
    pub left_out: usize,
    /// The document's length in the scanning actor's tokens.
    pub tokens: usize,
    /// The share of those tokens that `spans` covers.
    pub marked_share: f32,
    /// Whether the search stopped at its limit while it was still finding evidence.
    pub capped: bool,
    /// Whether the actors read only the start of the question.
    pub question_cut: bool,
    /// Whether the document seems to be in a language other than English.
    pub foreign: bool,
    /// The pages that had no text to read.
    pub unread_pages: Vec<u32>,
    /// Where the models ran.
    pub device: String,
}

impl Highlights {
    /// The indices of the sentences of the spans, or else of the best guesses, best first.
    pub fn sentences(&self, document: &Document) -> Vec<usize> {
        self.ranked().iter().flat_map(|found| document.sentences_in(found.span)).collect()
    }

    /// The spans, or else the best guesses, best first.
    pub fn ranked(&self) -> Vec<Evidence> {
        let mut shown = [self.spans.as_slice(), &self.closest].concat();
        shown.sort_by(|a, b| b.score.total_cmp(&a.score));
        shown
    }

    /// What a reader must be told beside the spans.
    pub fn notices(&self) -> Vec<String> {
        let language = self.foreign.then(|| {
            "The document does not seem to be in English. The actors are English-only, so they \
             may miss evidence or mark the wrong text."
                .into()
        });
        let cut = (self.question_cut).then(|| {
            format!("Only the first {} tokens of the question were read.", Question::READ_TOKENS)
        });
        let capped = (self.capped).then(|| {
            "The search stopped at its limit while still finding evidence; there may be more."
                .into()
        });
        [unread_notice(&self.unread_pages), language, cut, capped].into_iter().flatten().collect()
    }
}

/// What a reader must be told of pages that had no text.
pub fn unread_notice(pages: &[u32]) -> Option<String> {
    let name = |run: &[u32]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    };
    let runs = Vec::from_iter(pages.chunk_by(|a, b| a + 1 == *b).map(name)).join(", ");
    let (noun, verb) = if pages.len() == 1 { ("Page", "was") } else { ("Pages", "were") };
    (!pages.is_empty()).then(|| {
        format!(
            "{noun} {runs} had no text to read and {verb} not searched. A scan needs OCR first."
        )
    })
}

/// The step that a question has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// The fast actor reads every window.
    Scanning,
    /// Sentences that were not embedded beforehand are embedded.
    Indexing,
    /// The accurate actor judges the best candidates.
    Deciding,
}

/// A report on a question under way.
pub struct Progress<'a> {
    /// The current step.
    pub stage: Stage,
    /// How much of that step is done, from 0 to 1.
    pub done: f32,
    /// Works out the evidence so far, which the final result may replace.
    pub provisional: &'a dyn Fn() -> Vec<Evidence>,
}
