//! `/v1/chat/completions` and `/v1/models`: marks the evidence for an upstream, or answers here.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode};
use axum::response::{IntoResponse, Sse, sse};
use bytes::Bytes;
use futures::{StreamExt, stream};
use h2s_core::ask::prompt::parse_h2s;
use h2s_core::generate::Sampling;
use h2s_core::highlight::{Question, Selection};
use h2s_core::render::{Mode, Style};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ask::{self, Task, Update};
use super::conversation::{Conversation, Found};
use super::failure::{Failure, Outcome};
use super::queue::Ticket;
use super::submission::Content;
use super::{Server, Shared};
use crate::solver::Completion;

/// Says what was done with a request.
pub(super) const REPORT: HeaderName = HeaderName::from_static("x-h2s");
const MODE: &str = "x-h2s-mode";
const LOCAL_MODEL: &str = "h2s";
const RECAP: &str = "These quotes from the text above are likely evidence for the question:";

pub(super) async fn models(State(server): Shared, headers: HeaderMap) -> Outcome {
    if let Some(upstream) = &server.upstream {
        return upstream
            .forward(Method::GET, "models", headers, Bytes::new(), server.guard.has_token())
            .await;
    }
    let model = |_| json!({"id": LOCAL_MODEL, "object": "model", "created": 0, "owned_by": "h2s"});
    Ok(Json(json!({"object": "list", "data": Vec::from_iter(server.asker.as_ref().map(model))}))
        .into_response())
}

pub(super) async fn complete(
    State(server): Shared,
    ticket: Ticket,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Outcome {
    let body = body?;
    let Some(upstream) = &server.upstream else { return answer_here(server, ticket, &body).await };
    let mode = match headers.get(MODE).map(|mode| mode.to_str().unwrap_or_default()) {
        None => Some(server.settings.mode),
        Some("off") => None,
        Some(mode) => Some(mode.parse().map_err(|_| {
            Failure::bad_request("X-H2S-Mode must be recap, emphasis, prune or off")
        })?),
    };
    let (marking, original) = (server.clone(), body.clone());
    let (body, report) =
        match ticket.run(async move || mark(&marking, &original, mode).await).await? {
            Ok((marked, report)) => (marked.into(), report),
            Err(reason) => (body, format!("unchanged; reason={reason}")),
        };
    let response =
        upstream.forward(Method::POST, "chat/completions", headers, body, server.guard.has_token());
    Ok(([(REPORT, report)], response.await).into_response())
}

/// The new body and what was done to it, or why it stays as it is.
async fn mark(
    server: &Server,
    body: &[u8],
    mode: Option<Mode>,
) -> Outcome<Result<(Vec<u8>, String), &'static str>> {
    let Some(mode) = mode else { return Ok(Err("off")) };
    let Ok(conversation) = Conversation::parse(body) else { return Ok(Err("not-understood")) };
    let Found { question, documents } = match conversation.find() {
        _ if parse_h2s(&conversation.messages()).is_some() => return Ok(Err("h2s-prompt")),
        Err(reason) => return Ok(Err(reason)),
        Ok(found) => found,
    };
    let mut found = Vec::new();
    for (nth, part) in documents {
        let text = &conversation.texts[nth];
        // A system message's instructions would be pruned with the rest.
        if mode == Mode::Prune && matches!(text.role.as_str(), "system" | "developer") {
            continue;
        }
        let document = &text.content[part.clone()];
        let Ok(mut index) = server.indexes.lock(&Content::Text(document.into())).await else {
            continue;
        };
        let spans = server
            .highlighter
            .highlight(&mut index, &question, Selection::default(), |_| {})
            .await?
            .spans;
        if !spans.is_empty() {
            found.push((nth, part, index.shared_document(), spans));
        }
    }
    if found.is_empty() {
        return Ok(Err("no-evidence"));
    }
    let style = Style { mode, marker: server.settings.marker, ..Default::default() };
    let edits = if mode == Mode::Recap {
        let last = conversation.texts.len() - 1;
        let evidence = style.evidence(&Vec::from_iter(
            found.iter().map(|(_, _, document, spans)| (&**document, &spans[..])),
        ));
        vec![(
            last,
            format!("{}\n\n{RECAP}\n{}", conversation.texts[last].content, evidence.trim_end()),
        )]
    } else {
        Vec::from_iter(found.iter().map(|(nth, part, document, spans)| {
            let mut content = conversation.texts[*nth].content.clone();
            let new = match mode {
                Mode::Prune => format!("\n{}", style.evidence(&[(document, spans)])),
                _ => style.emphasised(document, spans),
            };
            content.replace_range(part.clone(), &new);
            (*nth, content)
        }))
    };
    let spans: usize = found.iter().map(|(.., spans)| spans.len()).sum();
    Ok(Ok((conversation.edited(&edits), format!("marked; mode={mode}; spans={spans}"))))
}

#[derive(Deserialize)]
struct Options {
    stream: Option<bool>,
    max_tokens: Option<NonZeroUsize>,
    max_completion_tokens: Option<NonZeroUsize>,
    tools: Option<Vec<Value>>,
}

async fn answer_here(server: Arc<Server>, ticket: Ticket, body: &[u8]) -> Outcome {
    if server.asker.is_none() {
        return Err(Failure::new(
            StatusCode::NOT_FOUND,
            "the server was started with neither --upstream nor --model",
        ));
    }
    let (conversation, options) =
        (Conversation::parse(body)?, serde_json::from_slice::<Options>(body)?);
    let messages = conversation.messages();
    if messages.is_empty() || options.tools.is_some_and(|tools| !tools.is_empty()) {
        return Err(Failure::bad_request(
            "the local model needs a message with text, and cannot call tools",
        ));
    }
    let (report, task) = match (parse_h2s(&messages), conversation.find()) {
        (Some((document, question)), _) => (
            "answered".into(),
            Task::Answer {
                content: Content::Text(document),
                question: Question::new(question)?,
                is_raw: true,
            },
        ),
        (None, Ok(Found { question, documents })) => {
            let texts =
                documents.into_iter().map(|(nth, part)| &conversation.texts[nth].content[part]);
            let content = Content::Text(Vec::from_iter(texts).join("\n\n"));
            ("answered".into(), Task::Answer { content, question, is_raw: false })
        }
        (None, Err(reason)) => (format!("unchanged; reason={reason}"), Task::Chat(messages)),
    };
    let most = options
        .max_completion_tokens
        .or(options.max_tokens)
        .map_or(ask::USUAL_TOKENS, NonZeroUsize::get);
    let updates = ask::write(server, ticket, task, Sampling::greedy(most)).await?;
    let (id, created) = (
        format!("chatcmpl-{:016x}", fastrand::u64(..)),
        UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
    );
    let wrap = move |object: &str, choice: Value| json!({"id": id, "object": object, "created": created, "model": LOCAL_MODEL, "choices": [choice]});
    let finish = |mut reply: Value, completion: &Completion, answer: Value| {
        let (read, wrote) = (completion.prompt_tokens, completion.output_tokens);
        reply["choices"][0]["finish_reason"] =
            if completion.is_cut { "length" } else { "stop" }.into();
        reply["usage"] = json!({"prompt_tokens": read, "completion_tokens": wrote, "total_tokens": read + wrote});
        reply["h2s"] = answer;
        reply
    };
    if options.stream != Some(true) {
        let (text, completion, answer) = ask::gather(updates).await?;
        let reply = wrap(
            "chat.completion",
            json!({"index": 0, "message": {"role": "assistant", "content": text}}),
        );
        return Ok(([(REPORT, report)], Json(finish(reply, &completion, answer))).into_response());
    }
    let chunk = move |delta: Value| {
        wrap("chat.completion.chunk", json!({"index": 0, "delta": delta, "finish_reason": null}))
    };
    let opening = chunk(json!({"role": "assistant", "content": ""}));
    let chunks = updates.filter_map(move |update| {
        std::future::ready(match update {
            Ok(Update::Read(_)) => None,
            Ok(Update::Text(text)) => Some(chunk(json!({"content": text}))),
            Ok(Update::Done(completion, answer)) => {
                Some(finish(chunk(json!({})), &completion, answer))
            }
            Err(failure) => Some(failure.json()),
        })
    });
    let data = stream::iter([opening])
        .chain(chunks)
        .map(|chunk| chunk.to_string())
        .chain(stream::iter(["[DONE]".to_owned()]));
    let events = data.map(|data| Ok::<_, Infallible>(sse::Event::default().data(data)));
    Ok(([(REPORT, report)], Sse::new(events)).into_response())
}
