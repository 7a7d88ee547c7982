//! The GPU engine: our WGSL on wgpu, the same natively and in the browser.
//!
//! Operations only record work. [`Engine::read`] submits it and reports any failure.

#[cfg(not(target_arch = "wasm32"))]
mod backward;
mod context;
mod kernel;
mod launch;
mod matrix;
mod open;
mod pool;
mod recorder;
#[cfg_attr(target_arch = "wasm32", allow(dead_code))]
mod params {
    include!(concat!(env!("OUT_DIR"), "/params.rs"));
}

use std::sync::Arc;

use bytemuck::{NoUninit, cast_slice};
use wgpu::{Buffer, Features};

use self::context::Context;
pub use self::kernel::Kernel;
use self::kernel::{Product, Storage};
pub use self::launch::{Launch, places};
use self::matrix::Matrix;
use self::pool::Lease;
use super::{
    Activation, Draw, Engine, Heads, Inference, Linear, Norm, Reach, ScoreHead, Segment, Weights,
};
use crate::{Error, Result};

/// Rows and outputs of a workgroup of `linear.wgsl`, and queries of one of `attention.wgsl`.
const TILE: usize = 64;
/// Up to this many rows go to the kernels made for decoding.
const FEW_ROWS: usize = 16;
const MOST_WORKGROUPS: usize = 65_535;

/// An open GPU. Clones share it.
#[derive(Clone)]
pub struct Gpu {
    context: Arc<Context>,
    cooperative_side: Option<u32>,
}

/// Row-major activations on the device.
pub struct Tensor {
    rows: usize,
    cols: usize,
    buffer: Lease,
}

impl Tensor {
    fn shape(&self) -> [usize; 2] {
        [self.rows, self.cols]
    }
}

/// Where a batch's segments lie, on the device.
pub struct Layout {
    segments: usize,
    shared: usize,
    /// The most slots that one sequence has of its own.
    longest: usize,
    by_segment: Lease,
    by_row: Lease,
}

/// One attention layer's keys and values, a row for each slot.
pub struct Cache {
    cols: usize,
    buffer: Buffer,
}

impl Gpu {
    /// The adapter's own account of itself.
    pub fn info(&self) -> &wgpu::AdapterInfo {
        &self.context.info
    }

    /// The device itself, for a library that is to share it.
    pub fn handles(&self) -> (&wgpu::Adapter, &wgpu::Device, &wgpu::Queue) {
        self.context.handles()
    }

    /// The most rows that a tensor of `cols` columns can have.
    pub fn most_rows(&self, cols: usize) -> usize {
        // Pooled buffers are powers of two.
        MOST_WORKGROUPS.min((1 << self.context.largest_binding.ilog2()) / (cols * size_of::<f32>()))
    }

    fn tensor(&self, rows: usize, cols: usize) -> Tensor {
        Tensor { rows, cols, buffer: self.context.recorder().lease(rows * cols * size_of::<f32>()) }
    }

    fn upload<T: NoUninit>(&self, values: &[T]) -> Lease {
        self.context.recorder().upload(cast_slice(values))
    }

    fn has(&self, feature: Features) -> bool {
        self.context.features.contains(feature)
    }

    fn record(&self, launch: Launch, inputs: &[&Buffer], output: &Buffer) {
        self.context.recorder().record(launch, inputs, output);
    }

    /// Records a kernel that takes one workgroup for each row of `out`.
    fn for_each_row(
        &self,
        kernel: Kernel,
        params: impl NoUninit,
        inputs: &[&Buffer],
        out: &Tensor,
    ) {
        self.record(Launch::for_each_row(kernel, params, out.shape()), inputs, &out.buffer);
    }

    /// The tiles for a product of many rows, in f16 if that `may_round` and the device offers it.
    fn tiled_product(&self, may_round: bool) -> Product {
        match self.cooperative_side {
            Some(side) if may_round => Product::Cooperative { side },
            _ => Product::Tiled { f16: may_round && self.has(Features::SHADER_F16) },
        }
    }

    fn too_large(&self, what: String) -> Error {
        Error::Model(format!(
            "{what} is larger than a GPU binding of {} MiB",
            self.context.largest_binding >> 20
        ))
    }
}

impl Engine for Gpu {
    type Tensor = Tensor;
    type Matrix = Matrix;
    type Table = Matrix;
    type Vector = Buffer;
    type Layout = Layout;
    type Cache = Cache;

    fn matrix(&self, weights: &Weights, activation: Activation) -> Result<Matrix> {
        let matrix = self.table(weights);
        // A value and its gate must be in one binding.
        if activation.is_gated() && matrix.shards.len() > 1 {
            return Err(self.too_large(format!("a gated {:?} matrix", weights.shape())));
        }
        Ok(matrix)
    }

    fn table(&self, weights: &Weights) -> Matrix {
        Matrix::new(&self.context, weights)
    }

    fn vector(&self, values: &[f32]) -> Buffer {
        self.context.constant(cast_slice(values))
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Layout {
        let rows = Segment::packed(segments.iter().map(|segment| segment.length));
        let rows_of = |rows: &Segment| [rows.slot, rows.slot + rows.length].map(|row| row as u32);
        Layout {
            segments: segments.len(),
            shared,
            longest: segments
                .iter()
                .map(|own| own.slot + own.length - own.first_slot)
                .max()
                .unwrap_or(0),
            by_segment: self.upload(&Vec::from_iter(rows.iter().map(rows_of))),
            by_row: self.upload(&places(segments)),
        }
    }

    fn embed(&self, lookups: &[(&Matrix, &[u32])]) -> Tensor {
        let out = self.tensor(lookups[0].1.len(), lookups[0].0.cols);
        for (index, (table, ids)) in lookups.iter().enumerate() {
            let ids = self.upload(ids);
            for shard in &table.shards {
                let (first_id, shard_rows) = (shard.first_row as u32, shard.rows as u32);
                let params = params::Embed {
                    quads: quads(&out),
                    first_id,
                    shard_rows,
                    accumulate: (index > 0).into(),
                };
                self.for_each_row(
                    Kernel::Embed(table.storage),
                    params,
                    &[&ids, &shard.values, &shard.scales],
                    &out,
                );
            }
        }
        out
    }

    fn select_rows(&self, x: &Tensor, rows: &[u32]) -> Tensor {
        let (out, rows) = (self.tensor(rows.len(), x.cols), self.upload(rows));
        let params = params::Embed {
            quads: quads(x),
            first_id: 0,
            shard_rows: x.rows as u32,
            accumulate: 0,
        };
        self.for_each_row(
            Kernel::Embed(Storage::F32),
            params,
            &[&rows, &x.buffer, &x.buffer],
            &out,
        );
        out
    }

    fn linear(&self, x: &Tensor, linear: &Linear<Self>, residual: Option<&Tensor>) -> Tensor {
        let Linear { weights, bias, activation } = linear;
        let out = self.tensor(x.rows, activation.columns(weights.rows));
        // Quantised weights lose next to nothing in f16; whoever loads f32 wants f32 results.
        let (product, [tile_outputs, tile_rows]) = match x.rows {
            ..=FEW_ROWS => (Product::FewRows, [4, 4]),
            _ => (self.tiled_product(weights.storage != Storage::F32), [TILE; 2]),
        };
        for shard in &weights.shards {
            let params = params::Linear {
                rows: x.rows as u32,
                input_quads: quads(x),
                outputs: shard.rows as u32,
                first_output: shard.first_row as u32,
                out_cols: out.cols as u32,
                activation: *activation as u32,
                has_residual: residual.is_some().into(),
            };
            let workgroups = [shard.rows.div_ceil(tile_outputs), x.rows.div_ceil(tile_rows)];
            let work = (x.rows * x.cols) as u64 * shard.rows as u64;
            let launch =
                Launch::new(Kernel::Linear(weights.storage, product), params, workgroups, work);
            let inputs =
                [&x.buffer, &shard.values, &shard.scales, bias, &residual.unwrap_or(x).buffer];
            self.record(launch, &inputs, &out.buffer);
        }
        out
    }

    fn norm(&self, x: &Tensor, norm: &Norm<Self>) -> Tensor {
        let out = self.tensor(x.rows, x.cols);
        let launch = self.plan_norm(x.shape(), norm.centres, norm.epsilon);
        self.record(launch, &[&x.buffer, &norm.gain, &norm.bias], &out.buffer);
        out
    }

    fn norm_heads(&self, qkv: Tensor, heads: Heads, gains: &Buffer, epsilon: f32) -> Tensor {
        let [query_heads, key_heads, head_quads] =
            [heads.queries, heads.keys, heads.size / 4].map(|n| n as u32);
        let params = params::NormHeads { query_heads, key_heads, head_quads, epsilon };
        self.for_each_row(Kernel::NormHeads, params, &[gains], &qkv);
        qkv
    }

    fn rotary(&self, qkv: Tensor, layout: &Layout, heads: Heads, angles: &Buffer) -> Tensor {
        self.record(self.plan_rotary(qkv.shape(), heads), &[&layout.by_row, angles], &qkv.buffer);
        qkv
    }

    fn attention(
        &self,
        qkv: &Tensor,
        layout: &Layout,
        heads: Heads,
        reach: Reach,
        cache: Option<&mut Cache>,
    ) -> Tensor {
        let out = self.tensor(qkv.rows, heads.queries * heads.size);
        if let Some(cache) = &cache {
            let params =
                params::StoreKeys { query_quads: quads(&out), slot_quads: cache.cols as u32 / 4 };
            let launch = Launch::for_each_row(Kernel::StoreKeys, params, qkv.shape());
            self.record(launch, &[&qkv.buffer, &layout.by_row], &cache.buffer);
        }
        let keys = layout.shared + layout.longest.min(reach.before + reach.after + 1);
        let launch = Launch {
            work: (out.rows * out.cols) as u64 * 2 * keys as u64,
            ..self.plan_attention(qkv.rows, layout.shared, heads, reach, cache.is_some())
        };
        let slots = cache.map_or(&*qkv.buffer, |cache| &cache.buffer);
        self.record(launch, &[&qkv.buffer, slots, &layout.by_row], &out.buffer);
        out
    }

    fn score_tokens(&self, layers: [&Tensor; 4], head: &ScoreHead<Self>) -> Tensor {
        let out = self.tensor(layers[0].rows, 1);
        let [a, b, c, d] = layers.map(|layer| &*layer.buffer);
        let inputs = [a, b, c, d, &head.norm.gain, &head.norm.bias, &head.weights];
        let numbers = [head.norm.epsilon, head.bias, head.temperature];
        self.record(
            self.plan_score(layers[0].shape(), head.mix, head.norm.centres, numbers),
            &inputs,
            &out.buffer,
        );
        out
    }

    async fn read(&self, x: Tensor) -> Result<Vec<f32>> {
        self.context.read(&x.buffer, x.rows * x.cols).await
    }
}

impl Inference for Gpu {
    fn cache(&self, heads: Heads, _compact: bool) -> Cache {
        Cache { cols: 2 * heads.keys * heads.size, buffer: self.context.storage(0) }
    }

    fn reserve(&self, cache: &mut Cache, slots: usize) -> Result<()> {
        let bytes = slots * cache.cols * size_of::<f32>();
        if bytes > self.context.largest_binding {
            return Err(self.too_large(format!("a layer's cache of {slots} tokens")));
        }
        if bytes as u64 > cache.buffer.size() {
            let old = std::mem::replace(&mut cache.buffer, self.context.storage(bytes));
            let mut recorder = self.context.recorder();
            recorder.submit(|encoder| {
                encoder.copy_buffer_to_buffer(&old, 0, &cache.buffer, 0, old.size())
            });
            recorder.forget(&old);
        }
        Ok(())
    }

    fn cached(&self, cache: &Cache, slots: usize) -> Tensor {
        let out = self.tensor(slots, cache.cols);
        let bytes = (slots * cache.cols * size_of::<f32>()) as u64;
        self.context.recorder().submit(|encoder| {
            encoder.copy_buffer_to_buffer(&cache.buffer, 0, &out.buffer, 0, bytes)
        });
        out
    }

    fn mean_pool(&self, x: &Tensor, layout: &Layout) -> Tensor {
        let out = self.tensor(layout.segments, x.cols);
        let params = params::MeanPool { quads: quads(x) };
        self.for_each_row(Kernel::MeanPool, params, &[&x.buffer, &layout.by_segment], &out);
        out
    }

    fn sample(&self, logits: &Tensor, draws: &[Draw]) -> Tensor {
        let all = vec![u32::MAX; logits.cols.div_ceil(32)];
        let allowed = self.upload(
            &Vec::from_iter(draws.iter().map(|draw| draw.allowed.unwrap_or(&all))).concat(),
        );
        let numbers =
            self.upload(&Vec::from_iter(draws.iter().map(|draw| [draw.temperature, draw.uniform])));
        let (out, params) =
            (self.tensor(logits.rows, 2), params::Sample { vocabulary: logits.cols as u32 });
        self.for_each_row(Kernel::Sample, params, &[&logits.buffer, &numbers, &allowed], &out);
        out
    }
}

/// Kernels read columns four at a time.
fn quads(x: &Tensor) -> u32 {
    (x.cols / 4) as u32
}
