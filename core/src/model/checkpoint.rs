//! A model's files in memory: its configuration, tokenizer and named tensors.

use std::collections::BTreeMap;

use bytes::Bytes;
use rayon::prelude::*;
use safetensors::{Dtype, SafeTensors};

use super::DecoderConfig;
use super::adapter::Adapter;
use crate::engine::{Bits, Encoding, Weights};
use crate::{Error, Result};

/// The HiLight head's tensors are kept under this prefix.
pub const HEAD: &str = "hilight.";
/// An int8 tensor's scales are stored under its name and this suffix.
pub(super) const SCALES: &str = ".scales";
/// The tensors that inference reads. A checkpoint's own task heads are not among them.
const USED: [&str; 8] = [
    "embeddings.",
    "embed_tokens.",
    "encoder.",
    "layers.",
    "final_norm.",
    "norm.",
    "lm_head.",
    HEAD,
];

/// A backbone's files, as the hub names them.
pub struct BackboneFiles {
    /// `config.json`
    pub config: Bytes,
    /// `tokenizer.json`
    pub tokenizer: Bytes,
    /// `model.safetensors`, or its shards
    pub weights: Vec<Bytes>,
}

/// What turns a backbone into an actor: a PEFT adapter and the HiLight head.
#[derive(Clone)]
pub struct ActorFiles {
    /// `adapter_config.json`
    pub adapter_config: Bytes,
    /// `adapter_model.safetensors`
    pub adapter: Bytes,
    /// `head.safetensors`
    pub head: Bytes,
}

/// The [`ActorFiles`] in a folder of the calling crate, built into the program.
#[macro_export]
macro_rules! include_actor {
    ($folder:literal) => {
        $crate::model::ActorFiles {
            adapter_config: $crate::include_actor!($folder, "adapter_config.json"),
            adapter: $crate::include_actor!($folder, "adapter_model.safetensors"),
            head: $crate::include_actor!($folder, "head.safetensors"),
        }
    };
    ($folder:literal, $file:literal) => {
        include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $file))
            .as_slice()
            .into()
    };
}

impl ActorFiles {
    /// The `fast` actor. `h2s-native` holds `accurate`, since a published crate has room for one.
    pub fn fast() -> Self {
        include_actor!("actors/fast")
    }
}

/// A model that is ready to be loaded on a device, or to be packed.
#[derive(Clone)]
pub struct Checkpoint {
    pub(super) config: Bytes,
    pub(super) tokenizer: Bytes,
    pub(super) tensors: BTreeMap<String, Weights>,
    /// Merged into each tensor as it is read, so that no second copy of the model is held.
    pub(super) adapter: Adapter,
    /// What a decoder's matrices are quantised to as they are read, for the same reason.
    pub(super) grouped: Option<Bits>,
}

impl Checkpoint {
    /// A backbone alone: an encoder embeds sentences, and a decoder writes.
    pub fn backbone(files: BackboneFiles) -> Result<Self> {
        let shards = files.weights.iter().map(|shard| read_tensors(shard, "model.safetensors"));
        let tensors = shards
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .map(|(name, weights)| (canonical_name(&name), weights))
            .filter(|(name, _)| USED.iter().any(|prefix| name.starts_with(prefix)))
            .collect();
        Ok(Self {
            config: files.config,
            tokenizer: files.tokenizer,
            tensors,
            adapter: Adapter::default(),
            grouped: None,
        })
    }

    /// The same model with a PEFT adapter, from `adapter_config.json` and its safetensors file.
    pub fn with_adapter(self, config: &[u8], adapter: &Bytes) -> Result<Self> {
        let tensors = read_tensors(adapter, "adapter_model.safetensors")?.into_iter();
        let tensors = tensors.map(|(name, weights)| (canonical_name(&name), weights)).collect();
        Ok(Self { adapter: Adapter::new(config, tensors, &self.tensors)?, ..self })
    }

    /// A backbone with an adapter and a head, which scores tokens.
    pub fn actor(backbone: BackboneFiles, actor: &ActorFiles) -> Result<Self> {
        Self::backbone(backbone)?
            .with_adapter(&actor.adapter_config, &actor.adapter)?
            .with_head(&actor.head)
    }

    /// The same model with the HiLight head of a `head.safetensors`.
    pub fn with_head(self, head: &Bytes) -> Result<Self> {
        let head = read_tensors(head, "head.safetensors")?.into_iter();
        Ok(self.with_tensors(head.map(|(name, weights)| (format!("{HEAD}{name}"), weights))))
    }

    /// The same model with these tensors added or replaced.
    pub fn with_tensors(mut self, tensors: impl IntoIterator<Item = (String, Weights)>) -> Self {
        self.tensors.extend(tensors);
        self
    }

    /// The same model with this adapter in place of any other.
    pub fn with_factors(self, adapter: Adapter) -> Self {
        Self { adapter, ..self }
    }

    /// The name and the weights of the map from a decoder's output to its logits.
    pub fn text_head(&self) -> Result<(String, Weights)> {
        let config = self.decoder_config()?;
        let name = format!("{}.weight", config.head_name());
        let weights =
            self.tensor(&name, [config.dimensions.vocab_size, config.dimensions.hidden_size])?;
        Ok((name, weights))
    }

    /// Its tensors without the adapter, by their names without any wrapper's prefix.
    pub fn tensors(&self) -> &BTreeMap<String, Weights> {
        &self.tensors
    }

    /// Its `config.json` and its `tokenizer.json`.
    pub fn files(&self) -> [&Bytes; 2] {
        [&self.config, &self.tokenizer]
    }

    /// The model without its adapter, and the adapter.
    pub fn split(mut self) -> (Self, Adapter) {
        let adapter = std::mem::take(&mut self.adapter);
        (self, adapter)
    }

    /// The same model with its adapter merged into its weights.
    pub fn merged(self) -> Self {
        let (plain, adapter) = self.split();
        let merge = |(name, weights): (&String, _)| (name.clone(), adapter.merge(name, weights));
        Self { tensors: plain.tensors.par_iter().map(merge).collect(), ..plain }
    }

    /// A hash of everything that it computes with.
    pub fn fingerprint(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher
            .update(&self.config)
            .update(&self.tokenizer)
            .update(&self.adapter.scale.to_le_bytes());
        for weights in self.tensors.values().chain(self.adapter.factors.values().flatten()) {
            hasher.update(weights.bytes());
        }
        hasher.finalize().to_hex()[..16].into()
    }

    /// Whether it has a HiLight head.
    pub fn is_actor(&self) -> bool {
        self.tensors.keys().any(|name| name.starts_with(HEAD))
    }

    /// Whether it is a Llama or a Qwen.
    pub fn is_decoder(&self) -> bool {
        self.tensors.contains_key("embed_tokens.weight")
    }

    /// A decoder's shape.
    pub fn decoder_config(&self) -> Result<DecoderConfig> {
        DecoderConfig::parse(&self.config)
    }

    /// A decoder that is loaded with its matrices in groups of this many bits.
    pub fn grouped(self, bits: Bits) -> Self {
        Self { grouped: Some(bits), ..self }
    }

    /// The same model with its adapter merged and its large matrices in int8.
    pub fn quantised(&self) -> Self {
        if self.is_decoder() {
            return self.clone().grouped(Bits::Eight);
        }
        self.in_int8()
    }

    /// The same, with a decoder's matrices quantised now instead of as they are read.
    pub(super) fn in_int8(&self) -> Self {
        // With one scale a row, ModernBERT's error is twice as large, and costs 0.01 of F1.
        let has_outliers = self.is_decoder() || self.tensors.contains_key("final_norm.weight");
        let quantise = |(name, weights): (&String, &Weights)| {
            let weights = self.adapter.merge(name, weights);
            let is_small =
                weights.shape()[0] == 1 || name.contains("position") || name.contains("token_type");
            let weights = match weights.encoding() {
                Encoding::Int8(_) | Encoding::Grouped(..) => weights,
                _ if is_small => weights,
                _ if has_outliers => weights.grouped(Bits::Eight),
                _ => weights.quantised(),
            };
            (name.clone(), weights)
        };
        Self {
            tensors: self.tensors.par_iter().map(quantise).collect(),
            adapter: Adapter::default(),
            ..self.clone()
        }
    }

    /// The tensor `name`, with the adapter merged in. A vector has one row.
    pub(super) fn tensor(&self, name: &str, shape: [usize; 2]) -> Result<Weights> {
        match self.tensors.get(name) {
            None => Err(Error::Model(format!("the model has no tensor `{name}`"))),
            Some(found) if found.shape() != shape => Err(Error::Model(format!(
                "tensor `{name}` has shape {:?}, not {shape:?}",
                found.shape()
            ))),
            Some(found) => Ok(self.adapter.merge(name, found)),
        }
    }
}

/// A tensor's name without the wrappers that transformers and PEFT put around the backbone.
fn canonical_name(name: &str) -> String {
    let bare = ["base_model.model.", "bert.", "model."]
        .iter()
        .fold(name, |name, wrapper| name.strip_prefix(wrapper).unwrap_or(name));
    // The first BERT checkpoints use TensorFlow's names.
    bare.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
}

/// A safetensors file's real-valued tensors, which share its bytes.
pub(super) fn read_tensors(file: &Bytes, file_name: &str) -> Result<BTreeMap<String, Weights>> {
    let parsed =
        SafeTensors::deserialize(file).map_err(Error::model(&format!("{file_name} is damaged")))?;
    let mut tensors = BTreeMap::new();
    for (name, view) in parsed.iter().filter(|(name, _)| !name.ends_with(SCALES)) {
        let scales = parsed.tensor(&format!("{name}{SCALES}"));
        let encoding = match view.dtype() {
            Dtype::F32 => Encoding::F32,
            Dtype::F16 => Encoding::F16,
            Dtype::BF16 => Encoding::Bf16,
            Dtype::I8 => Encoding::Int8(
                bytemuck::pod_collect_to_vec(scales.map_err(Error::model(file_name))?.data())
                    .into(),
            ),
            Dtype::U8 if let Ok(scales) = &scales => {
                let scales = scales
                    .data()
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&scale| half::bf16::from_le_bytes(scale));
                Encoding::Grouped(Bits::Eight, scales.collect())
            }
            _ => continue,
        };
        let cols = view.shape().last().copied().unwrap_or(1);
        let weights = Weights::new(cols, encoding, file.slice_ref(view.data()))
            .ok_or_else(|| Error::Model(format!("{file_name}: tensor `{name}` is malformed")))?;
        tensors.insert(name.to_owned(), weights);
    }
    Ok(tensors)
}
