//! Folders of packs: the ones that `pack` writes, and the cache.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use h2s_core::generate::ChatFiles;
use h2s_core::model::Checkpoint;
use h2s_core::model::pack::{self, Entry, MANIFEST, Role};

use super::{Decoder, Models, Precision, TUNED_KEY};
use crate::{files, progress};

const DECODER: &str = "decoder.h2s";

pub(super) fn read(path: &Path) -> Result<Checkpoint> {
    pack::read(files::map(path)?).with_context(|| path.display().to_string())
}

pub(super) fn read_role(folder: &Path, role: Role) -> Result<Checkpoint> {
    let manifest = folder.join(MANIFEST);
    let entries: Vec<Entry> = serde_json::from_slice(&files::map(&manifest)?)
        .with_context(|| format!("{} is damaged", manifest.display()))?;
    let entry = entries.iter().find(|entry| entry.role == role);
    read(
        &folder.join(
            &entry.with_context(|| format!("{} lists no {role} pack", manifest.display()))?.file,
        ),
    )
}

/// Writes a pack for each model, and then the manifest that lists them.
pub fn write_folder(
    folder: &Path,
    models: impl IntoIterator<Item = Result<(Role, Checkpoint)>>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for model in models {
        let (role, checkpoint) = model?;
        let bytes = pack::write(&checkpoint)?;
        let entry = Entry::new(role, &bytes);
        files::write_whole(&folder.join(&entry.file), &bytes)?;
        entries.push(entry);
    }
    files::write_whole(&folder.join(MANIFEST), &serde_json::to_vec_pretty(&entries)?)?;
    Ok(entries)
}

/// The cached pack `name`. One that is missing or damaged is made again by `build`.
pub(super) fn cached(name: &str, build: impl FnOnce() -> Result<Checkpoint>) -> Result<Checkpoint> {
    let Some(folder) = files::cache_folder() else { return Ok(build()?.quantised()) };
    if let Ok(checkpoint) = read(&folder.join(name)) {
        return Ok(checkpoint);
    }
    let bytes = pack::write(&build()?)?;
    if let Err(error) = files::write_whole(&folder.join(name), &bytes) {
        progress::note(format_args!(
            "warning: {error:#}; the model will be prepared again next time"
        ));
    }
    Ok(pack::read(bytes.into())?)
}

impl Models {
    /// The language model among the packs, if there is one.
    pub fn packed_decoder(&self) -> Option<String> {
        let path = self.packs.as_ref()?.join(DECODER);
        path.is_file().then(|| path.display().to_string())
    }

    /// Adds a language model to a folder of packs.
    pub fn pack_decoder(&self, name: &str, folder: &Path) -> Result<PathBuf> {
        let (Decoder { checkpoint, chat, is_tuned }, mark) =
            (self.decoder(name)?, Bytes::from("true"));
        let further = Vec::from_iter(chat.named().chain(is_tuned.then_some((TUNED_KEY, &mark))));
        let path = folder.join(DECODER);
        files::write_whole(&path, &pack::write_with(&checkpoint, &further)?)?;
        Ok(path)
    }

    pub(super) fn decoder_in_pack(&self, path: &Path) -> Result<Decoder> {
        ensure!(self.precision == Precision::Int8, "a pack runs only in int8");
        let bytes = files::map(path)?;
        let (checkpoint, file) =
            (pack::read(bytes.clone())?.quantised(), |name| pack::file(&bytes, name));
        let chat = ChatFiles {
            tokenizer_config: file("tokenizer_config.json")
                .context("the pack is not of a language model")?,
            template: file("chat_template.jinja"),
            generation_config: file("generation_config.json"),
        };
        Ok(Decoder { checkpoint, chat, is_tuned: file(TUNED_KEY).is_some() })
    }
}
