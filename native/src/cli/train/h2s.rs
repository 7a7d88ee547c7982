//! `train sft`, `train grpo` and `train h2s`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{RunArgs, stopped};
use crate::cli::shared::{ModelArgs, SolverArgs, print_report};
use crate::data::{self, Needs};
use crate::train::h2s::{Course, Preset};

#[derive(clap::Args)]
struct Start {
    #[command(flatten)]
    run: RunArgs,
    /// The language model, or an adapter on one, to start from [default: the preset's]
    #[arg(long, value_name = "NAME|DIR")]
    model: Option<String>,
    /// The settings
    #[arg(long, value_enum, default_value = "small")]
    preset: Preset,
}

#[derive(clap::Args)]
pub struct StageArgs {
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    models: ModelArgs,
}

#[derive(clap::Args)]
pub struct CourseArgs {
    #[command(flatten)]
    start: Start,
    /// The records that each stage is scored on [default: some documents of the data]
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// The teacher that builds the data [default: none; summaries are then extractive]
    #[arg(long, value_name = "NAME|DIR|URL")]
    solver: Option<String>,
    /// Print report.json instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: SolverArgs,
}

impl Start {
    fn model(&self) -> &str {
        self.model.as_deref().unwrap_or(self.preset.model())
    }
}

pub(super) fn run_stage(
    StageArgs { start, models }: &StageArgs,
    is_grpo: bool,
) -> Result<ExitCode> {
    let (run, mut given) = (&start.run, start.run.read([Needs::Both; 2])?);
    let (models, devices) = models.open_all(run.gpus.get())?;
    let job = run.job(models.unpacked_decoder(start.model())?, &mut given, &devices);
    let preset = start.preset.curriculum(&job.start.checkpoint);
    run.conclude(if is_grpo {
        job.improve(&run.resolve(&preset.grpo, &given.changes, &[""])?)?
    } else {
        job.imitate(&run.resolve(&preset.sft, &given.changes, &[""])?)?
    })
}

pub(super) fn run_course(
    CourseArgs { start, test, solver, json, running }: &CourseArgs,
) -> Result<ExitCode> {
    let (run, mut given) = (&start.run, start.run.read([Needs::Answers, Needs::Both])?);
    let test =
        test.as_ref().map(|file| data::read(file, usize::MAX, Needs::Answers)).transpose()?;
    let (models, devices) = running.models.open_all(run.gpus.get())?;
    let job = run.job(models.unpacked_decoder(start.model())?, &mut given, &devices);
    let curriculum = run.resolve(
        &start.preset.curriculum(&job.start.checkpoint),
        &given.changes,
        &["sft.", "grpo."],
    )?;
    let records = job.sets.iter().map(Vec::len).sum();
    let teacher = running.teacher(
        solver.as_deref(),
        &models,
        &devices[0],
        &run.out,
        (&curriculum.build, records),
    )?;
    if running.dry_run {
        return Ok(ExitCode::SUCCESS);
    }
    match (Course {
        curriculum: &curriculum,
        model: start.model(),
        models: &models,
        teacher: teacher.as_ref(),
        test,
    })
    .run(job)?
    {
        Some(progression) => print_report(&progression, *json).map(|()| ExitCode::SUCCESS),
        None => stopped(),
    }
}
