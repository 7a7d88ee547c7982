//! Many documents against many questions: a cell for every pair, whatever came of it.

use serde::{Deserialize, Serialize};

use super::Place;
use super::text::one_line;
use crate::document::Document;
use crate::highlight::{Evidence, Highlights, Question};

/// What came of putting a question to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It has evidence.
    Found,
    /// It was read, and has none.
    #[strum(serialize = "not found")]
    #[serde(rename = "not found")]
    NotFound,
    /// It could not be read.
    Unreadable,
}

/// One file and one question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The file's path within its folder.
    pub file: String,
    /// The question.
    pub question: String,
    /// What came of it.
    pub status: Status,
    /// The best quote's.
    pub score: Option<f32>,
    /// The quotes, best first. Guesses are never among them.
    pub evidence: Vec<String>,
    /// Each quote's page and heading.
    pub places: Vec<String>,
    /// Why the file is unreadable, or else its notices.
    pub note: String,
}

impl Cell {
    /// For a file that was read.
    pub fn new(
        file: &str,
        question: &Question,
        document: &Document,
        highlights: &Highlights,
    ) -> Self {
        let spans = if highlights.spans.is_empty() { Vec::new() } else { highlights.ranked() };
        let each = |describe: &dyn Fn(&Evidence) -> String| spans.iter().map(describe).collect();
        Self {
            status: if spans.is_empty() { Status::NotFound } else { Status::Found },
            score: spans.first().map(|best| best.score),
            evidence: each(&|found| one_line(document.slice(found.span))),
            places: each(&|found| Place::of(document, found.span).label()),
            ..Self::unreadable(file, question, &highlights.notices().join(" "))
        }
    }

    /// For a file that could not be.
    pub fn unreadable(file: &str, question: &Question, cause: &str) -> Self {
        Self {
            file: file.into(),
            question: question.text().into(),
            status: Status::Unreadable,
            score: None,
            evidence: Vec::new(),
            places: Vec::new(),
            note: cause.into(),
        }
    }

    /// Its row under [`CSV_HEADER`].
    pub fn csv(&self) -> String {
        let score = self.score.map_or(String::new(), |score| format!("{score:.2}"));
        let (evidence, places) = (self.evidence.join("\n"), self.places.join("\n"));
        let places = if places.trim().is_empty() { "" } else { &places };
        let fields = [
            &self.file,
            &self.question,
            &self.status.to_string(),
            &score,
            &evidence,
            places,
            &self.note,
        ];
        let mut row = csv::WriterBuilder::new();
        row.terminator(csv::Terminator::CRLF).quote_style(csv::QuoteStyle::Always);
        let mut row = row.from_writer(Vec::new());
        row.write_record(fields.map(as_text)).expect("memory can be written to");
        String::from_utf8_lossy(&row.into_inner().unwrap_or_default()).into()
    }
}

/// The byte-order mark tells spreadsheets that the file is UTF-8.
pub const CSV_HEADER: &str = "\u{feff}file,question,status,score,evidence,place,note\r\n";

/// An apostrophe keeps a spreadsheet from running a field as a formula.
fn as_text(field: &str) -> String {
    let is_formula = field.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula || field.starts_with(['\t', '\r', '\n']) {
        format!("'{field}")
    } else {
        field.into()
    }
}
