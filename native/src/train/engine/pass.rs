//! One pass through a model: an [`Engine`] that reads its parameters by name, and tapes their use.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::backend::{AutodiffBackend, Slice, TensorData};
use h2s_core::engine::{
    Activation, Engine, Heads, Linear, Map, Norm, Reach, ScoreHead, Segment, Weights,
};
use h2s_core::model::HEAD;
use h2s_core::{Error, Result};

use super::ops::Taping;
use super::recompute::Layers;
use super::{Attending, Kernels, Raw, Tape, Taped, shape_of};
use crate::train::parameters::{Slot, factor_names};
use crate::train::rng_for;

/// What the passes of a step share.
#[derive(Clone)]
pub(super) struct Setting<K: Kernels> {
    pub kernels: K,
    pub slots: Arc<BTreeMap<String, Slot>>,
    /// The parameters on the device.
    pub values: Arc<[Raw<K>]>,
    /// Multiplies the product of two low-rank factors.
    pub scale: f32,
    /// The share of a low-rank factor's inputs that is dropped, and the seed that picks them.
    pub dropout: (f32, u64),
}

pub(super) struct Pass<K: Kernels> {
    setting: Setting<K>,
    pub ops: Taping<K>,
    state: Mutex<State<K>>,
}

pub(super) struct State<K: Kernels> {
    pub is_taping: bool,
    /// The parameters that are on the tape, by index.
    pub leaves: BTreeMap<usize, Taped<K>>,
    pub layers: Layers<K>,
}

/// Maps of one input, side by side.
pub(super) struct Matrix<K: Kernels> {
    /// With the maps' biases. `None` if their own weights are trained.
    frozen: Option<Arc<K::Frozen>>,
    /// Each one's name and outputs.
    maps: Vec<(String, usize)>,
}

pub(super) enum Table {
    /// Looked up in main memory, since few of its rows are ever needed.
    Frozen(Weights),
    Trained(String),
}

pub(super) enum Vector<K: Kernels> {
    Frozen(Raw<K>),
    Trained(Vec<String>),
}

pub(super) struct Layout<K: Kernels> {
    inner: Arc<K::Layout>,
    positions: usize,
}

fn columns<K: Kernels>(x: &Taped<K>, range: std::ops::Range<usize>) -> Taped<K> {
    Tape::<K>::float_slice(x.clone(), &[Slice::full(), range.into()])
}

fn joined<K: Kernels>(mut parts: Vec<Taped<K>>, axis: usize) -> Taped<K> {
    if parts.len() == 1 { parts.remove(0) } else { Tape::<K>::float_cat(parts, axis) }
}

impl<K: Kernels> Pass<K> {
    pub fn new(setting: Setting<K>, is_taping: bool, layers: Layers<K>) -> Self {
        let state = Mutex::new(State { is_taping, leaves: BTreeMap::new(), layers });
        Self { ops: Taping(setting.kernels.clone()), setting, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State<K>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn constant(&self, cols: usize, values: Vec<f32>) -> Taped<K> {
        Tape::<K>::from_inner(self.setting.kernels.upload(cols, values))
    }

    fn has(&self, name: &str) -> bool {
        self.setting.slots.contains_key(name)
    }

    fn parameter(&self, name: &str) -> Taped<K> {
        let (Slot { index, is_trained, .. }, mut state) = (self.setting.slots[name], self.state());
        let value = Tape::<K>::from_inner(self.setting.values[index].clone());
        if !(is_trained && state.is_taping) {
            return value;
        }
        state.leaves.entry(index).or_insert_with(|| value.require_grad()).clone()
    }

    fn values(&self, vector: &Vector<K>) -> Taped<K> {
        match vector {
            Vector::Frozen(values) => Tape::<K>::from_inner(values.clone()),
            Vector::Trained(names) => {
                joined::<K>(names.iter().map(|name| self.parameter(name)).collect(), 1)
            }
        }
    }

    /// Adds the change that the maps' low-rank factors make to `outputs`. Stacked `A`s and a
    /// block-diagonal `B` make that two products, however many maps there are.
    fn adapt(&self, x: &Taped<K>, maps: &[(String, usize)], outputs: Taped<K>) -> Taped<K> {
        let (mut blocks, mut all_a, mut first) = (Vec::new(), Vec::new(), 0);
        for (name, count) in maps {
            let [b, a] = factor_names(name);
            if self.has(&a) {
                blocks.push((first..first + count, self.parameter(&b)));
                all_a.push(self.parameter(&a));
            }
            first += count;
        }
        let Some(rank) = all_a.first().map(|a| shape_of(a)[0]) else { return outputs };
        let b = if maps.len() == 1 {
            blocks.remove(0).1
        } else {
            let zeros = self.constant(rank * blocks.len(), vec![0.0; first * rank * blocks.len()]);
            blocks.into_iter().enumerate().fold(zeros, |b, (nth, (rows, block))| {
                Tape::<K>::float_slice_assign(
                    b,
                    &[rows.into(), (nth * rank..(nth + 1) * rank).into()],
                    block,
                )
            })
        };
        let narrow = self.ops.product(self.drop_out(x, &maps[0].0), joined::<K>(all_a, 0), None);
        self.ops.product(
            Tape::<K>::float_mul_scalar(narrow, self.setting.scale.into()),
            b,
            Some(outputs),
        )
    }

    /// The same inputs of a map are dropped when its layer is recomputed.
    fn drop_out(&self, x: &Taped<K>, map: &str) -> Taped<K> {
        let ((share, seed), [rows, cols]) = (self.setting.dropout, shape_of(x));
        if share == 0.0 {
            return x.clone();
        }
        let mut rng = rng_for(seed, map, 0);
        let mask = (0..rows * cols).map(|_| f32::from(rng.f32() >= share) / (1.0 - share));
        Tape::<K>::float_mul(x.clone(), self.constant(cols, mask.collect()))
    }
}

impl<K: Kernels> Engine for Pass<K> {
    type Tensor = Taped<K>;
    type Matrix = Matrix<K>;
    type Table = Table;
    type Vector = Vector<K>;
    type Layout = Layout<K>;
    type Cache = Infallible;

    fn matrix(&self, weights: &Weights, _: Activation) -> Result<Matrix<K>> {
        let frozen = self.setting.kernels.freeze(weights, vec![0.0; weights.shape()[0]])?;
        Ok(Matrix { frozen: Some(frozen.into()), maps: Vec::new() })
    }

    fn table(&self, weights: &Weights) -> Table {
        Table::Frozen(weights.clone())
    }

    fn vector(&self, values: &[f32]) -> Vector<K> {
        Vector::Frozen(self.setting.kernels.upload(values.len(), values.into()))
    }

    fn load_linear(&self, maps: &[Map], activation: Activation) -> Result<Linear<Self>> {
        let (weights, bias) = Map::stacked(maps);
        let biases = Vec::from_iter(maps.iter().map(|map| format!("{}.bias", map.name)));
        let vector = self.load_vector(&biases, &bias);
        let is_frozen = !self.has(&format!("{}.weight", maps[0].name));
        let frozen = is_frozen
            .then(|| self.setting.kernels.freeze(&weights, bias))
            .transpose()?
            .map(Arc::new);
        let maps = maps.iter().map(|map| (map.name.clone(), map.bias.len())).collect();
        Ok(Linear { weights: Matrix { frozen, maps }, bias: vector, activation })
    }

    fn load_table(&self, name: &str, weights: &Weights) -> Table {
        if self.has(name) { Table::Trained(name.into()) } else { self.table(weights) }
    }

    fn load_vector(&self, names: &[String], values: &[f32]) -> Vector<K> {
        if self.has(&names[0]) { Vector::Trained(names.into()) } else { self.vector(values) }
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Layout<K> {
        let positions =
            segments.iter().map(|segment| segment.position + segment.length).max().unwrap_or(0);
        Layout { inner: self.setting.kernels.layout(segments, shared).into(), positions }
    }

    fn layer(
        &self,
        index: usize,
        x: &Taped<K>,
        apply: impl FnOnce(&Taped<K>) -> Taped<K>,
    ) -> Taped<K> {
        self.run_layer(index, x, apply)
    }

    fn embed(&self, lookups: &[(&Table, &[u32])]) -> Taped<K> {
        let look_up = |&(table, ids): &(&Table, &[u32])| match table {
            Table::Trained(name) => self.select_rows(&self.parameter(name), ids),
            Table::Frozen(weights) => {
                let cols = weights.shape()[1];
                let mut rows = vec![0.0; ids.len() * cols];
                rows.chunks_mut(cols)
                    .zip(ids)
                    .for_each(|(row, &id)| weights.add_row(id as usize, row));
                self.constant(cols, rows)
            }
        };
        lookups.iter().map(look_up).reduce(Tape::<K>::float_add).expect("a model has a table")
    }

    fn select_rows(&self, x: &Taped<K>, rows: &[u32]) -> Taped<K> {
        let indices = TensorData::new(rows.iter().map(|&row| row as i32).collect(), [rows.len()]);
        Tape::<K>::float_select(
            x.clone(),
            0,
            Tape::<K>::int_from_data(indices, self.setting.kernels.device()),
        )
    }

    fn linear(&self, x: &Taped<K>, linear: &Linear<Self>, residual: Option<&Taped<K>>) -> Taped<K> {
        let Linear { weights: Matrix { frozen, maps }, bias, activation } = linear;
        let is_plain = *activation == Activation::Identity;
        let early = residual.filter(|_| is_plain);
        let mut outputs = match frozen {
            Some(frozen) => self.ops.linear(x, frozen, early),
            None => {
                let weights =
                    maps.iter().map(|(name, _)| self.parameter(&format!("{name}.weight")));
                self.ops.product(x.clone(), joined::<K>(weights.collect(), 0), early.cloned())
            }
        };
        if maps.is_empty() || matches!(bias, Vector::Trained(_)) {
            outputs = Tape::<K>::float_add(outputs, self.values(bias));
        }
        let outputs = self.adapt(x, maps, outputs);
        if is_plain {
            return outputs;
        }
        residual
            .into_iter()
            .cloned()
            .fold(self.ops.activate(outputs, *activation), Tape::<K>::float_add)
    }

    fn norm(&self, x: &Taped<K>, norm: &Norm<Self>) -> Taped<K> {
        self.ops.norm(
            [x.clone(), self.values(&norm.gain), self.values(&norm.bias)],
            norm.centres,
            norm.epsilon,
        )
    }

    fn norm_heads(&self, qkv: Taped<K>, heads: Heads, gains: &Vector<K>, epsilon: f32) -> Taped<K> {
        let (Heads { queries, keys, size }, [rows, cols], gains) =
            (heads, shape_of(&qkv), self.values(gains));
        let normalise = |first: usize, count: usize, gain: usize| {
            let x = columns::<K>(&qkv, first * size..(first + count) * size);
            let x = Tape::<K>::float_reshape(x, [rows * count, size].into());
            let squares = Tape::<K>::float_mean_dim(Tape::<K>::float_mul(x.clone(), x.clone()), 1);
            let deviation =
                Tape::<K>::float_sqrt(Tape::<K>::float_add_scalar(squares, epsilon.into()));
            let x = Tape::<K>::float_mul(
                Tape::<K>::float_div(x, deviation),
                columns::<K>(&gains, gain..gain + size),
            );
            Tape::<K>::float_reshape(x, [rows, count * size].into())
        };
        let values = columns::<K>(&qkv, (queries + keys) * size..cols);
        joined::<K>(vec![normalise(0, queries, 0), normalise(queries, keys, size), values], 1)
    }

    fn rotary(
        &self,
        qkv: Taped<K>,
        layout: &Layout<K>,
        heads: Heads,
        angles: &Vector<K>,
    ) -> Taped<K> {
        let angles =
            columns::<K>(&self.values(angles), 0..layout.positions * heads.size).into_primitive();
        let angles = K::Backend::float_reshape(angles, [layout.positions, heads.size].into());
        self.ops.rotary(qkv, &layout.inner, heads, angles)
    }

    fn attention(
        &self,
        qkv: &Taped<K>,
        layout: &Layout<K>,
        heads: Heads,
        reach: Reach,
        _: Option<&mut Infallible>,
    ) -> Taped<K> {
        self.ops.attention(qkv.clone(), Attending { layout: layout.inner.clone(), heads, reach })
    }

    /// The head's mix and bias are plain numbers to inference, so they are read here by name.
    fn score_tokens(&self, layers: [&Taped<K>; 4], head: &ScoreHead<Self>) -> Taped<K> {
        let mix = Tape::<K>::float_exp(self.parameter(&format!("{HEAD}mix")));
        let shares = Tape::<K>::float_div(mix.clone(), Tape::<K>::float_sum_dim(mix, 1));
        // A device that fails here says so when the logits are read.
        let read = self.setting.kernels.download(shares.primitive().clone()).ok();
        let mix = read.and_then(|values| values.try_into().ok()).unwrap_or([f32::NAN; 4]);
        // weights · (gain ⊙ x + bias) is (weights ⊙ gain) · x and a constant.
        let weighted =
            |vector| Tape::<K>::float_mul(self.values(vector), self.values(&head.weights));
        let constant = Tape::<K>::float_sum_dim(weighted(&head.norm.bias), 1);
        let constant = Tape::<K>::float_add(constant, self.parameter(&format!("{HEAD}head.bias")));
        let [a, b, c, d] = layers.map(Clone::clone);
        let sums = self.ops.score(
            [a, b, c, d, shares, weighted(&head.norm.gain)],
            mix,
            head.norm.centres,
            head.norm.epsilon,
        );
        Tape::<K>::float_div_scalar(Tape::<K>::float_add(sums, constant), head.temperature.into())
    }

    async fn read(&self, x: Taped<K>) -> Result<Vec<f32>> {
        self.setting
            .kernels
            .download(x.into_primitive())
            .map_err(|error| Error::Device(error.to_string()))
    }
}
