//! Presents evidence: as JSON, as a page, as notes, in a grid, for a terminal, or as a prompt for an LLM.

mod answer;
pub(crate) mod defuse;
pub mod grid;
mod html;
mod json;
mod notes;
mod place;
mod prompt;
mod text;

pub use answer::{AnswerReport, AnswerStream};
pub use html::html;
pub use json::{Offsets, Quote, Report};
pub use notes::{markdown, quotes};
pub use place::Place;
pub use prompt::{Marker, Mode, Style, prompt};
pub use text::text;

use std::ops::Range;

use crate::highlight::Evidence;

/// What every interface says above best guesses.
pub const NO_EVIDENCE: &str = "No evidence found. These are only the closest guesses.";

/// Cuts `range` into consecutive pieces, each with the evidence that covers it, if any.
/// `spans` are in order and do not overlap.
pub fn pieces(range: Range<usize>, spans: &[Evidence]) -> Vec<(Range<usize>, Option<Evidence>)> {
    let first = spans.partition_point(|found| found.span.end() <= range.start);
    let mut pieces = Vec::new();
    let mut done = range.start;
    for found in spans[first..].iter().take_while(|found| found.span.start() < range.end) {
        let marked = found.span.start().max(range.start)..found.span.end().min(range.end);
        pieces.extend([(done..marked.start, None), (marked.clone(), Some(*found))]);
        done = marked.end;
    }
    pieces.push((done..range.end, None));
    pieces.retain(|(piece, _)| !piece.is_empty());
    pieces
}
