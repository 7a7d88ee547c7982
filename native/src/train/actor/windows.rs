//! The windows of a record that supervised training reads, with a target for each sentence.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use anyhow::Result;
use h2s_core::document::Document;
use h2s_core::highlight::{Excerpt, Grain, Highlighter, Index, Question};
use h2s_core::model::{Model, Sequence};
use pollster::block_on;

use super::strays::Strays;
use super::{Supervision, labelled_sentences};
use crate::data::Record;
use crate::train::split::Split;

/// A hard negative is one of this many windows that best match the question's words.
const HARD_NEGATIVES: usize = 3;
/// Documents are kept with their embeddings up to this much text, which takes ten times as much.
const MOST_INDEXED_BYTES: usize = 64 << 20;

/// One input, and what its sentences should score.
pub(super) struct Example {
    pub input: Sequence,
    /// The rows of each sentence's words, and its target.
    pub sentences: Vec<(Vec<usize>, f32)>,
}

pub(super) struct Windows<'a> {
    actor: Model,
    /// What chooses the sentences of a packed window.
    ranker: Option<Highlighter>,
    teacher: Option<Model>,
    how: &'a Supervision,
    strays: Strays<'a>,
    indices: HashMap<blake3::Hash, Index>,
}

impl<'a> Windows<'a> {
    pub fn new(
        actor: Model,
        ranker: Option<Highlighter>,
        teacher: Option<Model>,
        how: &'a Supervision,
        split: &'a Split,
    ) -> Self {
        Self {
            actor,
            ranker,
            teacher,
            how,
            strays: Strays::new(&split.sets),
            indices: HashMap::new(),
        }
    }

    pub fn of(&mut self, record: &Record, rng: &mut fastrand::Rng) -> Result<Vec<Example>> {
        if self.indices.values().map(|index| index.document().text().len()).sum::<usize>()
            > MOST_INDEXED_BYTES
        {
            self.indices.clear();
        }
        let key = blake3::hash(record.document.as_bytes());
        let mut index = self
            .indices
            .remove(&key)
            .map_or_else(|| Document::new(&record.document).map(Index::new), Ok)?;
        let stray =
            (rng.f64() < self.how.unrelated).then(|| self.strays.draw(record, rng)).flatten();
        let labels = if stray.is_some() {
            Some(BTreeSet::new())
        } else {
            labelled_sentences(record, index.document())
        };
        let question = Question::new(stray.unwrap_or(&record.question))?;

        let wanted = Vec::from_iter(labels.iter().flatten().copied());
        let (excerpt, windows) = match &self.ranker {
            Some(ranker) => {
                let (_, ranking) = block_on(ranker.rank(&mut index, &question, |_| {}))?;
                let excerpt =
                    Excerpt::packed(&self.actor, index.document(), &question, &ranking, &wanted)?;
                let first = Vec::from_iter(0..excerpt.inputs().len().min(1));
                (excerpt, first)
            }
            None => {
                let excerpt = Excerpt::whole(&self.actor, index.document(), &question)?;
                let windows = self.choose(&excerpt, &wanted, rng);
                (excerpt, windows)
            }
        };
        let example =
            |window| self.example(index.document(), &question, &excerpt, window, labels.as_ref());
        let mut examples: Vec<_> = windows.into_iter().map(example).collect::<Result<_>>()?;
        examples.retain(|example| !example.sentences.is_empty());
        if self.ranker.is_some() {
            self.indices.insert(key, index);
        }
        Ok(examples)
    }

    /// A window with evidence, and some without: by turns a hard one and any one.
    fn choose(&self, excerpt: &Excerpt, wanted: &[usize], rng: &mut fastrand::Rng) -> Vec<usize> {
        let (relevance, all): (_, Range<usize>) = (excerpt.relevance(), 0..excerpt.inputs().len());
        let (with, mut without): (Vec<_>, Vec<_>) = all.partition(|&window| {
            excerpt.sentences_in(window).iter().any(|sentence| wanted.contains(sentence))
        });
        without.sort_by(|&a, &b| relevance[b].total_cmp(&relevance[a]));
        let mut chosen = Vec::from_iter(rng.choice(with));
        for nth in 0..self.how.negatives.max(usize::from(chosen.is_empty())).min(without.len()) {
            let among =
                if nth % 2 == 0 { HARD_NEGATIVES.min(without.len()) } else { without.len() };
            chosen.push(without.remove(rng.usize(..among)));
        }
        chosen
    }

    fn example(
        &self,
        document: &Document,
        question: &Question,
        excerpt: &Excerpt,
        window: usize,
        labels: Option<&BTreeSet<usize>>,
    ) -> Result<Example> {
        let mut taught = BTreeMap::new();
        if let Some(teacher) = &self.teacher {
            let same =
                Excerpt::new(teacher, document, question, excerpt.sentences_in(window).into())?;
            taught.extend(same.scores(&block_on(teacher.runner().run(same.inputs()))?));
        }
        let share = self.how.teacher_share as f32;
        let sentences = excerpt.units(Grain::Sentence).into_iter().filter_map(|unit| {
            let rows = Vec::from_iter(
                unit.rows.iter().filter(|(within, _)| *within == window).map(|(_, row)| *row),
            );
            let label = labels.map(|labels| f32::from(labels.contains(&unit.sentence)));
            let target = match (label, taught.get(&unit.sentence).copied()) {
                (Some(label), Some(score)) => label + share * (score - label),
                (label, score) => label.or(score)?,
            };
            (!rows.is_empty()).then_some((rows, target))
        });
        Ok(Example { input: excerpt.inputs()[window].clone(), sentences: sentences.collect() })
    }
}
