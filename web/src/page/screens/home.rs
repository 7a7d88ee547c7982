//! The first screen: choose a file, paste, try a sample, or go back to a recent document.

use leptos::prelude::*;

use crate::page::browser::{Choice, chooser, text_file};
use crate::page::models;
use crate::page::state::State;
use crate::page::storage::Recent;

struct Sample {
    title: &'static str,
    file: &'static str,
    text: &'static str,
    questions: [&'static str; 3],
}

static SAMPLES: [Sample; 2] = [
    Sample {
        title: "A lease",
        file: "lease.md",
        text: include_str!("../../../samples/lease.md"),
        questions: ["Can I keep a dog?", "How much is the deposit?", "Who pays for repairs?"],
    },
    Sample {
        title: "A study",
        file: "study.md",
        text: include_str!("../../../samples/study.md"),
        questions: [
            "How much cooler were the shaded streets?",
            "How many sensors failed?",
            "What are the study's limits?",
        ],
    },
];

pub(in crate::page) fn home(state: State) -> AnyView {
    let pasted = RwSignal::new(String::new());
    let open = move |files: Vec<web_sys::File>| {
        files.into_iter().for_each(|file| state.open(file.name(), file.into(), Vec::new(), None))
    };
    let paste =
        move |_| state.open("Pasted text.txt".into(), text_file(&pasted.read()), Vec::new(), None);
    view! {
        <h2 class="lead">"Ask a long document. "<mark>"See the evidence."</mark></h2>
        <p class="faint">"The sentences that answer are marked where they stand, word for word. Nothing leaves this device."</p>
        <div class="drop">
            {chooser("Choose a file", "primary", Choice::File, open)}
            <p class="faint">"or drop it anywhere: PDF, Word, EPUB, HTML, Markdown or text"</p>
            <details>
                <summary>"Paste text instead"</summary>
                <textarea aria-label="Text" rows="8" on:input:target=move |event| pasted.set(event.target().value()) />
                <button on:click=paste>"Use this text"</button>
            </details>
        </div>
        {models::list(state, false)}
        <section hidden=move || state.recent.read().is_empty()>
            <div class="row spread">
                <h3>"Recent"</h3>
                <button class="quiet" on:click=move |_| state.forget(None)>"Delete all"</button>
            </div>
            <ul class="recent">{move || state.recent.get().into_iter().map(|one| recent(state, one)).collect_view()}</ul>
        </section>
        <h3>"Try a sample"</h3>
        <div class="samples">{SAMPLES.iter().map(|one| sample(state, one)).collect_view()}</div>
    }
    .into_any()
}

fn sample(state: State, Sample { title, file, text, questions }: &'static Sample) -> AnyView {
    let button = |question: &'static str| {
        let open = move |_| {
            state.open(
                (*file).into(),
                text_file(text),
                questions.map(String::from).into(),
                Some(question.into()),
            )
        };
        view! { <button class="chip" on:click=open>{question}</button> }
    };
    view! { <section class="card"><h4>{*title}</h4>{questions.map(button)}</section> }.into_any()
}

fn recent(state: State, recent: Recent) -> AnyView {
    let (key, name, question) =
        (recent.key.clone(), recent.name.clone(), recent.questions.first().cloned());
    let label = format!("Delete {name}");
    view! {
        <li>
            <button class="quiet name" on:click=move |_| state.reopen(recent.clone())>{name}<small>{question}</small></button>
            <button class="quiet" aria-label=label on:click=move |_| state.forget(Some(key.clone()))>"Delete"</button>
        </li>
    }
    .into_any()
}
