//! One run of one case, and its scores.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, bail};
use h2s_core::ask::{Answer, Blocks, Section, Structure, prompt};
use h2s_core::highlight::{Index, Question};
use h2s_core::metrics::{harmonic_mean, recall};
use serde::{Deserialize, Serialize};

use super::Variant;
use crate::asking::{Asker, Method, Prepared};
use crate::data::Record;
use crate::solver::{Completion, Solver};

/// Names a run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// How the question was put.
    pub variant: Variant,
    /// The limit on the output.
    pub max_tokens: usize,
    /// The case's task.
    pub task: String,
    /// The case's place in its task.
    pub index: usize,
}

/// A line of `results.jsonl`. `docs/evaluation.md` describes the fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Outcome {
    #[serde(flatten)]
    pub key: Key,
    pub id: serde_json::Value,
    pub score: f64,
    pub evidence_recall: Option<f64>,
    pub summary_rouge_l: Option<f64>,
    pub esq: Option<f64>,
    pub reward: Option<f64>,
    pub structure: Option<Structure>,
    pub quotes: usize,
    pub dropped_quotes: usize,
    pub too_long: bool,
    pub blocks_chosen: bool,
    pub attention: Option<Vec<BlockAttention>>,
    pub seconds: f64,
    #[serde(flatten)]
    pub completion: Completion,
}

/// The attention that one block gets as the evidence begins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlockAttention {
    /// The block's id.
    pub block: String,
    /// Its share of the attention that goes to the document.
    pub share: f32,
    /// Whether it holds labelled evidence.
    pub is_evidence: bool,
}

impl Outcome {
    pub(super) fn measure(
        asker: &Asker,
        index: &mut Index,
        record: &Record,
        method: &Method,
        has_attention: bool,
        key: Key,
    ) -> Result<Self> {
        let start = Instant::now();
        let prepared = asker.prepare(index, &Question::new(&record.question)?, method)?;
        let completion = match &prepared {
            Some(prepared) => asker.run(prepared, method, 1, &mut |_| {})?.remove(0),
            None => Completion::default(),
        };
        let seconds = start.elapsed().as_secs_f64();

        let (document, all) = (index.document(), Blocks::new(index.document()));
        let known = record.reference(document, &all);
        let (reference, reward) = (known.block_ids(), known.reward(&completion.text));
        let answer = Answer::new(
            document,
            prepared.as_ref().map_or(&all, |prepared| &prepared.blocks),
            &completion.text,
        );
        let cited: BTreeSet<&str> =
            answer.evidence.iter().map(|citation| citation.block.as_str()).collect();
        let quotes = answer.evidence.len();
        let score = if method.is_plain && prepared.is_some() {
            known.metric.score(&completion.text, &record.answers, 0.0)
        } else {
            reward.answer
        };
        let has_summary = record.summary.is_some() || !reference.is_empty();
        let summary_rouge_l = (has_summary && !method.is_plain).then_some(reward.summary);
        let evidence_recall =
            (!method.is_plain && !reference.is_empty()).then(|| recall(&cited, &reference));
        Ok(Self {
            key,
            id: record.id.clone(),
            score,
            evidence_recall,
            summary_rouge_l,
            reward: (record.evidence.is_some() && !method.is_plain).then_some(reward.total),
            esq: evidence_recall
                .zip(summary_rouge_l)
                .map(|(evidence, summary)| harmonic_mean(evidence, summary)),
            structure: (!method.is_plain).then_some(answer.structure),
            quotes,
            dropped_quotes: answer.dropped,
            too_long: prepared.is_none(),
            blocks_chosen: prepared
                .as_ref()
                .is_some_and(|prepared| prepared.blocks.all().len() < prepared.all_blocks),
            attention: prepared
                .filter(|_| has_attention)
                .map(|prepared| attention(&asker.solver, &prepared, &reference))
                .transpose()?,
            seconds,
            completion,
        })
    }
}

fn attention(
    solver: &Solver,
    prepared: &Prepared,
    reference: &BTreeSet<&str>,
) -> Result<Vec<BlockAttention>> {
    let Solver::Local(local) = solver else {
        bail!("only a local model's attention can be measured")
    };
    let mut model = local.model();
    let text = format!("{}{}\n", model.render(&prepared.messages)?, Section::Evidence.tags()[0]);
    let (blocks, mut end) = (prepared.blocks.all(), 0);
    let place = |block| {
        let start = end + text[end..].find(&prompt::label(block)).unwrap_or(0);
        end = start + text[start..].find("\n\n").unwrap_or(0);
        start..end
    };
    let shares =
        pollster::block_on(model.attention(&text, &Vec::from_iter(blocks.iter().map(place))))?;
    let total = shares.iter().sum::<f32>().max(f32::MIN_POSITIVE);
    let describe = |(block, share): (&h2s_core::ask::Block, f32)| BlockAttention {
        block: block.id.clone(),
        share: share / total,
        is_evidence: reference.contains(block.id.as_str()),
    };
    Ok(blocks.iter().zip(shares).map(describe).collect())
}
