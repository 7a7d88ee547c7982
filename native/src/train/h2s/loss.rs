//! The two losses, as slopes of the log-probabilities of a batch's choices.

use super::Grpo;
use crate::train::advantages;
use crate::train::engine::{Group, Slope};

/// As in TRL: it keeps a group of nearly equal rewards from teaching noise.
const EPSILON: f64 = 1e-4;

/// The mean negative log-probability of every choice in `groups`.
pub fn imitation(groups: &[Group]) -> impl Fn(usize, usize, &[f32]) -> Slope + use<> {
    let weight = (groups.iter().flat_map(Group::choices).count() as f32).recip();
    move |_, _, likelihoods| Slope {
        loss: -weight * likelihoods.iter().sum::<f32>(),
        gradient: vec![-weight; likelihoods.len()],
    }
}

/// What one choice's loss depends on.
struct Term {
    weight: f32,
    advantage: f32,
    /// Its log-probabilities when it was drawn, and under the starting model.
    drawn: f32,
    start: f32,
}

/// GRPO's loss.
pub struct Improvement {
    terms: Vec<Vec<Term>>,
    clip: f32,
    kl: f32,
}

impl Improvement {
    /// The mean over a text's choices, then over its group, then over `questions`, of which `groups`
    /// may be only some. `start` has the starting model's outputs, and may be empty without `kl`.
    pub fn new(
        groups: &[Group],
        rewards: &[Vec<f64>],
        start: &[Vec<f32>],
        questions: usize,
        how: &Grpo,
    ) -> Self {
        let of_group = |(nth, group): (usize, &Group)| {
            let (mut start, mut terms) = (start.get(nth).into_iter().flatten(), Vec::new());
            for ((_, choices), advantage) in
                group.texts.iter().zip(advantages(&rewards[nth], EPSILON))
            {
                let weight = ((choices.len() * group.texts.len() * questions) as f32).recip();
                terms.extend(choices.iter().map(|choice| choice.log_probability).map(|drawn| {
                    Term { weight, advantage, drawn, start: *start.next().unwrap_or(&drawn) }
                }));
            }
            terms
        };
        Self {
            terms: groups.iter().enumerate().map(of_group).collect(),
            clip: how.ratio_clip as f32,
            kl: how.kl as f32,
        }
    }

    /// An [`Objective`](crate::train::engine::Objective).
    pub fn slope(&self, nth: usize, first: usize, likelihoods: &[f32]) -> Slope {
        let mut loss = 0.0;
        let of_choice = |(term, likelihood): (&Term, &f32)| {
            let (ratio, drift) = ((likelihood - term.drawn).exp(), term.start - likelihood);
            let [free, clipped] = [ratio, ratio.clamp(1.0 - self.clip, 1.0 + self.clip)]
                .map(|ratio| ratio * term.advantage);
            loss += term.weight * (self.kl * (drift.exp_m1() - drift) - free.min(clipped));
            -term.weight * (self.kl * drift.exp_m1() + if free <= clipped { free } else { 0.0 })
        };
        let gradient = self.terms[nth][first..].iter().zip(likelihoods).map(of_choice).collect();
        Slope { loss, gradient }
    }

    /// The largest difference between these log-probabilities and the sampler's.
    pub(super) fn gap(&self, nth: usize, first: usize, likelihoods: &[f32]) -> f32 {
        self.terms[nth][first..]
            .iter()
            .zip(likelihoods)
            .map(|(term, own)| (own - term.drawn).abs())
            .fold(0.0, f32::max)
    }
}
