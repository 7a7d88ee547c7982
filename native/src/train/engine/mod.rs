//! Core's operations on burn's autodiff, so that the models that infer are the ones that train.
//!
//! burn holds the tensors, keeps the tape and does the small arithmetic. The heavy operations and
//! their gradients are [`Kernels`]: our WGSL on burn-wgpu, or our SIMD on burn's CPU backend.

mod cpu;
mod gpu;
mod learner;
mod ops;
mod pass;
mod recompute;
mod replica;
mod text;

use anyhow::Result;
use burn::backend::ops::FloatTensorOps;
use burn::backend::tensor::{Device, FloatTensor};
use burn::backend::{Autodiff, Backend, TensorData, TensorMetadata};
use h2s_core::engine::{Activation, Heads, Reach, Segment, Weights};
pub use learner::{Inputs, Learner, LossScale, Objective, Slope};
pub use text::Group;

const NOT_FINITE: &str =
    "the model's outputs are no longer numbers; start again with a lower `rate`";

/// Values with no history.
type Raw<K> = FloatTensor<<K as Kernels>::Backend>;
/// The backend that keeps a tape.
type Tape<K> = Autodiff<<K as Kernels>::Backend>;
/// Values that may be on the tape.
type Taped<K> = FloatTensor<Tape<K>>;

/// A normalisation, without its bias.
struct Normalising<K: Kernels> {
    gain: Raw<K>,
    centres: bool,
    epsilon: f32,
}

/// What attention needs beside its input.
struct Attending<K: Kernels> {
    layout: std::sync::Arc<K::Layout>,
    heads: Heads,
    reach: Reach,
}

/// A device's heavy operations. Every tensor is a matrix, and each `_backward` turns `upstream`,
/// the gradient of an output, into that of the input.
trait Kernels: Clone + Send + Sync + 'static {
    type Backend: Backend;
    /// A linear map that does not change.
    type Frozen: Send + Sync;
    type Layout: Send + Sync;

    fn device(&self) -> &Device<Self::Backend>;
    fn freeze(&self, weights: &Weights, bias: Vec<f32>) -> h2s_core::Result<Self::Frozen>;
    fn layout(&self, segments: &[Segment], shared: usize) -> Self::Layout;

    fn linear(&self, x: &Raw<Self>, map: &Self::Frozen, residual: Option<&Raw<Self>>) -> Raw<Self>;
    fn linear_backward(&self, upstream: &Raw<Self>, map: &Self::Frozen) -> Raw<Self>;
    /// `a · b + onto`, where either factor may be a transposed view.
    fn product(&self, a: &Raw<Self>, b: &Raw<Self>, onto: Option<Raw<Self>>) -> Raw<Self>;
    fn activate(&self, outputs: &Raw<Self>, activation: Activation) -> Raw<Self>;
    fn activate_backward(
        &self,
        outputs: &Raw<Self>,
        upstream: &Raw<Self>,
        activation: Activation,
    ) -> Raw<Self>;
    fn norm(&self, x: &Raw<Self>, norm: &Normalising<Self>, bias: &Raw<Self>) -> Raw<Self>;
    fn norm_backward(
        &self,
        x: &Raw<Self>,
        upstream: &Raw<Self>,
        norm: &Normalising<Self>,
    ) -> Raw<Self>;
    fn rotary(
        &self,
        qkv: Raw<Self>,
        layout: &Self::Layout,
        heads: Heads,
        angles: &Raw<Self>,
    ) -> Raw<Self>;
    fn attention(&self, qkv: &Raw<Self>, how: &Attending<Self>) -> Raw<Self>;
    fn attention_backward(
        &self,
        qkv: &Raw<Self>,
        attended: &Raw<Self>,
        upstream: &Raw<Self>,
        how: &Attending<Self>,
    ) -> Raw<Self>;
    /// Each row's sum, after the layers are mixed and normalised.
    fn score(&self, layers: &[Raw<Self>; 4], mix: [f32; 4], norm: &Normalising<Self>) -> Raw<Self>;
    /// The gradient of the mixed layers, and those layers as the norm has them before its gain.
    fn score_backward(
        &self,
        layers: &[Raw<Self>; 4],
        upstream: &Raw<Self>,
        mix: [f32; 4],
        norm: &Normalising<Self>,
    ) -> [Raw<Self>; 2];

    /// Whether products are rounded to f16, where small gradients would vanish.
    fn needs_loss_scale(&self) -> bool {
        false
    }

    /// Whether a value has been too large for f16 since this was last asked.
    fn has_overflowed(&self) -> Result<bool> {
        Ok(false)
    }

    fn upload(&self, cols: usize, values: Vec<f32>) -> Raw<Self> {
        let shape = [values.len() / cols, cols];
        Self::Backend::float_from_data(TensorData::new(values, shape), self.device())
    }

    fn download(&self, x: Raw<Self>) -> Result<Vec<f32>> {
        Ok(pollster::block_on(Self::Backend::float_into_data(x))?.try_into_vec()?)
    }
}

fn shape_of(x: &impl TensorMetadata) -> [usize; 2] {
    x.shape().dims()
}
