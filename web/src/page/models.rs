//! Starts the models, and shows how far each has loaded.

use anyhow::{Context, Result};
use h2s_core::engine::device::Preference;
use h2s_core::model::pack::Role;
use leptos::prelude::*;
use wasm_bindgen::JsCast;

use super::browser::offered;
use super::state::State;
use crate::engine::protocol::{ModelState, ModelStatus, Request, Setup, Status};
use crate::link::js_error;

const PHONE: &str =
    "(pointer: coarse) and (max-width: 50rem), (pointer: coarse) and (max-height: 32rem)";

pub(super) fn start(state: State) {
    state.attempt(async move {
        let packs = web_sys::Url::new_with_base("packs/", &location().href().map_err(js_error)?)
            .map_err(js_error)?;
        let setup = Setup {
            device: preference()?,
            last: Role::Accurate,
            packs: packs.href(),
            asks_first: is_data_dear(),
        };
        let (mut replies, mut is_installed) = (state.call(&Request::Start(setup)), false);
        while let Some(status) = replies.next::<Status>().await? {
            // The rest of the site is fetched for offline use once it no longer delays the first answer.
            if status.models[0].state == ModelState::Ready
                && !std::mem::replace(&mut is_installed, true)
            {
                install();
            }
            state.models.set(status);
        }
        Ok(())
    });
}

fn install() {
    if let Some(workers) = offered(&["serviceWorker"]) {
        let registered =
            workers.unchecked_into::<web_sys::ServiceWorkerContainer>().register("sw.js");
        // Without it the reader still works, but not offline.
        leptos::task::spawn_local(async {
            drop(wasm_bindgen_futures::JsFuture::from(registered).await)
        });
    }
}

/// `?device=gpu` or `?device=cpu` in the page's address.
fn preference() -> Result<Preference> {
    let query = web_sys::UrlSearchParams::new_with_str(&location().search().map_err(js_error)?)
        .map_err(js_error)?;
    query.get("device").map_or(Ok(Preference::Auto), |name| {
        name.parse().ok().context("the device must be auto, gpu or cpu")
    })
}

fn is_data_dear() -> bool {
    offered(&["connection", "saveData"]).is_some_and(|saves| saves.is_truthy())
        || offered(&["connection", "type"]).is_some_and(|kind| kind == "cellular")
        || window().match_media(PHONE).ok().flatten().is_some_and(|phone| phone.matches())
}

/// With `is_brief`, only the models that are not ready.
pub(super) fn list(state: State, is_brief: bool) -> AnyView {
    let rows = move || {
        let Status { models, fell_back } = state.models.get();
        let shown =
            models.into_iter().filter(|model| !is_brief || model.state != ModelState::Ready);
        let notice = fell_back.then(
            || view! { <li class="notice">"The GPU stopped working, so the CPU took over."</li> },
        );
        (shown.map(|model| row(state, model)).collect_view(), notice)
    };
    view! { <ul class="models" aria-label="Models">{rows}</ul> }.into_any()
}

fn row(
    state: State,
    ModelStatus { role, bytes, received, state: stage, error }: ModelStatus,
) -> AnyView {
    let name = match role {
        Role::Fast => "Fast actor",
        Role::Embedder => "Embeddings",
        Role::Accurate => "Accurate actor",
    };
    let [received, size] = [received, bytes].map(|bytes| (bytes + 500_000) / 1_000_000);
    let (class, detail) = match stage {
        ModelState::Loading => ("loading", format!("{received} of {size} MB")),
        ModelState::Withheld => ("withheld", "finds evidence more surely.".into()),
        ModelState::Ready => ("ready", format!("{size} MB, ready")),
        ModelState::Failed => {
            ("failed", format!("failed: {}. Reload to try again.", error.unwrap_or_default()))
        }
    };
    let allow = move |_| {
        state.attempt(async move { state.call(&Request::Allow).next::<()>().await.map(drop) })
    };
    let offer = (stage == ModelState::Withheld)
        .then(|| view! { <button on:click=allow>{format!("Download {size} MB")}</button> });
    view! { <li class=class>{name}" "<span>{detail}</span>" "{offer}</li> }.into_any()
}
