//! Writes a file's blocks out as text.

use crate::document::{
    Block, Extract, Gap, Kind, RAISED_DIGITS, Span, ends_sentence, is_invisible,
};
use crate::{Error, Result, limits};

/// A longer row is a table used for layout, whose cells are paragraphs.
const LONGEST_ROW_BYTES: usize = 800;
const DEEPEST_LIST: usize = 8;

#[derive(Default)]
pub(super) struct Writer {
    text: String,
    chars: usize,
    blocks: Vec<Block>,
    /// The kind of the list, table or listing that is still open.
    open: Option<Kind>,
}

impl Writer {
    /// Adds `content` exactly as it is, and says where it starts.
    pub fn block(&mut self, kind: Kind, gap: Gap, marks: &str, content: &str) -> Result<usize> {
        let gap = match self.open.replace(kind) {
            None => Gap::Paragraph,
            Some(open) if open == kind && !matches!(kind, Kind::Prose | Kind::Heading) => Gap::Line,
            Some(_) => gap,
        };
        let breaks = match gap {
            _ if self.text.is_empty() => "",
            Gap::Paragraph => "\n\n",
            _ => "\n",
        };
        self.chars += breaks.len() + marks.len() + content.chars().count();
        if self.chars > limits::DOCUMENT_CHARS {
            return Err(Error::TooMuchText);
        }
        self.text.extend([breaks, marks, content]);
        let start = self.text.len() - content.len();
        self.blocks.push(Block { span: Span::new(start, self.text.len()), kind, gap });
        Ok(start)
    }

    /// Keeps the next list, table or listing apart from the last.
    pub fn close(&mut self) {
        self.open = None;
    }

    pub fn heading(&mut self, level: usize, text: &str) -> Result<()> {
        self.lines(Kind::Heading, &heading_marks(level), &tidy(text))
    }

    pub fn paragraph(&mut self, text: &str) -> Result<()> {
        self.lines(Kind::Prose, "", text)
    }

    /// Without a `label`, it has a bullet.
    pub fn item(&mut self, depth: usize, label: Option<&str>, text: &str) -> Result<()> {
        let indent = "  ".repeat(depth.min(DEEPEST_LIST));
        match label {
            _ if text.trim().is_empty() => Ok(()),
            Some(label) => self.lines(Kind::Item, &indent, &format!("{label} {}", text.trim())),
            None => self.lines(Kind::Item, &(indent + "- "), text),
        }
    }

    pub fn row(&mut self, cells: &[String]) -> Result<()> {
        let tidied = Vec::from_iter(cells.iter().map(|cell| tidy(cell)));
        let row = format!("| {} |", tidied.join(" | "));
        if cells.len() == 1 || row.len() > LONGEST_ROW_BYTES || tidied.iter().all(String::is_empty)
        {
            return cells.iter().try_for_each(|cell| self.paragraph(cell));
        }
        self.block(Kind::Row, Gap::Paragraph, "", &row).map(drop)
    }

    pub fn code(&mut self, text: &str) -> Result<()> {
        for line in text.replace(is_invisible, "").lines() {
            if !line.trim().is_empty() {
                let indent = &line[..line.len() - line.trim_start().len()];
                self.block(Kind::Code, Gap::Paragraph, indent, line.trim())?;
            }
        }
        Ok(())
    }

    /// A break in the middle of a sentence is only a wrap.
    fn lines(&mut self, kind: Kind, marks: &str, text: &str) -> Result<()> {
        let lines = Vec::from_iter(text.lines().map(tidy));
        let wraps = |above: &String, line: &String| {
            !above.is_empty() && !ends_sentence(above) && line.starts_with(char::is_lowercase)
        };
        let (mut gap, mut marks) = (Gap::Paragraph, marks);
        for line in lines.chunk_by(wraps).map(|wrapped| wrapped.join(" ")) {
            if line.is_empty() {
                gap = Gap::Paragraph;
            } else {
                self.block(kind, gap, marks, &line)?;
                (gap, marks) = (Gap::Line, "");
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Extract {
        Extract { text: self.text, blocks: Some(self.blocks), ..Default::default() }
    }
}

pub(super) fn heading_marks(level: usize) -> String {
    "#".repeat(level.clamp(1, 6)) + " "
}

/// Raised digits, if there are only digits, so that 10² does not become 102.
pub(super) fn raised(text: &str) -> String {
    let raise = |c: char| RAISED_DIGITS.chars().nth(c.to_digit(10)? as usize);
    text.chars().map(raise).collect::<Option<_>>().unwrap_or_else(|| text.into())
}

/// Single spaces, and nothing invisible.
fn tidy(text: &str) -> String {
    Vec::from_iter(text.replace(is_invisible, "").split_whitespace()).join(" ")
}
