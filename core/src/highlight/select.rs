//! From sentence scores to spans.

use std::collections::BTreeSet;

use super::passage::Passage;
use super::{Budget, Evidence, Highlights, Selection};
use crate::document::{Document, Gap};
use crate::model::WINDOW_TOKENS;

/// No sentence below this score is evidence.
pub(super) const FLOOR: f32 = 0.15;
/// Nor, by default, is one below this share of the best score.
const SHARE_OF_BEST: f32 = 0.6;
const MOST_GUESSES: usize = 3;
const MOST_RUNNERS_UP: usize = 15;

#[derive(Clone, Copy)]
pub(super) struct Scored {
    pub sentence: usize,
    pub score: f32,
}

impl Scored {
    pub fn all(scores: &[f32]) -> impl Iterator<Item = Self> {
        scores.iter().enumerate().map(|(sentence, &score)| Self { sentence, score })
    }

    fn evidence(self, document: &Document) -> Evidence {
        Evidence { span: document.sentences()[self.sentence].span, score: self.score }
    }
}

/// The score that a sentence needs beside the best one.
pub(super) fn threshold(best: f32) -> f32 {
    FLOOR.max(SHARE_OF_BEST * best)
}

/// Marks the passing sentences, best first, while the budget lasts. `passage` counts their tokens.
pub(super) fn select(
    document: &Document,
    passage: &Passage,
    scored: impl Iterator<Item = Scored>,
    selection: Selection,
) -> Highlights {
    let mut passing: Vec<Scored> = scored.filter(|scored| scored.score >= FLOOR).collect();
    passing.sort_by(|a, b| b.score.total_cmp(&a.score));
    let tokens = passage.ids.len();
    let near_best = threshold(passing.first().map_or(0.0, |best| best.score));
    let (bar, budget) = match selection {
        Selection::Passing | Selection::All => (FLOOR, tokens),
        Selection::Best(None) if tokens <= WINDOW_TOKENS => (near_best, tokens),
        Selection::Best(budget) | Selection::Tokens(budget) => {
            (near_best, budget.unwrap_or(Budget::DEFAULT).of(tokens))
        }
    };
    let (mut chosen, mut marked) = (Vec::new(), 0);
    for scored in passing.iter().take_while(|scored| scored.score >= bar) {
        // A sentence's tokens include the gap before it, so joining spans adds none.
        let cost = passage.tokens_of(scored.sentence).len();
        if chosen.is_empty() || marked + cost <= budget {
            chosen.push(*scored);
            marked += cost;
        }
    }
    Highlights {
        left_out: passing.len() - chosen.len(),
        spans: join(document, chosen),
        marked_share: marked as f32 / tokens.max(1) as f32,
        ..Default::default()
    }
}

/// The sentences as spans, in document order, with neighbours in a line joined.
pub(super) fn join(document: &Document, mut chosen: Vec<Scored>) -> Vec<Evidence> {
    chosen.sort_by_key(|scored| scored.sentence);
    let continues = |a: &Scored, b: &Scored| {
        b.sentence == a.sentence + 1 && document.sentences()[b.sentence].gap == Gap::Inline
    };
    let join =
        |run: &[Scored]| run.iter().map(|scored| scored.evidence(document)).reduce(Evidence::join);
    chosen.chunk_by(continues).filter_map(join).collect()
}

/// The first of `best_first`, in document order.
pub(super) fn closest(
    document: &Document,
    best_first: impl Iterator<Item = Scored>,
) -> Vec<Evidence> {
    let mut guesses: Vec<_> =
        best_first.take(MOST_GUESSES).map(|scored| scored.evidence(document)).collect();
    guesses.sort_by_key(|guess| guess.span);
    guesses
}

/// Adds the best of `scored` that `found` does not show.
pub(super) fn with_runners_up(
    document: &Document,
    scored: impl Iterator<Item = Scored>,
    found: Highlights,
) -> Highlights {
    let shown = found.spans.iter().chain(&found.closest);
    let shown: BTreeSet<usize> = shown.flat_map(|one| document.sentences_in(one.span)).collect();
    let mut rest = Vec::from_iter(scored.filter(|scored| !shown.contains(&scored.sentence)));
    rest.sort_by(|a, b| b.score.total_cmp(&a.score));
    let runners_up = rest.iter().take(MOST_RUNNERS_UP).map(|scored| scored.evidence(document));
    Highlights { runners_up: runners_up.collect(), ..found }
}
