//! A run's folder: the settings that it began with, and a file of lines that only grows.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::data::json_lines;
use crate::files;

const FORMAT: u64 = 1;
const SETTINGS: &str = "settings.json";
const NOT_OURS: &str = "it holds other files; name a new folder";

/// While it is open, no other run can use its folder.
pub struct Journal<T> {
    path: PathBuf,
    /// `None` in a dry run.
    file: Option<File>,
    entries: Vec<T>,
    /// Where each entry's line ends.
    ends: Vec<u64>,
}

/// Where a remote solver keeps its count of the tokens that the run in `folder` has spent.
pub fn ledger(folder: &Path) -> PathBuf {
    folder.join("tokens-spent.txt")
}

/// A short hash, by which settings can name data.
pub fn fingerprint<T: Serialize>(items: impl IntoIterator<Item = T>) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    items.into_iter().try_for_each(|item| serde_json::to_writer(&mut hasher, &item))?;
    Ok(hasher.finalize().to_hex()[..16].into())
}

impl<T: Serialize + DeserializeOwned> Journal<T> {
    /// Opens the file `name` of an earlier run with the same `settings`, or starts one.
    /// With `is_dry`, nothing is written.
    pub fn open(folder: &Path, name: &str, mut settings: Value, is_dry: bool) -> Result<Self> {
        settings["format"] = FORMAT.into();
        let open = || {
            let settings = serde_json::to_vec_pretty(&settings)?;
            if folder.join(SETTINGS).exists() {
                check_same(&fs::read(folder.join(SETTINGS))?, &settings)?;
            } else {
                // A kill may have left the settings half written.
                let is_leftover =
                    |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with(".tmp");
                ensure!(
                    !folder.exists() || folder.read_dir()?.flatten().all(is_leftover),
                    NOT_OURS
                );
                if !is_dry {
                    files::write_whole(&folder.join(SETTINGS), &settings)?;
                }
            }
            let path = folder.join(name);
            let file = (!is_dry)
                .then(|| File::options().create(true).append(true).open(&path))
                .transpose()?;
            ensure!(
                file.as_ref().is_none_or(|file| file.try_lock().is_ok()),
                "another run is using it"
            );
            let bytes = if path.exists() { fs::read(&path)? } else { Vec::new() };
            let ends = Vec::from_iter(
                (1..).zip(&bytes).filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end),
            );
            let mut journal = Self { path, file, entries: Vec::new(), ends: Vec::new() };
            // A run that was killed may have left half a line.
            if let Some(&whole) = ends.last() {
                let keep = |line: usize, entry| {
                    journal.entries.push(entry);
                    journal.ends.push(ends[line - 1]);
                    Ok(())
                };
                json_lines::for_each(&bytes[..whole as usize], usize::MAX, keep)
                    .context(name.to_owned())?;
            }
            journal.truncate(usize::MAX)?;
            Ok(journal)
        };
        open().with_context(|| format!("the folder {}", folder.display()))
    }

    pub fn entries(&self) -> &[T] {
        &self.entries
    }

    pub fn add(&mut self, entry: T) -> Result<()> {
        let line = serde_json::to_string(&entry)? + "\n";
        let written = self.file.iter_mut().try_for_each(|file| file.write_all(line.as_bytes()));
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.ends.push(self.length() + line.len() as u64);
        self.entries.push(entry);
        Ok(())
    }

    /// Forgets all but the first `count` entries.
    pub fn truncate(&mut self, count: usize) -> Result<()> {
        self.entries.truncate(count);
        self.ends.truncate(count);
        Ok(self.file.iter().try_for_each(|file| file.set_len(self.length()))?)
    }

    /// Writes a file beside the journal's own.
    pub fn write_beside(&self, name: &str, bytes: &[u8]) -> Result<()> {
        files::write_whole(&self.path.with_file_name(name), bytes)
    }

    fn length(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }
}

/// Both are parsed from text, so that their numbers are rounded alike.
fn check_same(stored: &[u8], wanted: &[u8]) -> Result<()> {
    let stored: Value = serde_json::from_slice(stored).context(NOT_OURS)?;
    let format = stored["format"].as_u64().context(NOT_OURS)?;
    ensure!(format <= FORMAT, "it has format {format}; this release reads up to {FORMAT}");
    for (name, value) in serde_json::from_slice::<serde_json::Map<_, _>>(wanted)? {
        let was = &stored[&name];
        ensure!(
            *was == value,
            "it holds a run whose `{name}` was {was}, not {value}; name a new folder"
        );
    }
    Ok(())
}
