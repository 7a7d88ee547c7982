//! What training needs beyond [`Engine`](crate::engine::Engine). Each `_backward` function turns
//! `upstream`, the gradient of an operation's output, into that of its input.

mod attention;

pub use attention::attention_backward;
use rten_gemm::{GemmInputA, GemmInputB, GemmOptions};
use rten_simd::{SimdOp, SimdUnaryOp};
use rten_tensor::NdTensorView;
use rten_vecmath::{Erf, Exp, Sigmoid, Sum};

use super::linear::GEMM;
use super::{Cpu, Tensor, rows};
use crate::engine::simd::vectorised;
use crate::engine::{Activation, Norm, ScoreHead};

/// A matrix whose values lie at `row · strides[0] + column · strides[1]`.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    /// The values, from the first on.
    pub values: &'a [f32],
    /// The numbers of rows and of columns.
    pub shape: [usize; 2],
    /// The steps between rows and between columns.
    pub strides: [usize; 2],
}

impl<'a> Strided<'a> {
    fn dense(values: &'a [f32], cols: usize) -> Self {
        Self { values, shape: [values.len() / cols, cols], strides: [cols, 1] }
    }

    fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}

/// Writes `a · b` to `out`, or with `adds` adds it.
pub fn multiply(out: &mut [f32], a: Strided, b: Strided, adds: bool) {
    let [a, b] = [a, b].map(|Strided { values, shape, strides }| {
        NdTensorView::from_slice_with_strides(shape, values, strides).expect("a whole matrix")
    });
    let options = GemmOptions { beta: f32::from(adds), ..Default::default() };
    GEMM.with(|gemm| gemm.gemm(out, GemmInputA::Unpacked(a), GemmInputB::Unpacked(b), options))
        .expect("shapes are checked when a model loads");
}

/// The activation alone, since its gradient needs the outputs that [`Cpu`]'s linear map drops.
pub fn activate(outputs: &Tensor, activation: Activation) -> Tensor {
    Tensor::from_rows(outputs.rows(), activation.columns(outputs.cols), |row, out| {
        rows::activate_into(out, outputs.row(row), activation);
    })
}

/// The gradient of [`activate`]'s `outputs`.
pub fn activate_backward(outputs: &Tensor, upstream: &Tensor, activation: Activation) -> Tensor {
    Tensor::from_rows(outputs.rows(), outputs.cols, |row, out| {
        let (values, gates) = outputs.row(row).split_at(upstream.cols);
        let (of_values, of_gates) = out.split_at_mut(upstream.cols);
        // Either curve is its input times a cumulative distribution.
        let mut shares = values.to_vec();
        if activation == Activation::GatedSilu {
            Sigmoid {}.map_mut(&mut shares);
            combine(of_values, values, &shares, |_, x, share| share * (1.0 + x * (1.0 - share)));
        } else {
            use std::f32::consts::{FRAC_1_SQRT_2, TAU};
            combine(&mut shares, values, values, |_, x, _| x * FRAC_1_SQRT_2);
            Erf {}.map_mut(&mut shares);
            combine(&mut shares, values, values, |erf, _, _| 0.5 + 0.5 * erf);
            combine(of_values, values, values, |_, x, _| (-0.5 * x * x).max(-40.0));
            Exp {}.map_mut(of_values);
            let peak = TAU.sqrt().recip();
            combine(of_values, values, &shares, |bell, x, share| share + x * bell * peak);
        }
        rows::multiply(of_values, gates);
        rows::multiply(of_values, upstream.row(row));
        combine(of_gates, values, &shares, |_, x, share| x * share);
        rows::multiply(of_gates, upstream.row(row));
    })
}

/// The gradient of a norm's input.
pub fn norm_backward(x: &Tensor, upstream: &Tensor, norm: &Norm<Cpu>) -> Tensor {
    Tensor::from_rows(x.rows(), x.cols, |row, out| {
        combine(out, upstream.row(row), &norm.gain, |_, upstream, gain| upstream * gain);
        standardise_backward(out, x.row(row), norm);
    })
}

/// For a head whose weights are all 1, the gradient of the mixed layers, and those layers as its
/// norm has them before the gain.
pub fn score_backward(
    layers: [&Tensor; 4],
    upstream: &[f32],
    head: &ScoreHead<Cpu>,
) -> [Tensor; 2] {
    let [count, cols] = layers[0].shape();
    let mixed = Tensor::from_rows(count, cols, |row, out| {
        rows::mix(out, layers.map(|layer| layer.row(row)), head.mix);
    });
    let gradient = Tensor::from_rows(count, cols, |row, out| {
        rows::add_scaled(out, &head.norm.gain, upstream[row]);
        standardise_backward(out, mixed.row(row), &head.norm);
    });
    let standardised = mixed.map_rows(|_, row| {
        let (mean, scale) = rows::moments(row, &head.norm);
        row.iter_mut().for_each(|value| *value = (*value - mean) * scale);
    });
    [gradient, standardised]
}

/// Turns the gradient of a standardised row into that of the row `x` itself.
fn standardise_backward(gradient: &mut [f32], x: &[f32], norm: &Norm<Cpu>) {
    let (mean, scale) = rows::moments(x, norm);
    let mean_of = |values: &[f32]| Sum::new(values).dispatch() / x.len() as f32;
    let mut products = vec![0.0; x.len()];
    combine(&mut products, gradient, x, |_, gradient, x| gradient * (x - mean));
    let along = mean_of(&products) * scale * scale;
    let shift = if norm.centres { mean_of(gradient) } else { 0.0 };
    combine(gradient, x, x, |gradient, x, _| scale * (gradient - shift - (x - mean) * along));
}

/// Replaces each value of `out` with `formula` of it and of its peers in `a` and `b`.
#[inline(always)]
fn combine(out: &mut [f32], a: &[f32], b: &[f32], formula: impl Fn(f32, f32, f32) -> f32) {
    vectorised(
        #[inline(always)]
        || out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = formula(*out, a, b)),
    );
}
