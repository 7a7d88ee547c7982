//! `POST /v1/highlight`

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use h2s_core::highlight::{Budget, Question, Selection};
use h2s_core::render::{Marker, Mode, Report, Style};
use serde::{Deserialize, Serialize};

use super::failure::{Failure, Outcome};
use super::queue::Ticket;
use super::submission::{Content, Submission};
use super::{Server, Shared};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Options {
    question: String,
    #[serde(default)]
    all: bool,
    budget: Option<Budget>,
    mode: Option<Mode>,
    marker: Option<Marker>,
    instruction: Option<String>,
}

#[derive(Serialize)]
struct Output<'a> {
    #[serde(flatten)]
    report: Report<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prompt: Option<String>,
}

pub(super) async fn handle(
    State(server): Shared,
    ticket: Ticket,
    submission: Submission<Options>,
) -> Outcome {
    let Submission { documents, is_many, options } = submission;
    let (question, selection) =
        (Question::new(&options.question)?, Selection::new(options.all, options.budget)?);
    let body = ticket.run(async move || {
        let mut results = Vec::new();
        for content in &documents {
            results.push(match one(&server, content, &question, selection, &options).await {
                Err(failure) if is_many && failure.status.is_client_error() => {
                    failure.json().to_string()
                }
                outcome => outcome?,
            });
        }
        Ok(if is_many {
            format!("{{\"results\":[{}]}}", results.join(","))
        } else {
            results.concat()
        })
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], body.await?).into_response())
}

async fn one(
    server: &Server,
    content: &Content,
    question: &Question,
    selection: Selection,
    Options { mode, marker, instruction, .. }: &Options,
) -> Result<String, Failure> {
    let mut index = server.indexes.lock(content).await?;
    let highlights = server.highlighter.highlight(&mut index, question, selection, |_| {}).await?;
    let style = Style::if_asked(*mode, *marker, instruction.as_deref());
    let prompt = style.map(|style| style.prompt(index.document(), question, &highlights.spans));
    Ok(serde_json::to_string(&Output {
        report: Report::new(index.document(), &highlights),
        prompt,
    })?)
}
