//! `extract`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use h2s_core::highlight::unread_notice;

use crate::{files, progress};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A PDF, DOCX, EPUB, HTML, Markdown or text file, or - for standard input
    file: PathBuf,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let document = files::read_document(&args.file).with_context(|| files::name(&args.file))?;
    unread_notice(document.unread_pages()).into_iter().for_each(progress::note);
    Ok(std::io::stdout().write_all(document.text().as_bytes())?)
}
