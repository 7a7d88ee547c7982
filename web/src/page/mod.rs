//! The reader: open a document, ask, and see the evidence on the page.

mod asking;
mod browser;
mod models;
mod opening;
mod panel;
mod screens;
mod settings;
mod state;
mod storage;
mod viewer;

use leptos::prelude::*;

use self::state::{Screen, State};

/// Starts the engine and shows the page.
pub fn start() {
    console_error_panic_hook::set_once();
    leptos::mount::mount_to_body(|| match State::new() {
        Ok(state) => page(state).into_any(),
        Err(error) => {
            view! { <p role="alert">{format!("h2s could not start: {error:#}.")}</p> }.into_any()
        }
    });
}

fn page(state: State) -> impl IntoView {
    models::start(state);
    state.resume();
    window_event_listener(leptos::ev::dragover, |event| event.prevent_default());
    window_event_listener(leptos::ev::drop, move |event| state.open_dropped(&event));
    let on = move |screen| state.screen.get() == screen;
    let link = move |screen, label: &'static str| {
        view! {
            <button class="quiet" aria-current=move || on(screen).then_some("page") on:click=move |_| state.show(screen)>
                {label}
            </button>
        }
    };
    let name = move || state.source().map(|source| source.name.clone());
    Effect::new(move || {
        let name = name().filter(|_| on(Screen::Reader));
        document().set_title(
            &name.map_or("h2s: see the evidence".into(), |name| format!("{name} – h2s")),
        );
    });
    view! {
        <header>
            <h1><span>"h2s"</span></h1>
            <nav aria-label="Screens">
                {link(Screen::Home, "Open")}
                {link(Screen::Grid, "Folder")}
                <button
                    class="quiet name"
                    hidden=move || name().is_none()
                    aria-current=move || on(Screen::Reader).then_some("page")
                    on:click=move |_| state.show(Screen::Reader)
                >
                    {name}
                </button>
            </nav>
            {settings::settings(state)}
        </header>
        <main>
            <div class="messages">
                <div role="alert">
                    {move || state.error.get().map(|error| view! {
                        <p class="error">
                            <span>"Error: "{error}"."</span>
                            <button class="quiet" on:click=move |_| state.error.set(None)>"Dismiss"</button>
                        </p>
                    })}
                </div>
                <div role="status">{move || state.activity.get().map(|text| view! { <p>{text}</p> })}</div>
            </div>
            <div class="screen" hidden=move || !on(Screen::Home)>{screens::home(state)}</div>
            <div class="screen wide" hidden=move || !on(Screen::Grid)>{screens::grid(state)}</div>
            <div class="reader" hidden=move || !on(Screen::Reader)>{panel::panel(state)}{viewer::viewer(state)}</div>
        </main>
    }
}
