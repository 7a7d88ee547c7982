//! Core's CPU engine on the tensors of burn's CPU backend, without copying them.

use std::sync::OnceLock;

use burn::backend::Flex;
use burn::backend::flex::{FlexDevice, FlexTensor};
use bytes::Bytes;
use h2s_core::Result;
use h2s_core::engine::cpu::backward::{self, Strided};
use h2s_core::engine::cpu::{Cpu, Layout, Tensor};
use h2s_core::engine::{
    Activation, Bits, Engine, Heads, Linear, Norm, ScoreHead, Segment, Weights,
};

use super::{Attending, Kernels, Normalising, shape_of};

#[derive(Clone)]
pub(super) struct CpuKernels {
    /// Whether frozen maps are computed in int8.
    pub quantises: bool,
}

pub(super) struct Frozen {
    weights: Weights,
    forward: Linear<Cpu>,
    /// Made on first use, since no gradient reaches the layers below the trained ones.
    transposed: OnceLock<Linear<Cpu>>,
}

fn values(x: &FlexTensor) -> Vec<f32> {
    x.to_contiguous().storage().to_vec()
}

fn view(x: &FlexTensor) -> Tensor {
    struct Contiguous(FlexTensor);
    impl AsRef<[u8]> for Contiguous {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }
    Tensor::shared(shape_of(x)[1], Bytes::from_owner(Contiguous(x.to_contiguous())))
}

fn strided(x: &FlexTensor) -> Strided<'_> {
    let layout = x.layout();
    let strides = [0, 1].map(|axis| layout.strides()[axis].unsigned_abs());
    Strided { values: &x.storage()[layout.start_offset()..], shape: shape_of(x), strides }
}

fn norm_of(norm: &Normalising<CpuKernels>, bias: Option<&FlexTensor>) -> Norm<Cpu> {
    let gain = values(&norm.gain);
    let bias = bias.map_or_else(|| vec![0.0; gain.len()], values);
    Norm { centres: norm.centres, gain, bias, epsilon: norm.epsilon }
}

fn summing_head(mix: [f32; 4], norm: &Normalising<CpuKernels>) -> ScoreHead<Cpu> {
    let norm = norm_of(norm, None);
    ScoreHead { mix, weights: vec![1.0; norm.gain.len()], norm, bias: 0.0, temperature: 1.0 }
}

impl CpuKernels {
    fn adopt(&self, x: Tensor) -> FlexTensor {
        self.upload(x.shape()[1], x.into_values())
    }

    fn map(&self, cols: usize, weights: Vec<f32>, bias: Vec<f32>) -> Linear<Cpu> {
        let weights = Weights::from_f32(cols, weights);
        let weights = if self.quantises { weights.grouped(Bits::Eight) } else { weights };
        let activation = Activation::Identity;
        Linear {
            weights: Cpu.matrix(&weights, activation).expect("the CPU takes any matrix"),
            bias,
            activation,
        }
    }
}

impl Kernels for CpuKernels {
    type Backend = Flex;
    type Frozen = Frozen;
    type Layout = Layout;

    fn device(&self) -> &FlexDevice {
        &FlexDevice
    }

    fn freeze(&self, weights: &Weights, bias: Vec<f32>) -> Result<Frozen> {
        let forward = self.map(weights.shape()[1], weights.to_f32(), bias);
        Ok(Frozen { weights: weights.clone(), forward, transposed: OnceLock::new() })
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Layout {
        Cpu.layout(segments, shared)
    }

    fn linear(&self, x: &FlexTensor, map: &Frozen, residual: Option<&FlexTensor>) -> FlexTensor {
        self.adopt(Cpu.linear(&view(x), &map.forward, residual.map(view).as_ref()))
    }

    fn linear_backward(&self, upstream: &FlexTensor, map: &Frozen) -> FlexTensor {
        // Made outside the lock: a thread that waits on rayon may take up a pass that needs it too.
        let transposed = map.transposed.get().unwrap_or_else(|| {
            let [outputs, inputs] = map.weights.shape();
            let weights = values(&self.upload(inputs, map.weights.to_f32()).transpose(0, 1));
            let made = self.map(outputs, weights, vec![0.0; inputs]);
            map.transposed.get_or_init(|| made)
        });
        self.adopt(Cpu.linear(&view(upstream), transposed, None))
    }

    fn product(&self, a: &FlexTensor, b: &FlexTensor, onto: Option<FlexTensor>) -> FlexTensor {
        let ([rows, _], [_, cols], adds) = (shape_of(a), shape_of(b), onto.is_some());
        let mut out = onto
            .map_or_else(|| self.upload(cols, vec![0.0; rows * cols]), |onto| onto.to_contiguous());
        backward::multiply(out.storage_mut(), strided(a), strided(b), adds);
        out
    }

    fn activate(&self, outputs: &FlexTensor, activation: Activation) -> FlexTensor {
        self.adopt(backward::activate(&view(outputs), activation))
    }

    fn activate_backward(
        &self,
        outputs: &FlexTensor,
        upstream: &FlexTensor,
        activation: Activation,
    ) -> FlexTensor {
        self.adopt(backward::activate_backward(&view(outputs), &view(upstream), activation))
    }

    fn norm(&self, x: &FlexTensor, norm: &Normalising<Self>, bias: &FlexTensor) -> FlexTensor {
        self.adopt(Cpu.norm(&view(x), &norm_of(norm, Some(bias))))
    }

    fn norm_backward(
        &self,
        x: &FlexTensor,
        upstream: &FlexTensor,
        norm: &Normalising<Self>,
    ) -> FlexTensor {
        self.adopt(backward::norm_backward(&view(x), &view(upstream), &norm_of(norm, None)))
    }

    fn rotary(
        &self,
        qkv: FlexTensor,
        layout: &Layout,
        heads: Heads,
        angles: &FlexTensor,
    ) -> FlexTensor {
        self.adopt(Cpu.rotary(view(&qkv), layout, heads, &values(angles)))
    }

    fn attention(&self, qkv: &FlexTensor, how: &Attending<Self>) -> FlexTensor {
        self.adopt(Cpu.attention(&view(qkv), &how.layout, how.heads, how.reach, None))
    }

    fn attention_backward(
        &self,
        qkv: &FlexTensor,
        _attended: &FlexTensor,
        upstream: &FlexTensor,
        how: &Attending<Self>,
    ) -> FlexTensor {
        self.adopt(backward::attention_backward(
            &view(qkv),
            &view(upstream),
            &how.layout,
            how.heads,
            how.reach,
        ))
    }

    fn score(
        &self,
        layers: &[FlexTensor; 4],
        mix: [f32; 4],
        norm: &Normalising<Self>,
    ) -> FlexTensor {
        self.adopt(
            Cpu.score_tokens(layers.each_ref().map(view).each_ref(), &summing_head(mix, norm)),
        )
    }

    fn score_backward(
        &self,
        layers: &[FlexTensor; 4],
        upstream: &FlexTensor,
        mix: [f32; 4],
        norm: &Normalising<Self>,
    ) -> [FlexTensor; 2] {
        let layers = layers.each_ref().map(view);
        backward::score_backward(layers.each_ref(), &values(upstream), &summing_head(mix, norm))
            .map(|x| self.adopt(x))
    }
}
