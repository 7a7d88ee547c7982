//! A model as one hashed file. `docs/models.md` describes the format.

use bytes::Bytes;
use half::slice::HalfFloatSliceExt;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::adapter::Adapter;
use super::checkpoint::{Checkpoint, SCALES, read_tensors};
use crate::engine::{Bits, Encoding};
use crate::{Error, Result};

const MAGIC: &[u8; 7] = b"H2SPACK";
const HEADER_BYTES: usize = MAGIC.len() + 1 + blake3::OUT_LEN;
const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";

/// The version of the format that this release writes, and the newest that it reads.
pub const VERSION: u8 = 1;

/// The file that lists a folder's packs.
pub const MANIFEST: &str = "packs.json";

/// A model's part in the default pipeline, in the order in which the page loads them.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    /// The small actor that scans the whole text.
    Fast,
    /// Finds sentences that answer in other words.
    Embedder,
    /// The larger actor that decides among the best sentences.
    Accurate,
}

/// One line of a folder's [`MANIFEST`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// What the model does.
    pub role: Role,
    /// The pack's file name, which holds the start of its hash.
    pub file: String,
    /// The pack's size.
    pub bytes: usize,
}

impl Entry {
    /// The entry for a pack made by [`write`].
    pub fn new(role: Role, pack: &[u8]) -> Self {
        let hash: String =
            pack[MAGIC.len() + 1..][..8].iter().map(|byte| format!("{byte:02x}")).collect();
        Self { role, file: format!("{role}-{hash}.h2s"), bytes: pack.len() }
    }
}

/// Merges, quantises and serialises a model. The same model gives the same bytes.
pub fn write(checkpoint: &Checkpoint) -> Result<Vec<u8>> {
    write_with(checkpoint, &[])
}

/// The same with further files, by name, which [`file`] reads back.
pub fn write_with(checkpoint: &Checkpoint, files: &[(&str, &Bytes)]) -> Result<Vec<u8>> {
    let checkpoint = checkpoint.in_int8();
    let mut views = Vec::new();
    let mut add = |name: String, dtype, shape: &[usize], bytes| {
        TensorView::new(dtype, shape.to_vec(), bytes)
            .map(|view| views.push((name, view)))
            .map_err(damaged)
    };
    for &(name, file) in
        [(CONFIG, &checkpoint.config), (TOKENIZER, &checkpoint.tokenizer)].iter().chain(files)
    {
        add(name.into(), Dtype::U8, &[file.len()], &file[..])?;
    }
    for (name, weights) in &checkpoint.tensors {
        let dtype = match weights.encoding() {
            Encoding::F32 => Dtype::F32,
            Encoding::F16 => Dtype::F16,
            Encoding::Bf16 => Dtype::BF16,
            Encoding::Grouped(Bits::Four, _) => {
                return Err(Error::Pack("a pack cannot hold int4".into()));
            }
            Encoding::Grouped(Bits::Eight, scales) => {
                add(
                    format!("{name}{SCALES}"),
                    Dtype::BF16,
                    &[scales.len()],
                    bytemuck::cast_slice(scales.reinterpret_cast()),
                )?;
                Dtype::U8
            }
            Encoding::Int8(scales) => {
                add(
                    format!("{name}{SCALES}"),
                    Dtype::F32,
                    &[scales.len()],
                    bytemuck::cast_slice(scales),
                )?;
                Dtype::I8
            }
        };
        add(name.clone(), dtype, &weights.shape(), weights.bytes())?;
    }
    let body = safetensors::serialize(views, None).map_err(damaged)?;
    Ok([MAGIC.as_slice(), &[VERSION], blake3::hash(&body).as_bytes(), &body].concat())
}

/// Checks a pack against its hash and opens it. The model shares the pack's bytes.
pub fn read(pack: Bytes) -> Result<Checkpoint> {
    if pack.len() < HEADER_BYTES || !pack.starts_with(MAGIC) {
        return Err(Error::Pack("this is not an h2s pack".into()));
    }
    let version = pack[MAGIC.len()];
    if version > VERSION {
        return Err(Error::Pack(format!(
            "the pack has format {version}; this release reads up to {VERSION}"
        )));
    }
    let body = pack.slice(HEADER_BYTES..);
    if blake3::hash(&body) != pack[MAGIC.len() + 1..HEADER_BYTES] {
        return Err(damaged("it does not match its hash"));
    }
    let parsed = SafeTensors::deserialize(&body).map_err(damaged)?;
    let file = |name| parsed.tensor(name).map(|view| body.slice_ref(view.data())).map_err(damaged);
    Ok(Checkpoint {
        config: file(CONFIG)?,
        tokenizer: file(TOKENIZER)?,
        tensors: read_tensors(&body, "the pack")?,
        adapter: Adapter::default(),
        grouped: None,
    })
}

/// One of the further files of a pack that [`read`] has accepted.
pub fn file(pack: &Bytes, name: &str) -> Option<Bytes> {
    let parsed = SafeTensors::deserialize(pack.get(HEADER_BYTES..)?).ok()?;
    Some(pack.slice_ref(parsed.tensor(name).ok()?.data()))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Pack(format!("the pack is damaged or incomplete: {cause}"))
}
