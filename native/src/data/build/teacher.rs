//! One record's way through a teacher: subqueries, claims, a summary, and the three checks.

use std::collections::BTreeSet;

use anyhow::Result;
use h2s_core::ask::Blocks;
use h2s_core::ask::prompt::{defuse, labelled};
use h2s_core::document::Span;
use h2s_core::generate::{Message, Sampling};
use h2s_core::highlight::{Highlighter, Index, Question};
use h2s_core::metrics::{Metric, token_f1};

use super::{Author, Counts, Labels, Settings, claims};
use crate::data::Record;
use crate::solver::Solver;

const MOST_SUBQUERIES: usize = 4;
const REPLY_TOKENS: usize = 320;
/// Of a block, and of a task with its example.
const PART_TOKENS: usize = 400;
const REBUILD_TEMPERATURE: f32 = 0.7;
/// Claims that share this much of their words are one.
const SAME_CLAIM: f64 = 0.9;

/// An instruction, a worked example's input and its reply.
type Task = [&'static str; 3];

const DECOMPOSE: Task = [
    "List the separate facts that are needed to answer the question, each as a short question on its own line. List no more than are needed.",
    "In which city was the designer of Varn Lighthouse born?",
    "Who designed Varn Lighthouse?\nWhere was the designer of Varn Lighthouse born?",
];
const EXTRACT: Task = [
    "Find what the blocks say that meets the need. For each fact write three lines: the block's id, one sentence copied word for word, and the fact in plain words. If they say nothing, write None.",
    "[BLOCK_ID: k3v9x2ab]\nVarn Lighthouse was designed by Ida Moberg. It was first lit in 1874.\n\nQuestion: In which city was the designer of Varn Lighthouse born?\nNeed: Who designed Varn Lighthouse?",
    "Block: k3v9x2ab\nQuote: Varn Lighthouse was designed by Ida Moberg.\nClaim: Ida Moberg designed Varn Lighthouse.",
];
const SUMMARISE: Task = [
    "Join the facts into a short summary from which the question can be answered. Cover every need, keep each fact's label, and add nothing.",
    "Need: Who designed Varn Lighthouse?\n- Ida Moberg designed Varn Lighthouse. [E1]\nNeed: Where was the designer born?\n- Ida Moberg was born in Bergen. [E2]\n\nQuestion: In which city was the designer of Varn Lighthouse born?",
    "Ida Moberg designed Varn Lighthouse [E1], and she was born in Bergen [E2].",
];
const ANSWER: Task = [
    "Answer the question from the summary. Give the answer alone, as briefly as the question allows.",
    "Summary: Ida Moberg designed Varn Lighthouse [E1], and she was born in Bergen [E2].\n\nQuestion: In which city was the designer of Varn Lighthouse born?",
    "Bergen",
];

/// The most calls in one attempt that reads this many blocks, and about how many tokens they take.
pub(super) fn most_cost(blocks: usize) -> (usize, usize) {
    let calls = MOST_SUBQUERIES + 3;
    (calls, calls * (PART_TOKENS + REPLY_TOKENS) + MOST_SUBQUERIES * blocks * PART_TOKENS)
}

pub(super) struct Lesson<'a> {
    pub teacher: &'a Solver,
    pub retriever: &'a Highlighter,
    pub record: &'a Record,
    pub index: &'a mut Index,
    pub blocks: Blocks,
}

/// A claim whose quote was found.
struct Fact {
    /// The subquery that it was first found for.
    need: usize,
    text: String,
    span: Span,
}

impl Lesson<'_> {
    /// `None` if no attempt passes every check.
    pub fn build(mut self, settings: &Settings, counts: &mut Counts) -> Result<Option<Labels>> {
        let before = *counts;
        for attempt in 0..settings.attempts {
            *counts = Counts { rebuilds: attempt, ..before };
            let temperature = if attempt == 0 { 0.0 } else { REBUILD_TEMPERATURE };
            let sampling =
                Sampling { temperature, seed: attempt as u64, ..Sampling::greedy(REPLY_TOKENS) };
            if let Some(labels) = self.attempt(settings.blocks + attempt, &sampling, counts)? {
                return Ok(Some(labels));
            }
        }
        Ok(None)
    }

    fn attempt(
        &mut self,
        blocks: usize,
        sampling: &Sampling,
        counts: &mut Counts,
    ) -> Result<Option<Labels>> {
        let question = defuse(self.record.question.trim());
        let (listed, _) = self.ask(DECOMPOSE, &question, sampling)?;
        let (mut seen, mut needs) = (BTreeSet::new(), Vec::new());
        for line in listed
            .lines()
            .map(|line| line.trim_start_matches(|c: char| !c.is_alphabetic()))
            .filter(|line| !line.ends_with(':') && seen.insert(*line))
        {
            needs.extend(Question::new(line).ok().filter(|_| needs.len() < MOST_SUBQUERIES));
        }
        let mut facts = Vec::new();
        for (nth, need) in needs.iter().enumerate() {
            let is_covered = self.extract((nth, need), blocks, sampling, &mut facts, counts)?;
            counts.covered += usize::from(is_covered);
        }
        (counts.subqueries, counts.claims) = (needs.len(), facts.len());
        if needs.is_empty() || counts.covered < needs.len() {
            return Ok(None);
        }

        // A target numbers its quotes in the document's order.
        let document = self.index.document();
        let sentences =
            document.sentences_mostly_in(&Vec::from_iter(facts.iter().map(|fact| fact.span)));
        let line = |fact: &Fact| {
            let own = document.sentences_mostly_in(&[fact.span]);
            let labels = (1..)
                .zip(&sentences)
                .filter(|(_, sentence)| own.contains(sentence))
                .map(|(number, _)| format!(" [E{number}]"));
            format!("- {}{}\n", defuse(&fact.text), String::from_iter(labels))
        };
        let section = |(nth, need): (usize, &Question)| {
            format!(
                "Need: {}\n{}",
                defuse(need.text()),
                String::from_iter(facts.iter().filter(|fact| fact.need == nth).map(line))
            )
        };
        let (summary, is_cut) = self.ask(
            SUMMARISE,
            &format!(
                "{}\nQuestion: {question}",
                String::from_iter(needs.iter().enumerate().map(section))
            ),
            sampling,
        )?;
        if is_cut || summary.is_empty() {
            return Ok(None);
        }
        let (answer, _) = self.ask(
            ANSWER,
            &format!("Summary: {summary}\n\nQuestion: {question}"),
            &Sampling::greedy(REPLY_TOKENS),
        )?;
        let metric = self.record.metric.unwrap_or_default();
        // No two summaries share most of their words.
        let least = if matches!(metric, Metric::RougeL | Metric::Cited) { 0.2 } else { 0.5 };
        counts.answerable = usize::from(metric.score(&answer, &self.record.answers, 1.0) >= least);
        let evidence = sentences
            .iter()
            .map(|&sentence| document.chars_of_span(document.sentences()[sentence].span))
            .collect();
        Ok((counts.answerable > 0).then_some(Labels {
            evidence,
            summary,
            summary_by: Author::Teacher,
        }))
    }

    /// Adds the new `facts` that meet a need, and says whether any claim did.
    fn extract(
        &mut self,
        (nth, need): (usize, &Question),
        blocks: usize,
        sampling: &Sampling,
        facts: &mut Vec<Fact>,
        counts: &mut Counts,
    ) -> Result<bool> {
        // A need may speak of what only an earlier fact names, so the last of those joins its query.
        let query = Question::new(&format!(
            "{} {}",
            need.text(),
            facts.last().map_or("", |fact| &fact.text)
        ))
        .unwrap_or(need.clone());
        let shown = self.blocks.best(
            pollster::block_on(self.retriever.retrieve(self.index, &query))?,
            blocks,
            |_| 1,
        );
        let input = format!(
            "{}Question: {}\nNeed: {}",
            String::from_iter(shown.all().iter().map(labelled)),
            defuse(self.record.question.trim()),
            defuse(need.text())
        );
        let ((reply, _), mut is_covered) = (self.ask(EXTRACT, &input, sampling)?, false);
        for claim in claims::parse(&reply) {
            counts.citations += 1;
            let Some((span, is_exact)) = claim.locate(self.index.document(), &shown) else {
                continue;
            };
            *if is_exact { &mut counts.exact } else { &mut counts.fuzzy } += 1;
            is_covered = true;
            if facts.iter().all(|fact| token_f1(&fact.text, claim.text) < SAME_CLAIM) {
                facts.push(Fact { need: nth, text: claim.text.into(), span });
            }
        }
        Ok(is_covered)
    }

    /// The reply, and whether it was cut short.
    fn ask(&self, task: Task, input: &str, sampling: &Sampling) -> Result<(String, bool)> {
        let turns = ["system", "user", "assistant", "user"]
            .into_iter()
            .zip(task.into_iter().chain([input]));
        let reply = self
            .teacher
            .complete(
                &Vec::from_iter(turns.map(|(role, text)| Message::new(role, text))),
                sampling,
                1,
                &mut |_| {},
            )?
            .remove(0);
        Ok((reply.text.rsplit("</think>").next().unwrap_or_default().trim().into(), reply.is_cut))
    }
}
