//! Each kernel's twin: the same operation in plain loops, summing in f64.

use h2s_core::Result;
use h2s_core::engine::{
    Activation, Draw, Engine, Heads, Inference, Linear, Norm, Reach, ScoreHead, Segment, Weights,
};

type Rows = Vec<Vec<f64>>;

/// The engine that the others are compared with.
pub struct Scalar;

impl Engine for Scalar {
    type Tensor = Rows;
    type Matrix = Rows;
    type Table = Rows;
    type Vector = Vec<f64>;
    /// Each row's segment and its place in it, and the slots that all share.
    type Layout = (Vec<(Segment, usize)>, usize);
    type Cache = Rows;

    fn matrix(&self, weights: &Weights, _: Activation) -> Result<Rows> {
        Ok(self.table(weights))
    }

    fn table(&self, weights: &Weights) -> Rows {
        weights.to_f32().chunks(weights.shape()[1]).map(|row| self.vector(row)).collect()
    }

    fn vector(&self, values: &[f32]) -> Vec<f64> {
        values.iter().map(|&value| value.into()).collect()
    }

    fn layout(&self, segments: &[Segment], shared: usize) -> Self::Layout {
        (
            segments
                .iter()
                .flat_map(|&segment| (0..segment.length).map(move |nth| (segment, nth)))
                .collect(),
            shared,
        )
    }

    fn select_rows(&self, x: &Rows, rows: &[u32]) -> Rows {
        rows.iter().map(|&row| x[row as usize].clone()).collect()
    }

    fn embed(&self, lookups: &[(&Rows, &[u32])]) -> Rows {
        grid(lookups[0].1.len(), lookups[0].0[0].len(), |row, col| {
            lookups.iter().map(|(table, ids)| table[ids[row] as usize][col]).sum()
        })
    }

    fn linear(&self, x: &Rows, linear: &Linear<Self>, residual: Option<&Rows>) -> Rows {
        let cols = linear.activation.columns(linear.weights.len());
        let output = |row: usize, col: usize| dot(&x[row], &linear.weights[col]) + linear.bias[col];
        let gelu = |value: f64| 0.5 * value * libm::erfc(-value / 2f64.sqrt());
        grid(x.len(), cols, |row, col| {
            let activated = match linear.activation {
                Activation::Identity => output(row, col),
                Activation::Gelu => gelu(output(row, col)),
                Activation::GatedSilu => {
                    output(row, col) / (1.0 + (-output(row, col)).exp()) * output(row, cols + col)
                }
                Activation::GatedGelu => gelu(output(row, col)) * output(row, cols + col),
            };
            activated + residual.map_or(0.0, |residual| residual[row][col])
        })
    }

    fn norm(&self, x: &Rows, norm: &Norm<Self>) -> Rows {
        let normalise = |row: &Vec<f64>| {
            let mean = if norm.centres { row.iter().sum::<f64>() / row.len() as f64 } else { 0.0 };
            let variance =
                row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / row.len() as f64;
            let deviation = (variance + f64::from(norm.epsilon)).sqrt();
            (0..row.len())
                .map(|col| (row[col] - mean) / deviation * norm.gain[col] + norm.bias[col])
                .collect()
        };
        x.iter().map(normalise).collect()
    }

    fn rotary(&self, qkv: Rows, layout: &Self::Layout, heads: Heads, angles: &Vec<f64>) -> Rows {
        let half = heads.size / 2;
        grid(qkv.len(), qkv[0].len(), |row, col| {
            let angle = (layout.0[row].0.position + layout.0[row].1) * heads.size + col % half;
            let (cos, sin) = (angles[angle], angles[angle + half]);
            if col >= (heads.queries + heads.keys) * heads.size {
                qkv[row][col]
            } else if col % heads.size < half {
                qkv[row][col] * cos - qkv[row][col + half] * sin
            } else {
                qkv[row][col] * cos + qkv[row][col - half] * sin
            }
        })
    }

    fn norm_heads(&self, qkv: Rows, heads: Heads, gains: &Vec<f64>, epsilon: f32) -> Rows {
        grid(qkv.len(), qkv[0].len(), |row, col| {
            let (index, value) = (col / heads.size, qkv[row][col]);
            let head = &qkv[row][index * heads.size..][..heads.size];
            let gain = gains[col % heads.size + if index < heads.queries { 0 } else { heads.size }];
            let root = (dot(head, head) / heads.size as f64 + f64::from(epsilon)).sqrt();
            if index < heads.queries + heads.keys { value / root * gain } else { value }
        })
    }

    fn attention(
        &self,
        qkv: &Rows,
        (places, shared): &Self::Layout,
        heads: Heads,
        reach: Reach,
        cache: Option<&mut Rows>,
    ) -> Rows {
        let mut own = vec![Vec::new(); qkv.len()];
        let slots = cache.unwrap_or(&mut own);
        for (row, (segment, nth)) in qkv.iter().zip(places) {
            slots[segment.slot + nth] = row[heads.queries * heads.size..].to_vec();
        }
        let attend = |row: usize, head: usize| {
            let (segment, slot) = (places[row].0, places[row].0.slot + places[row].1);
            let own = (segment.first_slot..segment.slot + segment.length)
                .filter(|&key| key + reach.before >= slot && key <= slot + reach.after);
            let seen: Vec<&[f64]> = (0..segment.shared_slots(*shared))
                .chain(own)
                .map(|key| &slots[key][head * heads.keys / heads.queries * heads.size..])
                .collect();
            let query = &qkv[row][head * heads.size..][..heads.size];
            let score = |key: &&[f64]| dot(query, key) / (heads.size as f64).sqrt();
            let largest = seen.iter().map(score).fold(f64::MIN, f64::max);
            let weights: Vec<f64> = seen.iter().map(|key| (score(key) - largest).exp()).collect();
            let column = |col: usize| {
                Vec::from_iter(seen.iter().map(|slot| slot[heads.keys * heads.size + col]))
            };
            Vec::from_iter(
                (0..heads.size)
                    .map(|col| dot(&weights, &column(col)) / weights.iter().sum::<f64>()),
            )
        };
        (0..qkv.len())
            .map(|row| (0..heads.queries).flat_map(|head| attend(row, head)).collect())
            .collect()
    }

    fn score_tokens(&self, layers: [&Rows; 4], head: &ScoreHead<Self>) -> Rows {
        let mixed = grid(layers[0].len(), layers[0][0].len(), |row, col| {
            dot(&layers.map(|layer| layer[row][col]), &self.vector(&head.mix))
        });
        let normed = self.norm(&mixed, &head.norm);
        grid(normed.len(), 1, |row, _| {
            (dot(&normed[row], &head.weights) + f64::from(head.bias)) / f64::from(head.temperature)
        })
    }

    async fn read(&self, x: Rows) -> Result<Vec<f32>> {
        Ok(x.into_iter().flatten().map(|value| value as f32).collect())
    }
}

impl Inference for Scalar {
    fn cache(&self, _: Heads, _: bool) -> Rows {
        Vec::new()
    }

    fn reserve(&self, cache: &mut Rows, slots: usize) -> Result<()> {
        cache.resize(slots.max(cache.len()), Vec::new());
        Ok(())
    }

    fn cached(&self, cache: &Rows, slots: usize) -> Rows {
        cache[..slots].to_vec()
    }

    fn mean_pool(&self, x: &Rows, (places, _): &Self::Layout) -> Rows {
        let firsts: Vec<usize> = (0..x.len()).filter(|&row| places[row].1 == 0).collect();
        grid(firsts.len(), x[0].len(), |index, col| {
            let rows = &x[firsts[index]..][..places[firsts[index]].0.length];
            rows.iter().map(|row| row[col]).sum::<f64>() / rows.len() as f64
        })
    }

    fn sample(&self, logits: &Rows, draws: &[Draw]) -> Rows {
        let sample = |(logits, draw): (&Vec<f64>, &Draw)| {
            let tokens = (0..logits.len()).filter(|token| {
                draw.allowed.is_none_or(|bits| bits[token / 32] >> (token % 32) & 1 == 1)
            });
            let likeliest = tokens
                .clone()
                .reduce(|best, token| if logits[token] > logits[best] { token } else { best })
                .unwrap();
            let temperature = if draw.temperature > 0.0 { draw.temperature.into() } else { 1.0 };
            let weight = |token: usize| ((logits[token] - logits[likeliest]) / temperature).exp();
            let (total, mut sum) = (tokens.clone().map(weight).sum::<f64>(), 0.0);
            let passes = |&token: &usize| {
                sum += weight(token);
                draw.temperature > 0.0 && sum > f64::from(draw.uniform) * total
            };
            let token = tokens.clone().find(passes).unwrap_or(likeliest);
            vec![token as f64, (weight(token) / total).ln()]
        };
        logits.iter().zip(draws).map(sample).collect()
    }
}

fn grid(rows: usize, cols: usize, value: impl Fn(usize, usize) -> f64) -> Rows {
    (0..rows).map(|row| (0..cols).map(|col| value(row, col)).collect()).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
