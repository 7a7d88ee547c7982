//! Training. The [`engine`] gives the gradients of [`Parameters`], a [`run`] steps them and keeps
//! its folder, and a task such as [`actor`] says what is learned.

pub mod actor;
pub mod engine;
mod export;
pub mod h2s;
mod job;
mod optimiser;
mod parameters;
pub mod run;
mod settings;
mod split;
mod tensor_file;

pub use job::Job;
pub use parameters::{Gradients, Parameters};
pub use settings::{Arithmetic, Recompute, Schedule, Targets, Trained, Tuning, overlay};

/// The random numbers of one purpose, and of one step or epoch of it. They depend on nothing
/// else, so a resumed run draws what an unbroken one would.
fn rng_for(seed: u64, purpose: &str, nth: usize) -> fastrand::Rng {
    let hash = blake3::hash(format!("{seed} {purpose} {nth}").as_bytes());
    fastrand::Rng::with_seed(u64::from_le_bytes(hash.as_bytes().as_chunks().0[0]))
}

/// How far each reward lies above its group's mean, in deviations.
fn advantages(rewards: &[f64], epsilon: f64) -> Vec<f32> {
    let mean = rewards.iter().sum::<f64>() / rewards.len() as f64;
    let deviation = (rewards.iter().map(|reward| (reward - mean).powi(2)).sum::<f64>()
        / rewards.len() as f64)
        .sqrt();
    rewards.iter().map(|reward| ((reward - mean) / (deviation + epsilon)) as f32).collect()
}
