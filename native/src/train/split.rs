//! Which records are learned from, in what order, and which are held out.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Tuning, rng_for};
use crate::data::Record;

/// At most this share of the records is held out.
const MOST_HELD_OUT: usize = 5;
/// A document whose other questions would be lost to training supplies no more than this.
const MOST_PER_DOCUMENT: usize = 16;

pub(super) struct Split {
    /// For each file, what is learned from.
    pub sets: Vec<Vec<Record>>,
    /// Each file's chance of being drawn from.
    shares: Vec<f64>,
    pub validation: Vec<Record>,
    seed: u64,
}

impl Split {
    /// Without `validation`, whole documents are held out, unless there is only one.
    /// Without `shares`, every record is equally likely.
    pub fn new(
        mut sets: Vec<Vec<Record>>,
        validation: Option<Vec<Record>>,
        shares: &[f64],
        tuning: &Tuning,
    ) -> Result<Self> {
        ensure!(
            shares.is_empty() || shares.len() == sets.len(),
            "`shares` needs one number for each of the {} data files",
            sets.len()
        );
        let sizes = |sets: &[Vec<Record>]| Vec::from_iter(sets.iter().map(|set| set.len() as f64));
        let mut shares = if shares.is_empty() { sizes(&sets) } else { shares.into() };
        let validation = validation.unwrap_or_else(|| hold_out(&mut sets, &shares, tuning));
        shares.iter_mut().zip(&sets).for_each(|(share, set)| *share *= f64::from(!set.is_empty()));
        ensure!(
            !validation.is_empty() && shares.iter().sum::<f64>() > 0.0,
            "at least two records are needed: one to learn from, and one for validation"
        );
        Ok(Self { sets, shares, validation, seed: tuning.seed })
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.sets.iter().flatten()
    }

    /// The records to learn from, without end. Each file is gone through in a new order each time.
    pub fn draws(&self) -> impl Iterator<Item = &Record> {
        let mut rng = rng_for(self.seed, "order", 0);
        let mut left = vec![Vec::new(); self.sets.len()];
        std::iter::from_fn(move || {
            let set = pick(&self.shares, &mut rng);
            if left[set].is_empty() {
                left[set].extend(&self.sets[set]);
                rng.shuffle(&mut left[set]);
            }
            left[set].pop()
        })
    }
}

/// An index, drawn in proportion to its share.
pub(super) fn pick(shares: &[f64], rng: &mut fastrand::Rng) -> usize {
    let mut left = rng.f64() * shares.iter().sum::<f64>();
    let is_drawn = |share: &f64| {
        left -= share;
        left < 0.0
    };
    // Rounding can carry a draw just past the end.
    shares.iter().position(is_drawn).or(shares.iter().rposition(|&share| share > 0.0)).unwrap_or(0)
}

fn hold_out(sets: &mut [Vec<Record>], shares: &[f64], tuning: &Tuning) -> Vec<Record> {
    let documents = |sets: &[Vec<Record>]| {
        HashSet::<&str>::from_iter(sets.iter().flatten().map(|record| record.document.as_str()))
            .len()
    };
    let (total, mut left) = (sets.iter().map(Vec::len).sum::<usize>(), documents(sets));
    let wanted = tuning.held_out.min(total.div_ceil(MOST_HELD_OUT));
    let (mut rng, mut held, mut removed) = (rng_for(tuning.seed, "validation", 0), Vec::new(), 0);
    let is_single = left == 1;
    while held.len() < wanted
        && (is_single || (left > 1 && removed < total.div_ceil(MOST_HELD_OUT)))
    {
        let shares = Vec::from_iter(
            shares.iter().zip(&*sets).map(|(share, set)| share * f64::from(!set.is_empty())),
        );
        let set = &mut sets[pick(&shares, &mut rng)];
        if set.is_empty() {
            break;
        }
        let mut taken = vec![set.swap_remove(rng.usize(..set.len()))];
        if !is_single {
            let document = taken[0].document.clone();
            sets.iter_mut().for_each(|set| {
                taken.extend(set.extract_if(.., |record| record.document == document))
            });
            left -= 1;
        }
        removed += taken.len();
        held.extend(taken.into_iter().take(MOST_PER_DOCUMENT.min(wanted - held.len())));
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_document_is_on_both_sides_and_an_epoch_draws_each_record_once() {
        let mut rng = fastrand::Rng::with_seed(0);
        for seed in 0..50 {
            let record = |id: usize| Record {
                id: id.into(),
                document: (id % 2 + 2 * rng.usize(..6)).to_string(),
                ..Default::default()
            };
            let records = Vec::from_iter((0..2 + seed as usize).map(record));
            let split =
                Split::new(vec![records], None, &[], &Tuning { seed, ..Default::default() })
                    .unwrap();
            assert!(
                split
                    .records()
                    .all(|kept| split.validation.iter().all(|held| held.document != kept.document))
            );
            let count = split.records().count();
            assert_eq!(
                HashSet::<_>::from_iter(split.draws().take(count).map(|record| &record.id)).len(),
                count
            );
        }
    }
}
