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
    /// mask gets any one unit, because a prompt without evidence is another kind of prompt. Were
    /// that the likeliest, the actor would learn to mark nothing.
    pub fn project(
        &self,
        mask: &[bool],
        costs: &[usize],
        budget: usize,
        sampler: Sampler,
        rng: &mut fastrand::Rng,
    ) -> Vec<usize> {
        let by_key = |mut keyed: Vec<(f32, usize)>| {
            keyed.sort_by(|a, b| b.0.total_cmp(&a.0));
            Vec::from_iter(keyed.into_iter().map(|(_, unit)| unit))
        };
        let drawn = Vec::from_iter(self.0.iter().copied().zip(0..).filter(|&(_, unit)| mask[unit]));
        let is_within = drawn.iter().map(|&(_, unit)| costs[unit]).sum::<usize>() <= budget;
        let order = match sampler {
            _ if drawn.is_empty() => rng.choice(0..mask.len()).into_iter().collect(),
            Sampler::Softmax if !is_within => {
                let shares = Vec::from_iter(
                    softmax(&Vec::from_iter(drawn.iter().map(|(logit, _)| *logit)))
                        .into_iter()
                        .map(f64::from),
                );
                (0..budget.max(1)).map(|_| drawn[pick(&shares, rng)].1).collect()
            }
            Sampler::Gumbel => by_key(
                drawn.iter().map(|&(logit, unit)| (logit - (-rng.f32().ln()).ln(), unit)).collect(),
            ),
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
        self.0.iter().map(|&logit| cross_entropy(logit, sigmoid(logit))).sum::<f32>()
            / self.0.len() as f32
    }

    /// Equation 8, and `anchor` times the divergence from `start`, if that is given.
    pub fn slope(&self, group: &Group, start: Option<&Self>, how: &Reinforcement) -> Slope {
        let [anchor, entropy, length, budget] =
            [how.anchor, how.entropy, how.length, how.budget].map(|value| value as f32);
        let (units, excess) = (self.0.len() as f32, self.mean_probability() - budget);
        let mut loss = length * excess * excess - entropy * self.entropy();
        let of_unit = |(unit, &logit): (usize, &f32)| {
            let chance = sigmoid(logit);
            let mut gradient =
                (2.0 * length * excess + entropy * logit) * chance * (1.0 - chance) / units;
            let masks = group
                .iter()
                .map(|(mask, advantage)| (f32::from(mask[unit]), advantage / group.len() as f32));
            // Each pulls the unit's chance towards a target.
            for (target, weight) in masks.chain(start.map(|start| (sigmoid(start.0[unit]), anchor)))
            {
                loss += weight * cross_entropy(logit, target);
                gradient += weight * (chance - target);
            }
            gradient
        };
        let gradient = self.0.iter().enumerate().map(of_unit).collect();
        Slope { loss, gradient }
    }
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

/// Asserts that `slope`'s gradient is the derivative of its loss.
#[cfg(test)]
pub(super) fn assert_derivative(logits: &[f32], slope: impl Fn(&[f32]) -> Slope) {
    const STEP: f32 = 1e-2;
    for (at, gradient) in slope(logits).gradient.into_iter().enumerate() {
        let [up, down] = [STEP, -STEP].map(|step| {
            let mut moved = logits.to_vec();
            moved[at] += step;
            slope(&moved).loss
        });
        assert!(((up - down) / (2.0 * STEP) - gradient).abs() < 1e-3, "{at}: {gradient}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_is_that_of_the_loss() {
        let how = Reinforcement { anchor: 0.3, length: 5.0, ..Reinforcement::PAPER };
        let group = vec![(vec![true, false, true], 1.0), (vec![false, false, true], -1.0)];
        let start = Policy(vec![0.0, 1.0, -1.0]);
        assert_derivative(&[-2.0, 0.5, 1.5], |logits| {
            Policy(logits.into()).slope(&group, Some(&start), &how)
        });
        assert_eq!(crate::train::advantages(&[1.0, 3.0], 0.0), [-1.0, 1.0]);
    }

    #[test]
    fn every_sampler_keeps_drawn_units_within_the_budget_and_favours_the_likely() {
        let mut rng = fastrand::Rng::with_seed(0);
        for sampler in [Sampler::Greedy, Sampler::Softmax, Sampler::Gumbel] {
            let (policy, mut counts) =
                (Policy(Vec::from_iter((0..12).map(|unit| unit as f32 / 4.0))), [0; 12]);
            for _ in 0..300 {
                let (mask, costs) = (policy.draw(&mut rng), [(); 12].map(|()| rng.usize(1..4)));
                let kept = policy.project(&mask, &costs, 6, sampler, &mut rng);
                assert!(kept.is_sorted_by(|a, b| a < b) && kept.iter().all(|&unit| mask[unit]));
                assert!((1..=6).contains(&kept.iter().map(|&unit| costs[unit]).sum::<usize>()));
                kept.into_iter().for_each(|unit| counts[unit] += 1);
            }
            assert!(counts[11] > 4 * counts[0], "{sampler:?}: {counts:?}");
            assert_eq!(counts[11] < 250, sampler != Sampler::Greedy, "{sampler:?}: {counts:?}");
        }
    }
}
