//! `pack`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use h2s_core::model::pack::{self, Role};
use indicatif::DecimalBytes;
use strum::VariantArray;

use crate::files;
use crate::models::{Models, write_folder};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder for the three packs and their list
    #[arg(long, value_name = "DIR", default_value = "packs")]
    out: PathBuf,
    /// Also pack this language model, which `ask` and `serve` then use with these packs
    #[arg(long, value_name = "NAME|DIR")]
    decoder: Option<String>,
    /// Pack only this actor, as actor.h2s, which the reader can load
    #[arg(long, value_name = "DIR", conflicts_with = "decoder")]
    actor: Option<PathBuf>,
    /// Read backbones from this folder's subfolders instead of the hub
    #[arg(long, value_name = "DIR")]
    backbones: Option<PathBuf>,
}

pub(super) fn run(args: &Args) -> Result<()> {
    let models = Models { backbones: args.backbones.clone(), ..Default::default() };
    let list = |path: PathBuf| {
        let size = DecimalBytes(path.metadata()?.len());
        anyhow::Ok(writeln!(std::io::stdout(), "{} ({size})", path.display())?)
    };
    if let Some(actor) = &args.actor {
        let path = args.out.join("actor.h2s");
        files::write_whole(&path, &pack::write(&models.actor(actor)?)?)?;
        return list(path);
    }
    if let Some(decoder) = &args.decoder {
        list(models.pack_decoder(decoder, &args.out)?)?;
    }
    let checkpoints = Role::VARIANTS.iter().map(|&role| Ok((role, models.built_in(role)?)));
    write_folder(&args.out, checkpoints)?
        .into_iter()
        .try_for_each(|entry| list(args.out.join(entry.file)))
}
