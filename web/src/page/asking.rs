//! Asks the open document, and moves among what was found.

use std::sync::Arc;

use h2s_core::highlight::Evidence;
use leptos::prelude::*;

use super::state::{Answer, State};
use crate::engine::protocol::{Passage, Request, Update};

impl State {
    /// Cancels the last question. While a PDF is being read, it waits for the text.
    pub fn ask(self, question: String) {
        let Some(opened) = untrack(|| self.document()) else {
            return self.early_question.set(Some(question));
        };
        let selection = self.selection();
        self.error.set(None);
        self.question.set(question.clone());
        self.asked.set(Some((question.clone(), selection)));
        self.answer.set(Answer::Waiting);
        self.focus.set(None);
        let mut updates =
            self.call(&Request::Ask { document: opened.id, question: question.clone(), selection });
        self.asking.start(self, async move {
            let mut unremembered = Some(question);
            let forget = |_: &anyhow::Error| {
                self.asked.set(None);
                self.answer.set(Answer::None);
            };
            while let Some(update) = updates.next().await.inspect_err(forget)? {
                self.apply(update);
                if let question @ Some(_) = unremembered.take() {
                    let opened = opened.clone();
                    self.attempt(async move { self.remember(&opened, None, question).await });
                }
            }
            Ok(())
        });
    }

    fn apply(self, update: Update) {
        let (best, answer) = match update {
            Update::Progress { stage, done, spans } => (
                spans.iter().copied().max_by(|a, b| a.score.total_cmp(&b.score)),
                Answer::Working { stage, done, spans },
            ),
            Update::Answered(answered) => {
                self.count.set(answered.highlights.spans.len() + answered.highlights.closest.len());
                (
                    answered.passages.first().map(|best| best.evidence),
                    Answer::Done(Arc::new(answered)),
                )
            }
        };
        self.answer.set(answer);
        if best.map(|best| best.span) != self.focus.get_untracked().map(|focus| focus.span) {
            self.focus.set(best);
        }
    }

    /// The passages that the slider lets through, best first.
    pub fn passages(self) -> Vec<Passage> {
        self.answered().map_or(Vec::new(), |answered| {
            answered.passages.iter().take(self.count.get()).cloned().collect()
        })
    }

    /// Those of them that are evidence, in the document's order.
    pub fn evidence(self) -> Vec<Evidence> {
        let mut spans = Vec::from_iter(
            self.passages().iter().map(|shown| shown.evidence).filter(|found| found.passes()),
        );
        spans.sort_by_key(|found| found.span);
        spans
    }

    /// Which of [`State::passages`] the reader is at, if any.
    pub fn position(self) -> Option<usize> {
        let focus = self.focus.get()?;
        self.passages().iter().position(|shown| shown.evidence.span == focus.span)
    }

    pub fn go_to(self, evidence: Evidence) {
        self.shows_heat.set(false);
        self.focus.set(Some(evidence));
    }

    /// Moves down the list, or up it, and round at its ends.
    pub fn step(self, by: isize) {
        let (passages, at) = untrack(|| (self.passages(), self.position()));
        let next =
            at.map_or(0, |at| (at as isize + by).rem_euclid(passages.len() as isize) as usize);
        passages.get(next).into_iter().for_each(|shown| self.go_to(shown.evidence));
    }
}
