//! From a file's bytes to the text that the models read: PDF, DOCX, HTML, EPUB, Markdown and text.
//!
//! Text and Markdown stay as they are. The others are written out as plain text with Markdown's
//! marks for headings, lists and tables, and offsets point into that.

mod archive;
mod docx;
mod epub;
mod html;
mod markdown;
mod numbering;
pub mod pdf;
mod writer;

use bytes::Bytes;
pub use markdown::{Inline, inline_styles};

use self::archive::Archive;
use self::writer::Writer;
use crate::document::Extract;
use crate::{Error, Result, limits};

/// A longer block is prose, however it is styled.
const LONGEST_HEADING_BYTES: usize = 200;

/// How a file is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Pages.
    Pdf,
    /// DOCX or EPUB.
    Zip,
    /// Word's binary format, which also wraps a DOCX that has a password.
    Compound,
    /// A web page.
    Html,
    /// Text whose inline marks are hidden when it is shown.
    Markdown,
    /// Anything else.
    Text,
}

impl Format {
    /// By the file's first bytes, or else by its name, which may be empty.
    pub fn of(name: &str, bytes: &[u8]) -> Self {
        let start = encoding_rs::UTF_8.decode(&bytes[..bytes.len().min(256)]).0;
        let start = start.trim_start().to_ascii_lowercase();
        let is_html = start.starts_with("<!doctype html") || start.starts_with("<html");
        match extension(name).as_str() {
            _ if bytes.starts_with(b"%PDF-") => Self::Pdf,
            _ if bytes.starts_with(b"PK\x03\x04") => Self::Zip,
            _ if bytes.starts_with(b"\xd0\xcf\x11\xe0") => Self::Compound,
            "md" | "markdown" => Self::Markdown,
            "txt" => Self::Text,
            _ if is_html => Self::Html,
            "html" | "htm" | "xhtml" => Self::Html,
            "pdf" => Self::Pdf,
            "docx" | "epub" => Self::Zip,
            _ => Self::Text,
        }
    }
}

/// A file name's ending, in lower case.
pub fn extension(name: &str) -> String {
    name.rsplit_once('.').map_or(String::new(), |(_, ending)| ending.to_ascii_lowercase())
}

/// Whether a folder's file is one that systems and editors leave beside documents.
pub fn is_clutter(name: &str) -> bool {
    name.starts_with('.') || name.starts_with("~$") || matches!(name, "Thumbs.db" | "desktop.ini")
}

/// Refuses a file by its size alone.
pub fn check_size(bytes: u64) -> Result<()> {
    match bytes {
        0 => Err(Error::EmptyDocument),
        _ if bytes > limits::FILE_BYTES as u64 => Err(Error::FileTooLarge),
        _ => Ok(()),
    }
}

/// Reads a file of any format.
pub fn read(name: &str, bytes: Bytes) -> Result<Extract> {
    check_size(bytes.len() as u64)?;
    let mut writer = Writer::default();
    match Format::of(name, &bytes) {
        Format::Text | Format::Markdown => return Extract::decode(&bytes),
        Format::Pdf => return Ok(pdf::Pdf::open(bytes)?.read()?.0),
        Format::Compound => return Err(Error::OldOrLockedOffice),
        Format::Html => html::read(&html::decode(&bytes)?, html::Scope::Page, &mut writer)?,
        Format::Zip => {
            let mut archive = Archive::open(&bytes)?;
            if archive.has(epub::CONTAINER) {
                epub::read(&mut archive, &mut writer)?;
            } else {
                docx::read(&mut archive, &mut writer)?;
            }
        }
    }
    Ok(writer.finish())
}
