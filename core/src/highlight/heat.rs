//! The scan's score of each token, for a heat map.

use super::Evidence;
use super::passage::{Passage, sigmoid};
use super::ranking::best_first;

const COLDEST: f32 = 0.03;
/// More would only slow a page down.
const MOST_TOKENS: usize = 4_000;
const SHADES: f32 = 10.0;

/// The hottest tokens, in order, with neighbours of one shade joined.
pub(super) fn of_tokens(passage: &Passage, logits: &[f32]) -> Vec<Evidence> {
    let warm =
        best_first(logits).into_iter().take_while(|&token| sigmoid(logits[token]) >= COLDEST);
    let mut tokens: Vec<usize> =
        warm.filter(|&token| passage.is_word(token)).take(MOST_TOKENS).collect();
    tokens.sort_unstable();
    let mut heat: Vec<Evidence> = Vec::new();
    for token in tokens {
        let score = (sigmoid(logits[token]) * SHADES).ceil() / SHADES;
        let hot = Evidence { span: passage.spans[token], score };
        match heat.last_mut() {
            Some(last)
                if hot.span.start() < last.span.end() + 2 * usize::from(last.score == score) =>
            {
                *last = last.join(hot)
            }
            _ => heat.push(hot),
        }
    }
    heat
}
