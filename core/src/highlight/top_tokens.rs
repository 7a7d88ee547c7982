//! The HiLight paper's selection (section 4.2): the top tokens, with short gaps bridged.

use unicode_segmentation::UnicodeSegmentation;

use super::passage::{Passage, sigmoid};
use super::ranking::best_first;
use super::{Budget, Evidence, Highlights};
use crate::document::{Document, Span};

/// The paper's δ: spans at most this many tokens apart become one.
pub const BRIDGED_TOKENS: usize = 10;

pub(super) fn select(
    document: &Document,
    passage: &Passage,
    logits: &[f32],
    budget: Budget,
) -> Highlights {
    let count = budget.of(logits.len()).max(1);
    let mut chosen: Vec<usize> = best_first(logits)
        .into_iter()
        .filter(|&token| passage.is_word(token))
        .take(count)
        .collect();
    chosen.sort_unstable();
    coalesce(document, passage, logits, &chosen, BRIDGED_TOKENS)
}

/// Marks these ascending tokens, and the gaps of at most `bridged` between them.
pub(super) fn coalesce(
    document: &Document,
    passage: &Passage,
    logits: &[f32],
    chosen: &[usize],
    bridged: usize,
) -> Highlights {
    let mut spans: Vec<Evidence> = Vec::new();
    for run in chosen.chunk_by(|a, b| b - a <= bridged + 1) {
        let span = word_around(document, passage, run[0]).cover(word_around(
            document,
            passage,
            run[run.len() - 1],
        ));
        let evidence = Evidence {
            span,
            score: sigmoid(run.iter().map(|&token| logits[token]).fold(f32::MIN, f32::max)),
        };
        match spans.last_mut() {
            Some(last) if span.start() <= last.span.end() => *last = last.join(evidence),
            _ => spans.push(evidence),
        }
    }
    let tokens_before = |offset| passage.spans.partition_point(|token| token.start() < offset);
    let marked: usize = spans
        .iter()
        .map(|found| tokens_before(found.span.end()) - tokens_before(found.span.start()))
        .sum();
    Highlights {
        spans,
        marked_share: marked as f32 / logits.len().max(1) as f32,
        ..Default::default()
    }
}

/// A token's span, widened so that it splits no word and no grapheme.
fn word_around(document: &Document, passage: &Passage, token: usize) -> Span {
    let span = passage.spans[token];
    let sentence = document.sentences()[passage.sentences_in(&(token..token + 1)).start].span;
    (document.slice(sentence).split_word_bounds())
        .map(|word| Span::within(document.text(), word))
        .skip_while(|word| word.end() <= span.start())
        .take_while(|word| word.start() < span.end())
        .fold(span, Span::cover)
}
