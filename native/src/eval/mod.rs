//! Scores a solver's answers, evidence and summaries on data sets.

mod folder;
mod html;
mod outcome;
mod report;

use anyhow::Result;
use clap::ValueEnum;
pub use folder::Folder;
use h2s_core::ask::{Blocks, Section, prompt};
use h2s_core::document::Document;
use h2s_core::generate::Sampling;
use h2s_core::highlight::{Index, Question};
pub use outcome::{Key, Outcome};
pub use report::Report;
use serde::{Deserialize, Serialize};

use crate::asking::{Asker, Method};
use crate::data::Record;
use crate::{progress, workers};

/// A way of putting the questions.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    ValueEnum,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Variant {
    /// As the preset has it
    Default,
    /// The model chooses its own evidence, under constraints
    Unaided,
    /// The H2S prompt, with no constraints and no help
    Unconstrained,
    /// Asks for the answer alone
    Plain,
    /// The default, with the evidence masked from attention once it is written
    MaskEvidence,
    /// The default, with the summary masked from attention once it is written
    MaskSummary,
}

/// A record, and where it stands in the data.
pub struct Case {
    /// The task under which it is averaged.
    pub task: String,
    /// Its place among that task's records.
    pub index: usize,
    /// The record, with its metric settled.
    pub record: Record,
}

/// What is to be run on each case.
pub struct Plan {
    /// The ways of asking.
    pub variants: Vec<Variant>,
    /// Each variant runs once with each of these limits on its output.
    pub budgets: Vec<usize>,
    /// The method of [`Variant::Default`].
    pub method: Method,
    /// Whether to measure the attention that each block gets as the evidence begins.
    pub has_attention: bool,
}

impl Plan {
    /// Every run of a case. Those that share a prompt are adjacent, and so share its cache.
    pub fn keys(&self, case: &Case) -> Vec<Key> {
        let key = |variant, &max_tokens| Key {
            variant,
            max_tokens,
            task: case.task.clone(),
            index: case.index,
        };
        let mut keys: Vec<Key> = self
            .variants
            .iter()
            .flat_map(|&variant| self.budgets.iter().map(move |budget| key(variant, budget)))
            .collect();
        keys.sort_by_key(|key| (key.variant == Variant::Plain, key.variant, key.max_tokens));
        keys.dedup();
        keys
    }

    fn method(&self, key: &Key) -> Method {
        let sampling = Sampling { most_tokens: key.max_tokens, ..self.method.sampling.clone() };
        let default = Method { sampling: sampling.clone(), ..self.method.clone() };
        let masking = |section: Section| Method {
            sampling: Sampling { hidden: Some(section.tags()), ..sampling },
            ..default.clone()
        };
        match key.variant {
            Variant::Default => default,
            Variant::Unaided => {
                Method { is_constrained: true, has_opening: Some(false), ..default }
            }
            Variant::Unconstrained => Method { is_constrained: false, ..default },
            Variant::Plain => Method { is_plain: true, ..default },
            Variant::MaskEvidence => masking(Section::Evidence),
            Variant::MaskSummary => masking(Section::Summary),
        }
    }

    pub(crate) fn pending(&self, case: &Case, folder: &Folder) -> Vec<Key> {
        self.keys(case).into_iter().filter(|key| !folder.has(key)).collect()
    }

    /// The calls that are still to be made, and the most tokens that they can take.
    pub fn estimate(
        &self,
        asker: &Asker,
        cases: &[Case],
        folder: &Folder,
    ) -> Result<(usize, usize)> {
        let (mut calls, mut tokens) = (0, 0usize);
        for case in cases {
            let (blocks, question) = (
                Blocks::new(&Document::new(&case.record.document)?),
                Question::new(&case.record.question)?,
            );
            let prompt = asker.solver.count_prompt(&prompt::h2s(&blocks, &question))?;
            for key in self.pending(case, folder) {
                calls += 1;
                tokens = tokens
                    .saturating_add(prompt.min(asker.prompt_limit(&self.method(&key)).0))
                    .saturating_add(key.max_tokens);
            }
        }
        Ok((calls, tokens))
    }

    /// Runs whatever `folder` does not hold yet, adding each outcome as it comes.
    pub fn run(&self, asker: &Asker, cases: &[Case], folder: &Folder) -> Result<()> {
        let bar = progress::bar(
            cases.iter().map(|case| self.pending(case, folder).len() as u64).sum(),
            "{pos}/{len}",
        );
        // Questions on one document usually stand together.
        let work = |kept: &mut Option<Index>, case: &Case| {
            let index = case.record.index(kept)?;
            for key in self.pending(case, folder) {
                let method = self.method(&key);
                let has_attention = self.has_attention && key.variant == Variant::Default;
                folder.add(Outcome::measure(
                    asker,
                    index,
                    &case.record,
                    &method,
                    has_attention,
                    key,
                )?)?;
                bar.inc(1);
            }
            Ok(())
        };
        workers::map(cases, asker.solver.concurrency(), work).map(drop)
    }
}
