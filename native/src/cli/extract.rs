//! `extract`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use h2s_core::highlight::unread_notice;

use super::shared::open_document;
use crate::progress;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A PDF, DOCX, EPUB, HTML, Markdown or text file, or - for standard input
    file: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let index = open_document(&args.file)?;
    unread_notice(index.document().unread_pages()).into_iter().for_each(progress::note);
    Ok(std::io::stdout().write_all(index.document().text().as_bytes())?)
}
