//! Hands records to another trainer, and scores what its model writes.

use std::path::Path;

use anyhow::{Context, Result};
use h2s_core::ask::{Blocks, Reward, prompt};
use h2s_core::document::Document;
use h2s_core::generate::Message;
use h2s_core::highlight::Question;
use serde_json::{Map, Value, json};

use super::{Needs, Record, json_lines};
use crate::files;

/// A row of TRL's conversational prompt-completion format. `record` is text, so that records with
/// different fields make one column.
pub fn row(record: &Record) -> Result<Value> {
    let document = Document::new(&record.document)?;
    let blocks = Blocks::new(&document);
    Ok(json!({
        "prompt": prompt::h2s(&blocks, &Question::new(&record.question)?),
        "completion": [Message::new("assistant", record.reference(&document, &blocks).trajectory())],
        "record": serde_json::to_string(record)?,
    }))
}

/// The reward of each record's `output`.
pub fn rewards(path: &Path) -> Result<Vec<Reward>> {
    let mut rewards = Vec::new();
    let score = |_, fields: Map<String, Value>| {
        let record = Record::checked(fields, Needs::Both)?;
        let output = record
            .other
            .get("output")
            .and_then(Value::as_str)
            .context("missing field `output`, or it is not text")?;
        let document = Document::new(&record.document)?;
        rewards.push(record.reference(&document, &Blocks::new(&document)).reward(output));
        Ok(())
    };
    files::read_data(path)
        .and_then(|bytes| json_lines::for_each(&bytes, usize::MAX, score))
        .with_context(|| files::name(path))?;
    Ok(rewards)
}
