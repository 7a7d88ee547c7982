//! What a file's worker can be asked. Pages count from 1.

use h2s_core::document::{Kind, Span};
use h2s_core::formats::Inline;
use h2s_core::highlight::Evidence;
use serde::{Deserialize, Serialize};

use crate::link::Opaque;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Comes first, and replies with [`Update`]s.
    Read { name: String, file: Opaque },
    /// Replies with an `ImageData` of about this width.
    Draw { page: usize, width: f32 },
    /// Replies with each span's `Area`s.
    Areas(Vec<Span>),
    /// Replies with the bytes of the highlighted PDF.
    Annotate { evidence: Vec<Evidence>, note: String },
}

#[derive(Serialize, Deserialize)]
pub enum Update {
    /// Each page's width and height. Pages can be drawn from now on.
    Pages(Vec<[f32; 2]>),
    /// The page that has been reached.
    Reading(usize),
    /// `key` is a hash of the file.
    Read { key: String, layout: Layout, extract: Opaque },
}

/// A document as the page shows it.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub text: String,
    pub lines: Vec<Line>,
    pub styles: Vec<(Span, Inline)>,
    pub notice: Option<String>,
}

/// A paragraph, a heading, an item, a row or a line of code. It is a tuple since there are many.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Line(pub Span, pub Kind, pub Position);

/// Whether a line follows a blank one, and a heading's level, an item's depth or code's indent.
pub type Position = (bool, u8);
