//! Documents' indexes, kept by content within a bound.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use h2s_core::document::Document;
use h2s_core::formats;
use h2s_core::highlight::Index;
use quick_cache::Weighter;
use quick_cache::unsync::Cache;

use super::submission::Content;

/// A byte of English with its tokens, their scores and its share of an embedding.
const BYTES_PER_TEXT_BYTE: u64 = 12;
const BYTES_PER_INDEX: u64 = 4 << 10;
const USUAL_INDEX_BYTES: u64 = 256 << 10;

type Kept = (Arc<tokio::sync::Mutex<Index>>, u64);

#[derive(Clone)]
struct ByMemory;

impl Weighter<blake3::Hash, Kept> for ByMemory {
    fn weight(&self, _: &blake3::Hash, kept: &Kept) -> u64 {
        kept.1
    }
}

pub(super) struct Indexes(Mutex<Cache<blake3::Hash, Kept, ByMemory>>);

impl Indexes {
    pub fn new(bytes: u64) -> Self {
        Self(Cache::with_weighter(1 + (bytes / USUAL_INDEX_BYTES) as usize, bytes, ByMemory).into())
    }

    fn cache(&self) -> MutexGuard<'_, Cache<blake3::Hash, Kept, ByMemory>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bytes(&self) -> u64 {
        self.cache().weight()
    }

    /// Waits while another request has the same document.
    pub async fn lock(
        &self,
        content: &Content,
    ) -> h2s_core::Result<tokio::sync::OwnedMutexGuard<Index>> {
        let (reader, bytes) = match content {
            Content::Text(text) => ("text".into(), text.as_bytes()),
            Content::File(name, bytes) => {
                (format!("file.{}", formats::extension(name)), &bytes[..])
            }
        };
        let key = blake3::Hasher::new_derive_key(&reader).update(bytes).finalize();
        let kept = self.cache().get(&key).map(|(index, _)| index.clone());
        if let Some(index) = kept {
            return Ok(index.lock_owned().await);
        }
        let document = match content {
            Content::Text(text) => Document::new(text)?,
            Content::File(name, bytes) => {
                Document::from_extract(formats::read(name, bytes.clone())?)?
            }
        };
        let weight = BYTES_PER_INDEX + BYTES_PER_TEXT_BYTE * document.text().len() as u64;
        let index = Arc::new(tokio::sync::Mutex::new(Index::new(document)));
        self.cache().insert(key, (index.clone(), weight));
        Ok(index.lock_owned().await)
    }
}
