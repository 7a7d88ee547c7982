//! The ranked list of evidence, and the ways to move through it.

use h2s_core::document::Span;
use h2s_core::formats::Inline;
use leptos::prelude::*;

use crate::engine::protocol::Passage;
use crate::page::state::State;

pub(super) fn passages(state: State) -> AnyView {
    window_event_listener(leptos::ev::keydown, move |event| {
        let by = match event.key().as_str() {
            "ArrowDown" if event.alt_key() => 1,
            "ArrowUp" if event.alt_key() => -1,
            _ => return,
        };
        event.prevent_default();
        state.step(by);
    });
    let position = move || {
        let (shown, at) = (state.passages(), state.position());
        at.map(|at| view! { {format!("{} of {}", at + 1, shown.len())}<span class="unseen">": "{quote(state, shown[at].evidence.span)}</span> })
    };
    let slide = move |count: String| {
        state.count.set(count.parse().unwrap_or(1));
        if state.position().is_none() {
            state.step(0);
        }
    };
    let most = move || state.answered().map_or(1, |answered| answered.passages.len());
    view! {
        <div class="row spread">
            <label class="slider">
                <span aria-hidden="true">"Less"</span>
                <input
                    type="range"
                    aria-label="Passages shown"
                    min="1"
                    max=most
                    prop:value=move || {
                        most();
                        state.count.get()
                    }
                    on:input:target=move |event| slide(event.target().value())
                />
                <span aria-hidden="true">"More"</span>
            </label>
            <div class="row">
                <span class="faint" aria-live="polite">{position}</span>
                <button class="icon" aria-label="Previous passage" aria-keyshortcuts="Alt+ArrowUp" title="Previous (Alt+↑)" on:click=move |_| state.step(-1)>"↑"</button>
                <button class="icon" aria-label="Next passage" aria-keyshortcuts="Alt+ArrowDown" title="Next (Alt+↓)" on:click=move |_| state.step(1)>"↓"</button>
            </div>
        </div>
        <ol class="passages" aria-label="Evidence, best first">
            {move || state.passages().into_iter().map(|one| {
                let score = format!("{} {:.2}", if one.evidence.passes() { "Score" } else { "Guess, score" }, one.evidence.score);
                item(state, score, one)
            }).collect_view()}
        </ol>
    }
    .into_any()
}

/// A quote that leads to its place.
pub(super) fn item(state: State, label: String, Passage { evidence, place }: Passage) -> AnyView {
    let is_current = move || {
        state.focus.get().is_some_and(|focus| focus.span == evidence.span).then_some("true")
    };
    view! {
        <li>
            <button class:doubtful=!evidence.passes() aria-current=is_current on:click=move |_| state.go_to(evidence)>
                <span class="quote">{quote(state, evidence.span)}</span>
                <small>{label}{(!place.is_empty()).then_some(" · ")}{place}</small>
            </button>
        </li>
    }
    .into_any()
}

/// Without Markdown's marks, as in the document's view.
fn quote(state: State, span: Span) -> String {
    let Some(opened) = state.opened.get_untracked() else { return String::new() };
    let styles = &opened.layout.styles;
    let is_markup = |at: usize| {
        let style = styles.get(styles.partition_point(|(styled, _)| styled.end() <= at));
        style.is_some_and(|(styled, style)| styled.start() <= at && *style == Inline::Markup)
    };
    let text = opened.layout.text.get(span.range()).unwrap_or_default().char_indices();
    text.filter(|(at, _)| !is_markup(span.start() + at)).map(|(_, c)| c).collect()
}
