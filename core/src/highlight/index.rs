//! What is worked out once for a document, whatever the question.

use std::sync::{Arc, Weak};

use super::Question;
use super::embeddings::Embeddings;
use super::passage::Passage;
use super::scan::Scan;
use crate::Result;
use crate::document::Document;
use crate::model::{Model, Tokenizer};

/// A document with its tokens and embeddings, which are made when first needed and then kept.
pub struct Index {
    pub(super) document: Arc<Document>,
    pub(super) is_foreign: bool,
    pub(super) passage: MadeBy<Passage>,
    /// Kept so that asking again, for more or with a better judge, does not read the text again.
    pub(super) last_scan: MadeBy<Option<(Question, Scan)>>,
    pub(super) embeddings: MadeBy<Embeddings>,
}

impl Index {
    /// Does no work that needs a model.
    pub fn new(document: Document) -> Self {
        let is_foreign = document.is_foreign();
        Self {
            document: document.into(),
            is_foreign,
            passage: MadeBy(None),
            last_scan: MadeBy(None),
            embeddings: MadeBy(None),
        }
    }

    /// The indexed document.
    pub fn document(&self) -> &Document {
        &self.document
    }

    /// The same, for reading while a question has the index.
    pub fn shared_document(&self) -> Arc<Document> {
        self.document.clone()
    }
}

/// Something that one model made, and that is made again if another asks.
pub(super) struct MadeBy<T>(Option<(Weak<Tokenizer>, T)>);

impl<T> MadeBy<T> {
    fn get_or_make(&mut self, model: &Model, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        let maker = Arc::downgrade(model.tokenizer());
        let made = match self.0.take() {
            Some((known, made)) if known.ptr_eq(&maker) => made,
            _ => make()?,
        };
        Ok(&mut self.0.insert((maker, made)).1)
    }
}

impl MadeBy<Passage> {
    pub fn get(&mut self, document: &Document, scanner: &Model) -> Result<&Passage> {
        let make = || {
            Passage::new(
                document,
                &Vec::from_iter(0..document.sentences().len()),
                scanner.tokenizer(),
            )
        };
        self.get_or_make(scanner, make).map(|passage| &*passage)
    }
}

impl<T: Default> MadeBy<T> {
    pub fn get_or_default(&mut self, model: &Model) -> Result<&mut T> {
        self.get_or_make(model, || Ok(T::default()))
    }
}
