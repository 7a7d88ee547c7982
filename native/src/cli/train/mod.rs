//! `train`, and what its commands share.

mod actor;
mod h2s;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use h2s_core::document::decode_text;
use h2s_core::engine::device::Device;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::{self, Needs, Record};
use crate::models::Unpacked;
use crate::train::run::{Ending, Stop};
use crate::train::{Job, overlay};
use crate::{files, progress};

/// What a shell gives a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

static STOP: LazyLock<Stop> = LazyLock::new(Stop::default);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Teach an actor what to mark: from a solver's reward, from labels or from another actor
    #[command(
        after_help = "Examples:\n  h2s-native train actor --data questions.jsonl --solver http://localhost:8080/v1 --out actor\n  h2s-native train actor --data labelled.jsonl --labels --out actor"
    )]
    Actor(actor::Args),
    /// Teach a language model to quote, summarise and answer: build the data, then SFT and GRPO
    #[command(after_help = "Example:\n  h2s-native train h2s --data questions.jsonl --out model")]
    H2s(h2s::CourseArgs),
    /// Only the supervised stage, on records with evidence
    #[command(after_help = "Example:\n  h2s-native train sft --data built/sft.jsonl --out tuned")]
    Sft(h2s::StageArgs),
    /// Only a stage of GRPO, on records with evidence
    #[command(
        after_help = "Example:\n  h2s-native train grpo --data built/rl.jsonl --model tuned --out model"
    )]
    Grpo(h2s::StageArgs),
}

#[derive(clap::Args)]
struct RunArgs {
    /// Data sets: JSON Lines of question, document and answers, plain or compressed
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    data: Vec<PathBuf>,
    /// The records that choose the best step [default: some documents of the data]
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// The folder for the model and its reports; a run that was stopped goes on from it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Settings in place of the preset's
    #[arg(long, value_name = "FILE.toml")]
    config: Option<PathBuf>,
    /// The most steps that a stage takes
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Fixes everything that is drawn at random
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
    /// Share each step among up to this many of the machine's GPUs
    #[arg(long, value_name = "N", default_value = "1")]
    gpus: NonZeroUsize,
}

/// Everything that the user's files hold, read before any model is.
struct Given {
    sets: Vec<Vec<Record>>,
    validation: Option<Vec<Record>>,
    changes: toml::Table,
}

pub(super) fn run(command: &Command) -> Result<ExitCode> {
    ctrlc::set_handler(|| {
        if !STOP.ask() {
            std::process::exit(INTERRUPTED.into());
        }
        progress::note("Stopping after this step. Interrupt again to stop at once.");
    })?;
    match command {
        Command::Actor(args) => actor::run(args),
        Command::H2s(args) => h2s::run_course(args),
        Command::Sft(args) => h2s::run_stage(args, false),
        Command::Grpo(args) => h2s::run_stage(args, true),
    }
}

impl RunArgs {
    fn read(&self, [needs, of_validation]: [Needs; 2]) -> Result<Given> {
        let read_config = |file: &PathBuf| {
            let parse = |bytes: Vec<u8>| Ok(decode_text(&bytes)?.parse::<toml::Table>()?);
            files::read_input(file).and_then(parse).with_context(|| files::name(file))
        };
        Ok(Given {
            changes: self.config.as_ref().map(read_config).transpose()?.unwrap_or_default(),
            sets: self
                .data
                .iter()
                .map(|file| data::read(file, usize::MAX, needs))
                .collect::<Result<_>>()?,
            validation: self
                .validation
                .as_ref()
                .map(|file| data::read(file, usize::MAX, of_validation))
                .transpose()?,
        })
    }

    /// The preset, then the file's `changes`, then the options, which apply under each of `tables`.
    fn resolve<T: Serialize + DeserializeOwned>(
        &self,
        preset: &T,
        changes: &toml::Table,
        tables: &[&str],
    ) -> Result<T> {
        let settings = overlay(preset, changes)
            .with_context(|| self.config.as_deref().map(files::name).unwrap_or_default())?;
        let options = tables.iter().flat_map(|table| {
            [("steps", self.steps), ("seed", self.seed)]
                .map(|(name, value)| Some((format!("{table}{name}"), toml::Value::from(value?))))
        });
        overlay(&settings, &options.flatten().collect())
    }

    fn job<'a>(&'a self, start: Unpacked, given: &mut Given, devices: &'a [Device]) -> Job<'a> {
        Job {
            start,
            sets: std::mem::take(&mut given.sets),
            validation: given.validation.take(),
            devices,
            out: &self.out,
            stop: &STOP,
        }
    }

    fn conclude(
        &self,
        Ending { steps, is_stopped, first_score, best, calls }: Ending,
    ) -> Result<ExitCode> {
        let (mut out, folder) = (std::io::stdout(), self.out.display());
        let spent = if calls > 0 { format!(" and {calls} solver calls") } else { String::new() };
        writeln!(
            out,
            "{} after {steps} steps{spent}.",
            if is_stopped { "Stopped" } else { "Finished" }
        )?;
        match best.step {
            0 => writeln!(
                out,
                "No step beat the start's validation score of {first_score:.4}, so {folder} holds the model as it began."
            )?,
            step => writeln!(
                out,
                "{folder} holds the model of step {step}. Its validation score is {:.4}, from {first_score:.4}.",
                best.score
            )?,
        }
        if is_stopped { stopped() } else { Ok(ExitCode::SUCCESS) }
    }
}

fn stopped() -> Result<ExitCode> {
    writeln!(std::io::stdout(), "The same command goes on from here.")?;
    Ok(INTERRUPTED.into())
}
