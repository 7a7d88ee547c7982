//! Reading within the limits, and writing that is whole or not at all.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2s_core::document::Document;
use h2s_core::{Error, formats, limits};

pub const STANDARD_INPUT: &str = "-";
/// After decompression. Sets of long documents are larger than any one file that a reader has.
const DATA_BYTES: usize = 1 << 30;

/// What to call a user's file in a message.
pub fn name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Opens a user's file, or standard input for `-`.
fn open(path: &Path, most_bytes: usize, too_large: &str) -> Result<Box<dyn Read>> {
    if path == Path::new(STANDARD_INPUT) {
        return Ok(Box::new(std::io::stdin()));
    }
    let file = File::open(path)?;
    ensure!(file.metadata()?.len() <= most_bytes as u64, "{too_large}");
    Ok(Box::new(file))
}

fn read_all(source: impl Read, most_bytes: usize, too_large: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(most_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most_bytes, "{too_large}");
    Ok(bytes)
}

/// Reads a document or a batch.
pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    let too_large = &Error::FileTooLarge.to_string();
    read_all(open(path, limits::FILE_BYTES, too_large)?, limits::FILE_BYTES, too_large)
}

/// Reads a document of any format.
pub fn read_document(path: &Path) -> Result<Document> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Document::from_extract(formats::read(&name, read_input(path)?.into())?)?)
}

/// Reads a data set, which may be compressed.
pub fn read_data(path: &Path) -> Result<Vec<u8>> {
    let too_large =
        &format!("the data set is larger than the limit of {} MB; split it", DATA_BYTES >> 20);
    match niffler::get_reader(open(path, DATA_BYTES, too_large)?) {
        Err(niffler::Error::FileTooShort) => {
            anyhow::bail!("the file is empty, or too short to hold a record")
        }
        opened => read_all(opened?.0, DATA_BYTES, too_large),
    }
}

/// Maps a model's file, so that only the parts in use take memory.
pub fn map(path: &Path) -> Result<Bytes> {
    // SAFETY: the mapping is read-only, and we and the hub's clients replace files by renaming.
    let map = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
    Ok(Bytes::from_owner(map.with_context(|| format!("cannot read {}", path.display()))?))
}

/// Where packs and replies are kept.
pub fn cache_folder() -> Option<PathBuf> {
    std::env::var_os("H2S_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("h2s")))
}

/// Puts `bytes` at `path` in one step, so that no reader ever sees a part.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |file| Ok(file.write_all(bytes)?))
}

/// The same for whatever `fill` writes. If that fails, nothing is left.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let folder =
            std::path::absolute(path)?.parent().context("it is not a file's name")?.to_owned();
        std::fs::create_dir_all(&folder)?;
        // A temporary file's own mode would hide a pack from a web server.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        fill(&mut file)?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
