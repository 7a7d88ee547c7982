//! "Summarise and answer": says what will be sent, sends it, and shows the checked reply.

use anyhow::{Context, Result};
use leptos::prelude::*;

use super::{endpoint, passages};
use crate::engine::protocol::{Draft, Request, Summary};
use crate::page::browser::{dialog, show_dialog, switch};
use crate::page::state::{State, Task};
use crate::page::storage::Setting;

/// How much of a document is sent: the passages around the evidence, or as much as most models read.
const BYTES: [usize; 2] = [8_000, 100_000];

#[derive(Clone, Copy)]
struct Form {
    url: RwSignal<String>,
    model: RwSignal<String>,
    /// Never stored.
    key: RwSignal<String>,
    draft: RwSignal<Option<Draft>>,
}

pub(super) fn summary(state: State) -> AnyView {
    let (node, is_open, sends_more) = (NodeRef::new(), RwSignal::new(false), RwSignal::new(false));
    let [url, model, key] =
        [Setting::ENDPOINT.get(), Setting::MODEL.get(), String::new()].map(RwSignal::new);
    let form = Form { url, model, key, draft: RwSignal::new(None) };
    let (reply, is_waiting) = (RwSignal::new(None), RwSignal::new(false));
    let (drafting, sending) = (Task::default(), Task::default());
    let reset = move || {
        sending.stop();
        is_waiting.set(false);
        reply.set(None);
    };
    Effect::new(move || {
        state.asked.track();
        reset();
        is_open.set(false);
    });
    Effect::new(move || {
        drafting.stop();
        form.draft.set(None);
        if let (true, Some(opened), Some((question, _))) =
            (is_open.get(), state.document(), state.asked.get())
        {
            let drafted = state.call(&Request::Compose {
                document: opened.id,
                question,
                bytes: BYTES[usize::from(sends_more.get())],
            });
            drafting.start(state, async move {
                drafted.only().await.map(|draft| form.draft.set(Some(draft)))
            });
        }
    });
    // A key belongs to the server that it was typed for.
    let origin = Memo::new(move |_| {
        endpoint::address(&url.read())
            .map(|address| address.origin())
            .map_err(|error| error.to_string())
    });
    Effect::watch(
        move || origin.get(),
        move |_, before, _| before.into_iter().flatten().for_each(|_| key.set(String::new())),
        false,
    );
    let send = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        node.get_untracked().iter().for_each(web_sys::HtmlDialogElement::close);
        reset();
        state.error.set(None);
        is_waiting.set(true);
        sending.start(state, async move {
            let outcome = form.send(state).await;
            is_waiting.set(false);
            outcome.map(|summary| reply.set(Some(summary)))
        });
    };
    let notice = move || match (origin.get(), form.draft.get()) {
        (Err(cause), _) => {
            view! { <p class="faint">"Nothing is sent yet: "{cause}"."</p> }.into_any()
        }
        (_, None) => view! { <p class="faint">"Choosing the passages…"</p> }.into_any(),
        (Ok(origin), Some(Draft { messages, blocks: [sent, all] })) => {
            let text =
                Vec::from_iter(messages.into_iter().map(|message| message.content)).join("\n\n");
            let part = if sent == all {
                "the whole document".into()
            } else {
                format!("{sent} of the document's {all} passages")
            };
            view! {
                <p class="notice">{format!("Your question and {part}, {} characters in all, will be sent to ", text.chars().count())}<b>{origin}</b>"."</p>
                <details><summary>"See exactly what is sent"</summary><textarea aria-label="What is sent" rows="10" readonly prop:value=text /></details>
            }
            .into_any()
        }
    };
    let content = view! {
        <form on:submit=send>
            <label class="field">"An OpenAI-compatible server"<input type="url" required placeholder="http://localhost:8787/v1" bind:value=url /></label>
            <label class="field">"Model, if the server has several"<input type="text" bind:value=model /></label>
            <label class="field">"Key, if it needs one. It is forgotten when you reload."<input type="password" autocomplete="off" bind:value=key /></label>
            {switch("Send more of a long document", sends_more)}
            <div role="status">{notice}</div>
            <button class="primary" disabled=move || origin.read().is_err() || form.draft.read().is_none()>"Send"</button>
        </form>
    };
    let open = move |_| {
        is_open.set(true);
        show_dialog(node);
    };
    view! {
        <button hidden=is_waiting on:click=open>"Summarise and answer…"</button>
        <button hidden=move || !is_waiting.get() on:click=move |_| reset()>"Waiting for the answer. Cancel"</button>
        <div aria-live="polite">{move || reply.get().map(|summary| show(state, summary))}</div>
        {dialog(node, "Summarise and answer", content.into_any())}
    }
    .into_any()
}

impl Form {
    async fn send(self, state: State) -> Result<Summary> {
        let (opened, draft) = untrack(|| state.document().zip(self.draft.get()))
            .context("there is nothing to send")?;
        let [url, model, key] =
            [self.url, self.model, self.key].map(|field| field.read_untracked().trim().to_owned());
        let address = endpoint::address(&url)?;
        Setting::ENDPOINT.set(&url);
        Setting::MODEL.set(&model);
        let output = endpoint::complete(&address, &model, &key, &draft.messages).await?;
        state.call(&Request::Check { document: opened.id, output }).only().await
    }
}

fn show(state: State, Summary { summary, answer, citations, notices }: Summary) -> AnyView {
    let part = |text: &str| {
        let cited = text.strip_suffix(']').and_then(|text| text.rsplit_once("[E"));
        let found = cited.and_then(|(before, number)| {
            Some((before, citations.iter().find(|(known, _)| number.parse() == Ok(*known))?))
        });
        let Some((before, (number, passage))) = found else { return text.to_owned().into_any() };
        let evidence = passage.evidence;
        view! { {before.to_owned()}<button class="citation" on:click=move |_| state.go_to(evidence)>{format!("E{number}")}</button> }.into_any()
    };
    let summary = summary.split_inclusive(']').map(part).collect_view();
    view! {
        <section class="card reply" aria-label="Answer">
            <p><b>{answer}</b></p>
            <p>{summary}</p>
            {notices.into_iter().map(|notice| view! { <p class="notice">{notice}</p> }).collect_view()}
            <ol class="passages">{citations.into_iter().map(|(number, passage)| passages::item(state, format!("E{number}"), passage)).collect_view()}</ol>
        </section>
    }
    .into_any()
}
