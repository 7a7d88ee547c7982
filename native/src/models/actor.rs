//! Finds an actor, or a backbone to make one from.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use h2s_core::generate::ChatFiles;
use h2s_core::model::pack::Role;
use h2s_core::model::{Checkpoint, adapter_backbone};

use super::{Models, Source, built_in, packs};

/// A model as it was trained: nothing is merged or rounded.
#[derive(Clone)]
pub struct Unpacked {
    /// Its backbone, with any adapter and head.
    pub checkpoint: Checkpoint,
    /// The backbone's name on the hub, or its folder's absolute path.
    pub backbone: String,
    /// How it converses, if it was opened as a language model.
    pub chat: Option<ChatFiles>,
}

fn actor_role(name: &str) -> Option<Role> {
    name.parse().ok().filter(|role| *role != Role::Embedder)
}

impl Models {
    /// The actor `fast` or `accurate`, or the one in a folder or a pack.
    pub fn actor(&self, name: &Path) -> Result<Checkpoint> {
        if let Some(role) = name.to_str().and_then(actor_role) {
            return self.built_in(role);
        }
        if name.is_file() {
            ensure!(self.precision == super::Precision::Int8, "a pack runs only in int8");
            return packs::read(name);
        }
        ensure!(
            name.is_dir(),
            "the actor {} is not `fast`, `accurate`, a folder or a pack",
            name.display()
        );
        let load = || {
            let folder = Source::Folder(name.into());
            folder.file("head.safetensors")?;
            self.in_precision(self.unpack(&folder, &name.to_string_lossy())?.checkpoint)
        };
        load().with_context(|| format!("the actor in {}", name.display()))
    }

    /// `fast`, `accurate`, an actor's folder, or a backbone in a folder or on the hub.
    pub fn unpacked(&self, name: &str) -> Result<Unpacked> {
        ensure!(
            !Path::new(name).is_file(),
            "{name} is a file, and a pack cannot be trained; name the actor's folder"
        );
        match actor_role(name) {
            Some(role) => self.unpacked_role(role),
            None => {
                self.unpack(&self.source(name), name).with_context(|| format!("the model {name}"))
            }
        }
    }

    /// A language model in a folder or on the hub, or an adapter on one.
    pub fn unpacked_decoder(&self, name: &str) -> Result<Unpacked> {
        // This refuses what is unsupported or too large before any weights are downloaded.
        let (chat, unpacked) = (self.decoder(name)?.chat, self.unpacked(name)?);
        ensure!(
            !unpacked.checkpoint.is_actor(),
            "{name} is an actor, where a language model is needed"
        );
        Ok(Unpacked { chat: Some(chat), ..unpacked })
    }

    pub(super) fn unpacked_role(&self, role: Role) -> Result<Unpacked> {
        let backbone = built_in::backbone(role).0;
        let files = self.source(backbone).backbone()?;
        let checkpoint = match built_in::actor(role) {
            Some(actor) => Checkpoint::actor(files, &actor)?,
            None => Checkpoint::backbone(files)?,
        };
        Ok(Unpacked { checkpoint, backbone: backbone.into(), chat: None })
    }

    fn unpack(&self, source: &Source, name: &str) -> Result<Unpacked> {
        let is_whole = source.optional("config.json")?.is_some();
        let (mut checkpoint, backbone) = if is_whole {
            (Checkpoint::backbone(source.backbone()?)?, name.to_owned())
        } else {
            let config =
                source.file("adapter_config.json").or_else(|_| source.file("config.json"))?;
            let base = Checkpoint::backbone(
                self.source_of_backbone(Path::new(name), &config)?.backbone()?,
            )?;
            let (named, adapter) =
                (adapter_backbone(&config)?, source.file("adapter_model.safetensors")?);
            let beside = Path::new(name).join(&named);
            (
                base.with_adapter(&config, &adapter)?,
                if beside.is_dir() { beside.display().to_string() } else { named },
            )
        };
        if matches!(source, Source::Folder(_))
            && let Some(head) = source.optional("head.safetensors")?
        {
            checkpoint = checkpoint.with_head(&head)?;
        }
        let backbone = Path::new(&backbone)
            .canonicalize()
            .map_or(backbone, |folder| folder.display().to_string());
        Ok(Unpacked { checkpoint, backbone, chat: None })
    }
}
