//! From a file to an open document. If that fails, the last one stays.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use h2s_core::formats;
use leptos::prelude::*;
use serde_bytes::ByteBuf;
use web_sys::{Blob, DragEvent, File, FileList};

use super::state::{Answer, Opened, Screen, Source, State};
use super::storage;
use crate::engine::protocol::Request;
use crate::files::protocol::{self as files, Layout};
use crate::link::{Client, Opaque};

pub(super) struct Read {
    pub source: Rc<Source>,
    pub key: String,
    pub layout: Layout,
    pub extract: Opaque,
}

/// `report` hears of a PDF before its text is read, and then of each page that is reached.
pub(super) async fn read(
    name: &str,
    file: &Blob,
    report: &dyn Fn(&Rc<Source>, usize),
) -> Result<Read> {
    formats::check_size(file.size() as u64)?;
    let worker = Client::spawn("files-worker.js", "files")?;
    let mut updates =
        worker.call(&files::Request::Read { name: name.into(), file: Opaque(file.into()) });
    let describe = |sizes| Rc::new(Source { name: name.into(), worker: worker.clone(), sizes });
    let mut source = describe(Vec::new());
    while let Some(update) = updates.next().await? {
        match update {
            files::Update::Pages(sizes) => {
                source = describe(sizes);
                report(&source, 0);
            }
            files::Update::Reading(page) => report(&source, page),
            files::Update::Read { key, layout, extract } => {
                return Ok(Read { source, key, layout, extract });
            }
        }
    }
    bail!("the file was not read")
}

pub(super) fn listed(files: Option<FileList>) -> Vec<File> {
    files.map_or(Vec::new(), |files| (0..files.length()).filter_map(|nth| files.get(nth)).collect())
}

impl State {
    /// Shows the recent documents, and the one that was open before a reload.
    pub fn resume(self) {
        self.attempt(async move {
            // Without storage there is nothing to resume, and keeping a document will say so.
            self.recent.set(storage::recent().await.unwrap_or_default());
            let key = location().hash().unwrap_or_default();
            let last = self
                .recent
                .get_untracked()
                .into_iter()
                .find(|recent| key.get(1..) == Some(&recent.key));
            last.into_iter().for_each(|recent| self.reopen(recent));
            Ok(())
        });
    }

    pub fn reopen(self, recent: storage::Recent) {
        self.attempt(async move {
            self.open(recent.name, storage::file(&recent.key).await?, Vec::new(), None);
            Ok(())
        });
    }

    pub fn open_dropped(self, event: &DragEvent) {
        // Dragged text keeps its usual meaning; a file would replace the page.
        if let Some(file) =
            listed(event.data_transfer().and_then(|transfer| transfer.files())).into_iter().next()
        {
            event.prevent_default();
            self.open(file.name(), file.into(), Vec::new(), None);
        }
    }

    /// Then asks `question`, if there is one.
    pub fn open(
        self,
        name: String,
        file: Blob,
        suggestions: Vec<String>,
        question: Option<String>,
    ) {
        self.error.set(None);
        self.preview.set(None);
        self.activity.set(Some(format!("Opening {name}…")));
        let screen = self.screen.get_untracked();
        self.opening.start(self, async move {
            let report = |source: &Rc<Source>, page: usize| {
                if page == 0 {
                    self.preview.set(Some(source.clone()));
                    self.question.set(String::new());
                    self.show(Screen::Reader);
                }
                self.activity.set(Some(format!(
                    "Reading page {} of {}…",
                    page.max(1),
                    source.sizes.len()
                )));
            };
            let outcome = read(&name, &file, &report).await;
            let saved = match &outcome {
                Ok(read) => storage::embeddings(&read.key).await,
                Err(_) => None,
            };
            let had_preview = self.preview.write().take().is_some();
            self.activity.set(None);
            let early = self.early_question.write().take();
            let read = outcome.inspect_err(|_| self.screen.set(screen)).context(name)?;
            if !had_preview {
                self.question.set(String::new());
                self.show(Screen::Reader);
            }
            let opened = self.adopt(read, saved);
            self.suggestions.set(suggestions);
            if let Some(question) = question.or(early) {
                self.ask(question);
            }
            self.remember(&opened, Some(file), None).await
        });
    }

    fn adopt(
        self,
        Read { source, key, layout, extract }: Read,
        saved: Option<Vec<u8>>,
    ) -> Rc<Opened> {
        let mut replies = self.call(&Request::Open { extract, saved });
        let opened =
            Rc::new(Opened { source, key: key.clone(), layout: layout.into(), id: replies.id });
        self.keeping.start(self, async move {
            while let Some(embeddings) = replies.next::<ByteBuf>().await? {
                // They can be made again, so failing to keep them is no news.
                storage::keep_embeddings(&key, &embeddings).await.ok();
            }
            Ok(())
        });
        self.asking.stop();
        self.asked.set(None);
        self.answer.set(Answer::None);
        self.focus.set(None);
        self.opened.set(Some(opened.clone()));
        opened
    }

    /// Keeps the file and the question for the next visit, unless the reader has said not to.
    pub async fn remember(
        self,
        opened: &Opened,
        file: Option<Blob>,
        question: Option<String>,
    ) -> Result<()> {
        let kept = storage::keep(&opened.key, &opened.source.name, file, question).await;
        let Some(kept) =
            kept.context("the document is open, but could not be kept for next time")?
        else {
            return Ok(());
        };
        location().replace(&format!("#{}", kept.key)).ok();
        self.suggestions.update(|shown| {
            shown.retain(|question| !kept.questions.contains(question));
            shown.splice(..0, kept.questions);
        });
        self.recent.set(storage::recent().await?);
        Ok(())
    }
}
