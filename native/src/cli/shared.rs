//! Options that several commands have.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use h2s_core::engine::device::{Device, Preference};
use h2s_core::generate::Sampling;
use h2s_core::highlight::{Grain, Highlighter, Index};
use h2s_core::model::Model;
use h2s_core::model::pack::Role;

use super::named;
use crate::asking::Asker;
use crate::data::{self, Needs, Record, build};
use crate::models::{Models, Precision};
use crate::solver::{DEFAULT_MODEL, RemoteSettings, Solver};
use crate::{files, journal, progress};

#[derive(clap::Args)]
#[command(next_help_heading = "Running models")]
pub(super) struct ModelArgs {
    /// Where the models run
    #[arg(long, value_parser = named::<Preference>(), default_value = "auto")]
    device: Preference,
    /// What the models compute with
    #[arg(long, value_enum, default_value = "int8")]
    pub precision: Precision,
    /// Take the highlighter's models from this folder, which `pack` wrote
    #[arg(long, value_name = "DIR", env = "H2S_PACKS")]
    packs: Option<PathBuf>,
    /// Read models from this folder's subfolders instead of the hub
    #[arg(long, value_name = "DIR")]
    backbones: Option<PathBuf>,
}

impl ModelArgs {
    fn models(&self) -> Models {
        Models {
            precision: self.precision,
            packs: self.packs.clone(),
            backbones: self.backbones.clone(),
        }
    }

    pub fn open(&self) -> Result<(Models, Device)> {
        self.open_all(1).map(|(models, mut devices)| (models, devices.remove(0)))
    }

    /// With up to `most` GPUs.
    pub fn open_all(&self, most: usize) -> Result<(Models, Vec<Device>)> {
        let choice = pollster::block_on(Device::choose(self.device))?;
        Ok((self.models(), pollster::block_on(choice.with_peers(most))))
    }
}

#[derive(clap::Args)]
pub(super) struct AskerArgs {
    /// A name on the hub, a folder, a pack, or the URL of an OpenAI-compatible server
    /// [default: the one among --packs, else HuggingFaceTB/SmolLM2-1.7B-Instruct]
    #[arg(long, value_name = "NAME|DIR|URL")]
    model: Option<String>,
    /// The most tokens in a prompt and its output [default: the model's, or less on a slow device]
    #[arg(long, value_name = "TOKENS")]
    pub context: Option<usize>,
    /// 0 always takes the likeliest token
    #[arg(long, default_value_t = 0.0)]
    pub temperature: f32,
    /// Fixes what is drawn at a temperature above 0
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Print a remote run's estimate of calls and tokens, and stop
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub models: ModelArgs,
    #[command(flatten)]
    pub remote: RemoteSettings,
}

impl AskerArgs {
    pub fn model(&self) -> String {
        self.model
            .clone()
            .or_else(|| self.models.models().packed_decoder())
            .unwrap_or(DEFAULT_MODEL.into())
    }

    pub fn sampling(&self, most_tokens: NonZeroUsize) -> Result<Sampling> {
        let Self { temperature, seed, .. } = *self;
        ensure!(
            temperature == 0.0 || (0.01..=10.0).contains(&temperature),
            "the temperature must be 0, or from 0.01 to 10, not {temperature}"
        );
        Ok(Sampling { temperature, seed, ..Sampling::greedy(most_tokens.get()) })
    }

    pub fn asker(&self, ledger: Option<PathBuf>) -> Result<Asker> {
        check_dry_run(self.dry_run, &self.model())?;
        let (models, device) = self.models.open()?;
        Ok(Asker::new(
            Solver::open(&self.model(), &models, &device, &self.remote, ledger)?,
            self.context,
            &models,
            device,
        ))
    }
}

#[derive(clap::Args)]
pub(super) struct DataArgs {
    /// Data sets: JSON Lines of question, document and answers, plain or compressed
    #[arg(long, value_name = "FILE", required = true, num_args = 1..)]
    pub data: Vec<PathBuf>,
    /// Use only the first records of each file
    #[arg(long, value_name = "N")]
    rows: Option<NonZeroUsize>,
}

impl DataArgs {
    /// Each file's records.
    pub fn read(&self) -> Result<Vec<Vec<Record>>> {
        let most = self.rows.map_or(usize::MAX, NonZeroUsize::get);
        self.data.iter().map(|file| data::read(file, most, Needs::Answers)).collect()
    }
}

/// How a run's `--solver` is used.
#[derive(clap::Args)]
pub(super) struct SolverArgs {
    /// Print a remote run's estimate of calls and tokens, and stop
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub models: ModelArgs,
    #[command(flatten)]
    remote: RemoteSettings,
}

impl SolverArgs {
    /// What it spends is counted in the run's `folder`.
    pub fn open(
        &self,
        name: &str,
        models: &Models,
        device: &Device,
        folder: &Path,
    ) -> Result<Solver> {
        check_dry_run(self.dry_run, name)?;
        Solver::open(name, models, device, &self.remote, Some(journal::ledger(folder)))
    }

    /// The same for the teacher, if any, of a build of this many records. A server's estimate is shown.
    pub fn teacher(
        &self,
        name: Option<&str>,
        models: &Models,
        device: &Device,
        folder: &Path,
        (settings, records): (&build::Settings, usize),
    ) -> Result<Option<Solver>> {
        check_dry_run(self.dry_run, name.unwrap_or_default()).and(settings.check())?;
        let teacher = name.map(|name| self.open(name, models, device, folder)).transpose()?;
        teacher.iter().try_for_each(|teacher| {
            announce(teacher, self.dry_run, || Ok(settings.estimate(records))).map(drop)
        })?;
        Ok(teacher)
    }
}

fn check_dry_run(is_dry: bool, model: &str) -> Result<()> {
    ensure!(
        !is_dry || Solver::is_url(model),
        "--dry-run estimates calls to a server, and the model is not a URL"
    );
    Ok(())
}

/// Shows a server's `estimate` of calls and tokens, and says whether the run is to go on.
pub(super) fn announce(
    solver: &Solver,
    is_dry: bool,
    estimate: impl FnOnce() -> Result<(usize, usize)>,
) -> Result<bool> {
    if let Solver::Remote(remote) = solver {
        let line = estimate().map(|(calls, tokens)| remote.estimate(calls, tokens))?;
        if is_dry {
            writeln!(std::io::stdout(), "{line}")?;
        } else {
            progress::note(line);
        }
    }
    Ok(!is_dry)
}

pub(super) fn print_report(
    report: &(impl serde::Serialize + ToString),
    is_json: bool,
) -> Result<()> {
    let output = if is_json { serde_json::to_string(report)? + "\n" } else { report.to_string() };
    Ok(std::io::stdout().write_all(output.as_bytes())?)
}

#[derive(clap::Args)]
pub(super) struct ActorArgs {
    /// What is marked: sentences, or the top tokens with short gaps bridged, as in the HiLight paper
    #[arg(long, value_parser = named::<Grain>(), default_value = "sentence")]
    pub unit: Grain,
    /// Let one actor read the whole text: fast, accurate, a folder or a pack
    #[arg(long)]
    actor: Option<PathBuf>,
}

impl ActorArgs {
    /// Only the scan scores every token, so for tokens the other two models would go unused.
    fn only_actor(&self) -> Option<&Path> {
        self.actor.as_deref().or((self.unit == Grain::Token).then_some(Path::new("fast")))
    }

    pub fn highlighter(&self, models: &Models, device: &Device) -> Result<Highlighter> {
        match self.only_actor() {
            Some(actor) => Ok(Highlighter::new(Model::load(&models.actor(actor)?, device)?)?),
            None => models.highlighter(device),
        }
    }

    pub fn fingerprint(&self, models: &Models) -> Result<String> {
        match self.only_actor() {
            Some(actor) => Ok(models.actor(actor)?.fingerprint()),
            None => Ok(models.built_in(Role::Fast)?.fingerprint()
                + &models.built_in(Role::Accurate)?.fingerprint()),
        }
    }
}

pub(super) fn open_document(file: &Path) -> Result<Index> {
    Ok(Index::new(files::read_document(file).with_context(|| files::name(file))?))
}
