//! An answer: as JSON, and as text that is shown while it is written.

use serde::Serialize;

use super::place::{Locator, Place};
use super::text::{one_line, printable};
use crate::ask::{Answer, Blocks, Citation, Trajectory, Unsupported};
use crate::document::Document;

/// An [`Answer`] with its quotes' text, ready to serialise. `docs/asking.md` describes the fields.
#[derive(Debug, Serialize)]
pub struct AnswerReport<'a> {
    evidence: Vec<Quote<'a>>,
    summary: &'a str,
    answer: &'a str,
    unsupported: &'a [Unsupported],
    dropped_quotes: usize,
}

#[derive(Debug, Serialize)]
struct Quote<'a> {
    label: String,
    block: &'a str,
    start: usize,
    end: usize,
    text: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
}

impl<'a> AnswerReport<'a> {
    /// Describes an answer about `document`.
    pub fn new(document: &'a Document, answer: &'a Answer) -> Self {
        let quote = |Citation { number, block, span }: &'a Citation| {
            let [start, end] = document.chars_of_span(*span);
            let (text, place) = (document.slice(*span), Place::of(document, *span));
            Quote { label: format!("E{number}"), block, start, end, text, place }
        };
        let Answer { evidence, summary, answer, unsupported, dropped, .. } = answer;
        Self {
            evidence: evidence.iter().map(quote).collect(),
            summary,
            answer,
            unsupported,
            dropped_quotes: *dropped,
        }
    }
}

/// Turns a growing trajectory into text for a terminal. A quote shows only once it is checked.
pub struct AnswerStream<'a> {
    document: &'a Document,
    blocks: &'a Blocks,
    seen: String,
    items: usize,
    /// The bytes shown of the summary, and of the answer.
    shown: [usize; 2],
}

impl<'a> AnswerStream<'a> {
    /// For a model that was shown `blocks`.
    pub fn new(document: &'a Document, blocks: &'a Blocks) -> Self {
        Self { document, blocks, seen: String::new(), items: 0, shown: [0; 2] }
    }

    /// What to print next, given all the output so far.
    pub fn update(&mut self, output: &str) -> String {
        let mut new = String::new();
        if !output.starts_with(&self.seen) {
            *self = Self::new(self.document, self.blocks);
            new += "\nThe reply broke off, and starts again.\n";
        }
        self.seen = output.into();
        let Trajectory { items, summary, answer, .. } = Trajectory::parse(output);
        for citation in items
            .iter()
            .skip(self.items)
            .filter_map(|item| Citation::check(self.document, self.blocks, item))
        {
            let place = Locator::default().name(self.document, citation.span);
            let quote = one_line(self.document.slice(citation.span));
            new += &format!("[E{}] {place}: {quote}\n", citation.number);
        }
        self.items = items.len();
        for ((title, text), shown) in
            [("\nSummary: ", summary), ("\n\nAnswer: ", answer)].into_iter().zip(&mut self.shown)
        {
            if let Some(rest) = text.get(*shown..).filter(|rest| !rest.is_empty()) {
                new += if *shown == 0 { title } else { "" };
                new += &printable(rest);
                *shown = text.len();
            }
        }
        new
    }
}
