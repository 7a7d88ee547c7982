//! Finds models: built in, in a folder, in a pack or on the hub.

mod actor;
mod built_in;
mod decoder;
mod hub;
pub(crate) mod memory;
mod packs;
mod source;

use std::path::{Path, PathBuf};

pub use actor::Unpacked;
use anyhow::{Result, bail};
pub use decoder::{Decoder, TUNED_KEY};
use h2s_core::engine::Bits;
use h2s_core::engine::device::Device;
use h2s_core::highlight::Highlighter;
use h2s_core::model::pack::Role;
use h2s_core::model::{Checkpoint, Model};
pub use packs::write_folder;
use strum::VariantArray;

use self::source::Source;

/// The numbers that a model computes with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Precision {
    /// Quantised, as in the browser: a quarter of the memory, and faster.
    #[default]
    Int8,
    /// Half the memory again, and less exact. Only for decoders.
    Int4,
    /// The weights as they were trained.
    F32,
}

impl Precision {
    fn bits(self) -> Option<Bits> {
        match self {
            Self::Int8 => Some(Bits::Eight),
            Self::Int4 => Some(Bits::Four),
            Self::F32 => None,
        }
    }
}

/// Where models come from. The default is the hub, with packs kept in the user's cache.
#[derive(Clone, Debug, Default)]
pub struct Models {
    /// What the models compute with.
    pub precision: Precision,
    /// A folder that `pack` wrote, which then supplies the built-in models.
    pub packs: Option<PathBuf>,
    /// A folder that stands in for the hub, with a folder for each backbone.
    pub backbones: Option<PathBuf>,
}

impl Models {
    /// The default pipeline: `fast` scans, embeddings help to rank, and `accurate` decides.
    pub fn highlighter(&self, device: &Device) -> Result<Highlighter> {
        let (judge, ranker) =
            rayon::join(|| self.load(Role::Accurate, device), || self.ranker(device));
        Ok(ranker?.with_judge(judge?)?)
    }

    /// For a highlighter beside a language model, whose precision is not meant for it.
    pub(crate) fn for_highlighting(&self) -> Self {
        Self { precision: Precision::Int8, ..self.clone() }
    }

    /// The same without `accurate`.
    pub(crate) fn ranker(&self, device: &Device) -> Result<Highlighter> {
        Ok(Highlighter::new(self.load(Role::Fast, device)?)?
            .with_embedder(self.load(Role::Embedder, device)?)?)
    }

    fn load(&self, role: Role, device: &Device) -> Result<Model> {
        Ok(Model::load(&self.built_in(role)?, device)?)
    }

    /// One of the default pipeline's models.
    pub fn built_in(&self, role: Role) -> Result<Checkpoint> {
        let build = || Ok(self.unpacked_role(role)?.checkpoint);
        match (&self.packs, &self.backbones, self.precision) {
            (Some(_), _, Precision::F32 | Precision::Int4) => {
                bail!("packs run only in int8")
            }
            (Some(folder), ..) => packs::read_role(folder, role),
            (None, None, Precision::Int8) => packs::cached(&built_in::cache_name(role), build),
            (None, ..) => self.in_precision(build()?),
        }
    }

    /// The folder `name`, or else the model that the hub calls so.
    fn source(&self, name: &str) -> Source {
        let path = Path::new(name);
        let pinned = Role::VARIANTS
            .iter()
            .map(|&role| built_in::backbone(role))
            .find(|(known, _)| *known == name);
        match &self.backbones {
            _ if path.is_dir() || path.is_absolute() || name.starts_with('.') => {
                Source::Folder(path.into())
            }
            Some(backbones) => Source::Folder(backbones.join(hf_hub::split_id(name).1)),
            None => Source::Hub {
                name: name.into(),
                revision: pinned.map_or("main", |(_, commit)| commit),
            },
        }
    }

    fn in_precision(&self, checkpoint: Checkpoint) -> Result<Checkpoint> {
        Ok(match self.precision {
            Precision::Int8 => checkpoint.quantised(),
            Precision::Int4 if checkpoint.is_decoder() => checkpoint.grouped(Bits::Four),
            Precision::Int4 => bail!("int4 is only for decoders"),
            Precision::F32 => checkpoint,
        })
    }
}
