//! `train`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use h2s_core::document::decode_text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::shared::{SolverArgs, announce};
use crate::data::{self, Needs};
use crate::solver::Solver;
use crate::train::actor::{Job, Preset, Settings};
use crate::train::overlay;
use crate::train::run::Ending;
use crate::{files, progress};

/// What a shell gives a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;
const PAPER_BACKBONE: &str = "Qwen/Qwen3-0.6B";

static STOP: AtomicBool = AtomicBool::new(false);

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Teach an actor what to mark: from a solver's reward, from labels or from another actor
    #[command(
        after_help = "Examples:\n  h2s-native train actor --data questions.jsonl --solver http://localhost:8080/v1 --out actor\n  h2s-native train actor --data labelled.jsonl --labels --out actor"
    )]
    Actor(ActorArgs),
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
    /// How many steps to take
    #[arg(long, value_name = "N")]
    steps: Option<u32>,
    /// Fixes everything that is drawn at random
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
}

#[derive(clap::Args)]
pub(super) struct ActorArgs {
    #[command(flatten)]
    run: RunArgs,
    /// What to start from: fast, accurate, an actor's folder or a backbone [default: fast, or the paper's Qwen/Qwen3-0.6B]
    #[arg(long, value_name = "NAME|DIR")]
    model: Option<String>,
    /// The settings for learning from a solver
    #[arg(long, value_enum, default_value = "default")]
    preset: Preset,
    /// Learn from each record's `evidence` instead
    #[arg(long, conflicts_with_all = ["solver", "preset", "dry_run"])]
    labels: bool,
    /// Learn from this actor's scores instead, and from `evidence` where a record has it
    #[arg(long, value_name = "ACTOR", conflicts_with_all = ["solver", "preset", "dry_run"])]
    teacher: Option<PathBuf>,
    #[command(flatten)]
    solver: SolverArgs,
}

pub(super) fn run(Command::Actor(args): &Command) -> Result<ExitCode> {
    let needs = match args.teacher {
        _ if args.labels => Needs::Evidence,
        Some(_) => Needs::Nothing,
        None => Needs::Answers,
    };
    let changes = args.run.changes()?;
    let read = |file: &PathBuf| data::read(file, usize::MAX, needs);
    let sets = args.run.data.iter().map(read).collect::<Result<_>>()?;
    let validation = args.run.validation.as_ref().map(read).transpose()?;
    let (models, device) = args.solver.models.open()?;
    let default = if args.preset == Preset::Paper { PAPER_BACKBONE } else { "fast" };
    let start = models.unpacked(args.model.as_deref().unwrap_or(default))?;
    let job = Job { start, sets, validation, device: &device, out: &args.run.out, stop: &STOP };

    let ending = if needs == Needs::Answers {
        let preset = Settings::for_solver(
            args.preset,
            &job.start.checkpoint,
            !Solver::is_url(&args.solver.solver),
        );
        let settings = args.run.resolve(&preset, &changes)?;
        let solver = args.solver.open(&models, &device, &args.run.out)?;
        if !announce(&solver, args.solver.dry_run, || job.estimate(&settings, &solver))? {
            return Ok(ExitCode::SUCCESS);
        }
        stop_on_interrupt()?;
        job.reinforce(&settings, &solver)?
    } else {
        let settings = args.run.resolve(&Settings::for_labels(&job.start.checkpoint), &changes)?;
        let teacher = args.teacher.as_ref().map(|teacher| models.actor(teacher)).transpose()?;
        stop_on_interrupt()?;
        job.supervise(&settings, teacher.as_ref(), &models)?
    };
    args.run.conclude(&ending)
}

impl RunArgs {
    fn changes(&self) -> Result<toml::Table> {
        let read = |file: &PathBuf| {
            let parse = |bytes: Vec<u8>| Ok(decode_text(&bytes)?.parse::<toml::Table>()?);
            files::read_input(file).and_then(parse).with_context(|| files::name(file))
        };
        let mut changes = self.config.as_ref().map(read).transpose()?.unwrap_or_default();
        let flags = [("steps", self.steps), ("seed", self.seed)];
        changes.extend(
            flags
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), toml::Value::from(value?)))),
        );
        Ok(changes)
    }

    fn resolve<T: Serialize + DeserializeOwned>(
        &self,
        preset: &T,
        changes: &toml::Table,
    ) -> Result<T> {
        ensure!(!self.out.is_file(), "{} is a file; name a folder", self.out.display());
        overlay(preset, changes)
            .with_context(|| self.config.as_deref().map(files::name).unwrap_or_default())
    }

    fn conclude(
        &self,
        &Ending { steps, is_stopped, first_score, best, calls }: &Ending,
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
        if is_stopped {
            writeln!(out, "The same command goes on from here.")?;
        }
        Ok(if is_stopped { INTERRUPTED.into() } else { ExitCode::SUCCESS })
    }
}

fn stop_on_interrupt() -> Result<()> {
    Ok(ctrlc::set_handler(|| {
        if STOP.swap(true, Ordering::Relaxed) {
            std::process::exit(INTERRUPTED.into());
        }
        progress::note("Stopping after this step. Interrupt again to stop at once.");
    })?)
}
