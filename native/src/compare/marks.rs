//! Marks that do not come from a highlighter.

use h2s_core::document::Document;
use h2s_core::highlight::Evidence;

/// A shorter piece of a sentence could be from anywhere.
const LEAST_QUOTE: usize = 20;

/// Sentences drawn at random, of about this many bytes.
pub(super) fn random(document: &Document, bytes: usize, rng: &mut fastrand::Rng) -> Vec<Evidence> {
    let mut order = Vec::from_iter(0..document.sentences().len());
    rng.shuffle(&mut order);
    within(document, order, bytes)
}

/// The sentences that `reply` copies whole or in part, up to about this many bytes.
pub(super) fn copied(document: &Document, reply: &str, bytes: usize) -> Vec<Evidence> {
    let bare =
        |text: &str| String::from_iter(text.chars().filter(|c| c.is_alphanumeric())).to_lowercase();
    let lines = Vec::from_iter(reply.lines().map(bare));
    let holds = |whole: &str, part: &str| part.len() >= LEAST_QUOTE && whole.contains(part);
    let mut found =
        Vec::from_iter(document.sentences().iter().enumerate().filter_map(|(nth, sentence)| {
            let sentence = bare(document.slice(sentence.span));
            let copies = |line: &String| {
                !line.is_empty()
                    && (*line == sentence || holds(line, &sentence) || holds(&sentence, line))
            };
            Some((lines.iter().position(copies)?, nth))
        }));
    found.sort_unstable();
    within(document, found.into_iter().map(|(_, nth)| nth), bytes)
}

/// As in `highlight`, the first always fits, unless nothing is to be marked.
fn within(
    document: &Document,
    order: impl IntoIterator<Item = usize>,
    bytes: usize,
) -> Vec<Evidence> {
    let (mut spans, mut spent) = (Vec::new(), 0);
    for span in order.into_iter().map(|nth| document.sentences()[nth].span) {
        if (spans.is_empty() && bytes > 0) || spent + span.range().len() <= bytes {
            spent += span.range().len();
            spans.push(Evidence { span, score: 1.0 });
        }
    }
    spans.sort_by_key(|found| found.span);
    spans
}
