//! PDF: glyphs become [`lines`], which lose their [`margins`], are put in reading [`order`], joined
//! into [`paragraphs`], and written out as [`text`] whose words keep their places on the page.
#![allow(rustdoc::private_intra_doc_links)]

mod annotate;
mod lines;
mod margins;
mod order;
mod paragraphs;
mod streams;
mod text;
mod weights;

use std::sync::Arc;

use bytes::Bytes;
use hayro_interpret::InterpreterCache;
use hayro_interpret::hayro_syntax::{self as syntax, LoadPdfError};
use serde::{Deserialize, Serialize};

use self::lines::{Line, Sheet};
use crate::document::{Extract, Span};
use crate::{Error, Result, limits};

/// An open file.
pub struct Pdf {
    parsed: syntax::Pdf,
}

/// A file's text, as it is read a page at a time.
pub struct Reading<'a> {
    pdf: &'a Pdf,
    fonts: InterpreterCache<'a>,
    pages: Vec<Sheet>,
    chars: usize,
}

/// A rectangle on a page.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Area {
    /// Counted from 1.
    pub page: u32,
    /// Left, top, right and bottom, as shares of the page as it is shown.
    pub edges: [f32; 4],
}

/// Where each word of a file's text stands.
pub struct Words(Vec<PlacedWord>);

struct PlacedWord {
    span: Span,
    area: Area,
    /// Words with the same number share a line.
    line: u32,
}

impl Pdf {
    /// Reads the list of pages, and none of their content.
    pub fn open(bytes: Bytes) -> Result<Self> {
        match syntax::Pdf::new(Arc::new(bytes)) {
            Ok(parsed) if !parsed.pages().is_empty() => Ok(Self { parsed }),
            Err(LoadPdfError::Decryption(_)) => Err(Error::Encrypted),
            _ => Err(Error::damaged("it is not a PDF with pages")),
        }
    }

    /// The file as hayro has it, for drawing.
    pub fn parsed(&self) -> &syntax::Pdf {
        &self.parsed
    }

    /// Each page's width and height as it is shown, in points.
    pub fn sizes(&self) -> Vec<[f32; 2]> {
        self.parsed.pages().iter().map(|page| page.render_dimensions().into()).collect()
    }

    /// Starts on the text.
    pub fn reading(&self) -> Reading<'_> {
        Reading { pdf: self, fonts: InterpreterCache::new(), pages: Vec::new(), chars: 0 }
    }

    /// All of the text at once.
    pub fn read(&self) -> Result<(Extract, Words)> {
        self.reading().finish()
    }
}

impl Reading<'_> {
    /// Reads the next page, if there is one, and gives its number.
    pub fn step(&mut self) -> Result<Option<usize>> {
        if self.pages.is_empty() {
            streams::check(&self.pdf.parsed)?;
        }
        let Some(page) = self.pdf.parsed.pages().get(self.pages.len()) else { return Ok(None) };
        let sheet = lines::of_page(page, &self.fonts);
        self.chars += sheet.lines.iter().map(Line::chars).sum::<usize>();
        if self.chars > limits::DOCUMENT_CHARS {
            return Err(Error::TooMuchText);
        }
        self.pages.push(sheet);
        Ok(Some(self.pages.len()))
    }

    /// Reads any pages that are left, and puts the text together.
    pub fn finish(mut self) -> Result<(Extract, Words)> {
        while self.step()?.is_some() {}
        margins::remove(&mut self.pages);
        let unread_pages = (1..).zip(&self.pages).filter(|(_, sheet)| sheet.lines.is_empty());
        let unread_pages: Vec<u32> = unread_pages.map(|(number, _)| number).collect();
        if unread_pages.len() == self.pages.len() {
            return Err(Error::Scanned);
        }
        let pages = Vec::from_iter(self.pages.into_iter().map(|sheet| order::regions(sheet.lines)));
        let (extract, words) = text::write(&paragraphs::find(&pages), &self.pdf.sizes())?;
        Ok((Extract { unread_pages, ..extract }, words))
    }
}

impl Words {
    /// What a span covers: one area for each line.
    pub fn areas(&self, span: Span) -> Vec<Area> {
        let rest = &self.0[self.0.partition_point(|word| word.span.end() <= span.start())..];
        let words = &rest[..rest.partition_point(|word| word.span.start() < span.end())];
        let cover = |a: Area, b: Area| {
            let edge = |nth: usize| [f32::min, f32::max][nth / 2](a.edges[nth], b.edges[nth]);
            Area { edges: std::array::from_fn(edge), ..a }
        };
        let lines = words.chunk_by(|a, b| a.line == b.line);
        lines.filter_map(|line| line.iter().map(|word| word.area).reduce(cover)).collect()
    }
}
