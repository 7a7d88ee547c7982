//! What the page knows.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures::future::{AbortHandle, abortable};
use h2s_core::highlight::{Evidence, Selection, Stage};
use leptos::prelude::*;
use leptos::task::spawn_local;

use super::storage::Recent;
use crate::engine::protocol::{Answered, Request, Status};
use crate::files::protocol::Layout;
use crate::link::{Client, Replies};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Screen {
    Home,
    Grid,
    Reader,
}

/// A file and its worker.
pub(super) struct Source {
    pub name: String,
    pub worker: Client,
    /// A PDF's pages; otherwise empty.
    pub sizes: Vec<[f32; 2]>,
}

/// A file whose text has been read.
pub(super) struct Opened {
    pub source: Rc<Source>,
    pub key: String,
    pub layout: Arc<Layout>,
    /// What the engine knows it by.
    pub id: u32,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Answer {
    #[default]
    None,
    Waiting,
    Working {
        stage: Stage,
        done: f32,
        spans: Vec<Evidence>,
    },
    Done(Arc<Answered>),
}

#[derive(Clone, Copy)]
pub(super) struct State {
    engine: StoredValue<Client, LocalStorage>,
    pub screen: RwSignal<Screen>,
    pub models: RwSignal<Status>,
    pub error: RwSignal<Option<String>>,
    /// What is under way, or has just been done.
    pub activity: RwSignal<Option<String>>,
    pub recent: RwSignal<Vec<Recent>>,
    /// A PDF whose pages are on show while its text is read.
    pub preview: RwSignal<Option<Rc<Source>>, LocalStorage>,
    pub opened: RwSignal<Option<Rc<Opened>>, LocalStorage>,
    /// Earlier questions about the document, or a sample's own.
    pub suggestions: RwSignal<Vec<String>>,
    pub question: RwSignal<String>,
    /// One that was asked before the text had been read.
    pub early_question: RwSignal<Option<String>>,
    pub wants_all: RwSignal<bool>,
    /// The question that `answer` is to.
    pub asked: RwSignal<Option<(String, Selection)>>,
    pub answer: RwSignal<Answer>,
    /// How many of its passages are shown.
    pub count: RwSignal<usize>,
    /// The passage or citation that the reader is at.
    pub focus: RwSignal<Option<Evidence>>,
    pub shows_heat: RwSignal<bool>,
    /// Whether a PDF is shown as the text that the models read.
    pub shows_text: RwSignal<bool>,
    pub opening: Task,
    pub keeping: Task,
    pub asking: Task,
}

/// Work of which there is one at a time.
#[derive(Clone, Copy, Default)]
pub(super) struct Task(StoredValue<Option<AbortHandle>>);

impl Task {
    /// Cancels what it was doing.
    pub fn start(self, state: State, work: impl Future<Output = Result<()>> + 'static) {
        let (work, handle) = abortable(work);
        self.stop();
        self.0.set_value(Some(handle));
        state.attempt(async move { work.await.unwrap_or(Ok(())) });
    }

    pub fn stop(self) {
        self.0.try_with_value(|handle| handle.iter().for_each(AbortHandle::abort));
    }
}

impl State {
    pub fn new() -> Result<Self> {
        Ok(Self {
            engine: StoredValue::new_local(Client::spawn("worker.js", "engine")?),
            screen: RwSignal::new(Screen::Home),
            models: RwSignal::default(),
            error: RwSignal::default(),
            activity: RwSignal::default(),
            recent: RwSignal::default(),
            preview: RwSignal::new_local(None),
            opened: RwSignal::new_local(None),
            suggestions: RwSignal::default(),
            question: RwSignal::default(),
            early_question: RwSignal::default(),
            wants_all: RwSignal::default(),
            asked: RwSignal::default(),
            answer: RwSignal::default(),
            count: RwSignal::default(),
            focus: RwSignal::default(),
            shows_heat: RwSignal::default(),
            shows_text: RwSignal::default(),
            opening: Task::default(),
            keeping: Task::default(),
            asking: Task::default(),
        })
    }

    pub fn call(self, request: &Request) -> Replies {
        self.engine.with_value(|engine| engine.call(request))
    }

    /// Runs `work`, and shows its error if it fails.
    pub fn attempt(self, work: impl Future<Output = Result<()>> + 'static) {
        self.spawn(Box::pin(work));
    }

    fn spawn(self, work: futures::future::LocalBoxFuture<'static, Result<()>>) {
        spawn_local(async move {
            if let Err(error) = work.await {
                self.error.set(Some(format!("{error:#}")));
            }
        });
    }

    pub fn show(self, screen: Screen) {
        self.screen.set(screen);
        window().scroll_to_with_x_and_y(0.0, 0.0);
    }

    /// The file that is on show.
    pub fn source(self) -> Option<Rc<Source>> {
        self.preview.get().or_else(|| self.opened.get().map(|opened| opened.source.clone()))
    }

    /// The document on show, once it can be asked.
    pub fn document(self) -> Option<Rc<Opened>> {
        self.opened.get().filter(|_| self.preview.read().is_none())
    }

    pub fn answered(self) -> Option<Arc<Answered>> {
        match &*self.answer.read() {
            Answer::Done(answered) => Some(answered.clone()),
            _ => None,
        }
    }

    pub fn selection(self) -> Selection {
        if self.wants_all.get_untracked() { Selection::All } else { Selection::default() }
    }
}
