//! What is kept between visits. `docs/reader.md` describes the format.

use anyhow::{Context, Result, anyhow};
use leptos::prelude::window;
use rexie::{ObjectStore, Rexie, Store, Transaction, TransactionMode};
use serde::{Deserialize, Serialize};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::Blob;

use crate::link::Opaque;

const VERSION: u32 = 1;
const STORES: [&str; 3] = ["recent", "files", "embeddings"];
const MOST_DOCUMENTS: usize = 30;
const MOST_QUESTIONS: usize = 50;

/// A small preference, which is empty until it is set.
#[derive(Clone, Copy)]
pub(super) struct Setting(&'static str);

impl Setting {
    pub const NEVER_KEEP: Self = Self("h2s.never-keep");
    pub const THEME: Self = Self("h2s.theme");
    pub const QUESTIONS: Self = Self("h2s.questions");
    pub const ENDPOINT: Self = Self("h2s.endpoint");
    pub const MODEL: Self = Self("h2s.model");

    pub fn get(self) -> String {
        let stored =
            window().local_storage().ok().flatten().and_then(|all| all.get_item(self.0).ok()?);
        stored.unwrap_or_default()
    }

    /// Where the browser refuses, the preference lasts for this visit.
    pub fn set(self, value: &str) {
        window().local_storage().ok().flatten().map(|all| all.set_item(self.0, value).ok());
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Recent {
    pub key: String,
    pub name: String,
    /// Milliseconds since 1970.
    pub used: f64,
    /// The latest first.
    pub questions: Vec<String>,
}

fn refused(error: rexie::Error) -> anyhow::Error {
    anyhow!("the browser's storage failed: {error}")
}

struct Stores {
    database: Rexie,
    transaction: Transaction,
    all: Vec<Store>,
}

impl Stores {
    async fn open(mode: TransactionMode) -> rexie::Result<Self> {
        let builder = Rexie::builder("h2s").version(VERSION);
        let database = STORES
            .iter()
            .fold(builder, |builder, name| builder.add_object_store(ObjectStore::new(name)))
            .build()
            .await?;
        let transaction = database.transaction(&STORES, mode)?;
        let all =
            STORES.iter().map(|name| transaction.store(name)).collect::<rexie::Result<_>>()?;
        Ok(Self { database, transaction, all })
    }
}

/// Does `work` on the three stores, all of it or none.
async fn with_stores<T>(
    mode: TransactionMode,
    work: impl AsyncFnOnce(&Store, &Store, &Store) -> rexie::Result<T>,
) -> Result<T> {
    let Stores { database, transaction, all } = Stores::open(mode).await.map_err(refused)?;
    let outcome = work(&all[0], &all[1], &all[2]).await.map_err(refused)?;
    let is_committed = mode == TransactionMode::ReadOnly
        || transaction.done().await.map_err(refused)?.is_committed();
    database.close();
    is_committed.then_some(outcome).context("the browser's storage is full")
}

async fn list(recent: &Store) -> rexie::Result<Vec<Recent>> {
    let mut all = Vec::from_iter(
        recent
            .get_all(None, None)
            .await?
            .into_iter()
            .flat_map(|one| Opaque(one).decode::<Recent>()),
    );
    all.sort_by(|a, b| b.used.total_cmp(&a.used));
    Ok(all)
}

/// The latest first.
pub(super) async fn recent() -> Result<Vec<Recent>> {
    with_stores(TransactionMode::ReadOnly, async |recent, _, _| list(recent).await).await
}

pub(super) async fn file(key: &str) -> Result<Blob> {
    let file =
        with_stores(TransactionMode::ReadOnly, async |_, files, _| files.get(key.into()).await)
            .await?;
    Ok(file.context("the document is no longer kept")?.unchecked_into())
}

pub(super) async fn embeddings(key: &str) -> Option<Vec<u8>> {
    let saved = with_stores(TransactionMode::ReadOnly, async |_, _, embeddings| {
        embeddings.get(key.into()).await
    })
    .await;
    Some(saved.ok()??.dyn_into::<js_sys::Uint8Array>().ok()?.to_vec())
}

/// Only a document that is kept has its embeddings kept.
pub(super) async fn keep_embeddings(key: &str, bytes: &[u8]) -> Result<()> {
    with_stores(TransactionMode::ReadWrite, async |recent, _, embeddings| {
        if !bytes.is_empty() && recent.key_exists(key.into()).await? {
            embeddings.put(&js_sys::Uint8Array::from(bytes), Some(&key.into())).await?;
        }
        Ok(())
    })
    .await
}

/// Without `file`, only a document that is already kept is. Gives its entry.
pub(super) async fn keep(
    key: &str,
    name: &str,
    file: Option<Blob>,
    question: Option<String>,
) -> Result<Option<Recent>> {
    if !Setting::NEVER_KEEP.get().is_empty() {
        return Ok(None);
    }
    with_stores(TransactionMode::ReadWrite, async |recent, files, embeddings| {
        let (mut others, id) = (list(recent).await?, JsValue::from(key));
        let known = others.iter().position(|other| other.key == key).map(|at| others.remove(at));
        let mut questions = match (known, file) {
            (Some(known), _) => known.questions,
            (None, Some(file)) => files.put(&file, Some(&id)).await.map(|_| Vec::new())?,
            (None, None) => return Ok(None),
        };
        questions.retain(|earlier| Some(earlier) != question.as_ref());
        questions.splice(..0, question);
        questions.truncate(MOST_QUESTIONS);
        let entry =
            Recent { key: key.into(), name: name.into(), used: js_sys::Date::now(), questions };
        recent.put(&Opaque::of(&entry).0, Some(&id)).await?;
        for old in others.iter().skip(MOST_DOCUMENTS - 1) {
            remove([recent, files, embeddings], Some(&old.key)).await?;
        }
        Ok(Some(entry))
    })
    .await
}

/// Deletes a document with its questions and embeddings, or without a key all of them.
pub(super) async fn forget(key: Option<&str>) -> Result<()> {
    with_stores(TransactionMode::ReadWrite, async |recent, files, embeddings| {
        remove([recent, files, embeddings], key).await
    })
    .await
}

async fn remove(stores: [&Store; 3], key: Option<&str>) -> rexie::Result<()> {
    for store in stores {
        match key {
            Some(key) => store.delete(key.into()).await?,
            None => store.clear().await?,
        }
    }
    Ok(())
}
