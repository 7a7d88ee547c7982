//! Supervised training: each token learns its sentence's target, and the sentences their order.

use anyhow::{Result, ensure};
use h2s_core::highlight::sigmoid;
use h2s_core::model::Sequence;

use super::Supervision;
use super::policy::{cross_entropy, softmax};
use super::windows::{Example, Windows};
use crate::data::Record;
use crate::train::engine::{Inputs, Learner, LossScale, Slope};
use crate::train::run::{Measures, SCORE, Task, means};
use crate::train::{Gradients, Parameters, rng_for};

pub(super) struct Labels<'a> {
    learner: Learner,
    windows: Windows<'a>,
    ranking: f32,
    seed: u64,
    /// Made once.
    held_out: Vec<Example>,
}

impl Example {
    fn sentence_logits(&self, logits: &[f32]) -> Vec<f32> {
        self.sentences
            .iter()
            .map(|(rows, _)| rows.iter().map(|&row| logits[row]).sum::<f32>() / rows.len() as f32)
            .collect()
    }

    /// `weight` times the tokens' mean cross-entropy, and `ranking` times that of a softmax over
    /// the sentences. The second counts as far as the window has any evidence.
    fn slope(&self, logits: &[f32], weight: f32, ranking: f32) -> Slope {
        let per_token =
            weight / self.sentences.iter().map(|(rows, _)| rows.len()).sum::<usize>() as f32;
        let total: f32 = self.sentences.iter().map(|(_, target)| target).sum();
        let ranking = weight * ranking / total.max(1.0);
        let mut slope = Slope { loss: 0.0, gradient: vec![0.0; logits.len()] };
        for ((rows, target), share) in
            self.sentences.iter().zip(softmax(&self.sentence_logits(logits)))
        {
            slope.loss -= ranking * target * share.max(f32::MIN_POSITIVE).ln();
            let of_order = ranking * (total * share - target) / rows.len() as f32;
            for &row in rows {
                slope.loss += per_token * cross_entropy(logits[row], *target);
                slope.gradient[row] = per_token * (sigmoid(logits[row]) - target) + of_order;
            }
        }
        slope
    }

    /// Whether the best-scored sentence is evidence, if any is.
    fn is_hit(&self, logits: &[f32]) -> Option<bool> {
        let is_evidence = |(_, target): &(_, f32)| *target >= 0.4;
        let best = self
            .sentence_logits(logits)
            .into_iter()
            .zip(&self.sentences)
            .max_by(|a, b| a.0.total_cmp(&b.0))?;
        self.sentences.iter().any(is_evidence).then(|| is_evidence(best.1))
    }
}

fn inputs(examples: &[Example]) -> Vec<Sequence> {
    examples.iter().map(|example| example.input.clone()).collect()
}

impl<'a> Labels<'a> {
    pub fn new(learner: Learner, windows: Windows<'a>, how: &Supervision, seed: u64) -> Self {
        Self { learner, windows, ranking: how.ranking as f32, seed, held_out: Vec::new() }
    }

    fn examples<'r>(
        &mut self,
        records: impl Iterator<Item = &'r Record>,
        rng: &mut fastrand::Rng,
    ) -> Result<Vec<Example>> {
        let each: Vec<_> =
            records.map(|record| self.windows.of(record, rng)).collect::<Result<_>>()?;
        Ok(each.into_iter().flatten().collect())
    }
}

impl Task for Labels<'_> {
    fn step(
        &mut self,
        parameters: &Parameters,
        records: &[&Record],
        rng: &mut fastrand::Rng,
        scale: &mut LossScale,
    ) -> Result<(Option<Gradients>, Measures)> {
        let examples = self.examples(records.iter().copied(), rng)?;
        let objective = |nth: usize, _, logits: &[f32]| {
            examples[nth].slope(logits, (examples.len() as f32).recip(), self.ranking)
        };
        let (loss, gradients) = self.learner.gradients(
            parameters,
            Inputs::Windows(&inputs(&examples)),
            &objective,
            rng.u64(..),
            scale,
        )?;
        let tokens = examples.iter().map(|example| example.input.ids.len() as f64).sum();
        Ok((Some(gradients), means([(SCORE, -f64::from(loss)), ("tokens", tokens)])))
    }

    fn validate(&mut self, parameters: &Parameters, records: &[Record]) -> Result<Measures> {
        if self.held_out.is_empty() {
            self.held_out =
                self.examples(records.iter(), &mut rng_for(self.seed, "held-out windows", 0))?;
            ensure!(!self.held_out.is_empty(), "the records for validation have no text");
        }
        let logits = self.learner.outputs(parameters, Inputs::Windows(&inputs(&self.held_out)))?;
        Ok(means(self.held_out.iter().zip(&logits).flat_map(|(example, logits)| {
            let score = -f64::from(example.slope(logits, 1.0, self.ranking).loss);
            example
                .is_hit(logits)
                .map(|is_hit| ("hit", is_hit.into()))
                .into_iter()
                .chain([(SCORE, score)])
        })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::train::actor::policy::assert_derivative;

    #[test]
    fn the_gradient_is_that_of_the_loss() {
        let sentences = vec![(vec![1, 2], 1.0), (vec![3], 0.0), (vec![4], 0.6)];
        let example = Example { input: Sequence { ids: vec![0; 5], second_segment: 1 }, sentences };
        assert_derivative(&[0.0, -1.0, 2.0, 0.5, -3.0], |logits| example.slope(logits, 0.5, 0.7));
    }
}
