//! The document, with its marks, and a strip that shows where in the whole of it they lie.

mod marks;
mod pages;
mod text;

use std::rc::Rc;

use leptos::prelude::*;
use web_sys::{ScrollIntoViewOptions, ScrollLogicalPosition};

use self::marks::Marks;
use super::state::State;

/// Brings the reader's place into view, as soon as it has been drawn.
#[derive(Clone, Copy)]
struct Scroller {
    wanted: StoredValue<Option<usize>>,
}

impl Scroller {
    /// To be called whenever marks have been drawn.
    fn catch_up(self) {
        request_animation_frame(move || {
            let selector =
                self.wanted.get_value().map(|start| format!(".viewer [data-at='{start}']"));
            if let Some(mark) =
                selector.and_then(|selector| document().query_selector(&selector).ok()?)
            {
                let options = ScrollIntoViewOptions::new();
                options.set_block(ScrollLogicalPosition::Center);
                mark.scroll_into_view_with_scroll_into_view_options(&options);
                self.wanted.set_value(None);
            }
        });
    }
}

pub(super) fn viewer(state: State) -> AnyView {
    let (marks, scroller) = (marks::track(state), Scroller { wanted: StoredValue::new(None) });
    Effect::new(move || {
        state.shows_text.track();
        state.screen.track();
        scroller.wanted.set_value(state.focus.get().map(|focus| focus.span.start()));
        scroller.catch_up();
    });
    // The pages stay as they are when their text arrives.
    let pdf = Memo::new(move |_| {
        let shown = state.source().filter(|source| !source.sizes.is_empty());
        shown
            .filter(|_| !state.shows_text.get() || state.document().is_none())
            .map(|source| Rc::as_ptr(&source).addr())
    });
    let content = move || match pdf.get() {
        Some(_) => {
            untrack(|| state.source()).map(|source| pages::pages(state, source, marks, scroller))
        }
        None => {
            state.document().map(|opened| text::text(state, opened.layout.clone(), marks, scroller))
        }
    };
    view! { <div class="viewer">{content}</div><div class="strip" aria-hidden="true">{move || strip(state, &marks.read())}</div> }.into_any()
}

fn strip(state: State, marks: &Marks) -> AnyView {
    let length = state.document().map_or(1, |opened| opened.layout.text.len());
    let mut ticks = Vec::from_iter(
        marks.spans.iter().map(|&found| (found.span.start() as u64 * 200 / length as u64, found)),
    );
    ticks.dedup_by_key(|(step, _)| *step);
    let tick = |(step, found): (u64, _)| {
        view! { <i class=marks.class(found) style:top=format!("{}%", step as f32 / 2.0) on:click=move |_| state.go_to(found) /> }
    };
    ticks.into_iter().map(tick).collect_view().into_any()
}
