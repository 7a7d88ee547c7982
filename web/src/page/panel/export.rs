//! Taking the evidence away: to the clipboard, or as a file.

use anyhow::{Context, Result};
use h2s_core::render::Mode;
use leptos::html::Dialog;
use leptos::prelude::*;
use serde_bytes::ByteBuf;
use wasm_bindgen::{JsCast, JsValue};

use crate::engine::protocol::{Form, Request};
use crate::files::protocol as files;
use crate::link::settle;
use crate::page::browser::{dialog, download, offered, show_dialog};
use crate::page::state::State;

const COPIED_MILLISECONDS: u32 = 2_500;

#[derive(Clone, Copy)]
enum Export {
    Copy(Form),
    /// With the file's ending and media type.
    Save(Form, &'static str, &'static str),
    Pdf,
}

pub(super) fn export(state: State) -> AnyView {
    let (node, uncopied) = (NodeRef::new(), RwSignal::new(String::new()));
    let button = move |label: &'static str, export| {
        let is_hidden = move || {
            matches!(export, Export::Pdf)
                && state.source().is_none_or(|source| source.sizes.is_empty())
        };
        view! { <button hidden=is_hidden on:click=move |_| state.attempt(run(state, export, (node, uncopied)))>{label}</button> }.into_any()
    };
    let by_hand = view! {
        <p>"The browser does not let this page use the clipboard. Select the text and copy it."</p>
        <textarea aria-label="Text to copy" rows="12" readonly prop:value=uncopied />
    };
    view! {
        <details>
            <summary>"Copy or export"</summary>
            <div class="row">
                {button("Copy quotes", Export::Copy(Form::Quotes))}
                {button("Markdown", Export::Save(Form::Markdown, "md", "text/markdown"))}
                {button("JSON", Export::Save(Form::Json, "json", "application/json"))}
                {button("Highlighted PDF", Export::Pdf)}
            </div>
            <p class="faint" id="prompts">"Copy a prompt for an LLM, with the evidence"</p>
            <div class="row" role="group" aria-labelledby="prompts">
                {button("Marked", Export::Copy(Form::Prompt(Mode::Emphasis)))}
                {button("Repeated", Export::Copy(Form::Prompt(Mode::Recap)))}
                {button("Alone", Export::Copy(Form::Prompt(Mode::Prune)))}
            </div>
        </details>
        {dialog(node, "Copy", by_hand.into_any())}
    }
    .into_any()
}

async fn run(
    state: State,
    export: Export,
    (node, uncopied): (NodeRef<Dialog>, RwSignal<String>),
) -> Result<()> {
    let (known, spans) = untrack(|| {
        (state.document().zip(state.answered()).zip(state.asked.get()), state.evidence())
    });
    let ((opened, answered), (question, _)) = known.context("ask a question first")?;
    let name = &opened.source.name;
    let stem = name.rsplit_once('.').map_or(name.as_str(), |(stem, _)| stem);
    let render = |form| {
        let (name, question, found, spans) =
            (name.clone(), question.clone(), answered.highlights.clone(), spans.clone());
        state
            .call(&Request::Render { document: opened.id, name, question, found, spans, form })
            .only::<String>()
    };
    match export {
        Export::Save(form, ending, kind) => {
            download(&format!("{stem} evidence.{ending}"), kind, render(form).await?.as_bytes())
        }
        Export::Pdf => {
            anyhow::ensure!(!spans.is_empty(), "there is no evidence to highlight");
            let annotated = opened.source.worker.call(&files::Request::Annotate {
                evidence: spans.clone(),
                note: question.clone(),
            });
            let bytes: ByteBuf =
                annotated.only().await.context("the PDF could not be highlighted")?;
            download(&format!("{stem} highlighted.pdf"), "application/pdf", &bytes)
        }
        Export::Copy(form) => {
            let text = render(form).await?;
            if let Some(clipboard) = offered(&["clipboard"])
                && settle::<JsValue>(
                    clipboard.unchecked_into::<web_sys::Clipboard>().write_text(&text),
                )
                .await
                .is_ok()
            {
                state.activity.set(Some("Copied.".into()));
                gloo::timers::future::TimeoutFuture::new(COPIED_MILLISECONDS).await;
                state.activity.set(None);
            } else {
                uncopied.set(text);
                show_dialog(node);
            }
            Ok(())
        }
    }
}
