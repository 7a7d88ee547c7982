//! A quick check that a GPU computes what the CPU does. Some drivers corrupt results silently.

use super::cpu::Cpu;
use super::{
    Activation, Heads, Inference, Linear, Norm, Reach, Rotation, ScoreHead, Segment, Weights,
};
use crate::{Error, Result};

const HEADS: Heads = Heads { queries: 2, keys: 2, size: 32 };
const WIDTH: usize = HEADS.queries * HEADS.size;
/// The first batch crosses the edge of every tile; the second takes the kernels for few rows.
const BATCHES: [[usize; 2]; 2] = [[21, 49], [1, 5]];
/// Well above the noise of int8 activations, and far below a wrong answer.
const TOLERANCE: f32 = 0.1;

pub(super) async fn check(engine: &impl Inference) -> Result<()> {
    for lengths in BATCHES {
        let (expected, actual) = (probe(&Cpu, lengths).await?, probe(engine, lengths).await?);
        let agrees = |(expected, actual): &(&f32, &f32)| (*expected - *actual).abs() <= TOLERANCE;
        if let Some((expected, actual)) = expected.iter().zip(&actual).find(|pair| !agrees(pair)) {
            return Err(Error::device(format!(
                "the known-answer check gave {actual} for {expected}"
            )));
        }
    }
    Ok(())
}

/// Runs a small encoder layer and both heads on seeded values.
async fn probe<E: Inference>(engine: &E, lengths: [usize; 2]) -> Result<Vec<f32>> {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut random = |rows: usize, spread: f32| {
        let values = (0..rows * WIDTH).map(|_| (rng.f32() * 2.0 - 1.0) * spread);
        Weights::from_f32(WIDTH, values.collect())
    };
    let mut linear = |outputs: usize, activation| -> Result<Linear<E>> {
        let weights = engine.matrix(&random(outputs, 0.2).quantised(), activation)?;
        Ok(Linear {
            weights,
            bias: engine.vector(&random(outputs / WIDTH, 0.5).to_f32()),
            activation,
        })
    };
    let (to_qkv, gated) =
        (linear(3 * WIDTH, Activation::Identity)?, linear(2 * WIDTH, Activation::GatedGelu)?);
    let ids: Vec<u32> = (0..lengths.iter().sum::<usize>() as u32).collect();
    let table = engine.table(&random(ids.len(), 2.0).quantised());
    let mut vector = |spread| engine.vector(&random(1, spread).to_f32());
    let norm = Norm { centres: true, gain: vector(1.5), bias: vector(0.5), epsilon: 1e-5 };
    let head =
        ScoreHead { mix: [0.25; 4], norm, weights: vector(0.3), bias: 0.0, temperature: 1.0 };
    let angles = engine.vector(&Rotation::new(1e4, HEADS.size).angles(ids.len()));

    let layout = engine.layout(&Segment::packed(lengths), 0);
    let embedded = engine.embed(&[(&table, &ids)]);
    let qkv = engine.rotary(engine.linear(&embedded, &to_qkv, None), &layout, HEADS, &angles);
    let attended = engine.attention(&qkv, &layout, HEADS, Reach::around(8), None);
    let normed = engine.norm(&attended, &head.norm);
    let fed = engine.linear(&normed, &gated, Some(&embedded));
    let logits = engine.score_tokens([&embedded, &attended, &normed, &fed], &head);
    let pooled = engine.mean_pool(&fed, &layout);
    Ok([engine.read(logits).await?, engine.read(pooled).await?].concat())
}
