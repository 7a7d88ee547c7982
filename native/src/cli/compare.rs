//! `compare`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use h2s_core::highlight::Budget;
use h2s_core::render::Marker;
use serde_json::json;

use super::named;
use super::shared::{ActorArgs, DataArgs, SolverArgs, announce, print_report};
use crate::compare::{Arm, Comparison, Way};
use crate::examiner::{Examiner, Reward};
use crate::journal;
use crate::solver::{DEFAULT_MODEL, Solver};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    data: DataArgs,
    /// The folder for results and reports; a run that was stopped goes on from it
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The model that answers: a name on the hub, a folder, or a server's URL
    #[arg(long, value_name = "NAME|DIR|URL", default_value = DEFAULT_MODEL)]
    solver: String,
    /// What to set beside the plain prompt
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "recap,emphasis,prune,random,self-marked"
    )]
    modes: Vec<Way>,
    /// The largest shares of the tokens to mark
    #[arg(long, value_name = "SHARE", value_delimiter = ',', default_value = "0.15")]
    budgets: Vec<f64>,
    /// What surrounds the evidence
    #[arg(long, value_parser = named::<Marker>(), value_delimiter = ',', default_value = "default")]
    markers: Vec<Marker>,
    /// The last line of every prompt [default: the mode's own, and a request for a short answer]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instruction: Option<String>,
    /// Also try the plain prompt with this instruction; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    baseline: Vec<String>,
    /// How an answer is scored
    #[arg(long, value_enum, default_value = "auto")]
    reward: Reward,
    /// The most tokens in an answer
    #[arg(long, value_name = "TOKENS", default_value = "64")]
    max_tokens: NonZeroUsize,
    /// The most tokens in a prompt and its answer; a longer one scores 0 [default: a local model's]
    #[arg(long, value_name = "TOKENS")]
    context: Option<usize>,
    /// Print report.json instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    actor: ActorArgs,
    #[command(flatten)]
    running: SolverArgs,
}

pub(super) fn run(args: &Args) -> Result<()> {
    ensure!(
        args.reward != Reward::Likelihood,
        "`compare` scores written answers; choose another --reward"
    );
    args.budgets.iter().try_for_each(|&budget| Budget::try_from(budget as f32).map(drop))?;
    let records = args.data.read()?.concat();
    let (models, device) = args.running.models.open()?;
    let solver = args.running.open(&args.solver, &models, &device, &args.out)?;
    let context = match &solver {
        Solver::Local(local) => {
            local.model().config().context().min(args.context.unwrap_or(usize::MAX))
        }
        Solver::Remote(_) => args.context.unwrap_or(usize::MAX),
    };
    let comparison = Comparison {
        arms: Arm::all(
            &args.modes,
            &args.budgets,
            &args.markers,
            args.instruction.as_deref(),
            &args.baseline,
        ),
        records: &records,
        examiner: Examiner::new(&solver, args.reward, args.max_tokens.get(), records.iter())?,
        grain: args.actor.unit,
        context,
    };
    ensure!(
        comparison.arms.len() > 1,
        "there is nothing to compare the plain prompt with; name another of the --modes, or a --baseline"
    );
    let settings = json!({
        "data": journal::fingerprint(&records)?,
        "solver": solver.identity()?,
        "actor": args.actor.fingerprint(&models)?,
        "unit": args.actor.unit,
        "reward": args.reward,
        "max_tokens": args.max_tokens,
        "context": args.context,
    });
    let highlighter = args.actor.highlighter(&models, &device)?;
    let folder = comparison.open(&args.out, settings, args.running.dry_run)?;
    if announce(&solver, args.running.dry_run, || comparison.estimate(&folder))? {
        print_report(&comparison.run(&highlighter, folder, &args.solver)?, args.json)?;
    }
    Ok(())
}
