//! What a build made and checked, as in the paper's Table 7.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::present;

/// `counts.json`. Of a case that was rebuilt, the last attempt counts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Counts {
    pub cases: usize,
    pub blocks: usize,
    pub subqueries: usize,
    pub claims: usize,
    pub citations: usize,
    pub exact: usize,
    pub fuzzy: usize,
    pub covered: usize,
    pub answerable: usize,
    pub rebuilds: usize,
    pub accepted: usize,
    pub extractive: usize,
    pub sft: usize,
    pub rl: usize,
}

impl Counts {
    fn named(&mut self) -> [(&'static str, &mut usize); 14] {
        [
            ("Cases", &mut self.cases),
            ("Blocks", &mut self.blocks),
            ("Subqueries", &mut self.subqueries),
            ("Claims kept", &mut self.claims),
            ("Citations", &mut self.citations),
            ("Citations that match exactly", &mut self.exact),
            ("Citations that match fuzzily", &mut self.fuzzy),
            ("Subqueries covered", &mut self.covered),
            ("Cases answerable from the summary", &mut self.answerable),
            ("Rebuilds", &mut self.rebuilds),
            ("Cases accepted", &mut self.accepted),
            ("Extractive summaries", &mut self.extractive),
            ("Cases for SFT", &mut self.sft),
            ("Cases for RL", &mut self.rl),
        ]
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |mut sum, mut counts| {
            sum.named()
                .into_iter()
                .zip(counts.named())
                .for_each(|((_, sum), (_, count))| *sum += *count);
            sum
        })
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&present::text_table(
            &{ *self }.named().map(|(name, count)| [name.into(), count.to_string()]),
        ))
    }
}
