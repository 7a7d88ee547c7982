//! A model's output as a checked answer, with all that its asker must be told.

use anyhow::{Result, ensure};
use h2s_core::ask::{Answer, Structure};
use h2s_core::document::Document;
use h2s_core::highlight::Question;
use h2s_core::render::AnswerReport;
use serde::Serialize;

use crate::asking::{Asker, Prepared};
use crate::solver::Completion;

pub(crate) struct Concluded<'a> {
    document: &'a Document,
    question: &'a Question,
    prepared: &'a Prepared,
    completion: &'a Completion,
    answer: Answer,
    device: String,
}

/// `docs/asking.md` describes the fields.
#[derive(Serialize)]
pub(crate) struct Output<'a> {
    question: &'a str,
    #[serde(flatten)]
    answer: AnswerReport<'a>,
    pub evidence_by: &'a str,
    blocks: usize,
    blocks_read: usize,
    prompt_tokens: usize,
    output_tokens: usize,
    pub notices: Vec<String>,
    pub device: &'a str,
}

impl Asker {
    /// Fails if the output lacks a section.
    pub(crate) fn conclude<'a>(
        &self,
        document: &'a Document,
        question: &'a Question,
        prepared: &'a Prepared,
        completion: &'a Completion,
    ) -> Result<Concluded<'a>> {
        let answer = Answer::new(document, &prepared.blocks, &completion.text);
        let cause = if completion.is_cut {
            "reached --max-tokens before it finished"
        } else {
            "did not keep to the format"
        };
        ensure!(
            answer.structure != Structure::Missing,
            "the model {cause}: its output lacks its evidence, summary or answer"
        );
        Ok(Concluded {
            document,
            question,
            prepared,
            completion,
            answer,
            device: self.solver.device(),
        })
    }
}

impl Concluded<'_> {
    pub fn report(&self) -> Output<'_> {
        let Self { document, question, prepared, completion, answer, device } = self;
        let cut = completion
            .is_cut
            .then(|| "The output reached --max-tokens and was cut short.".to_owned());
        Output {
            question: question.text(),
            answer: AnswerReport::new(document, answer),
            evidence_by: if prepared.opening.is_some() { "highlighter" } else { "model" },
            blocks: prepared.all_blocks,
            blocks_read: prepared.blocks.all().len(),
            prompt_tokens: completion.prompt_tokens,
            output_tokens: completion.output_tokens,
            notices: prepared.notices.iter().cloned().chain(answer.notices()).chain(cut).collect(),
            device,
        }
    }
}
