//! Gives questions that were stored without their documents those documents back.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use h2s_core::document::decode_text;
use serde_json::{Map, Value};

use super::{Needs, Record, json_lines};
use crate::files;

/// The records of `questions`, each with the document that its `document_id` names: the `id` of a
/// record in one of `sources`, or the name, less its ending, of a file in one that is a folder.
pub fn attach(questions: &Path, sources: &[PathBuf]) -> Result<Vec<Record>> {
    let mut documents = HashMap::new();
    for source in sources {
        if !source.is_dir() {
            documents.extend(
                super::read(source, usize::MAX, Needs::Nothing)?
                    .into_iter()
                    .map(|record| (record.id, record.document)),
            );
            continue;
        }
        for entry in source.read_dir()? {
            let path = entry?.path();
            let text =
                files::read_input(&path).and_then(|bytes| Ok(decode_text(&bytes)?.into_owned()));
            documents.insert(
                path.file_stem().unwrap_or_default().to_string_lossy().into(),
                text.with_context(|| files::name(&path))?,
            );
        }
    }
    let mut records = Vec::new();
    let attach = |_, mut fields: Map<String, Value>| {
        let id = fields.remove("document_id").context("missing field `document_id`")?;
        let document =
            documents.get(&id).with_context(|| format!("no document has the id {id}"))?;
        fields.insert("document".into(), document.as_str().into());
        records.push(Record::checked(fields, Needs::Nothing)?);
        Ok(())
    };
    files::read_data(questions)
        .and_then(|bytes| json_lines::for_each(&bytes, usize::MAX, attach))
        .with_context(|| files::name(questions))?;
    Ok(records)
}
