//! What is marked, and how it looks.

use std::ops::Range;

use h2s_core::document::Span;
use h2s_core::highlight::Evidence;
use leptos::prelude::*;

use crate::engine::protocol::Request;
use crate::page::state::{Answer, State, Task};

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Final,
    Provisional,
    Heat,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Marks {
    /// In order, never overlapping.
    pub spans: Vec<Evidence>,
    standing: Standing,
    focus: Option<Span>,
}

impl Marks {
    pub fn class(&self, found: Evidence) -> &'static str {
        match (self.standing, found.passes(), self.focus == Some(found.span)) {
            (Standing::Heat, ..) => "heat",
            (Standing::Provisional, ..) => "provisional",
            (_, true, true) => "evidence current",
            (_, true, false) => "evidence",
            (_, false, true) => "guess current",
            (_, false, false) => "guess",
        }
    }

    /// Equal for as long as nothing in `range` changes.
    pub fn within(&self, range: Range<usize>) -> Self {
        let rest =
            &self.spans[self.spans.partition_point(|found| found.span.end() <= range.start)..];
        let spans =
            Vec::from(&rest[..rest.partition_point(|found| found.span.start() < range.end)]);
        let focus = self.focus.filter(|&focus| spans.iter().any(|found| found.span == focus));
        if spans.is_empty() {
            Self::default()
        } else {
            Self { spans, focus, standing: self.standing }
        }
    }
}

pub(super) fn track(state: State) -> Memo<Marks> {
    let (heat, task) = (RwSignal::new(Vec::new()), Task::default());
    Effect::new(move || {
        task.stop();
        heat.set(Vec::new());
        if let (true, Some(_), Some(opened)) =
            (state.shows_heat.get(), state.answered(), state.document())
        {
            task.start(state, async move {
                state
                    .call(&Request::Heat { document: opened.id })
                    .only()
                    .await
                    .map(|hot| heat.set(hot))
            });
        }
    });
    Memo::new(move |_| match &*state.answer.read() {
        _ if state.document().is_none() => Marks::default(),
        Answer::None | Answer::Waiting => Marks::default(),
        Answer::Working { spans, .. } => {
            Marks { spans: spans.clone(), standing: Standing::Provisional, focus: None }
        }
        Answer::Done(_) if state.shows_heat.get() => {
            Marks { spans: heat.get(), standing: Standing::Heat, focus: None }
        }
        Answer::Done(_) => {
            let mut spans = Vec::from_iter(state.passages().iter().map(|shown| shown.evidence));
            let focus = state.focus.get();
            // A citation is marked while the reader is at it.
            if let Some(cited) =
                focus.filter(|focus| spans.iter().all(|found| found.span != focus.span))
            {
                spans.retain(|found| {
                    found.span.end() <= cited.span.start() || cited.span.end() <= found.span.start()
                });
                spans.push(cited);
            }
            spans.sort_by_key(|found| found.span);
            Marks { spans, standing: Standing::Final, focus: focus.map(|focus| focus.span) }
        }
    })
}
