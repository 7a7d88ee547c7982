//! The dialog of preferences: the theme, what is kept, and the user's own actor.

use anyhow::Context;
use leptos::prelude::*;

use super::browser::{Choice, chooser, dialog, show_dialog, switch};
use super::state::State;
use super::storage::{self, Setting};
use crate::engine::protocol::Request;
use crate::link::Opaque;

pub(super) fn settings(state: State) -> AnyView {
    let (node, theme) = (NodeRef::new(), RwSignal::new(Setting::THEME.get()));
    Effect::new(move || {
        Setting::THEME.set(&theme.read());
        document()
            .document_element()
            .map(|root| root.set_attribute("data-theme", &theme.read()).ok());
    });
    let (keeps, actor) = (RwSignal::new(Setting::NEVER_KEEP.get().is_empty()), RwSignal::new(None));
    let remember = move |keeps: &bool, _: Option<&bool>, _| {
        Setting::NEVER_KEEP.set(if *keeps { "" } else { "true" });
        if !keeps {
            state.forget(None);
        }
    };
    Effect::watch(move || keeps.get(), remember, false);
    let use_actor = move |file: Option<web_sys::File>| {
        node.get_untracked().iter().for_each(web_sys::HtmlDialogElement::close);
        state.attempt(async move {
            let name = file.as_ref().map(web_sys::File::name);
            let mut loaded = state.call(&Request::Actor(file.map(|file| Opaque(file.into()))));
            loaded.next::<()>().await.context("the actor could not be loaded")?;
            actor.set(name);
            Ok(())
        })
    };
    let content = view! {
        <label class="field">
            "Theme"
            <select bind:value=theme>
                <option value="">"As the system"</option>
                <option value="light">"Light"</option>
                <option value="dark">"Dark"</option>
            </select>
        </label>
        <h3>"On this device"</h3>
        {switch("Keep recent documents and their questions", keeps)}
        <p class="faint">"Turning this off deletes those that are kept."</p>
        <h3>"Your own actor"</h3>
        <p class="faint">
            "It replaces the built-in models until you reload. Make its file with "<code>"h2s-native pack --actor DIR"</code>"."
        </p>
        <div class="row">
            {chooser("Load an actor", "", Choice::File, move |files| files.into_iter().for_each(|file| use_actor(Some(file))))}
            <button hidden=move || actor.read().is_none() on:click=move |_| use_actor(None)>"Stop using "{actor}</button>
        </div>
    };
    view! {
        <span class="faint own" hidden=move || actor.read().is_none()>"Actor: "{actor}</span>
        <button class="quiet" on:click=move |_| show_dialog(node)>"Settings"</button>
        {dialog(node, "Settings", content.into_any())}
    }
    .into_any()
}

impl State {
    /// Deletes a kept document, or without a key all of them.
    pub fn forget(self, key: Option<String>) {
        self.attempt(async move {
            storage::forget(key.as_deref()).await?;
            self.recent.set(storage::recent().await?);
            Ok(())
        });
    }
}
