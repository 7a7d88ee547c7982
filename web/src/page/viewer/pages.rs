//! A PDF as its pages. Only those near the view hold pixels.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::Context;
use h2s_core::formats::pdf::Area;
use h2s_core::highlight::Evidence;
use leptos::prelude::*;
use wasm_bindgen::closure::Closure;
use wasm_bindgen::{JsCast, UnwrapThrowExt};
use web_sys::{
    CanvasRenderingContext2d, ImageData, IntersectionObserver, IntersectionObserverEntry,
    IntersectionObserverInit,
};

use super::Scroller;
use super::marks::Marks;
use crate::files::protocol::Request;
use crate::link::{Client, Opaque, js_error};
use crate::page::state::{Source, State, Task};

/// Enough that a phone can zoom in, and no more than a large screen shows.
const PIXELS_ACROSS: [f64; 2] = [1200.0, 2200.0];

#[derive(Clone, PartialEq)]
struct Patch {
    found: Evidence,
    class: &'static str,
    edges: [f32; 4],
}

type Worker = StoredValue<Client, LocalStorage>;

pub(super) fn pages(
    state: State,
    source: Rc<Source>,
    marks: Memo<Marks>,
    scroller: Scroller,
) -> AnyView {
    let worker = StoredValue::new_local(source.worker.clone());
    let patches = patches(state, worker, marks, scroller);
    let (container, near) = (NodeRef::<leptos::html::Div>::new(), RwSignal::new(BTreeSet::new()));
    watch(container, near);
    let page = |(number, [width, height]): (usize, &[f32; 2])| {
        let is_near = Memo::new(move |_| near.read().contains(&number));
        let own = Memo::new(move |_| patches.read().get(&number).cloned().unwrap_or_default());
        view! {
            <div class="page" data-page=number style:aspect-ratio=format!("{width} / {height}")>
                {move || is_near.get().then(|| canvas(state, worker, number))}
                {move || own.get().into_iter().map(patch).collect_view()}
            </div>
        }
    };
    view! { <div class="pages" node_ref=container>{(1..).zip(&source.sizes).map(page).collect_view()}</div> }.into_any()
}

/// Each page's share of the marks.
fn patches(
    state: State,
    worker: Worker,
    marks: Memo<Marks>,
    scroller: Scroller,
) -> RwSignal<BTreeMap<usize, Vec<Patch>>> {
    let (patches, task) = (RwSignal::new(BTreeMap::new()), Task::default());
    Effect::new(move || {
        let marks = marks.get();
        if marks.spans.is_empty() {
            task.stop();
            return patches.set(BTreeMap::new());
        }
        let areas = worker
            .read_value()
            .call(&Request::Areas(marks.spans.iter().map(|found| found.span).collect()));
        task.start(state, async move {
            let mut by_page = BTreeMap::<_, Vec<_>>::new();
            for (&found, areas) in marks.spans.iter().zip(areas.only::<Vec<Vec<Area>>>().await?) {
                for Area { page, edges } in areas {
                    by_page.entry(page as usize).or_default().push(Patch {
                        found,
                        class: marks.class(found),
                        edges,
                    });
                }
            }
            patches.set(by_page);
            scroller.catch_up();
            Ok(())
        });
    });
    on_cleanup(move || task.stop());
    patches
}

fn patch(Patch { found, class, edges: [left, top, right, bottom] }: Patch) -> impl IntoView {
    let [top, right, bottom, left] =
        [top, 1.0 - right, 1.0 - bottom, left].map(|share| share * 100.0);
    let style =
        format!("inset:{top:.2}% {right:.2}% {bottom:.2}% {left:.2}%;--score:{:.2}", found.score);
    view! { <div class=class data-at=found.span.start() style=style /> }
}

/// Keeps `near` at the numbers of the pages within a screen of the view.
fn watch(container: NodeRef<leptos::html::Div>, near: RwSignal<BTreeSet<usize>>) {
    let hear = Closure::<dyn Fn(Vec<IntersectionObserverEntry>)>::new(
        move |entries: Vec<IntersectionObserverEntry>| {
            for entry in entries {
                let Some(Ok(page)) =
                    entry.target().get_attribute("data-page").map(|page| page.parse())
                else {
                    continue;
                };
                if entry.is_intersecting() != near.read_untracked().contains(&page) {
                    let mut near = near.write();
                    if !near.remove(&page) {
                        near.insert(page);
                    }
                }
            }
        },
    );
    let options = IntersectionObserverInit::new();
    options.set_root_margin("100% 0px");
    let observer = IntersectionObserver::new_with_options(hear.as_ref().unchecked_ref(), &options)
        .unwrap_throw();
    let watching = StoredValue::new_local((observer, hear));
    container.on_load(move |container| {
        let pages = std::iter::successors(
            container.first_element_child(),
            web_sys::Element::next_element_sibling,
        );
        pages.for_each(|page| watching.read_value().0.observe(&page));
    });
    on_cleanup(move || {
        watching.try_with_value(|(observer, _)| observer.disconnect()).unwrap_or(())
    });
}

fn canvas(state: State, worker: Worker, page: usize) -> AnyView {
    let (node, task) = (NodeRef::<leptos::html::Canvas>::new(), Task::default());
    node.on_load(move |canvas| {
        let width = (f64::from(canvas.client_width()) * window().device_pixel_ratio())
            .clamp(PIXELS_ACROSS[0], PIXELS_ACROSS[1]);
        let drawn = worker.read_value().call(&Request::Draw { page, width: width as f32 });
        task.start(state, async move {
            let image: ImageData = drawn
                .only::<Opaque>()
                .await
                .with_context(|| format!("page {page} could not be drawn"))?
                .0
                .unchecked_into();
            canvas.set_width(image.width());
            canvas.set_height(image.height());
            let context =
                canvas.get_context("2d").map_err(js_error)?.context("the browser cannot draw")?;
            context
                .unchecked_into::<CanvasRenderingContext2d>()
                .put_image_data(&image, 0.0, 0.0)
                .map_err(js_error)
        });
    });
    on_cleanup(move || task.stop());
    view! { <canvas node_ref=node role="img" aria-label=format!("Page {page}. To read it, turn on Text view.") /> }.into_any()
}
