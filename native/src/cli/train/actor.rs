//! `train actor`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::RunArgs;
use crate::cli::shared::{SolverArgs, announce};
use crate::data::Needs;
use crate::solver::{DEFAULT_MODEL, Solver};
use crate::train::actor::{Preset, Settings};

const PAPER_BACKBONE: &str = "Qwen/Qwen3-0.6B";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunArgs,
    /// What to start from: fast, accurate, an actor's folder or a backbone [default: fast, or the paper's Qwen/Qwen3-0.6B]
    #[arg(long, value_name = "NAME|DIR")]
    model: Option<String>,
    /// The frozen model whose answers are the reward: a name on the hub, a folder, or a server's URL
    #[arg(long, value_name = "NAME|DIR|URL", default_value = DEFAULT_MODEL)]
    solver: String,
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
    running: SolverArgs,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let needs = match args.teacher {
        _ if args.labels => Needs::Evidence,
        Some(_) => Needs::Nothing,
        None => Needs::Answers,
    };
    let mut given = args.run.read([needs; 2])?;
    let (models, devices) = args.running.models.open_all(args.run.gpus.get())?;
    let default = if args.preset == Preset::Paper { PAPER_BACKBONE } else { "fast" };
    let job = args.run.job(
        models.unpacked(args.model.as_deref().unwrap_or(default))?,
        &mut given,
        &devices,
    );
    let ending = if needs == Needs::Answers {
        let preset =
            Settings::for_solver(args.preset, &job.start.checkpoint, !Solver::is_url(&args.solver));
        let settings = args.run.resolve(&preset, &given.changes, &[""])?;
        let solver = args.running.open(&args.solver, &models, &devices[0], &args.run.out)?;
        if !announce(&solver, args.running.dry_run, || job.estimate(&settings, &solver))? {
            return Ok(ExitCode::SUCCESS);
        }
        job.reinforce(&settings, &solver)?
    } else {
        let settings = args.run.resolve(
            &Settings::for_labels(&job.start.checkpoint),
            &given.changes,
            &[""],
        )?;
        let teacher = args.teacher.as_ref().map(|teacher| models.actor(teacher)).transpose()?;
        job.supervise(&settings, teacher.as_ref(), &models)?
    };
    args.run.conclude(ending)
}
