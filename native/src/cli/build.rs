//! `data build`

use std::path::PathBuf;

use anyhow::Result;

use super::shared::{DataArgs, SolverArgs, print_report};
use crate::data::build::{Builder, Settings};

#[derive(clap::Args)]
#[group(id = "build")]
pub struct Args {
    #[command(flatten)]
    data: DataArgs,
    /// The folder for sft.jsonl and rl.jsonl; a run that was stopped goes on from it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The teacher [default: none; the records' own evidence is used, or else the highlighter's]
    #[arg(long, value_name = "NAME|DIR|URL")]
    solver: Option<String>,
    #[command(flatten)]
    settings: Settings,
    /// Print counts.json instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    running: SolverArgs,
}

pub(super) fn run(Args { data, out, solver, settings, json, running }: &Args) -> Result<()> {
    let records = data.read()?.concat();
    let (models, device) = running.models.open()?;
    let teacher =
        running.teacher(solver.as_deref(), &models, &device, out, (settings, records.len()))?;
    if running.dry_run {
        return Ok(());
    }
    let built = Builder { settings, teacher: teacher.as_ref(), models: &models, device: &device }
        .build(&records, out)?;
    print_report(&built.counts, *json)
}
