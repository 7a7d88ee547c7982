//! Sentences as one model's tokens, and the windows in which it reads them.

use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::document::{Document, Gap, Kind, Reading, Span};
use crate::model::Tokenizer;

/// Sentences tokenized at a time, which bounds the memory that the tokenizer takes.
const SENTENCES_PER_ROUND: usize = 4096;

/// Some or all of a document's sentences, in order, as tokens.
pub(super) struct Passage {
    pub ids: Vec<u32>,
    /// The text behind each token. It is empty for the spacing between words and sentences.
    pub spans: Vec<Span>,
    /// Each sentence's first token, and then the number of tokens.
    starts: Vec<u32>,
    /// The tokens at which a paragraph begins, other than right below its heading.
    paragraph_starts: Vec<u32>,
}

impl Passage {
    /// Tokenizes the sentences with these ascending indices.
    pub fn new(document: &Document, sentences: &[usize], tokenizer: &Tokenizer) -> Result<Self> {
        let previous = |at: usize| at.checked_sub(1).map(|at| sentences[at]);
        let tokenize = |at: usize| -> Result<(Vec<u32>, Vec<Span>)> {
            let reading = Reading::new(document, sentences[at], previous(at));
            let tokens = tokenizer.tokens(&reading.text)?.into_iter();
            Ok(tokens.map(|(id, (start, end))| (id, reading.source(start, end))).unzip())
        };
        let mut passage = Self {
            ids: Vec::new(),
            spans: Vec::new(),
            starts: vec![0],
            paragraph_starts: Vec::new(),
        };
        for first in (0..sentences.len()).step_by(SENTENCES_PER_ROUND) {
            let round = first..sentences.len().min(first + SENTENCES_PER_ROUND);
            let tokenized: Vec<_> =
                round.clone().into_par_iter().map(tokenize).collect::<Result<_>>()?;
            for (at, (ids, spans)) in round.zip(tokenized) {
                let all = document.sentences();
                let follows_heading =
                    previous(at).is_some_and(|above| all[above].kind == Kind::Heading);
                if all[sentences[at]].gap == Gap::Paragraph && !follows_heading {
                    passage.paragraph_starts.push(passage.ids.len() as u32);
                }
                passage.ids.extend(ids);
                passage.spans.extend(spans);
                passage.starts.push(passage.ids.len() as u32);
            }
        }
        Ok(passage)
    }

    pub fn sentences(&self) -> usize {
        self.starts.len() - 1
    }

    /// The tokens of the passage's `nth` sentence.
    pub fn tokens_of(&self, nth: usize) -> Range<usize> {
        self.starts[nth] as usize..self.starts[nth + 1] as usize
    }

    /// Whether a token is more than spacing.
    pub fn is_word(&self, token: usize) -> bool {
        !self.spans[token].range().is_empty()
    }

    /// The sentences that have a token in `window`.
    pub fn sentences_in(&self, window: &Range<usize>) -> Range<usize> {
        let first = self.starts.partition_point(|&start| start as usize <= window.start) - 1;
        first..self.starts.partition_point(|&start| (start as usize) < window.end)
    }

    /// Covers the tokens with windows of at most `room`. As in training, a window ends at a
    /// paragraph in its second half, else at a sentence; only a longer sentence is cut.
    pub fn windows(&self, room: usize) -> Vec<Range<usize>> {
        let last_within = |cuts: &[u32], range: Range<usize>| {
            let up_to_end = &cuts[..cuts.partition_point(|&cut| cut as usize <= range.end)];
            up_to_end.last().map(|&cut| cut as usize).filter(|&cut| cut > range.start)
        };
        let mut windows = Vec::new();
        let mut start = 0;
        while start < self.ids.len() {
            let most = start + room;
            let end = (most >= self.ids.len())
                .then_some(self.ids.len())
                .or_else(|| last_within(&self.paragraph_starts, start + room / 2..most))
                .or_else(|| last_within(&self.starts, start..most))
                .unwrap_or(most);
            windows.push(start..end);
            start = end;
        }
        windows
    }

    /// The sigmoid of the mean logit of the `nth` sentence's words. NaN until all are scored.
    pub fn score(&self, nth: usize, logits: &[f32]) -> f32 {
        let words = self.tokens_of(nth).filter(|&token| self.is_word(token));
        match words.fold((0.0, 0u32), |(sum, count), token| (sum + logits[token], count + 1)) {
            (_, 0) => 0.0,
            (sum, count) => sigmoid(sum / count as f32),
        }
    }
}

/// A logit's probability.
pub fn sigmoid(logit: f32) -> f32 {
    (1.0 + (-logit).exp()).recip()
}
