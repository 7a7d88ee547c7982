//! Finds a language model: whole, or as an adapter on another.

use std::path::Path;

use anyhow::{Context, Result};
use h2s_core::generate::ChatFiles;
use h2s_core::model::{Checkpoint, DecoderConfig, Tokenizer};

use super::{Models, Source, memory};

/// In the `config.json` of a whole model that was trained to write trajectories.
pub const TUNED_KEY: &str = "h2s_tuned";

/// A language model that is ready to load.
pub struct Decoder {
    /// Its weights and tokenizer.
    pub checkpoint: Checkpoint,
    /// How it converses.
    pub chat: ChatFiles,
    /// Whether it has an adapter, or was trained here.
    pub is_tuned: bool,
}

impl Models {
    /// The model in a folder, in a pack or on the hub. One that is unsupported or too large is refused before
    /// its weights are downloaded.
    pub fn decoder(&self, name: &str) -> Result<Decoder> {
        let load = || {
            if Path::new(name).is_file() {
                return self.decoder_in_pack(Path::new(name));
            }
            let named = self.source(name);
            let adapter = match named.optional("config.json")? {
                Some(_) => None,
                None => named.optional("adapter_config.json")?,
            };
            let base = adapter
                .as_ref()
                .map(|config| self.source_of_backbone(Path::new(name), config))
                .transpose()?;
            let base = base.as_ref().unwrap_or(&named);
            let config = DecoderConfig::parse(&base.file("config.json")?)?;
            let advice = "choose a lower --precision or a smaller model";
            memory::ensure(
                config.weight_bytes(self.precision.bits()),
                memory::available(),
                "it",
                advice,
            )?;

            let tokenizer_config = base.file("tokenizer_config.json")?;
            let has_template = serde_json::from_slice::<serde_json::Value>(&tokenizer_config)
                .is_ok_and(|config| !config["chat_template"].is_null());
            let template = if has_template { None } else { base.optional("chat_template.jinja")? };
            let chat = ChatFiles {
                tokenizer_config,
                template,
                generation_config: base.optional("generation_config.json")?,
            };
            let mut checkpoint = Checkpoint::backbone(base.backbone()?)?;
            if let Some(config) = &adapter {
                checkpoint =
                    checkpoint.with_adapter(config, &named.file("adapter_model.safetensors")?)?;
            }
            anyhow::Ok(Decoder {
                checkpoint: self.in_precision(checkpoint)?,
                chat,
                is_tuned: adapter.is_some()
                    || serde_json::from_slice::<serde_json::Value>(&base.file("config.json")?)?
                        [TUNED_KEY]
                        == true,
            })
        };
        load().with_context(|| format!("the model {name}"))
    }

    /// The tokenizer alone of the model in a folder or on the hub.
    pub fn tokenizer(&self, name: &str) -> Result<Tokenizer> {
        Ok(Tokenizer::from_json(&self.file(name, "tokenizer.json")?)?)
    }

    /// One file of the model in a folder or on the hub.
    pub fn file(&self, name: &str, file: &str) -> Result<bytes::Bytes> {
        self.source(name).file(file)
    }

    /// The backbone that an adapter in `folder` names: beside it, or wherever a model may be.
    pub(super) fn source_of_backbone(
        &self,
        folder: &Path,
        adapter_config: &[u8],
    ) -> Result<Source> {
        let name = h2s_core::model::adapter_backbone(adapter_config)?;
        Ok(if folder.join(&name).is_dir() {
            Source::Folder(folder.join(name))
        } else {
            self.source(&name)
        })
    }
}
