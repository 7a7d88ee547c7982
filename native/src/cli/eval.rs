//! `eval`

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use h2s_core::metrics::Metric;
use serde_json::json;

use super::named;
use super::shared::{AskerArgs, DataArgs, announce, print_report};
use crate::asking::Method;
use crate::eval::{Case, Folder, Plan, Variant};
use crate::journal;
use crate::solver::Solver;

/// The paper's limits on input and on output.
const PAPER_CONTEXT: usize = (128 + 4) << 10;
const PAPER_OUTPUT: usize = 4 << 10;
const DEFAULT_OUTPUT: usize = 1 << 10;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    data: DataArgs,
    /// The folder for results and reports; a run that was stopped goes on from it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// What the default variant is
    #[arg(long, value_enum, default_value = "default")]
    preset: Preset,
    /// The ways of asking to compare
    #[arg(long, value_enum, value_delimiter = ',', default_value = "default")]
    variants: Vec<Variant>,
    /// The output budgets to compare [default: 1024, or the paper's 4096]
    #[arg(long, value_name = "TOKENS", value_delimiter = ',')]
    max_tokens: Vec<NonZeroUsize>,
    /// Score every answer this way [default: each record's own, else f1]
    #[arg(long, value_parser = named::<Metric>())]
    metric: Option<Metric>,
    /// Also measure the attention that each block gets in the default variant
    #[arg(long)]
    attention: bool,
    /// Print report.json instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    solver: AskerArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Preset {
    /// As `ask` does it
    Default,
    /// No constraints and no help from the highlighter; a document that does not fit scores 0
    Paper,
}

pub(super) fn run(mut args: Args) -> Result<()> {
    let (is_paper, is_remote) =
        (args.preset == Preset::Paper, Solver::is_url(&args.solver.model()));
    let is_local_only = |variant: &Variant| {
        matches!(variant, Variant::Unaided | Variant::MaskEvidence | Variant::MaskSummary)
    };
    ensure!(
        !is_remote || !(args.attention || args.variants.iter().any(is_local_only)),
        "--attention, `unaided` and the masks need a local model"
    );
    args.solver.context = args.solver.context.or(is_paper.then_some(PAPER_CONTEXT));
    let budgets = match args.max_tokens.as_slice() {
        [] => vec![if is_paper { PAPER_OUTPUT } else { DEFAULT_OUTPUT }],
        given => given.iter().map(|budget| budget.get()).collect(),
    };
    let sampling = args.solver.sampling(NonZeroUsize::MIN)?;
    let method = Method {
        is_plain: false,
        is_constrained: !is_paper,
        has_opening: None,
        may_choose_blocks: !is_paper,
        sampling,
    };
    let plan =
        Plan { variants: args.variants.clone(), budgets, method, has_attention: args.attention };

    let cases = read_cases(&args)?;
    let asker = args.solver.asker(Some(journal::ledger(&args.out)))?;
    let folder = Folder::open(&args.out, settings(&args, &cases)?, args.solver.dry_run)?;
    if !announce(&asker.solver, args.solver.dry_run, || plan.estimate(&asker, &cases, &folder))? {
        return Ok(());
    }
    plan.run(&asker, &cases, &folder)?;
    let report = folder.report(
        &args.solver.model(),
        &asker.solver.device(),
        cases.iter().flat_map(|case| plan.keys(case)),
    )?;
    print_report(&report, args.json)
}

fn read_cases(args: &Args) -> Result<Vec<Case>> {
    let (mut cases, mut counts) = (Vec::new(), HashMap::<String, usize>::new());
    for (file, records) in args.data.data.iter().zip(args.data.read()?) {
        for mut record in records {
            record.metric = args.metric.or(record.metric);
            let task = record
                .task
                .clone()
                .unwrap_or_else(|| file.file_prefix().unwrap_or_default().display().to_string());
            let count = counts.entry(task.clone()).or_default();
            cases.push(Case { task, index: *count, record });
            *count += 1;
        }
    }
    Ok(cases)
}

/// Everything that an outcome depends on besides its key.
fn settings(args: &Args, cases: &[Case]) -> Result<serde_json::Value> {
    let solver = &args.solver;
    Ok(json!({
        "data": journal::fingerprint(cases.iter().map(|case| (&case.task, &case.record)))?,
        "model": solver.model(),
        "remote_model": solver.remote.remote_model,
        "precision": format!("{:?}", solver.models.precision).to_lowercase(),
        "preset": format!("{:?}", args.preset).to_lowercase(),
        "context": solver.context,
        "temperature": solver.temperature.to_string(),
        "seed": solver.seed,
        "attention": args.attention,
    }))
}
