//! Open documents: indexing them ahead of a question, and putting questions to them.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use futures::future::{Either, select};
use futures::lock::{Mutex, MutexGuard};
use h2s_core::Error;
use h2s_core::document::Document;
use h2s_core::engine::device::Device;
use h2s_core::highlight::{
    Evidence, Highlighter, Highlights, Index, Progress, Question, Selection, Stage,
};
use js_sys::Date;

use super::state::{Engine, State, Undo};
use crate::link::Caller;

const REPORT_MILLISECONDS: f64 = 100.0;

pub(super) struct Opened {
    /// Readable while a question has the index.
    pub document: std::sync::Arc<Document>,
    index: Mutex<Index>,
    /// Embeddings from an earlier visit, until the embedder is there to check them.
    saved: Cell<Option<Vec<u8>>>,
    needs_saving: Cell<bool>,
}

pub(super) struct Outcome {
    pub highlights: Highlights,
    pub generation: u32,
    pub is_final: bool,
    pub milliseconds: f64,
}

impl Engine {
    pub fn opened(&self, id: u32) -> Result<Rc<Opened>> {
        self.state().documents.get(&id).cloned().context("the document is not open")
    }

    /// The best models so far, and the document's index.
    pub async fn lock<'a>(
        &self,
        opened: &'a Opened,
    ) -> Result<(Highlighter, MutexGuard<'a, Index>)> {
        let mut index = opened.index.lock().await;
        let state = self.state();
        let highlighter = state.highlighter().cloned();
        let highlighter = highlighter.ok_or_else(|| {
            anyhow!(state.failure.clone().unwrap_or("no model has loaded yet".into()))
        })?;
        if let (Some(maker), None) = (&state.embedder, &state.own)
            && let Some(saved) = opened.saved.take()
        {
            opened.needs_saving.set(highlighter.restore(&mut index, maker, &saved).is_none());
        }
        Ok((highlighter, index))
    }

    /// Never ends: the document closes when the call is cancelled.
    pub async fn keep(
        &self,
        document: Document,
        saved: Option<Vec<u8>>,
        caller: Caller,
    ) -> Result<()> {
        let index = Index::new(document);
        let opened = Rc::new(Opened {
            document: index.shared_document(),
            index: index.into(),
            saved: saved.into(),
            needs_saving: true.into(),
        });
        self.change(|state| drop(state.documents.insert(caller.id, opened.clone())));
        let _close = Undo(self, |state: &mut State| drop(state.documents.remove(&caller.id)));
        let mut done = 0;
        loop {
            self.until(|state| state.questions == 0 && state.generation != done).await;
            let generation = self.state().generation;
            let step = pin!(self.index_ahead(&opened, caller));
            // An error is left for the next question to meet and report.
            if let Either::Right((Ok(false) | Err(_), _)) =
                select(self.until(|state| state.questions > 0), step).await
            {
                done = generation;
            }
        }
    }

    /// Says whether there is more to do.
    async fn index_ahead(&self, opened: &Opened, caller: Caller) -> Result<bool> {
        let _busy = self.busy.lock().await;
        let (highlighter, mut index) = self.lock(opened).await?;
        let has_more = highlighter.prepare_step(&mut index).await?;
        let maker =
            self.state().embedder.clone().filter(|_| !has_more && opened.needs_saving.get());
        if let Some(saved) = maker.and_then(|maker| highlighter.save(&mut index, &maker)) {
            caller.send(&serde_bytes::Bytes::new(&saved));
            opened.needs_saving.set(false);
        }
        Ok(has_more)
    }

    /// Waits until `is_due`, then answers. If the GPU fails, the CPU answers instead.
    pub async fn answer(
        &self,
        opened: &Opened,
        (question, selection): (&Question, Selection),
        is_due: impl Fn(&State) -> bool,
        mut report: impl FnMut(Stage, f32, Vec<Evidence>),
    ) -> Result<Outcome> {
        loop {
            self.until(|state| {
                is_due(state) && (state.is_final() || state.highlighter().is_some())
            })
            .await;
            let _turn = self.turn().await;
            if self.state().highlighter().is_none() && !self.state().is_final() {
                continue;
            }
            let (highlighter, mut index) = self.lock(opened).await?;
            let (generation, is_final, start) =
                (self.state().generation, self.state().is_final(), Date::now());
            let mut last = None;
            let throttled = |Progress { stage, done, provisional }: Progress| {
                if last.is_none_or(|(told, at)| {
                    told != stage || Date::now() - at >= REPORT_MILLISECONDS
                }) {
                    report(stage, done, provisional());
                    last = Some((stage, Date::now()));
                }
            };
            match highlighter.highlight(&mut index, question, selection, throttled).await {
                Err(Error::Device(_)) if matches!(self.state().device, Some(Device::Gpu(_))) => {
                    self.change(State::lose_gpu)
                }
                outcome => {
                    return Ok(Outcome {
                        highlights: outcome?,
                        generation,
                        is_final,
                        milliseconds: Date::now() - start,
                    });
                }
            }
        }
    }
}
