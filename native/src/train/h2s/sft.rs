//! Supervised fine-tuning: the loss is on the target alone, its end token included.

use anyhow::Result;
use h2s_core::generate::Choice;

use super::loss::imitation;
use super::writer::Writer;
use crate::data::Record;
use crate::train::engine::{Group, Inputs, Learner, LossScale};
use crate::train::run::{Measures, SCORE, Task, means};
use crate::train::{Gradients, Parameters};

/// Short records go in one pass up to this many tokens, and share their instruction and example.
pub(super) const PACKED_TOKENS: usize = 3 << 10;

pub(super) struct Imitate {
    pub learner: Learner,
    pub writer: Writer,
    pub devices: usize,
}

/// A prompt and its target.
type Example = [Vec<u32>; 2];

fn shared_length(examples: &[Example]) -> usize {
    let first = &examples[0][0];
    examples
        .iter()
        .map(|[prompt, _]| prompt.iter().zip(first).take_while(|(a, b)| a == b).count())
        .min()
        .unwrap_or(0)
}

fn group(examples: &[Example]) -> Group {
    let shared = shared_length(examples);
    let text = |[prompt, target]: &Example| {
        let tokens = [&prompt[shared..], target].concat();
        let choices = Choice::each_of(&tokens, prompt.len() - shared);
        (tokens, choices)
    };
    Group {
        prompt: examples[0][0][..shared].into(),
        texts: examples.iter().map(text).collect(),
        temperature: 1.0,
    }
}

impl Imitate {
    fn groups<'r>(&self, records: impl Iterator<Item = &'r Record>) -> Result<Vec<Group>> {
        let example = |record| {
            self.writer
                .pose(record)
                .and_then(|posed| Ok([posed.prompt.clone(), self.writer.target(&posed)?]))
        };
        let (examples, mut groups): (Vec<Example>, _) =
            (records.map(example).collect::<Result<_>>()?, Vec::new());
        let fits = |examples: &[Example]| {
            let (shared, all) =
                (shared_length(examples), examples.iter().flatten().map(Vec::len).sum::<usize>());
            shared > 0 && all - (shared - 1) * (examples.len() - 1) <= PACKED_TOKENS
        };
        for mut rest in examples.chunks(examples.len().div_ceil(self.devices)) {
            while !rest.is_empty() {
                let count =
                    (2..=rest.len()).take_while(|&count| fits(&rest[..count])).last().unwrap_or(1);
                groups.push(group(&rest[..count]));
                rest = &rest[count..];
            }
        }
        Ok(groups)
    }
}

impl Task for Imitate {
    fn step(
        &mut self,
        parameters: &Parameters,
        records: &[&Record],
        rng: &mut fastrand::Rng,
        scale: &mut LossScale,
    ) -> Result<(Option<Gradients>, Measures)> {
        let groups = self.groups(records.iter().copied())?;
        let (loss, gradients) = self.learner.gradients(
            parameters,
            Inputs::Groups(&groups),
            &imitation(&groups),
            rng.u64(..),
            scale,
        )?;
        Ok((Some(gradients), means([(SCORE, -f64::from(loss))])))
    }

    fn validate(&mut self, parameters: &Parameters, records: &[Record]) -> Result<Measures> {
        let likelihoods =
            self.learner.outputs(parameters, Inputs::Groups(&self.groups(records.iter())?))?;
        Ok(means(likelihoods.into_iter().flatten().map(|likelihood| (SCORE, likelihood.into()))))
    }
}
