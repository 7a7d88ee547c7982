//! Attention's gradient. The weights are worked out again for a band of queries at a time, so
//! memory is linear in the length.

use std::ops::Range;

use rayon::prelude::*;
use rten_simd::SimdOp;
use rten_vecmath::{Softmax, Sum};

use super::{Strided, combine, multiply};
use crate::engine::cpu::{Layout, Tensor, rows};
use crate::engine::{Heads, Reach};

const BAND_ROWS: usize = 128;
/// A narrower band wastes less on the keys that sliding attention hides.
const SLIDING_BAND_ROWS: usize = 64;
/// Smaller weights would only make slow subnormal products.
const NEGLIGIBLE: f32 = 1e-15;

/// Queries that are worked on together, and the slots that any of them sees.
struct Band {
    rows: Range<usize>,
    shared: usize,
    own: Range<usize>,
}

/// The gradient of `qkv`, for attention without a cache.
pub fn attention_backward(
    qkv: &Tensor,
    upstream: &Tensor,
    layout: &Layout,
    heads: Heads,
    reach: Reach,
) -> Tensor {
    let band_rows = if reach.before <= BAND_ROWS { SLIDING_BAND_ROWS } else { BAND_ROWS };
    let mut bands = Vec::new();
    for (first, segment) in &layout.segments {
        let end = first + segment.length;
        for start in (*first..end).step_by(band_rows) {
            let rows = start..end.min(start + band_rows);
            let own =
                start.saturating_sub(reach.before).max(*first)..end.min(rows.end + reach.after);
            bands.push(Band { rows, shared: segment.shared_slots(layout.shared), own });
        }
    }
    let of_head = |head| key_head_backward(qkv, upstream, &bands, heads, reach, head);
    let by_key_head: Vec<_> = (0..heads.keys).into_par_iter().map(of_head).collect();
    let (group, size) = (heads.queries / heads.keys, heads.size);
    Tensor::from_rows(qkv.rows(), qkv.cols, |row, out| {
        for (head, parts) in by_key_head.iter().enumerate() {
            let queries = head * group..(head + 1) * group;
            let places = queries.chain([heads.queries + head, heads.queries + heads.keys + head]);
            for (place, part) in places.zip(parts) {
                out[place * size..][..size].copy_from_slice(&part[row * size..][..size]);
            }
        }
    })
}

/// The gradients of the query heads that share a key head, then those of its keys and its values.
fn key_head_backward(
    qkv: &Tensor,
    upstream: &Tensor,
    bands: &[Band],
    heads: Heads,
    reach: Reach,
    head: usize,
) -> Vec<Vec<f32>> {
    let (group, size) = (heads.queries / heads.keys, heads.size);
    let scale = (size as f32).sqrt().recip();
    let mut parts = vec![vec![0.0; qkv.rows() * size]; group + 2];
    let (of_queries, of_slots) = parts.split_at_mut(group);
    let [mut weights, mut of_scores, mut products] = [const { Vec::new() }; 3];
    for Band { rows, shared, own } in bands {
        let slots = || (0..*shared).chain(own.clone());
        let count = shared + own.len();
        let keys = gather(qkv, slots(), heads.queries + head, size);
        let values = gather(qkv, slots(), heads.queries + heads.keys + head, size);
        let (keys, values) = (Strided::dense(&keys, size), Strided::dense(&values, size));
        let [mut of_keys, mut of_values] = [(); 2].map(|()| vec![0.0; count * size]);
        weights.resize(rows.len() * count, 0.0);
        of_scores.resize(rows.len() * count, 0.0);
        products.resize(count, 0.0);
        for (query_head, of_queries) in (head * group..).zip(&mut *of_queries) {
            let mut queries = gather(qkv, rows.clone(), query_head, size);
            queries.iter_mut().for_each(|value| *value *= scale);
            let upstream = gather(upstream, rows.clone(), query_head, size);
            let [queries, upstream] = [&queries, &upstream].map(|rows| Strided::dense(rows, size));
            multiply(&mut weights, queries, keys.transposed(), false);
            multiply(&mut of_scores, upstream, values.transposed(), false);
            let each = weights.chunks_mut(count).zip(of_scores.chunks_mut(count));
            for (row, (weights, of_scores)) in rows.clone().zip(each) {
                let own_weights = &mut weights[*shared..];
                own_weights[..row.saturating_sub(own.start + reach.before)].fill(f32::NEG_INFINITY);
                own_weights[own.len().min(row + reach.after + 1 - own.start)..]
                    .fill(f32::NEG_INFINITY);
                Softmax::new_mut(weights).dispatch();
                let kept = |weight, _, _| if weight < NEGLIGIBLE { 0.0 } else { weight };
                combine(weights, of_scores, of_scores, kept);
                combine(&mut products, weights, of_scores, |_, weight, of_weight| {
                    weight * of_weight
                });
                let mean = Sum::new(&products).dispatch();
                combine(of_scores, weights, weights, |of_weight, weight, _| {
                    weight * (of_weight - mean)
                });
            }
            let [weights, of_scores] =
                [&weights, &of_scores].map(|rows| Strided::dense(rows, count));
            let of_queries = &mut of_queries[rows.start * size..rows.end * size];
            multiply(of_queries, of_scores, keys, false);
            of_queries.iter_mut().for_each(|value| *value *= scale);
            multiply(&mut of_keys, of_scores.transposed(), queries, true);
            multiply(&mut of_values, weights.transposed(), upstream, true);
        }
        for (sums, of_band) in of_slots.iter_mut().zip([of_keys, of_values]) {
            let (of_shared, of_own) = of_band.split_at(shared * size);
            rows::add_scaled(sums, of_shared, 1.0);
            rows::add_scaled(&mut sums[own.start * size..], of_own, 1.0);
        }
    }
    parts
}

/// One head of these rows, end to end.
fn gather(x: &Tensor, rows: impl Iterator<Item = usize>, head: usize, size: usize) -> Vec<f32> {
    let mut gathered = Vec::with_capacity(rows.size_hint().0 * size);
    rows.for_each(|row| gathered.extend_from_slice(&x.row(row)[head * size..][..size]));
    gathered
}
