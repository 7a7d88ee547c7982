//! An actor with a question in mind.

use std::ops::Range;

use super::Question;
use super::passage::Passage;
use crate::Result;
use crate::model::{Model, Sequence};

pub(super) struct Reader<'a> {
    pub actor: &'a Model,
    pub question: Vec<u32>,
    pub is_question_cut: bool,
}

impl<'a> Reader<'a> {
    pub fn new(actor: &'a Model, question: &Question) -> Result<Self> {
        let mut question = actor.tokenizer().ids(&question.reading())?;
        let is_question_cut = question.len() > Question::READ_TOKENS;
        question.truncate(Question::READ_TOKENS);
        Ok(Self { actor, question, is_question_cut })
    }

    /// How many tokens of text fit in a window beside the question.
    pub fn room(&self) -> usize {
        self.actor.window() - self.actor.tokenizer().pair(&self.question, &[]).ids.len()
    }

    pub fn inputs(&self, passage: &Passage, windows: &[Range<usize>]) -> Vec<Sequence> {
        let input = |window: &Range<usize>| {
            self.actor.tokenizer().pair(&self.question, &passage.ids[window.clone()])
        };
        windows.iter().map(input).collect()
    }

    /// Writes the logits of the tokens in `windows` to their places in `logits`.
    pub async fn read(
        &self,
        passage: &Passage,
        windows: &[Range<usize>],
        logits: &mut [f32],
    ) -> Result<()> {
        let batch = self.inputs(passage, windows);
        let outputs = self.actor.runner().run(&batch).await?;
        for ((window, sequence), output) in windows.iter().zip(&batch).zip(outputs) {
            logits[window.clone()]
                .copy_from_slice(&output[sequence.second_segment..][..window.len()]);
        }
        Ok(())
    }
}
