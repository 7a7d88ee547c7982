//! Small things that the browser does for the page.

use anyhow::Result;
use js_sys::Reflect;
use leptos::html::Dialog;
use leptos::prelude::*;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{File, HtmlAnchorElement};

use super::opening::listed;
use crate::link::js_error;

/// Long enough for any browser to have begun the download.
const DOWNLOAD_MILLISECONDS: u32 = 60_000;

/// A property of `navigator` that some browsers, and any page on plain HTTP, lack.
pub(super) fn offered(path: &[&str]) -> Option<JsValue> {
    let step = |owner: JsValue, name: &&str| {
        Reflect::get(&owner, &(*name).into()).ok().filter(|value| !value.is_undefined())
    };
    path.iter().try_fold(window().navigator().into(), step)
}

pub(super) fn download(name: &str, kind: &str, bytes: &[u8]) -> Result<()> {
    let url = gloo::file::ObjectUrl::from(gloo::file::Blob::new_with_options(bytes, Some(kind)));
    let link: HtmlAnchorElement =
        document().create_element("a").map_err(js_error)?.unchecked_into();
    link.set_href(&url);
    link.set_download(name);
    link.click();
    gloo::timers::callback::Timeout::new(DOWNLOAD_MILLISECONDS, move || drop(url)).forget();
    Ok(())
}

pub(super) fn text_file(text: &str) -> web_sys::Blob {
    gloo::file::Blob::new(text).into()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Choice {
    File,
    Files,
    Folder,
}

/// A button that opens the system's file chooser.
pub(super) fn chooser(
    label: &'static str,
    class: &'static str,
    choice: Choice,
    take: impl Fn(Vec<File>) + 'static,
) -> AnyView {
    let input = view! {
        <input
            type="file"
            multiple=choice == Choice::Files
            on:change:target=move |event| {
                take(listed(event.target().files()));
                // Otherwise choosing the same file again would change nothing.
                event.target().set_value("");
            }
        />
    };
    view! { <label class=format!("button {class}")>{label}{input.attr("webkitdirectory", choice == Choice::Folder)}</label> }.into_any()
}

pub(super) fn dialog(node: NodeRef<Dialog>, title: &'static str, content: AnyView) -> AnyView {
    view! {
        <dialog node_ref=node aria-label=title>
            <form method="dialog" class="row spread"><h2>{title}</h2><button>"Close"</button></form>
            {content}
        </dialog>
    }
    .into_any()
}

pub(super) fn show_dialog(node: NodeRef<Dialog>) {
    node.get_untracked().map(|dialog| dialog.show_modal().ok());
}

pub(super) fn switch(label: &'static str, is_on: RwSignal<bool>) -> AnyView {
    view! { <label class="switch"><input type="checkbox" role="switch" bind:checked=is_on />{label}</label> }.into_any()
}
