//! The CPU engine: SIMD within a row, threads across rows.

mod attention;
#[cfg(not(target_arch = "wasm32"))]
pub mod backward;
mod bf16;
mod cache;
mod grouped;
mod int8;
mod linear;
mod rows;
mod tensor;

use futures::FutureExt;
use rayon::prelude::*;

pub use self::tensor::Tensor;
use super::{
    Activation, Draw, Engine, Heads, Inference, Linear, Norm, Reach, ScoreHead, Segment, Weights,
};
use crate::Result;

/// Rows given to one thread at a time: enough to outweigh the hand-over.
const ROWS_PER_TASK: usize = 32;

/// Computes on rayon's threads, of which the browser has one.
#[derive(Clone, Copy, Debug)]
pub struct Cpu;

impl Cpu {
    /// Runs work on this engine, which never waits, from within the pool. From outside it, every
    /// operation would wake the threads and wait for them.
    pub(crate) fn run<T: Send>(work: impl Future<Output = T> + wgpu::WasmNotSend) -> T {
        let run = || work.now_or_never().expect("the CPU engine never waits");
        #[cfg(not(target_arch = "wasm32"))]
        let run = || rayon::scope(|_| run());
        run()
    }
}

/// A batch's segments.
pub struct Layout {
    /// Each with its first row.
    segments: Vec<(usize, Segment)>,
    shared: usize,
}

impl Layout {
    fn position(&self, row: usize) -> usize {
        let (first, segment) =
            self.segments[self.segments.partition_point(|(first, _)| *first <= row) - 1];
        segment.position + row - first
    }
}

impl Engine for Cpu {
    type Tensor = Tensor;
    type Matrix = linear::Matrix;
    type Table = Weights;
    type Vector = Vec<f32>;
    type Layout = Layout;
    type Cache = cache::Cache;

    fn matrix(&self, weights: &Weights, _: Activation) -> Result<Self::Matrix> {
        Ok(linear::Matrix::new(weights))
    }

    fn table(&self, weights: &Weights) -> Weights {
        weights.clone()
    }

    fn vector(&self, values: &[f32]) -> Vec<f32> {
        values.to_vec()
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Layout {
        let rows = Segment::packed(segments.iter().map(|segment| segment.length));
        Layout {
            segments: rows.iter().map(|rows| rows.slot).zip(segments.iter().copied()).collect(),
            shared,
        }
    }

    fn embed(&self, lookups: &[(&Weights, &[u32])]) -> Tensor {
        let (table, ids) = lookups[0];
        Tensor::from_rows(ids.len(), table.shape()[1], |row, sum| {
            lookups.iter().for_each(|(table, ids)| table.add_row(ids[row] as usize, sum));
        })
    }

    fn select_rows(&self, x: &Tensor, rows: &[u32]) -> Tensor {
        Tensor::from_rows(rows.len(), x.cols, |row, out| {
            out.copy_from_slice(x.row(rows[row] as usize))
        })
    }

    fn linear(&self, x: &Tensor, linear: &Linear<Self>, residual: Option<&Tensor>) -> Tensor {
        linear::apply(x, linear, residual)
    }

    fn norm(&self, x: &Tensor, norm: &Norm<Self>) -> Tensor {
        Tensor::from_rows(x.rows(), x.cols, |row, out| {
            out.copy_from_slice(x.row(row));
            rows::normalise(out, norm);
        })
    }

    fn norm_heads(&self, qkv: Tensor, heads: Heads, gains: &Vec<f32>, epsilon: f32) -> Tensor {
        let (query_gain, key_gain) = gains.split_at(heads.size);
        qkv.map_rows(|_, values| {
            for (index, head) in
                values.chunks_mut(heads.size).take(heads.queries + heads.keys).enumerate()
            {
                rows::norm_head(
                    head,
                    if index < heads.queries { query_gain } else { key_gain },
                    epsilon,
                );
            }
        })
    }

    fn rotary(&self, qkv: Tensor, layout: &Layout, heads: Heads, angles: &Vec<f32>) -> Tensor {
        qkv.map_rows(|row, values| {
            let rotated = &mut values[..(heads.queries + heads.keys) * heads.size];
            rows::rotate(rotated, &angles[layout.position(row) * heads.size..][..heads.size]);
        })
    }

    fn attention(
        &self,
        qkv: &Tensor,
        layout: &Layout,
        heads: Heads,
        reach: Reach,
        cache: Option<&mut Self::Cache>,
    ) -> Tensor {
        let mut own = None;
        let cache = cache.unwrap_or_else(|| {
            let cache = own.insert(self.cache(heads, false));
            cache.reserve(qkv.rows());
            cache
        });
        cache.store(qkv, layout);
        attention::attend(qkv, layout, heads, reach, cache)
    }

    fn score_tokens(&self, layers: [&Tensor; 4], head: &ScoreHead<Self>) -> Tensor {
        Tensor::from_rows(layers[0].rows(), 1, |row, logit| {
            logit[0] = rows::score(layers.map(|layer| layer.row(row)), head);
        })
    }

    async fn read(&self, x: Tensor) -> Result<Vec<f32>> {
        Ok(x.into_values())
    }
}

impl Inference for Cpu {
    fn cache(&self, heads: Heads, compact: bool) -> Self::Cache {
        cache::Cache::new(heads, compact)
    }

    fn reserve(&self, cache: &mut Self::Cache, slots: usize) -> Result<()> {
        cache.reserve(slots);
        Ok(())
    }

    fn cached(&self, cache: &Self::Cache, slots: usize) -> Tensor {
        cache.rows(slots)
    }

    fn mean_pool(&self, x: &Tensor, layout: &Layout) -> Tensor {
        Tensor::from_rows(layout.segments.len(), x.cols, |index, mean| {
            let (first, Segment { length, .. }) = layout.segments[index];
            (first..first + length)
                .for_each(|row| rows::add_scaled(mean, x.row(row), 1.0 / length as f32));
        })
    }

    fn sample(&self, logits: &Tensor, draws: &[Draw]) -> Tensor {
        let sample = |(logits, draw)| rows::sample(logits, draw);
        Tensor::new(
            2,
            logits.values.par_chunks(logits.cols).zip(draws).flat_map_iter(sample).collect(),
        )
    }
}
