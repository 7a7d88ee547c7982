//! HiLight's policy (section 4.4): its masks, their projection to a budget, and its loss.

use h2s_core::highlight::sigmoid;
use serde::{Deserialize, Serialize};

use super::Reinforcement;
use crate::train::engine::Slope;
use crate::train::split::pick;

/// Which of a mask's units stay, when they are more than the budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sampler {
    /// The likeliest.
    Greedy,
    /// Draws from a softmax of the logits, with replacement.
    Softmax,
    /// The highest logits after Gumbel noise, which draws without replacement.
    Gumbel,
}

/// Each unit's logit, after the temperature.
pub(super) struct Policy(pub Vec<f32>);

/// A group's masks before projection, each with its advantage.
pub(super) type Group = Vec<(Vec<bool>, f32)>;

impl Policy {
    pub fn draw(&self, rng: &mut fastrand::Rng) -> Vec<bool> {
        self.0.iter().map(|&logit| rng.f32() < sigmoid(logit)).collect()
    }

    /// The ascending units of `mask` that stay. As in `highlight`, the first always fits. An empty
    /// mask gets the likeliest unit, because a prompt without evidence is another kind of prompt.
    pub fn project(&self, mask: &[bool], costs: &[usize], budget: usize, sampler: Sampler, rng: &mut fastrand::Rng) -> Vec<usize> {
        let by_key = |mut keyed: Vec<(f32, usize)>| {
            keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
            Vec::from_iter(keyed.into_iter().map(|(_, unit)| unit))
        };
        let all = || self.0.iter().copied().zip(0..);
        let drawn = Vec::from_iter(all().filter(|&(_, unit)| mask[unit]));
        let is_within = drawn.iter().map(|&(_, unit)| costs[unit]).sum::<usize>() <= budget;
        let order = match sampler {
            _ if drawn.is_empty() => by_key(all().collect()).into_iter().take(1).collect(),
            Sampler::Softmax if !is_within => {
                let shares = Vec::from_iter(softmax(&Vec::from_iter(drawn.iter().map(|(logit, _)| *logit))).into_iter().map(f64::from));
                (0..budget.max(1)).map(|_| drawn[pick(&shares, rng)].1).collect()
            }
            Sampler::Gumbel => by_key(drawn.iter().map(|&(logit, unit)| (logit - (-rng.f32().ln()).ln(), unit)).collect()),
            _ => by_key(drawn),
        };
        let (mut kept, mut spent) = (Vec::new(), 0);
        for unit in order {
            if kept.is_empty() || spent + costs[unit] <= budget {
                kept.push(unit);
                spent += costs[unit];
            }
        }
        kept.sort_unstable();
        kept.dedup();
        kept
    }

    pub fn mean_probability(&self) -> f32 {
        self.0.iter().map(|&logit| sigmoid(logit)).sum::<f32>() / self.0.len() as f32
    }

    pub fn entropy(&self) -> f32 {
        self.0.iter().map(|&logit| cross_entropy(logit, sigmoid(logit))).sum::<f32>() / self.0.len() as f32
    }

    /// Equation 8, and `anchor` times the divergence from `start`, if that is given.
    pub fn slope(&self, group: &Group, start: Option<&Self>, how: &Reinforcement) -> Slope {
        let [anchor, entropy, length, budget] = [how.anchor, how.entropy, how.length, how.budget].map(|value| value as f32);
        let (units, excess) = (self.0.len() as f32, self.mean_probability() - budget);
        let mut loss = length * excess * excess - entropy * self.entropy();
        let of_unit = |(unit, &logit): (usize, &f32)| {
            let chance = sigmoid(logit);
            let mut gradient = (2.0 * length * excess + entropy * logit) * chance * (1.0 - chance) / units;
            let masks = group.iter().map(|(mask, advantage)| (f32::from(mask[unit]), advantage / group.len() as f32));
            // Each pulls the unit's chance towards a target.
            for (target, weight) in masks.chain(start.map(|start| (sigmoid(start.0[unit]), anchor))) {
                loss += weight * cross_entropy(logit, target);
                gradient += weight * (chance - target);
            }
            gradient
        };
        let gradient = self.0.iter().enumerate().map(of_unit).collect();
        Slope { loss, gradient }
    }
}

/// Equation 4.
pub(super) fn advantages(rewards: &[f64], epsilon: f64) -> Vec<f32> {
    let mean = rewards.iter().sum::<f64>() / rewards.len() as f64;
    let deviation = (rewards.iter().map(|reward| (reward - mean).powi(2)).sum::<f64>() / rewards.len() as f64).sqrt();
    rewards.iter().map(|reward| ((reward - mean) / (deviation + epsilon)) as f32).collect()
}

/// Of a logit's probability, against a `target` probability.
pub(super) fn cross_entropy(logit: f32, target: f32) -> f32 {
    logit.max(0.0) - logit * target + (-logit.abs()).exp().ln_1p()
}

pub(super) fn softmax(logits: &[f32]) -> Vec<f32> {
    let top = logits.iter().copied().fold(f32::MIN, f32::max);
    let sum: f32 = logits.iter().map(|logit| (logit - top).exp()).sum();
    logits.iter().map(|logit| (logit - top).exp() / sum).collect()
}
