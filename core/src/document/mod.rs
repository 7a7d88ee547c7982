//! Text and Markdown as paragraphs, headings and sentences with exact offsets.
//!
//! One reader serves both, because pasted text has no file name to say which it is.

mod blocks;
mod extract;
mod language;
mod lines;
mod reading;
mod sentences;
mod span;

pub(crate) use blocks::Block;
pub use extract::Extract;
pub(crate) use lines::{is_invisible, is_label};
pub(crate) use reading::Reading;
pub(crate) use sentences::{RAISED_DIGITS, ends_sentence, is_wide};
pub use span::Span;

use crate::{Error, Result, limits};

/// What sort of text a [`Sentence`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    /// Running text.
    Prose,
    /// Running text under a bullet.
    Item,
    /// A title, marked up or not.
    Heading,
    /// A table row.
    Row,
    /// A line of fenced code.
    Code,
}

/// What separates a [`Sentence`] from the one before it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Gap {
    /// Spaces, a hard line wrap, or nothing.
    Inline,
    /// A line break that the author meant.
    Line,
    /// A blank line, or the start of the document.
    Paragraph,
}

/// The unit that is highlighted: a sentence, a heading, a table row or a line of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sentence {
    /// Where it is, without surrounding space, bullets or heading marks.
    pub span: Span,
    /// What sort of text it is.
    pub kind: Kind,
    /// What comes before it.
    pub gap: Gap,
    heading: Option<u32>,
}

impl Sentence {
    /// The index of the nearest heading above, unless this is a heading itself.
    pub fn heading(&self) -> Option<usize> {
        self.heading.map(|index| index as usize)
    }
}

/// A text and its sentences, of which there is at least one.
#[derive(Debug)]
pub struct Document {
    text: String,
    sentences: Vec<Sentence>,
    is_text_file: bool,
    pages: Vec<(u32, u32)>,
    unread_pages: Vec<u32>,
}

impl Document {
    /// Reads a text file's bytes, as [`Extract::decode`] does.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::from_extract(Extract::decode(bytes)?)
    }

    /// Finds the sentences of `text`, which is kept as it is.
    pub fn new(text: impl Into<String>) -> Result<Self> {
        Self::from_extract(text.into().into())
    }

    /// Finds the sentences of a file's text.
    pub fn from_extract(Extract { text, blocks, pages, unread_pages }: Extract) -> Result<Self> {
        let chars = text.chars().count();
        if chars > limits::DOCUMENT_CHARS {
            return Err(Error::DocumentTooLong(chars));
        }
        let mut sentences = Vec::new();
        let mut heading = None;
        let add = |block: Block| {
            let is_heading = block.kind == Kind::Heading;
            let mut gap = block.gap;
            sentences::for_each(&text[block.span.range()], block.kind, |sentence| {
                if is_heading {
                    heading = Some(sentences.len() as u32);
                }
                sentences.push(Sentence {
                    span: Span::within(&text, sentence),
                    kind: block.kind,
                    gap: std::mem::replace(&mut gap, Gap::Inline),
                    heading: heading.filter(|_| !is_heading),
                });
            });
        };
        match &blocks {
            Some(blocks) => blocks.iter().copied().for_each(add),
            None => blocks::for_each(&text, add),
        }
        if sentences.is_empty() {
            return Err(Error::EmptyDocument);
        }
        Ok(Self { text, sentences, is_text_file: blocks.is_none(), pages, unread_pages })
    }

    /// The untouched text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The text of one of this document's spans.
    pub fn slice(&self, span: Span) -> &str {
        &self.text[span.range()]
    }

    /// Whether the text is the file's own, so that its lines are the file's too.
    pub fn is_text_file(&self) -> bool {
        self.is_text_file
    }

    /// The page on which a span starts, counted from 1, if the file has pages.
    pub fn page(&self, span: Span) -> Option<u32> {
        let begun = self.pages.partition_point(|&(start, _)| start as usize <= span.start());
        self.pages.get(begun.saturating_sub(1)).map(|&(_, page)| page)
    }

    /// The pages that had no text to read.
    pub fn unread_pages(&self) -> &[u32] {
        &self.unread_pages
    }

    /// Every sentence, in order.
    pub fn sentences(&self) -> &[Sentence] {
        &self.sentences
    }

    /// The indices of the sentences that `span` touches.
    pub fn sentences_in(&self, span: Span) -> std::ops::Range<usize> {
        let first = self.sentences.partition_point(|sentence| sentence.span.end() <= span.start());
        first
            ..self
                .sentences
                .partition_point(|sentence| sentence.span.start() < span.end())
                .max(first)
    }

    /// The sentences of which one of `spans` covers half, or that hold half of one.
    pub fn sentences_mostly_in(&self, spans: &[Span]) -> std::collections::BTreeSet<usize> {
        let of_span = |&span: &Span| {
            self.sentences_in(span).filter(move |&sentence| {
                let own = self.sentences[sentence].span;
                let shared = own.end().min(span.end()) - own.start().max(span.start());
                2 * shared >= own.range().len().min(span.range().len())
            })
        };
        spans.iter().flat_map(of_span).collect()
    }

    /// The span between two offsets in code points, if the text is that long.
    pub fn span_of_chars(&self, start: usize, end: usize) -> Option<Span> {
        let byte =
            |chars| self.text.char_indices().map(|(at, _)| at).chain([self.text.len()]).nth(chars);
        (start <= end).then_some(Span::new(byte(start.min(end))?, byte(end)?))
    }

    /// A span's offsets in code points.
    pub fn chars_of_span(&self, span: Span) -> [usize; 2] {
        let start = self.text[..span.start()].chars().count();
        [start, start + self.slice(span).chars().count()]
    }

    /// The sentences, grouped between blank lines.
    pub fn paragraphs(&self) -> impl Iterator<Item = &[Sentence]> {
        self.sentences.chunk_by(|_, next| next.gap != Gap::Paragraph)
    }

    /// Whether the document seems to be in a language other than English.
    pub fn is_foreign(&self) -> bool {
        language::is_foreign(
            &self.text,
            self.sentences.iter().any(|sentence| sentence.kind == Kind::Prose),
        )
    }
}

/// Turns a text file's bytes into text, without its byte-order mark.
pub fn decode_text(bytes: &[u8]) -> Result<std::borrow::Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        _ => Err(Error::NotText),
    }
}
