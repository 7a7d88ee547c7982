//! `serve`

use anyhow::{Result, ensure};

use super::shared::ModelArgs;
use crate::asking::Asker;
use crate::models::Models;
use crate::serve::{self, Settings};
use crate::solver::{Local, Solver};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    settings: Settings,
    /// The local model that answers: a name on the hub, a folder or a pack [default: the packed one, if any]
    #[arg(long, value_name = "NAME|DIR")]
    model: Option<String>,
    /// The most tokens in its prompt and output [default: the model's, or less on a slow device]
    #[arg(long, value_name = "TOKENS")]
    context: Option<usize>,
    #[command(flatten)]
    models: ModelArgs,
}

pub(super) fn run(Args { settings, model, context, models: options }: Args) -> Result<()> {
    ensure!(
        !model.as_deref().is_some_and(Solver::is_url),
        "--model is a local model; give a server as --upstream"
    );
    let beside =
        settings.site.as_ref().map(|site| site.join("packs")).filter(|packs| packs.is_dir());
    serve::run(settings, || {
        let (models, device) = options.open()?;
        let models = Models { packs: models.packs.clone().or(beside), ..models };
        let asker = model.or_else(|| models.packed_decoder()).map(|name| {
            // It runs beside the highlighter, so it opens the device for itself.
            let device = options.open()?.1;
            let solver = Solver::Local(Box::new(Local::load(&name, &models, &device)?));
            anyhow::Ok(Asker::new(solver, context, &models, device))
        });
        let highlighting = if asker.is_some() { models.for_highlighting() } else { models };
        Ok((highlighting.highlighter(&device)?, asker.transpose()?))
    })
}
