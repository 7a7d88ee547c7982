//! The result as programs read it.

use serde::Serialize;

use super::Place;
use crate::document::Document;
use crate::highlight::{Evidence, Highlights};

/// What offsets count.
#[derive(Clone, Copy, Debug)]
pub enum Offsets {
    /// As in JSON, and Python's strings.
    CodePoints,
    /// As in JavaScript's strings.
    Utf16,
}

/// [`Highlights`] with their text, ready to serialise. `docs/cli.md` describes the fields.
#[derive(Debug, Serialize)]
pub struct Report<'a> {
    spans: Vec<Quote<'a>>,
    closest: Vec<Quote<'a>>,
    left_out: usize,
    tokens: usize,
    marked_share: f32,
    capped: bool,
    question_cut: bool,
    unread_pages: &'a [u32],
    notices: Vec<String>,
    device: &'a str,
}

/// One span of a [`Report`].
#[derive(Debug, Serialize)]
pub struct Quote<'a> {
    start: usize,
    end: usize,
    score: f32,
    text: &'a str,
    page: Option<u32>,
    heading: Option<&'a str>,
}

impl<'a> Report<'a> {
    /// Describes highlights of `document`, in code points.
    pub fn new(document: &'a Document, highlights: &'a Highlights) -> Self {
        Self::counting(Offsets::CodePoints, document, highlights)
    }

    /// The same in any unit.
    pub fn counting(offsets: Offsets, document: &'a Document, highlights: &'a Highlights) -> Self {
        Self {
            spans: offsets.quotes(document, &highlights.spans),
            closest: offsets.quotes(document, &highlights.closest),
            left_out: highlights.left_out,
            tokens: highlights.tokens,
            marked_share: highlights.marked_share,
            capped: highlights.capped,
            question_cut: highlights.question_cut,
            unread_pages: document.unread_pages(),
            notices: highlights.notices(),
            device: &highlights.device,
        }
    }
}

impl Offsets {
    /// `spans` are in order and do not overlap.
    pub fn quotes<'a>(self, document: &'a Document, spans: &[Evidence]) -> Vec<Quote<'a>> {
        let count = |text: &str| match self {
            Self::CodePoints => text.chars().count(),
            Self::Utf16 => text.encode_utf16().count(),
        };
        let (mut bytes, mut end) = (0, 0);
        let quote = |found: &Evidence| {
            let (text, Place { page, heading }) =
                (document.slice(found.span), Place::of(document, found.span));
            let start = end + count(&document.text()[bytes..found.span.start()]);
            (bytes, end) = (found.span.end(), start + count(text));
            Quote { start, end, score: found.score, text, page, heading }
        };
        spans.iter().map(quote).collect()
    }
}
