//! Linear maps, a band of rows at a time, so that what follows the product finds it in cache.

use rayon::prelude::*;
use rten_gemm::{BiasVector, GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};
use rten_tensor::NdTensorView;

use super::grouped::GroupedMatrix;
use super::int8::Int8Matrix;
use super::{Cpu, Tensor, bf16, rows};
use crate::engine::{Encoding, Linear, Weights};

/// A multiple of every GEMM kernel's tile height.
const BAND_ROWS: usize = 48;
/// A decoder's matrices outgrow the caches, so each pass over one should serve more rows.
const GROUPED_BAND_ROWS: usize = 96;

thread_local!(pub(super) static GEMM: GemmExecutor = GemmExecutor::new());

/// Weights in the order that the GEMM kernel reads them.
pub struct Matrix {
    outputs: usize,
    packed: Packed,
}

enum Packed {
    F32(PackedBMatrix<f32>),
    Bf16(Weights),
    Int8(Int8Matrix),
    Grouped(GroupedMatrix),
}

impl Matrix {
    pub(super) fn new(weights: &Weights) -> Self {
        let packed = match weights.encoding() {
            Encoding::Grouped(bits, scales) => {
                Packed::Grouped(GroupedMatrix::new(weights, *bits, scales))
            }
            Encoding::Int8(scales) => Packed::Int8(Int8Matrix::new(weights, scales)),
            Encoding::Bf16 => Packed::Bf16(weights.clone()),
            Encoding::F32 | Encoding::F16 => {
                let values = weights.to_f32();
                let matrix = NdTensorView::from_data(weights.shape(), values.as_slice());
                Packed::F32(GEMM.with(|gemm| gemm.prepack_b(matrix.transposed())))
            }
        };
        Self { outputs: weights.shape()[0], packed }
    }

    /// Writes `x · weightsᵀ + bias` to `out`.
    fn multiply(&self, x: &[f32], bias: &[f32], out: &mut [f32]) {
        let rows = out.len() / self.outputs;
        let gemm = |weights: GemmInputB<f32>, out: &mut [f32]| {
            let x = GemmInputA::Unpacked(NdTensorView::from_data([rows, x.len() / rows], x));
            let options = GemmOptions { bias: Some(BiasVector::Row(bias)), ..Default::default() };
            GEMM.with(|gemm| gemm.gemm(out, x, weights, options))
                .expect("shapes are checked when a model loads");
        };
        match &self.packed {
            Packed::Int8(matrix) => matrix.multiply(x, bias, out),
            Packed::Grouped(matrix) => matrix.multiply(x, bias, out),
            Packed::F32(matrix) => gemm(GemmInputB::Packed(matrix), out),
            Packed::Bf16(weights) if rows <= bf16::MOST_ROWS => {
                bf16::multiply(weights, x, bias, out)
            }
            Packed::Bf16(weights) => {
                let values = weights.to_f32();
                gemm(
                    GemmInputB::Unpacked(
                        NdTensorView::from_data(weights.shape(), values.as_slice()).transposed(),
                    ),
                    out,
                );
            }
        }
    }
}

pub(super) fn apply(x: &Tensor, linear: &Linear<Cpu>, residual: Option<&Tensor>) -> Tensor {
    let Linear { weights, bias, activation } = linear;
    let cols = activation.columns(weights.outputs);
    let band_rows = match weights.packed {
        Packed::F32(_) | Packed::Int8(_) => BAND_ROWS,
        Packed::Grouped(_) => GROUPED_BAND_ROWS,
        // Each band widens the matrix again.
        Packed::Bf16(_) => x.rows(),
    };
    let mut values = vec![0.0; x.rows() * cols];
    let bands =
        values.par_chunks_mut(band_rows * cols).zip(x.values.par_chunks(band_rows * x.cols));
    bands.enumerate().for_each(|(band, (out, x))| {
        if activation.is_gated() {
            let mut both = vec![0.0; out.len() * 2];
            weights.multiply(x, bias, &mut both);
            for (out, both) in out.chunks_mut(cols).zip(both.chunks(cols * 2)) {
                rows::activate_into(out, both, *activation);
            }
        } else {
            weights.multiply(x, bias, out);
            rows::activate(out, *activation);
        }
        if let Some(residual) = residual {
            rows::add_scaled(out, &residual.values[band * band_rows * cols..], 1.0);
        }
    });
    Tensor::new(cols, values)
}
