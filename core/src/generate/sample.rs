//! One continuation of a prompt, as it is written.

use std::ops::Range;

use super::vocabulary::{TokenSet, Vocabulary};
use crate::engine::Segment;

/// What a [`Guide`] wants next.
pub enum Step {
    /// This text, which the model then reads in one pass.
    Write(Vec<u8>),
    /// A token of the model's choice: from this set, which is not empty, or else any.
    Choose(Option<TokenSet>),
    /// Nothing more.
    Stop,
}

/// Steers a continuation.
pub trait Guide {
    /// The next step, given how many more tokens the model may take. With none left, a guide
    /// should only finish its text.
    fn next(&mut self, vocabulary: &Vocabulary, room: usize) -> Step;

    /// Hears the model's choice, and says whether it joins the text.
    fn accept(&mut self, vocabulary: &Vocabulary, token: u32) -> bool;
}

/// Lets the model write until it ends its turn.
#[derive(Clone, Default)]
pub struct Unguided {
    has_ended: bool,
}

impl Guide for Unguided {
    fn next(&mut self, _: &Vocabulary, _: usize) -> Step {
        if self.has_ended { Step::Stop } else { Step::Choose(None) }
    }

    fn accept(&mut self, vocabulary: &Vocabulary, token: u32) -> bool {
        self.has_ended = vocabulary.is_stop(token);
        !self.has_ended
    }
}

/// A token that a model drew, or is to learn.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// How many tokens of the continuation come before it.
    pub after: usize,
    /// The token.
    pub token: u32,
    /// What it was drawn from, unless that was every token.
    pub allowed: Option<TokenSet>,
    /// Among those, when it was drawn.
    pub log_probability: f32,
}

impl Choice {
    /// Each of a continuation's `tokens` from the `first` on, as a free choice.
    pub fn each_of(tokens: &[u32], first: usize) -> Vec<Self> {
        let choice = |(after, &token)| Self { after, token, allowed: None, log_probability: 0.0 };
        tokens.iter().enumerate().skip(first).map(choice).collect()
    }

    /// Turns `logits` into the probabilities that it is drawn by, and gives the log of its own.
    pub fn normalise(&self, logits: &mut [f32], temperature: f32) -> f32 {
        use rten_simd::SimdOp;
        /// Smaller probabilities would only make slow subnormal products.
        const LEAST_LOG: f32 = -40.0;
        logits.iter_mut().for_each(|logit| *logit /= temperature);
        for (logits, word) in logits.chunks_mut(32).zip(self.allowed.as_deref().unwrap_or_default())
        {
            (0..)
                .zip(logits)
                .filter(|(bit, _)| word >> bit & 1 == 0)
                .for_each(|(_, logit)| *logit = f32::NEG_INFINITY);
        }
        let (own, top) =
            (logits[self.token as usize], rten_vecmath::MaxNum::new(logits).dispatch());
        logits.iter_mut().for_each(|logit| *logit = (*logit - top).max(LEAST_LOG));
        rten_simd::SimdUnaryOp::map_mut(&rten_vecmath::Exp {}, logits);
        let sum = rten_vecmath::Sum::new(logits).dispatch();
        logits.iter_mut().for_each(|weight| *weight /= sum);
        own - top - sum.ln()
    }
}

/// A finished continuation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// What was written.
    pub text: String,
    /// Its tokens.
    pub tokens: Vec<u32>,
    /// What the model drew, in order. A token that the guide wrote is no choice; the one that ends
    /// the turn is a choice, and is not among `tokens`.
    pub choices: Vec<Choice>,
    /// Whether the limit on tokens was reached.
    pub is_cut: bool,
}

pub(super) struct Sample {
    pub output: Output,
    pub rng: fastrand::Rng,
    bytes: Vec<u8>,
    /// The prompt's last token, then the output's: what this sample has to itself.
    own: Vec<u32>,
    /// Where each of `own` ends in `bytes`.
    ends: Vec<usize>,
    /// How many of `own` are in the cache, or hidden.
    fed: usize,
    /// Tokens that later ones do not see. Their slots are used again, but not their positions.
    hidden: Option<Range<usize>>,
    first_position: usize,
    first_slot: usize,
}

impl Sample {
    pub fn new(prompt: &[u32], first_slot: usize, rng: fastrand::Rng) -> Self {
        let first_position = prompt.len() - 1;
        let own = vec![prompt[first_position]];
        Self {
            output: Output::default(),
            rng,
            bytes: Vec::new(),
            own,
            ends: vec![0],
            fed: 0,
            hidden: None,
            first_position,
            first_slot,
        }
    }

    /// Follows the guide up to the model's next choice, or to the end.
    pub fn advance(
        &mut self,
        guide: &mut impl Guide,
        vocabulary: &Vocabulary,
        most_tokens: usize,
    ) -> Option<Option<TokenSet>> {
        loop {
            let room = most_tokens.saturating_sub(self.output.tokens.len());
            match guide.next(vocabulary, room) {
                Step::Write(bytes) => {
                    let start = self.bytes.len();
                    vocabulary
                        .spell(&bytes)
                        .into_iter()
                        .for_each(|token| self.push(vocabulary, token));
                    // The text keeps even a byte that has no token.
                    self.bytes.splice(start.., bytes);
                }
                Step::Choose(allowed) if room > 0 => return Some(allowed),
                step => {
                    self.output.is_cut =
                        matches!(step, Step::Choose(_)) || self.output.tokens.len() > most_tokens;
                    return None;
                }
            }
        }
    }

    pub fn push(&mut self, vocabulary: &Vocabulary, token: u32) {
        self.bytes.extend(vocabulary.spelling(token));
        self.ends.push(self.bytes.len());
        self.own.push(token);
        self.output.tokens.push(token);
    }

    /// After a choice that was not kept, the last token must be read again to give new logits.
    pub fn unread_last(&mut self) {
        self.fed -= 1;
    }

    /// The text so far, without a character that is only half written.
    pub fn text(&self) -> String {
        let unfinished = self.bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        String::from_utf8_lossy(&self.bytes[..self.bytes.len() - unfinished]).into_owned()
    }

    /// Once both tags are written, hides the tokens that lie wholly between them.
    pub fn hide_between(&mut self, [open, close]: &[String; 2]) {
        let find = |tag: &str, from: usize| {
            Some(
                from + self.bytes[from..]
                    .windows(tag.len())
                    .position(|bytes| bytes == tag.as_bytes())?,
            )
        };
        if self.hidden.is_none()
            && let Some(start) = find(open, 0).map(|at| at + open.len())
            && let Some(end) = find(close, start)
        {
            let first = self.ends.partition_point(|&token_end| token_end < start) + 1;
            let hidden = first..self.ends.partition_point(|&token_end| token_end <= end).max(first);
            // What follows the hidden tokens is read again, without them.
            self.fed = if self.fed < hidden.start { self.fed } else { hidden.end };
            self.hidden = Some(hidden);
        }
    }

    /// The next tokens for the model to read, at most `most`, and whether they are the last.
    pub fn take_unread(&mut self, most: usize) -> (&[u32], Segment, bool) {
        let hidden = self.hidden.clone().unwrap_or(0..0);
        let (start, is_before) = (self.fed, self.fed < hidden.start);
        let end = (start + most).min(if is_before { hidden.start } else { self.own.len() });
        self.fed = if end == hidden.start { hidden.end } else { end };
        let slot = self.first_slot + start - if is_before { 0 } else { hidden.len() };
        let segment = Segment {
            length: end - start,
            position: self.first_position + start,
            slot,
            first_slot: self.first_slot,
        };
        (&self.own[start..end], segment, self.fed == self.own.len())
    }
}
