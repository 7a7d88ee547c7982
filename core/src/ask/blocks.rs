//! A document as blocks that a model can cite.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use crate::document::{Document, Gap, Kind, Reading, Span};
use crate::render::defuse::restore;

const ID_CHARS: usize = 8;
/// A paragraph shorter than this shares its block with the next, since an id costs ten tokens.
const SHORTEST_BYTES: usize = 200;
const LONGEST_BYTES: usize = 1200;

/// Consecutive sentences under one id.
#[derive(Clone, Debug)]
pub struct Block {
    /// Eight letters and digits, which depend only on the block's text and its earlier repeats.
    pub id: String,
    /// The indices of its sentences in the document.
    pub sentences: Range<usize>,
    /// Its sentences with their spacing made regular, on as few lines as the layout allows.
    pub text: String,
    /// Where each sentence lies in `text`.
    places: Vec<Range<usize>>,
}

/// Some or all of a document's blocks, in order.
#[derive(Clone, Debug, Default)]
pub struct Blocks(Vec<Block>);

impl Blocks {
    /// Cuts at headings and between paragraphs, and within a long paragraph between sentences.
    pub fn new(document: &Document) -> Self {
        let sentences = document.sentences();
        let mut blocks: Vec<Block> = Vec::new();
        for (index, sentence) in sentences.iter().enumerate() {
            let reading = Reading::new(document, index, None).text;
            let continues = |block: &Block| {
                let is_break = sentence.gap == Gap::Paragraph && block.text.len() >= SHORTEST_BYTES;
                let is_full = block.text.len() + reading.len() > LONGEST_BYTES;
                let follows_heading =
                    sentences[index - 1].kind == Kind::Heading && block.text.len() < SHORTEST_BYTES;
                follows_heading || !(is_break || is_full || sentence.kind == Kind::Heading)
            };
            if !blocks.last().is_some_and(continues) {
                blocks.push(Block {
                    id: String::new(),
                    sentences: index..index,
                    text: String::new(),
                    places: Vec::new(),
                });
            }
            let last = blocks.len() - 1;
            let block = &mut blocks[last];
            block.text += match sentence.gap {
                _ if block.places.is_empty() => "",
                Gap::Inline if sentences[index - 1].span.end() == sentence.span.start() => "",
                Gap::Inline => " ",
                Gap::Line | Gap::Paragraph => "\n",
            };
            block.places.push(block.text.len()..block.text.len() + reading.len());
            block.text += &reading;
            block.sentences.end = index + 1;
        }
        let (mut repeats, mut taken) = (HashMap::<_, u64>::new(), HashSet::new());
        for block in &mut blocks {
            let hash = blake3::hash(block.text.as_bytes());
            let repeat = repeats.entry(hash).or_default();
            while block.id.is_empty() || !taken.insert(block.id.clone()) {
                block.id = id(hash, *repeat);
                *repeat += 1;
            }
        }
        Self(blocks)
    }

    /// The blocks.
    pub fn all(&self) -> &[Block] {
        &self.0
    }

    /// The index of the block that holds a sentence, if that block is here.
    pub fn holding(&self, sentence: usize) -> Option<usize> {
        let index = self.0.partition_point(|block| block.sentences.end <= sentence);
        self.0.get(index).is_some_and(|block| block.sentences.contains(&sentence)).then_some(index)
    }

    /// Those of `sentences` that are here and have text, in order, each with its block.
    pub fn quotes(&self, sentences: &BTreeSet<usize>) -> Vec<(&Block, &str)> {
        let quote = |&sentence: &usize| {
            let block = &self.0[self.holding(sentence)?];
            let (_, text) = block.quotes().nth(sentence - block.sentences.start)?;
            (!text.trim().is_empty()).then_some((block, text))
        };
        sentences.iter().filter_map(quote).collect()
    }

    /// The blocks of the `ranked` sentences, best first, for as long as their costs fit `budget`.
    pub fn best(
        &self,
        ranked: impl IntoIterator<Item = usize>,
        mut budget: usize,
        mut cost: impl FnMut(&Block) -> usize,
    ) -> Self {
        let mut kept = BTreeSet::new();
        for index in ranked.into_iter().filter_map(|sentence| self.holding(sentence)) {
            if !kept.contains(&index) {
                let Some(rest) = budget.checked_sub(cost(&self.0[index])) else { break };
                budget = rest;
                kept.insert(index);
            }
        }
        Self(kept.into_iter().map(|index| self.0[index].clone()).collect())
    }

    /// Finds a quote word for word: in the block that it names, or else in any.
    pub fn locate(&self, document: &Document, named: &str, quote: &str) -> Option<(&Block, Span)> {
        let quote = Vec::from_iter(quote.split_whitespace()).join(" ");
        let unquoted = quote
            .strip_prefix(['"', '“'])
            .and_then(|rest| rest.strip_suffix(['"', '”']))
            .unwrap_or(&quote);
        let forms = [quote.clone(), restore(&quote), restore(unquoted)];
        let mut blocks = self.0.iter().filter(|block| block.id == named).chain(&self.0);
        blocks.find_map(|block| {
            Some((block, forms.iter().find_map(|form| block.find(document, form))?))
        })
    }
}

impl Block {
    /// Each sentence's index in the document, and its text.
    pub fn quotes(&self) -> impl Iterator<Item = (usize, &str)> {
        self.sentences.clone().zip(self.places.iter().map(|place| &self.text[place.clone()]))
    }

    fn find(&self, document: &Document, quote: &str) -> Option<Span> {
        if quote.trim().is_empty() {
            return None;
        }
        // "5 days" is no quote of "15 days", nor "$2" of "$2.50".
        let splits_word = |at: usize| {
            let (before, after) = self.text.split_at(at);
            let is_letter = |c: char| c.is_alphanumeric() && c.len_utf8() < 3;
            let is_digit = |c: char| c.is_ascii_digit();
            (before.ends_with(is_letter) && after.starts_with(is_letter))
                || (before.ends_with(is_digit)
                    && after
                        .strip_prefix(['.', ','])
                        .is_some_and(|rest| rest.starts_with(is_digit)))
                || (after.starts_with(is_digit)
                    && before.strip_suffix(['.', ',']).is_some_and(|rest| rest.ends_with(is_digit)))
        };
        let whole = self
            .places
            .iter()
            .find(|place| self.text[(*place).clone()] == *quote)
            .map(|place| place.start);
        let start = whole.or_else(|| {
            let flat = self.text.replace('\n', " ");
            flat.match_indices(quote)
                .map(|(at, _)| at)
                .find(|&at| !splits_word(at) && !splits_word(at + quote.len()))
        })?;
        let found = start..start + quote.len();
        let parts = self
            .sentences
            .clone()
            .zip(&self.places)
            .filter(|(_, place)| place.start < found.end && found.start < place.end);
        let source = |(sentence, place): (usize, &Range<usize>)| {
            let (start, end) = (found.start.max(place.start), found.end.min(place.end));
            Reading::new(document, sentence, None).source(start - place.start, end - place.start)
        };
        parts.map(source).reduce(Span::cover)
    }
}

fn id(text: blake3::Hash, repeat: u64) -> String {
    let hash = blake3::keyed_hash(text.as_bytes(), &repeat.to_le_bytes());
    hash.as_bytes()[..ID_CHARS]
        .iter()
        .filter_map(|&byte| char::from_digit(u32::from(byte) % 36, 36))
        .collect()
}
