//! Each kernel against its scalar twin, on seeded shapes, tile edges and extreme values.

use std::sync::LazyLock;

use fastrand::Rng;
use h2s_core::engine::cpu::Cpu;
use h2s_core::engine::gpu::Gpu;
use h2s_core::engine::{
    Activation, Bits, Draw, Engine, Heads, Inference, Linear, Norm, Reach, Rotation, ScoreHead,
    Segment, Weights,
};
use h2s_tests::adapter;
use h2s_tests::scalar::Scalar;
use pollster::block_on;

/// Sizes at and beside the edges of every engine's tiles.
const EDGES: [usize; 14] = [1, 2, 3, 15, 16, 17, 47, 48, 49, 63, 64, 65, 128, 129];
const WIDTHS: [usize; 9] = [4, 28, 32, 36, 64, 252, 256, 260, 1156];
/// Ordinary values most of the time, then tiny and huge ones.
const SPREADS: [f32; 5] = [1.0, 1.0, 3.0, 1e-3, 3e3];
const SEEDS: u64 = 60;

const EXACT: f32 = 2e-5;

/// No optional features, and bindings so small that large tables must be split.
static PLAIN_GPU: LazyLock<Gpu> = LazyLock::new(|| {
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 2 << 20, ..Default::default() };
    block_on(Gpu::open_with(&adapter(), wgpu::Features::empty(), limits)).unwrap()
});
static FULL_GPU: LazyLock<Gpu> = LazyLock::new(|| block_on(Gpu::open(&adapter())).unwrap());

/// Draws the same operands for any engine.
struct Case<'a, E> {
    engine: &'a E,
    rng: Rng,
}

impl<E: Inference> Case<'_, E> {
    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.rng.usize(..options.len())]
    }

    fn weights(&mut self, rows: usize, cols: usize, centre: f32, spread: f32) -> Weights {
        Weights::from_f32(
            cols,
            (0..rows * cols).map(|_| centre + (self.rng.f32() * 2.0 - 1.0) * spread).collect(),
        )
    }

    fn tensor(&mut self, rows: usize, cols: usize, centre: f32, spread: f32) -> E::Tensor {
        let table = self.engine.table(&self.weights(rows, cols, centre, spread));
        self.engine.embed(&[(&table, &Vec::from_iter(0..rows as u32))])
    }

    fn vector(&mut self, count: usize, spread: f32) -> E::Vector {
        self.engine.vector(&self.weights(1, count, 0.0, spread).to_f32())
    }

    fn layer_norm(&mut self, cols: usize) -> Norm<E> {
        Norm {
            centres: self.rng.bool(),
            gain: self.vector(cols, 2.0),
            bias: self.vector(cols, 1.0),
            epsilon: self.pick(&[1e-5, 1e-12]),
        }
    }

    fn sequences(&mut self) -> (usize, E::Layout) {
        let lengths: Vec<_> = (0..self.rng.usize(1..5)).map(|_| self.pick(&EDGES)).collect();
        (lengths.iter().sum(), self.engine.layout(&Segment::packed(lengths.clone()), 0))
    }

    fn qkv(&mut self, rows: usize, spread: f32) -> (Heads, E::Tensor) {
        let (queries, keys) = self.pick(&[(1, 1), (3, 3), (4, 2), (3, 1)]);
        let size = self.pick(&[4, 32, 64, Heads::MAX_SIZE]);
        (Heads { queries, keys, size }, self.tensor(rows, (queries + 2 * keys) * size, 0.0, spread))
    }

    fn embed(&mut self) -> E::Tensor {
        let (rows, cols) = (self.pick(&EDGES), self.pick(&WIDTHS));
        let tables =
            [self.weights(2100, cols, 0.0, 1.0).quantised(), self.weights(1000, cols, 0.0, 1.0)];
        let ids = [2100, 1000].map(|count| {
            Vec::from_iter(
                (0..rows).map(|row| if row == 0 { count - 1 } else { self.rng.u32(..count) }),
            )
        });
        let tables = tables.map(|table| self.engine.table(&table));
        self.engine.embed(&[(&tables[0], &ids[0]), (&tables[1], &ids[1])])
    }

    fn linear_with(&mut self, widths: &[usize], encode: fn(&Weights) -> Weights) -> E::Tensor {
        let activation = self.pick(&[
            Activation::Identity,
            Activation::Gelu,
            Activation::GatedGelu,
            Activation::GatedSilu,
        ]);
        let (rows, inputs, spread) = (self.pick(&EDGES), self.pick(widths), self.pick(&SPREADS));
        let cols = self.pick(&[4, 28, 32, 36, 60, 64, 68, 132]);
        let outputs = if activation.is_gated() { 2 * cols } else { cols };
        let weights = self
            .engine
            .matrix(&encode(&self.weights(outputs, inputs, 0.0, 0.5)), activation)
            .unwrap();
        let linear = Linear { weights, bias: self.vector(outputs, spread), activation };
        let centre = self.pick(&[0.0, 0.0, spread, -spread]);
        let x = self.tensor(rows, inputs, centre, spread);
        let residual = self.rng.bool().then(|| self.tensor(rows, cols, 0.0, spread));
        self.engine.linear(&x, &linear, residual.as_ref())
    }

    fn linear(&mut self) -> E::Tensor {
        self.linear_with(&WIDTHS, Weights::clone)
    }

    fn linear_bf16(&mut self) -> E::Tensor {
        self.linear_with(&WIDTHS, |weights| {
            let upper_halves = weights.bytes().chunks(2).skip(1).step_by(2).flatten().copied();
            Weights::new(
                weights.shape()[1],
                h2s_core::engine::Encoding::Bf16,
                upper_halves.collect(),
            )
            .unwrap()
        })
    }

    fn linear_int8(&mut self) -> E::Tensor {
        self.linear_with(&WIDTHS, Weights::quantised)
    }

    fn linear_grouped_int8(&mut self) -> E::Tensor {
        self.linear_with(&[32, 64, 96, 1152], |weights| weights.grouped(Bits::Eight))
    }

    fn linear_grouped_int4(&mut self) -> E::Tensor {
        self.linear_with(&[32, 64, 96, 1152], |weights| weights.grouped(Bits::Four))
    }

    /// As wide as a vocabulary, which is odd here, and more than a small binding holds.
    fn linear_in_shards(&mut self) -> E::Tensor {
        let (rows, activation) = (self.pick(&[1, 17]), Activation::Identity);
        let weights = self.engine.matrix(&self.weights(2101, 256, 0.0, 0.5), activation).unwrap();
        let linear = Linear { weights, bias: self.vector(2101, 1.0), activation };
        self.engine.linear(&self.tensor(rows, 256, 0.0, 1.0), &linear, None)
    }

    fn select_rows(&mut self) -> E::Tensor {
        let (rows, cols) = (self.pick(&EDGES), self.pick(&WIDTHS));
        let wanted = [rows as u32 - 1, self.rng.u32(..rows as u32), 0];
        self.engine.select_rows(&self.tensor(rows, cols, 0.0, 1.0), &wanted)
    }

    fn norm_heads(&mut self) -> E::Tensor {
        let (rows, spread) = (self.pick(&EDGES), self.pick(&SPREADS));
        let (heads, qkv) = self.qkv(rows, spread);
        self.engine.norm_heads(qkv, heads, &self.vector(2 * heads.size, 2.0), 1e-6)
    }

    /// Caches a prefix, grows the cache, then takes two steps of several sequences that share it.
    fn attend_in_steps(&mut self, compact: bool) -> (E::Tensor, E::Tensor) {
        const OWN_SLOTS: usize = 40;
        let (engine, shared) = (self.engine, self.pick(&EDGES));
        let (heads, prefix) = self.qkv(shared, 2.0);
        let mut cache = engine.cache(heads, compact);
        engine.reserve(&mut cache, shared).unwrap();
        let layout = engine.layout(&Segment::packed([shared]), 0);
        let mut attended =
            engine.attention(&prefix, &layout, heads, Reach::CAUSAL, Some(&mut cache));
        let first_slots = (0..self.rng.usize(1..5)).map(|index| shared + index * OWN_SLOTS);
        let mut segments = Vec::from_iter(first_slots.map(|slot| Segment {
            length: 0,
            position: 0,
            slot,
            first_slot: slot,
        }));
        engine.reserve(&mut cache, shared + segments.len() * OWN_SLOTS).unwrap();
        for _ in 0..2 {
            for segment in &mut segments {
                (segment.slot, segment.length) =
                    (segment.slot + segment.length, self.pick(&[1, 1, 1, 2, 19]));
            }
            let rows = segments.iter().map(|segment| segment.length).sum();
            let qkv = self.tensor(rows, (heads.queries + 2 * heads.keys) * heads.size, 0.0, 2.0);
            attended = engine.attention(
                &qkv,
                &engine.layout(&segments, shared),
                heads,
                Reach::CAUSAL,
                Some(&mut cache),
            );
        }
        (attended, engine.cached(&cache, shared + 1))
    }

    fn attention_cached(&mut self) -> E::Tensor {
        self.attend_in_steps(false).0
    }

    fn attention_cached_compactly(&mut self) -> E::Tensor {
        self.attend_in_steps(true).0
    }

    fn cached(&mut self) -> E::Tensor {
        self.attend_in_steps(false).1
    }

    fn sample(&mut self) -> E::Tensor {
        let (cols, spread) =
            (self.pick(&[4usize, 32, 36, 252, 256, 260, 1156]), self.pick(&[1.0, 8.0, 3e3]));
        let mut bits = |_| {
            Vec::from_iter(
                (0..cols / 32 + 1)
                    .map(|word| self.rng.u32(..) | u32::from(word == 0))
                    .take(cols.div_ceil(32)),
            )
        };
        let sets = [(); 3].map(&mut bits);
        let draws = sets.each_ref().map(|set| Draw {
            temperature: self.pick(&[0.0, 0.3, 1.0]),
            uniform: self.rng.f32(),
            allowed: self.rng.bool().then_some(set.as_slice()),
        });
        self.engine.sample(&self.tensor(3, cols, 0.0, spread), &draws)
    }

    fn norm(&mut self) -> E::Tensor {
        let (rows, cols, spread) =
            (self.pick(&EDGES), self.pick(&WIDTHS), self.pick(&[0.0, 1e-3, 1.0, 1e4]));
        let centre = self.pick(&[0.0, 10.0]) * spread;
        self.engine.norm(&self.tensor(rows, cols, centre, spread), &self.layer_norm(cols))
    }

    fn rotary(&mut self) -> E::Tensor {
        let (rows, layout) = self.sequences();
        let (heads, qkv) = self.qkv(rows, 1.0);
        self.engine.rotary(
            qkv,
            &layout,
            heads,
            &self.engine.vector(&Rotation::new(1e4, heads.size).angles(rows)),
        )
    }

    fn attention_with(&mut self, spread: f32) -> E::Tensor {
        let (rows, layout) = self.sequences();
        let (heads, qkv) = self.qkv(rows, spread);

        let reach = self.pick(&[
            Reach::ALL,
            Reach::ALL,
            Reach::CAUSAL,
            Reach::around(0),
            Reach::around(5),
            Reach::around(64),
        ]);
        self.engine.attention(&qkv, &layout, heads, reach, None)
    }

    fn attention(&mut self) -> E::Tensor {
        self.attention_with(2.0)
    }

    /// Scores in the thousands, whose exponentials overflow unless the maximum is taken off.
    fn attention_extreme(&mut self) -> E::Tensor {
        self.attention_with(60.0)
    }

    fn score_tokens(&mut self) -> E::Tensor {
        let (rows, cols) = (self.pick(&EDGES), self.pick(&WIDTHS));
        let layers = [(); 4].map(|()| {
            let spread = self.pick(&SPREADS);
            self.tensor(rows, cols, 0.0, spread)
        });
        let (norm, weights) = (self.layer_norm(cols), self.vector(cols, 1.0));
        let head =
            ScoreHead { mix: [0.1, 0.2, 0.3, 0.4], norm, weights, bias: -3.0, temperature: 0.7 };
        self.engine.score_tokens(layers.each_ref(), &head)
    }

    fn mean_pool(&mut self) -> E::Tensor {
        let ((rows, layout), cols, spread) =
            (self.sequences(), self.pick(&WIDTHS), self.pick(&SPREADS));
        self.engine.mean_pool(&self.tensor(rows, cols, 0.0, spread), &layout)
    }
}

fn run<'a, E: Inference>(
    engine: &'a E,
    seed: u64,
    kernel: impl Fn(&mut Case<'a, E>) -> E::Tensor,
) -> Vec<f32> {
    block_on(engine.read(kernel(&mut Case { engine, rng: Rng::with_seed(seed) }))).unwrap()
}

/// Bounds the worst element, as a share of the largest that is expected. NaN fails.
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, seed: u64) {
    assert_eq!(actual.len(), expected.len(), "seed {seed}");
    let bound = tolerance * expected.iter().fold(0.0f32, |largest, value| largest.max(value.abs()));
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= bound,
            "seed {seed}, element {at}: {actual}, not {expected} ± {bound}"
        );
    }
}

macro_rules! parity {
    ($($kernel:ident: $cpu:expr, $plain:expr, $full:expr;)*) => {$(
        mod $kernel {
            use super::*;
            parity!(@test $kernel, cpu, &Cpu, $cpu);
            parity!(@test $kernel, plain_gpu, &*PLAIN_GPU, $plain);
            parity!(@test $kernel, gpu_with_f16_and_subgroups, &FULL_GPU.without_cooperative_matrices(), $full);
            parity!(@test $kernel, gpu_with_all_that_it_offers, &*FULL_GPU, $full);
        }
    )*};
    (@test $kernel:ident, $name:ident, $engine:expr, $tolerance:expr) => {
        #[test]
        fn $name() {
            for seed in 0..SEEDS {
                assert_close(&run($engine, seed, Case::$kernel), &run(&Scalar, seed, Case::$kernel), $tolerance, seed);
            }
        }
    };
}

parity! {
    embed: 1e-6, 1e-6, 1e-6;
    linear: EXACT, EXACT, EXACT;
    linear_bf16: EXACT, EXACT, EXACT;
    // The CPU rounds activations to 8 bits, or to 7 without VNNI; a GPU with f16 rounds to that.
    linear_int8: 4e-2, EXACT, 3e-3;
    linear_grouped_int8: 3e-2, EXACT, 3e-3;
    linear_grouped_int4: 3e-2, EXACT, 3e-3;
    linear_in_shards: EXACT, EXACT, EXACT;
    select_rows: 0.0, 0.0, 0.0;
    norm_heads: EXACT, EXACT, EXACT;
    attention_cached: EXACT, EXACT, EXACT;
    attention_cached_compactly: 3e-3, EXACT, EXACT;
    cached: 0.0, 0.0, 0.0;
    sample: 1e-5, 1e-5, 1e-5;
    norm: EXACT, EXACT, EXACT;
    rotary: 1e-6, 1e-6, 1e-6;
    attention: EXACT, EXACT, EXACT;
    // A score in the thousands is itself exact only to about 1e-3.
    attention_extreme: 2e-3, 2e-3, 2e-3;
    score_tokens: EXACT, EXACT, EXACT;
    mean_pool: EXACT, EXACT, EXACT;
}

#[test]
fn a_gated_matrix_larger_than_a_binding_is_refused() {
    let error = PLAIN_GPU
        .matrix(&Weights::from_f32(1024, vec![0.0; 1 << 20]), Activation::GatedGelu)
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "a gated [1024, 1024] matrix is larger than a GPU binding of 2 MiB"
    );
}

#[test]
fn a_gpu_error_is_reported_instead_of_numbers() {
    let limits = wgpu::Limits { max_compute_workgroups_per_dimension: 8, ..Default::default() };
    let gpu = block_on(Gpu::open_with(&adapter(), wgpu::Features::empty(), limits)).unwrap();
    let too_many_rows = Case { engine: &gpu, rng: Rng::with_seed(0) }.tensor(9, 4, 0.0, 1.0);
    assert!(matches!(block_on(gpu.read(too_many_rows)), Err(h2s_core::Error::Device(_))));
}
