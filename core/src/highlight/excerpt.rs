//! Some of a document's sentences, exactly as an actor reads them when it highlights.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::decide::{SEEDS_PER_WINDOW, pack};
use super::passage::Passage;
use super::ranking::bm25;
use super::reader::Reader;
use super::select::{Scored, join, select};
use super::{Budget, Evidence, Question, Selection, top_tokens};
use crate::Result;
use crate::document::Document;
use crate::model::{Model, Sequence};

/// What is marked as a whole.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Grain {
    /// A sentence, a heading, a table row or a line of code.
    Sentence,
    /// A token, as in the HiLight paper.
    Token,
}

/// One sentence or token of an [`Excerpt`].
pub struct Unit {
    /// Its sentence's index in the document.
    pub sentence: usize,
    /// The window and the row of each token whose logit counts towards its own. Spacing does not.
    pub rows: Vec<(usize, usize)>,
    /// What it takes of a budget.
    pub tokens: usize,
    first_token: usize,
}

impl Unit {
    /// The mean of its tokens' logits, given each window's.
    pub fn logit(&self, logits: &[Vec<f32>]) -> f32 {
        self.rows.iter().map(|&(window, row)| logits[window][row]).sum::<f32>()
            / self.rows.len() as f32
    }
}

/// Sentences as an actor's input. `logits` are always its outputs for [`Excerpt::inputs`].
pub struct Excerpt {
    sentences: Vec<usize>,
    passage: Passage,
    question: Vec<u32>,
    windows: Vec<Range<usize>>,
    inputs: Vec<Sequence>,
}

impl Excerpt {
    /// The sentences with these ascending indices.
    pub fn new(
        actor: &Model,
        document: &Document,
        question: &Question,
        sentences: Vec<usize>,
    ) -> Result<Self> {
        Self::read_by(&Reader::new(actor, question)?, document, sentences)
    }

    /// The whole document, as a scan reads it.
    pub fn whole(actor: &Model, document: &Document, question: &Question) -> Result<Self> {
        Self::new(actor, document, question, (0..document.sentences().len()).collect())
    }

    /// The first window that a judge reads for this ranking. If it would hold none of `wanted`,
    /// they take up to half of its places.
    pub fn packed(
        actor: &Model,
        document: &Document,
        question: &Question,
        ranking: &[usize],
        wanted: &[usize],
    ) -> Result<Self> {
        let reader = Reader::new(actor, question)?;
        let mut seeds = ranking[..SEEDS_PER_WINDOW.min(ranking.len())].to_vec();
        let mut sentences = pack(&reader, document, &seeds)?;
        if !wanted.is_empty() && !wanted.iter().any(|sentence| sentences.contains(sentence)) {
            seeds.splice(..0, wanted.iter().copied().take(SEEDS_PER_WINDOW / 2));
            seeds.truncate(SEEDS_PER_WINDOW);
            sentences = pack(&reader, document, &seeds)?;
        }
        Self::read_by(&reader, document, sentences)
    }

    pub(super) fn read_by(
        reader: &Reader,
        document: &Document,
        sentences: Vec<usize>,
    ) -> Result<Self> {
        let passage = Passage::new(document, &sentences, reader.actor.tokenizer())?;
        let windows = passage.windows(reader.room());
        let inputs = reader.inputs(&passage, &windows);
        Ok(Self { sentences, passage, question: reader.question.clone(), windows, inputs })
    }

    /// One sequence for each window.
    pub fn inputs(&self) -> &[Sequence] {
        &self.inputs
    }

    /// The length of its text.
    pub fn tokens(&self) -> usize {
        self.passage.ids.len()
    }

    /// The document's sentences that have a token in a window.
    pub fn sentences_in(&self, window: usize) -> &[usize] {
        &self.sentences[self.passage.sentences_in(&self.windows[window])]
    }

    /// How well each window's words match the question's, by BM25.
    pub fn relevance(&self) -> Vec<f32> {
        let texts = self.windows.iter().map(|window| &self.passage.ids[window.clone()]);
        bm25(&self.question, &Vec::from_iter(texts))
    }

    /// Everything that can be marked, in order.
    pub fn units(&self, grain: Grain) -> Vec<Unit> {
        let row = |token: usize| {
            let window = self.windows.partition_point(|window| window.end <= token);
            (window, self.inputs[window].second_segment + token - self.windows[window].start)
        };
        let unit = |sentence, tokens: Range<usize>| {
            let words =
                tokens.clone().filter(|&token| !self.passage.spans[token].range().is_empty());
            Unit {
                sentence,
                rows: words.map(row).collect(),
                tokens: tokens.len(),
                first_token: tokens.start,
            }
        };
        let mut units = Vec::new();
        for (nth, &sentence) in self.sentences.iter().enumerate() {
            let tokens = self.passage.tokens_of(nth);
            match grain {
                Grain::Sentence => units.push(unit(sentence, tokens)),
                Grain::Token => units.extend(tokens.map(|token| unit(sentence, token..token + 1))),
            }
        }
        units.retain(|unit| !unit.rows.is_empty());
        units
    }

    /// Each sentence's index in the document, and its score.
    pub fn scores(&self, logits: &[Vec<f32>]) -> impl Iterator<Item = (usize, f32)> {
        let logits = self.of_text(logits);
        self.sentences
            .iter()
            .enumerate()
            .map(move |(nth, &sentence)| (sentence, self.passage.score(nth, &logits)))
    }

    /// What an actor with these logits highlights in a [whole](Excerpt::whole) document.
    pub fn select(
        &self,
        document: &Document,
        logits: &[Vec<f32>],
        grain: Grain,
        budget: Budget,
    ) -> Vec<Evidence> {
        let scored = self.scores(logits).map(|(sentence, score)| Scored { sentence, score });
        match grain {
            Grain::Sentence => {
                select(document, &self.passage, scored, Selection::Best(Some(budget))).spans
            }
            Grain::Token => {
                top_tokens::select(document, &self.passage, &self.of_text(logits), budget).spans
            }
        }
    }

    /// These ascending units of a [whole](Excerpt::whole) document as spans. Tokens that are at
    /// most `bridged` apart are joined.
    pub fn mark<'a>(
        &self,
        document: &Document,
        units: impl Iterator<Item = &'a Unit>,
        grain: Grain,
        bridged: usize,
    ) -> Vec<Evidence> {
        match grain {
            Grain::Sentence => join(
                document,
                units.map(|unit| Scored { sentence: unit.sentence, score: 1.0 }).collect(),
            ),
            Grain::Token => {
                let tokens = Vec::from_iter(units.map(|unit| unit.first_token));
                let certain = vec![f32::MAX; self.tokens()];
                top_tokens::coalesce(document, &self.passage, &certain, &tokens, bridged).spans
            }
        }
    }

    fn of_text(&self, logits: &[Vec<f32>]) -> Vec<f32> {
        let each = self.windows.iter().zip(&self.inputs).zip(logits);
        each.flat_map(|((window, input), logits)| &logits[input.second_segment..][..window.len()])
            .copied()
            .collect()
    }
}
