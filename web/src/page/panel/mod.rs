//! Beside the document: the question, what was found, and what can be done with it.

mod endpoint;
mod export;
mod passages;
mod summary;

use h2s_core::render::NO_EVIDENCE;
use leptos::prelude::*;

use super::browser::switch;
use super::models;
use super::state::{Answer, State};
use crate::engine::protocol::{Answered, ModelState};

const MOST_SUGGESTIONS: usize = 8;

pub(super) fn panel(state: State) -> AnyView {
    let submit = move |event: web_sys::SubmitEvent| {
        event.prevent_default();
        let question = state.question.get();
        // As in a browser's own search, Enter again moves on.
        if state.answered().is_some()
            && state.asked.get() == Some((question.clone(), state.selection()))
        {
            state.step(1);
        } else {
            state.ask(question);
        }
    };
    let ask_again = move |_: &bool, _: Option<&bool>, _| {
        state.asked.get_untracked().into_iter().for_each(|(question, _)| state.ask(question))
    };
    Effect::watch(move || state.wants_all.get(), ask_again, false);
    let suggestions = move || {
        let others = state.suggestions.get().into_iter().filter(|question| {
            state.asked.read().as_ref().is_none_or(|(asked, _)| asked != question)
        });
        let chip = |question: String| {
            let label = question.clone();
            view! { <button class="chip" on:click=move |_| state.ask(question.clone())>{label}</button> }
        };
        others.take(MOST_SUGGESTIONS).map(chip).collect_view()
    };
    let is_done = Memo::new(move |_| state.answered().is_some() && state.document().is_some());
    view! {
        <section class="panel" aria-label="Question and evidence">
            <form class="row ask" on:submit=submit>
                <input type="search" aria-label="Question" placeholder="Ask this document" autocomplete="off" bind:value=state.question />
                <button class="primary">"Ask"</button>
            </form>
            <div class="status" role="status">{move || status(state)}</div>
            {move || match *state.answer.read() {
                Answer::Working { done, .. } => Some(view! { <progress aria-hidden="true" value=done /> }),
                _ => None,
            }}
            {models::list(state, true)}
            <div hidden=move || !is_done.get()>{passages::passages(state)}</div>
            <div class="row">
                {switch("Find every match", state.wants_all)}
                {switch("Heat map", state.shows_heat)}
                <span hidden=move || state.source().is_none_or(|source| source.sizes.is_empty())>{switch("Text view", state.shows_text)}</span>
            </div>
            <div hidden=move || !is_done.get()>{summary::summary(state)}{export::export(state)}</div>
            <div class="row" role="group" aria-label="Other questions" hidden=move || state.document().is_none()>{suggestions}</div>
        </section>
    }
    .into_any()
}

fn status(state: State) -> AnyView {
    let Some(opened) = state.document() else {
        return state
            .early_question
            .read()
            .as_ref()
            .map(|_| view! { <p>"Waiting for the text…"</p> })
            .into_any();
    };
    let has_model =
        || state.models.read().models.iter().any(|model| model.state == ModelState::Ready);
    let (line, timing, notices) = match &*state.answer.read() {
        Answer::None => {
            (String::new(), String::new(), Vec::from_iter(opened.layout.notice.clone()))
        }
        Answer::Waiting if has_model() => ("Starting…".into(), String::new(), Vec::new()),
        Answer::Waiting => ("Waiting for the first model…".into(), String::new(), Vec::new()),
        Answer::Working { stage, .. } => (format!("{stage}…"), String::new(), Vec::new()),
        Answer::Done(answered) => {
            let timing = format!(
                "{:.1} s on {}",
                answered.milliseconds / 1000.0,
                answered.highlights.device
            );
            (verdict(answered), timing, answered.highlights.notices())
        }
    };
    let notices = notices.into_iter().map(|notice| view! { <p class="notice">{notice}</p> });
    view! { <p>{line}" "<span class="faint">{timing}</span></p>{notices.collect_view()} }.into_any()
}

fn verdict(Answered { highlights, is_final, .. }: &Answered) -> String {
    let left_out = if highlights.left_out > 0 {
        format!(", {} weaker left out", highlights.left_out)
    } else {
        String::new()
    };
    let found = match highlights.spans.len() {
        0 => NO_EVIDENCE.into(),
        1 => format!("1 passage found{left_out}."),
        count => format!("{count} passages found{left_out}."),
    };
    if *is_final {
        found
    } else {
        found + " This will be refined when the other models have loaded."
    }
}
