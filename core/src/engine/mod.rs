//! The coarse operations that every architecture is written in, and the devices that run them.
//!
//! A tensor is a matrix of f32 with one row a token. The sequences of a batch lie end to end in it,
//! with no padding, and a layout says where each begins.

pub mod cpu;
pub mod device;
pub mod gpu;
mod known_answer;
mod rotation;
mod simd;
mod weights;

pub use rotation::Rotation;
pub(crate) use weights::quantise;
pub use weights::{Bits, Encoding, GROUP, Weights};

use wgpu::WasmNotSendSync;

use crate::Result;

/// A device's implementation of the operations.
///
/// Models check shapes when they load, so operations take them on trust. A device that fails
/// while computing says so in [`Engine::read`].
pub trait Engine: WasmNotSendSync {
    /// Activations, one row a token.
    type Tensor: WasmNotSendSync;
    /// The weights of a linear map, one row an output.
    type Matrix: WasmNotSendSync;
    /// An embedding table, one row an id.
    type Table: WasmNotSendSync;
    /// Small f32 parameters: biases, gains, rotation angles.
    type Vector: WasmNotSendSync;
    /// Where a batch's sequences begin and end.
    type Layout: WasmNotSendSync;
    /// One attention layer's keys and values, a slot for each token.
    type Cache: WasmNotSendSync;

    /// Prepares weights for [`Engine::linear`] with this activation.
    fn matrix(&self, weights: &Weights, activation: Activation) -> Result<Self::Matrix>;
    /// Prepares weights for [`Engine::embed`].
    fn table(&self, weights: &Weights) -> Self::Table;
    /// Copies parameters to the device.
    fn vector(&self, values: &[f32]) -> Self::Vector;
    /// Describes a batch whose segments have ascending slots. Those whose sequences begin after
    /// the first `shared` slots also see these.
    fn layout(&self, segments: &[Segment], shared: usize) -> Self::Layout;

    /// Gives each token the sum of its rows in the tables.
    fn embed(&self, lookups: &[(&Self::Table, &[u32])]) -> Self::Tensor;

    /// The given rows of `x`.
    fn select_rows(&self, x: &Self::Tensor, rows: &[u32]) -> Self::Tensor;

    /// `activation(x · weightsᵀ + bias) + residual`.
    fn linear(
        &self,
        x: &Self::Tensor,
        linear: &Linear<Self>,
        residual: Option<&Self::Tensor>,
    ) -> Self::Tensor;

    /// Normalises each row.
    fn norm(&self, x: &Self::Tensor, norm: &Norm<Self>) -> Self::Tensor;

    /// RMS-normalises each query and key head of `qkv`. `gains` holds a query head's, then a key
    /// head's.
    fn norm_heads(
        &self,
        qkv: Self::Tensor,
        heads: Heads,
        gains: &Self::Vector,
        epsilon: f32,
    ) -> Self::Tensor;

    /// Rotates the query and key heads of `qkv` by each token's position in its sequence.
    /// `angles` comes from [`Rotation::angles`].
    fn rotary(
        &self,
        qkv: Self::Tensor,
        layout: &Self::Layout,
        heads: Heads,
        angles: &Self::Vector,
    ) -> Self::Tensor;

    /// Scaled dot-product attention within each sequence, in memory linear in its length.
    /// A row of `qkv` holds the query heads, then the key heads, then the value heads.
    /// With a cache, the keys and values first go to their slots in it.
    fn attention(
        &self,
        qkv: &Self::Tensor,
        layout: &Self::Layout,
        heads: Heads,
        reach: Reach,
        cache: Option<&mut Self::Cache>,
    ) -> Self::Tensor;

    /// One logit a token, from the last four layers' outputs.
    fn score_tokens(&self, layers: [&Self::Tensor; 4], head: &ScoreHead<Self>) -> Self::Tensor;

    /// Waits for a tensor and returns its rows, end to end.
    fn read(&self, x: Self::Tensor) -> impl Future<Output = Result<Vec<f32>>> + wgpu::WasmNotSend;

    /// Loads these maps of one input as a single map, whose outputs are theirs side by side.
    /// Like the two methods below, it gives names so that training can find its parameters.
    fn load_linear(&self, maps: &[Map], activation: Activation) -> Result<Linear<Self>> {
        let (weights, bias) = Map::stacked(maps);
        let weights = self.matrix(&weights, activation)?;
        Ok(Linear { weights, bias: self.vector(&bias), activation })
    }

    /// Loads a model's embedding table.
    fn load_table(&self, _name: &str, weights: &Weights) -> Self::Table {
        self.table(weights)
    }

    /// Loads a model's vectors, end to end.
    fn load_vector(&self, _names: &[String], values: &[f32]) -> Self::Vector {
        self.vector(values)
    }

    /// Applies a model's `index`th layer. Training steps in here to recompute layers.
    fn layer(
        &self,
        _index: usize,
        x: &Self::Tensor,
        apply: impl FnOnce(&Self::Tensor) -> Self::Tensor,
    ) -> Self::Tensor {
        apply(x)
    }
}

/// The operations that nothing is trained through.
pub trait Inference: Engine {
    /// An empty cache. If `compact`, it may keep its values in f16.
    fn cache(&self, heads: Heads, compact: bool) -> Self::Cache;
    /// Makes room for at least this many slots, keeping what they hold.
    fn reserve(&self, cache: &mut Self::Cache, slots: usize) -> Result<()>;

    /// A cache's first slots, each a row of its key heads and then its value heads.
    fn cached(&self, cache: &Self::Cache, slots: usize) -> Self::Tensor;

    /// One row a sequence: the mean of its tokens.
    fn mean_pool(&self, x: &Self::Tensor, layout: &Self::Layout) -> Self::Tensor;

    /// For each row of logits, the token that its draw picks, and that token's log-probability
    /// among those allowed.
    fn sample(&self, logits: &Self::Tensor, draws: &[Draw]) -> Self::Tensor;
}

/// One linear map of a checkpoint.
pub struct Map {
    /// Its name, without `.weight`.
    pub name: String,
    /// One row an output.
    pub weights: Weights,
    /// One value an output: zeros, where the map has no bias.
    pub bias: Vec<f32>,
}

impl Map {
    /// The weights and the bias of all `maps`, one below the other.
    pub fn stacked(maps: &[Self]) -> (Weights, Vec<f32>) {
        let weights = Vec::from_iter(maps.iter().map(|map| map.weights.clone()));
        (Weights::stacked(&weights), maps.iter().flat_map(|map| &map.bias).copied().collect())
    }
}

/// A linear map's parameters.
pub struct Linear<E: Engine + ?Sized> {
    /// One row an output.
    pub weights: E::Matrix,
    /// One value an output.
    pub bias: E::Vector,
    /// What follows the map.
    pub activation: Activation,
}

/// A normalisation's parameters.
pub struct Norm<E: Engine + ?Sized> {
    /// Whether the mean is taken off, as in LayerNorm. RMSNorm leaves it.
    pub centres: bool,
    /// Multiplies each normalised column.
    pub gain: E::Vector,
    /// Is added to each column.
    pub bias: E::Vector,
    /// Is added to the variance.
    pub epsilon: f32,
}

/// The HiLight head: `(weights · norm(Σ mixᵢ · layerᵢ) + bias) / temperature`.
pub struct ScoreHead<E: Engine + ?Sized> {
    /// Each layer's share; they sum to 1.
    pub mix: [f32; 4],
    /// Normalises the mixed layers.
    pub norm: Norm<E>,
    /// Maps a normalised row to its logit.
    pub weights: E::Vector,
    /// Is added to the logit.
    pub bias: f32,
    /// Divides the logit.
    pub temperature: f32,
}

/// What follows a linear map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// Nothing.
    Identity,
    /// The exact, erf form of GELU.
    Gelu,
    /// GELU of the first half of the outputs times the second half, which halves their number.
    GatedGelu,
    /// The same with SiLU.
    GatedSilu,
}

impl Activation {
    /// How many columns remain of a linear map's `outputs`.
    pub fn columns(self, outputs: usize) -> usize {
        if self.is_gated() { outputs / 2 } else { outputs }
    }

    /// Whether half of the outputs gate the other half.
    pub fn is_gated(self) -> bool {
        matches!(self, Self::GatedGelu | Self::GatedSilu)
    }
}

/// The heads of an attention layer.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    /// The number of query heads.
    pub queries: usize,
    /// The number of key and value heads, each shared by a group of query heads.
    pub keys: usize,
    /// Columns in a head: a multiple of 4, up to [`Heads::MAX_SIZE`].
    pub size: usize,
}

impl Heads {
    /// The widest head whose keys and values fit in WebGPU's default workgroup memory.
    pub const MAX_SIZE: usize = 128;
}

/// How many tokens on each side of its own a query sees.
#[derive(Clone, Copy, Debug)]
pub struct Reach {
    /// Earlier tokens.
    pub before: usize,
    /// Later tokens; 0 makes attention causal.
    pub after: usize,
}

impl Reach {
    /// The whole sequence. The bound is exact in f32 and cannot overflow an offset.
    pub const ALL: Self = Self::around(1 << 23);

    /// Only what came before.
    pub const CAUSAL: Self = Self { after: 0, ..Self::ALL };

    /// A sliding window.
    pub const fn around(tokens: usize) -> Self {
        Self { before: tokens, after: tokens }
    }
}

/// Consecutive tokens of one sequence, which are consecutive rows of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// How many tokens; at least one.
    pub length: usize,
    /// The first one's position in its sequence.
    pub position: usize,
    /// The first one's slot. Without a cache, that is its row.
    pub slot: usize,
    /// The slot at which the sequence's own tokens begin.
    pub first_slot: usize,
}

impl Segment {
    /// How many of a batch's `shared` slots it sees. They may be its own, which it sees as such.
    pub fn shared_slots(&self, shared: usize) -> usize {
        shared.min(self.first_slot)
    }

    /// Whole sequences of these lengths, for attention without a cache.
    pub fn packed(lengths: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let mut end = 0;
        let segment = |length| {
            end += length;
            Self { length, position: 0, slot: end - length, first_slot: end - length }
        };
        lengths.into_iter().map(segment).collect()
    }
}

/// How one token is picked from its logits.
#[derive(Clone, Copy, Debug)]
pub struct Draw<'a> {
    /// Divides the logits. At 0 the likeliest token is taken, and its probability is that at 1.
    pub temperature: f32,
    /// A random number in `0..1`: the place to pick in the cumulative distribution.
    pub uniform: f32,
    /// A bit for each token, lowest first, of which at least one is set. `None` allows all.
    pub allowed: Option<&'a [u32]>,
}
