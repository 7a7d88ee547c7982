//! `data`

use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::build;
use crate::data::attach::attach;
use crate::data::import::{Format, Imported, import};
use crate::data::lengthen::{Distractors, MOST_TOKENS};
use crate::data::recommend::{self, Graph};
use crate::data::{self, Needs, trl};
use crate::models::Models;
use crate::solver::DEFAULT_MODEL;
use crate::{files, progress};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Give records the evidence and summaries that `train sft` and `train grpo` learn from
    #[command(
        after_help = "Example:\n  h2s-native data build --data questions.jsonl --solver http://localhost:8080/v1 --out built"
    )]
    Build(Box<build::Args>),
    /// Write records that have evidence as prompts and completions for TRL
    #[command(
        after_help = "Example:\n  h2s-native data export built/sft.jsonl --out sft-trl.jsonl"
    )]
    Export {
        /// A data set
        file: PathBuf,
        /// A new file for the rows [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Print the H2S reward, and its parts, of each record's `output`
    Reward {
        /// A data set, or - for standard input
        file: PathBuf,
    },
    /// Convert a public data set from its makers' format
    #[command(
        after_help = "Example:\n  h2s-native data import hotpotqa hotpot_dev_distractor_v1.json --out hotpotqa.jsonl"
    )]
    Import {
        /// Which set it is
        #[arg(value_enum)]
        format: Format,
        /// Its file, plain or compressed
        file: PathBuf,
        /// The folder of texts, for frames and aa-lcr
        #[arg(long, value_name = "DIR")]
        documents: Option<PathBuf>,
        /// A new file for the records [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Bury each document among paragraphs of the others
    #[command(
        after_help = "Example:\n  h2s-native data lengthen hotpotqa.jsonl --tokens 32000 --out long.jsonl"
    )]
    Lengthen {
        /// A data set
        file: PathBuf,
        /// The length to reach, up to 131072
        #[arg(long)]
        tokens: usize,
        /// More data sets to take paragraphs from
        #[arg(long, value_name = "FILE", num_args = 1..)]
        from: Vec<PathBuf>,
        /// The model whose tokens are counted; only its tokenizer is fetched
        #[arg(long, value_name = "NAME|DIR", default_value = DEFAULT_MODEL)]
        model: String,
        /// Fixes the choice and order of the paragraphs
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// A new file for the records [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Join questions that were stored apart from their documents to them
    #[command(
        after_help = "Example:\n  h2s-native data attach questions.jsonl --documents texts --out records.jsonl"
    )]
    Attach {
        /// Records with a `document_id` in place of a `document`
        file: PathBuf,
        /// Data sets whose records have those ids, or folders of texts with those names
        #[arg(long, value_name = "FILE|DIR", required = true, num_args = 1..)]
        documents: Vec<PathBuf>,
        /// A new file for the records [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Turn users' histories into questions about their next item, with candidates
    #[command(
        after_help = "Example:\n  h2s-native data recommend histories.jsonl --out records.jsonl"
    )]
    Recommend {
        /// JSON Lines of `items`, oldest first, each with an `id` and any `title` and `text`
        file: PathBuf,
        /// The histories that the candidates come from [default: the same]
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// How many candidates a record has
        #[arg(long, value_name = "N", default_value = "40")]
        candidates: NonZeroUsize,
        /// How far apart two items may be in a history, and count as chosen together
        #[arg(long, value_name = "N", default_value_t = 5)]
        radius: usize,
        /// A new file for the records [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

impl Command {
    fn new_file(&self) -> Option<&Path> {
        match self {
            Self::Import { out, .. }
            | Self::Lengthen { out, .. }
            | Self::Attach { out, .. }
            | Self::Recommend { out, .. }
            | Self::Export { out, .. } => out.as_deref(),
            Self::Build(_) | Self::Reward { .. } => None,
        }
    }
}

pub(super) fn run(command: &Command) -> Result<()> {
    if let Some(out) = command.new_file() {
        ensure!(!out.exists(), "{} exists already; remove it or name another file", out.display());
    }
    let out = command.new_file();
    match command {
        Command::Build(args) => build::run(args),
        Command::Export { file, .. } => {
            write(out, data::read(file, usize::MAX, Needs::Both)?.iter().map(trl::row))
        }
        Command::Reward { file } => write(out, trl::rewards(file)?.into_iter().map(Ok)),
        Command::Import { format, file, documents, .. } => {
            let Imported { records, skipped } = import(*format, file, documents.as_deref())?;
            skipped.iter().for_each(|fault| progress::note(format_args!("Left out {fault}")));
            progress::note(format_args!(
                "Imported {} records, and left out {}.",
                records.len(),
                skipped.len()
            ));
            write(out, records.into_iter().map(Ok))
        }
        Command::Attach { file, documents, .. } => {
            write(out, attach(file, documents)?.into_iter().map(Ok))
        }
        Command::Recommend { file, from, candidates, radius, .. } => {
            let (histories, others) =
                (recommend::read(file)?, from.as_deref().map(recommend::read).transpose()?);
            ensure!(!histories.is_empty(), "{}: no history has two items", files::name(file));
            let graph = Graph::new(others.as_ref().unwrap_or(&histories), *radius);
            write(out, histories.iter().map(|history| Ok(graph.record(history, candidates.get()))))
        }
        Command::Lengthen { file, tokens, from, model, seed, .. } => {
            ensure!(
                (1..=MOST_TOKENS).contains(tokens),
                "--tokens must be from 1 to {MOST_TOKENS}, not {tokens}"
            );
            let mut records = data::read(file, usize::MAX, Needs::Answers)?;
            let own = records.len();
            for file in from {
                records.extend(data::read(file, usize::MAX, Needs::Answers)?);
            }
            let tokenizer = Models::default().tokenizer(model)?;
            let (distractors, mut rng) =
                (Distractors::new(&records, &tokenizer)?, fastrand::Rng::with_seed(*seed));
            let lengthen = |(number, record)| {
                distractors
                    .lengthen(record, *tokens, &mut rng)
                    .with_context(|| format!("record {number}"))
            };
            write(out, (1..).zip(&records[..own]).map(lengthen))
        }
    }
}

fn write(
    out: Option<&Path>,
    records: impl Iterator<Item = Result<impl serde::Serialize>>,
) -> Result<()> {
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        for record in records {
            writeln!(out, "{}", serde_json::to_string(&record?)?)?;
        }
        Ok(out.flush()?)
    };
    match out {
        Some(path) => files::write_with(path, write),
        None => write(&mut std::io::stdout()),
    }
}
