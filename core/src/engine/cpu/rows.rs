//! Arithmetic within one row.

use rten_simd::{SimdOp, SimdUnaryOp};
use rten_vecmath::{
    Gelu, MaxNum, Normalize, NormalizeOptions, Silu, Sum, SumExpSub, SumSquare, SumSquareSub,
};

use super::Cpu;
use crate::engine::simd::vectorised;
use crate::engine::{Activation, Draw, Norm, ScoreHead};

pub(super) fn add_scaled(sum: &mut [f32], values: &[f32], scale: f32) {
    vectorised(
        #[inline(always)]
        || sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * scale),
    );
}

pub(super) fn multiply(product: &mut [f32], factors: &[f32]) {
    vectorised(
        #[inline(always)]
        || product.iter_mut().zip(factors).for_each(|(product, factor)| *product *= factor),
    );
}

/// Applies the activation's curve, without any gate.
pub(super) fn activate(values: &mut [f32], activation: Activation) {
    match activation {
        Activation::Identity => {}
        Activation::Gelu | Activation::GatedGelu => Gelu {}.map_mut(values),
        Activation::GatedSilu => Silu {}.map_mut(values),
    }
}

/// Writes the activation of a row of a map's outputs, with any gate.
pub(super) fn activate_into(out: &mut [f32], outputs: &[f32], activation: Activation) {
    let (values, gates) = outputs.split_at(out.len());
    out.copy_from_slice(values);
    activate(out, activation);
    multiply(out, gates);
}

/// What a norm takes off a row, and what it then multiplies it by.
pub(super) fn moments(row: &[f32], norm: &Norm<Cpu>) -> (f32, f32) {
    let mean = if norm.centres { Sum::new(row).dispatch() / row.len() as f32 } else { 0.0 };
    let variance = SumSquareSub::new(row, mean).dispatch() / row.len() as f32;
    (mean, (variance + norm.epsilon).sqrt().recip())
}

pub(super) fn normalise(row: &mut [f32], norm: &Norm<Cpu>) {
    let (mean, scale) = moments(row, norm);
    let options = NormalizeOptions {
        pre_scale_bias: mean,
        scale,
        element_scale: Some(&norm.gain),
        bias: 0.0,
        element_bias: Some(&norm.bias),
    };
    Normalize::new_mut(row, options).dispatch();
}

/// Turns each head's two halves about each other. `angles` is as long as a head.
pub(super) fn rotate(heads: &mut [f32], angles: &[f32]) {
    let (cosines, sines) = angles.split_at(angles.len() / 2);
    vectorised(
        #[inline(always)]
        || {
            for head in heads.chunks_exact_mut(angles.len()) {
                let (xs, ys) = head.split_at_mut(cosines.len());
                for ((x, y), (cos, sin)) in xs.iter_mut().zip(ys).zip(cosines.iter().zip(sines)) {
                    (*x, *y) = (*x * cos - *y * sin, *y * cos + *x * sin);
                }
            }
        },
    );
}

pub(super) fn mix(mixed: &mut [f32], layers: [&[f32]; 4], shares: [f32; 4]) {
    layers.into_iter().zip(shares).for_each(|(layer, share)| add_scaled(mixed, layer, share));
}

pub(super) fn score(layers: [&[f32]; 4], head: &ScoreHead<Cpu>) -> f32 {
    let mut mixed = vec![0.0; layers[0].len()];
    mix(&mut mixed, layers, head.mix);
    normalise(&mut mixed, &head.norm);
    multiply(&mut mixed, &head.weights);
    (Sum::new(&mixed).dispatch() + head.bias) / head.temperature
}

pub(super) fn norm_head(head: &mut [f32], gain: &[f32], epsilon: f32) {
    let scale = (SumSquare::new(head).dispatch() / head.len() as f32 + epsilon).sqrt().recip();
    Normalize::new_mut(
        head,
        NormalizeOptions { scale, element_scale: Some(gain), ..Default::default() },
    )
    .dispatch();
}

/// The token that `draw` picks, and its log-probability.
pub(super) fn sample(logits: &[f32], draw: &Draw) -> [f32; 2] {
    let inverse = if draw.temperature > 0.0 { draw.temperature.recip() } else { 1.0 };
    let mut scores = vec![0.0; logits.len()];
    vectorised(
        #[inline(always)]
        || {
            for (word, (scores, logits)) in scores.chunks_mut(32).zip(logits.chunks(32)).enumerate()
            {
                let allowed = draw.allowed.map_or(u32::MAX, |allowed| allowed[word]);
                for (bit, (score, logit)) in scores.iter_mut().zip(logits).enumerate() {
                    *score =
                        if allowed >> bit & 1 == 1 { logit * inverse } else { f32::NEG_INFINITY };
                }
            }
        },
    );
    let largest = MaxNum::new(&scores).dispatch();
    let total = SumExpSub::new(&scores, largest).dispatch();
    let mut remaining = draw.uniform * total;
    let drawn = |score: &f32| {
        remaining -= (score - largest).exp();
        remaining < 0.0
    };
    // Rounding can carry a draw just past the last token.
    let token = (draw.temperature > 0.0).then(|| scores.iter().position(drawn)).flatten();
    let token = token.or_else(|| scores.iter().position(|&score| score == largest)).unwrap_or(0);
    [token as f32, scores[token] - largest - total.ln()]
}
