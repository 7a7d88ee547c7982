//! Where a quote stands, in a reader's terms.

use serde::Serialize;

use super::text::{line_breaks, one_line};
use crate::document::{Document, Span};

/// A span's page and heading, where the document has them.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Place<'a> {
    /// Counted from 1, whatever is printed on it.
    pub page: Option<u32>,
    /// The nearest one above.
    pub heading: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// Of the span's start.
    pub fn of(document: &'a Document, span: Span) -> Self {
        let sentences = document.sentences();
        let heading =
            sentences.get(document.sentences_in(span).start).and_then(|first| first.heading());
        Self {
            page: document.page(span),
            heading: heading.map(|heading| document.slice(sentences[heading].span)),
        }
    }

    /// As in `page 3, Rent`. It may be empty.
    pub fn label(self) -> String {
        let page = self.page.map(|page| format!("page {page}"));
        Vec::from_iter(page.into_iter().chain(self.heading.map(one_line))).join(", ")
    }
}

/// Names ascending spans' places for a terminal: by line, in a text file.
#[derive(Default)]
pub(super) struct Locator {
    counted: usize,
    breaks: usize,
}

impl Locator {
    pub fn name(&mut self, document: &Document, span: Span) -> String {
        if !document.is_text_file() {
            let label = Place::of(document, span).label();
            return if label.is_empty() { "at the start".into() } else { label };
        }
        self.breaks += line_breaks(&document.text()[self.counted..span.start()]);
        self.counted = span.start();
        format!("line {}", self.breaks + 1)
    }
}
