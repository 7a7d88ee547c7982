//! `POST /v1/ask`, and the local model's writing, which chat completions share.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Sse, sse};
use futures::channel::mpsc::{self, UnboundedSender};
use futures::{FutureExt, Stream, StreamExt};
use h2s_core::generate::{Event, Message, Sampling};
use h2s_core::highlight::Question;
use h2s_core::render::AnswerStream;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};
use super::queue::Ticket;
use super::submission::{Content, Submission};
use super::{Server, Shared};
use crate::asking::{Asker, Method};
use crate::solver::{Completion, Solver};

pub(super) const USUAL_TOKENS: usize = 1024;

pub(super) enum Task {
    /// Evidence, a summary and an answer: as text for a person, or `is_raw`, as the model writes them.
    Answer { content: Content, question: Question, is_raw: bool },
    /// An ordinary reply.
    Chat(Vec<Message>),
}

pub(super) enum Update {
    Read(f32),
    Text(String),
    /// With the checked answer, if the task was one.
    Done(Completion, Value),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    question: String,
    stream: Option<bool>,
    max_tokens: Option<NonZeroUsize>,
}

pub(super) async fn handle(
    State(server): Shared,
    ticket: Ticket,
    submission: Submission<Options>,
) -> Outcome {
    let Submission { documents, options, .. } = submission;
    let [content] = documents
        .try_into()
        .map_err(|_| Failure::bad_request("an answer is about one document"))?;
    let task = Task::Answer { content, question: Question::new(&options.question)?, is_raw: false };
    let sampling = Sampling::greedy(options.max_tokens.map_or(USUAL_TOKENS, NonZeroUsize::get));
    let updates = write(server, ticket, task, sampling).await?;
    if options.stream == Some(false) {
        return Ok(Json(gather(updates).await?.2).into_response());
    }
    let event = |update| {
        let (name, data) = match update {
            Ok(Update::Read(done)) => ("progress", json!({"done": done})),
            Ok(Update::Text(text)) => ("text", json!({"text": text})),
            Ok(Update::Done(_, answer)) => ("answer", answer),
            Err(failure) => ("error", Failure::json(&failure)),
        };
        Ok::<_, Infallible>(sse::Event::default().event(name).data(data.to_string()))
    };
    Ok(Sse::new(updates.map(event)).into_response())
}

/// All of the text, and what [`Update::Done`] holds.
pub(super) async fn gather(
    mut updates: impl Stream<Item = Outcome<Update>> + Unpin,
) -> Outcome<(String, Completion, Value)> {
    let mut text = String::new();
    while let Some(update) = updates.next().await {
        match update? {
            Update::Read(_) => {}
            Update::Text(more) => text += &more,
            Update::Done(completion, answer) => return Ok((text, completion, answer)),
        }
    }
    Err(Failure::new(StatusCode::INTERNAL_SERVER_ERROR, "the answer broke off"))
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Waits for the model's first sign of life, so that a refusal still has its status.
/// Dropping the stream stops the model.
pub(super) async fn write(
    server: Arc<Server>,
    ticket: Ticket,
    task: Task,
    sampling: Sampling,
) -> Outcome<impl Stream<Item = Outcome<Update>> + Send + Unpin> {
    let absent = || Failure::new(StatusCode::NOT_FOUND, "the server was started without a --model");
    let asker = server.asker.clone().ok_or_else(absent)?.lock_owned().await;
    let ((sender, updates), cancel) = (mpsc::unbounded(), CancelOnDrop(Arc::default()));
    if let Solver::Local(local) = &asker.solver {
        local.model().cancel_on(cancel.0.clone());
    }
    let failures = sender.clone();
    let work = ticket.run(async move || perform(&server, &asker, task, sampling, &sender).await);
    let work = work.map(move |outcome| {
        drop(cancel);
        outcome.map_err(|failure| failures.unbounded_send(Err(failure))).ok();
        None
    });
    let updates = futures::stream::select(updates.map(Some), work.into_stream())
        .filter_map(std::future::ready);
    let mut updates = Box::pin(updates);
    let first = updates.next().await.transpose()?;
    Ok(futures::stream::iter(first.map(Ok)).chain(updates))
}

async fn perform(
    server: &Server,
    asker: &Asker,
    task: Task,
    sampling: Sampling,
    updates: &UnboundedSender<Outcome<Update>>,
) -> Outcome<()> {
    let send = |update| drop(updates.unbounded_send(Ok(update)));
    let mut sent = 0;
    let mut unsent = |text: &str| {
        text.get(std::mem::replace(&mut sent, text.len())..).unwrap_or_default().to_owned()
    };
    let relay = |event: Event, new_text: &mut dyn FnMut(&str) -> String| match event {
        Event::Read(done) => send(Update::Read(done)),
        Event::Wrote(_, text) => Some(new_text(text))
            .filter(|new| !new.is_empty())
            .into_iter()
            .for_each(|new| send(Update::Text(new))),
    };
    let (completion, answer) = match task {
        Task::Chat(messages) => {
            let mut report = |event: Event| relay(event, &mut unsent);
            (asker.solver.complete(&messages, &sampling, 1, &mut report)?.remove(0), Value::Null)
        }
        Task::Answer { content, question, is_raw } => {
            let method = Method {
                is_plain: false,
                is_constrained: true,
                has_opening: None,
                may_choose_blocks: true,
                sampling,
            };
            let mut index = server.indexes.lock(&content).await?;
            let prepared = asker
                .prepare(&mut index, &question, &method)?
                .context("the document is too long")?;
            let mut stream = AnswerStream::new(index.document(), &prepared.blocks);
            let mut new_text = |text: &str| if is_raw { unsent(text) } else { stream.update(text) };
            let completion = asker
                .run(&prepared, &method, 1, &mut |event| relay(event, &mut new_text))?
                .remove(0);
            let answer = serde_json::to_value(
                asker.conclude(index.document(), &question, &prepared, &completion)?.report(),
            )?;
            (completion, answer)
        }
    };
    send(Update::Done(completion, answer));
    Ok(())
}
