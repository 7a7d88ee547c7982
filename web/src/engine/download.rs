//! Fetches packs, and keeps the sound ones in the browser's cache.
//!
//! A download is also kept in parts as it arrives, so that it can go on after a break or a reload.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::StreamExt;
use gloo::net::http::{Request, Response};
use gloo::timers::future::TimeoutFuture;
use h2s_core::model::Checkpoint;
use h2s_core::model::pack::{self, Entry, MANIFEST};
use js_sys::Uint8Array;
use wasm_bindgen::{JsCast, JsValue};
use web_sys::{Cache, RequestCache};

use crate::link::{js_error, scope, settle};

const CACHE: &str = "h2s-packs";
const PART_BYTES: usize = 4 << 20;
/// How often in a row a download may break off without getting any further.
const MOST_STALLS: u32 = 3;
const PARTIAL_CONTENT: u16 = 206;

/// A folder of packs.
pub(super) struct Shelf {
    folder: String,
    pub entries: Vec<Entry>,
    /// Browsers withhold it from plain HTTP and from some private windows and frames.
    cache: Option<Cache>,
}

impl Shelf {
    pub async fn open(folder: &str) -> Result<Self> {
        let url = format!("{folder}{MANIFEST}");
        let cache = match scope().caches().ok().filter(|storage| !storage.is_undefined()) {
            Some(storage) => settle(storage.open(CACHE)).await.ok(),
            None => None,
        };
        let mut shelf = Self { folder: folder.into(), entries: Vec::new(), cache };
        let fetched = async {
            let list = get(Request::get(&url).cache(RequestCache::NoCache)).await?.binary().await?;
            let entries = serde_json::from_slice(&list)?;
            shelf.store(&url, &list).await;
            anyhow::Ok(entries)
        };
        shelf.entries = match fetched.await {
            Ok(entries) => entries,
            Err(error) => {
                let mut list = Vec::new();
                shelf.append_stored(&url, &mut list, PART_BYTES).await;
                serde_json::from_slice(&list)
                    .or(Err(error))
                    .with_context(|| format!("the list of models, {url}, could not be loaded"))?
            }
        };
        Ok(shelf)
    }

    pub async fn has(&self, entry: &Entry) -> bool {
        self.stored(&self.url(entry)).await.is_some()
    }

    /// A pack's bytes, and the model in them. `report` hears how many have arrived.
    pub async fn fetch(
        &self,
        entry: &Entry,
        mut report: impl FnMut(usize),
    ) -> Result<(Bytes, Checkpoint)> {
        let url = self.url(entry);
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(entry.bytes).context("there is not enough memory")?;
        let was_whole = self.append_stored(&url, &mut bytes, entry.bytes).await;
        while !was_whole
            && self.append_stored(&part(&url, bytes.len()), &mut bytes, entry.bytes).await
        {}
        // The HTTP cache stands in where we have none of our own; otherwise it would hold a second copy.
        let mut mode =
            if self.cache.is_some() { RequestCache::NoStore } else { RequestCache::Default };
        let mut was_stored = !bytes.is_empty() || self.cache.is_none();
        let mut is_fresh = !was_whole;
        loop {
            if is_fresh {
                self.download((&url, mode), entry.bytes, &mut bytes, &mut report).await?;
            }
            let outcome = check(entry, std::mem::take(&mut bytes).into());
            if let (Ok((whole, _)), true) = (&outcome, is_fresh) {
                self.store(&url, whole).await;
            }
            self.remove(|key| {
                key.strip_prefix(&url).is_some_and(|rest| {
                    rest.starts_with('?') || (rest.is_empty() && outcome.is_err())
                })
            })
            .await;
            if outcome.is_ok() || !std::mem::take(&mut was_stored) {
                return outcome;
            }
            bytes.reserve_exact(entry.bytes);
            is_fresh = true;
            mode = if self.cache.is_some() { mode } else { RequestCache::Reload };
        }
    }

    /// Forgets the folder's packs that its list no longer names.
    pub async fn drop_outdated(&self) {
        let is_listed = |file: &str| {
            file == MANIFEST || self.entries.iter().any(|entry| file.starts_with(&entry.file))
        };
        self.remove(|key| {
            key.strip_prefix(&self.folder)
                .is_some_and(|file| !file.contains('/') && !is_listed(file))
        })
        .await;
    }

    fn url(&self, entry: &Entry) -> String {
        format!("{}{}", self.folder, entry.file)
    }

    async fn download(
        &self,
        source: (&str, RequestCache),
        size: usize,
        bytes: &mut Vec<u8>,
        report: &mut impl FnMut(usize),
    ) -> Result<()> {
        let (mut farthest, mut stalls) = (bytes.len(), 0);
        while bytes.len() < size {
            let Err(error) = self.download_rest(source, size, bytes, report).await else { break };
            stalls = if bytes.len() > farthest { 0 } else { stalls + 1 };
            ensure!(stalls < MOST_STALLS, error);
            farthest = farthest.max(bytes.len());
            TimeoutFuture::new(500 << stalls).await;
        }
        Ok(())
    }

    async fn download_rest(
        &self,
        (url, mode): (&str, RequestCache),
        size: usize,
        bytes: &mut Vec<u8>,
        report: &mut impl FnMut(usize),
    ) -> Result<()> {
        let request = Request::get(url).cache(mode);
        let response = get(if bytes.is_empty() {
            request
        } else {
            request.header("Range", &format!("bytes={}-", bytes.len()))
        })
        .await?;
        if response.status() != PARTIAL_CONTENT {
            bytes.clear();
        }
        let mut chunks = chunks(&response)?;
        while let Some(chunk) = chunks.next().await {
            let before = bytes.len();
            append(bytes, chunk?, size)?;
            for start in (before / PART_BYTES..bytes.len() / PART_BYTES).map(|nth| nth * PART_BYTES)
            {
                self.store(&part(url, start), &bytes[start..start + PART_BYTES]).await;
            }
            report(bytes.len());
        }
        Ok(())
    }

    async fn stored(&self, key: &str) -> Option<Response> {
        let found: JsValue = settle(self.cache.as_ref()?.match_with_str(key)).await.ok()?;
        Some(found.dyn_into::<web_sys::Response>().ok()?.into())
    }

    /// Says whether anything was added. What is damaged is found out by the pack's hash.
    async fn append_stored(&self, key: &str, bytes: &mut Vec<u8>, most: usize) -> bool {
        let before = bytes.len();
        if let Some(Ok(mut chunks)) = self.stored(key).await.as_ref().map(chunks) {
            while chunks
                .next()
                .await
                .is_some_and(|chunk| chunk.and_then(|chunk| append(bytes, chunk, most)).is_ok())
            {
            }
        }
        bytes.len() > before
    }

    async fn store(&self, key: &str, bytes: &[u8]) {
        if let Some(cache) = &self.cache
            && let Ok(response) = web_sys::Response::new_with_opt_js_u8_array(Some(&bytes.into()))
            && let Err(error) = settle::<JsValue>(cache.put_with_str(key, &response)).await
        {
            gloo::console::warn!("A model could not be kept for next time:", error.to_string());
        }
    }

    async fn remove(&self, is_unwanted: impl Fn(&str) -> bool) {
        let Some(cache) = &self.cache else { return };
        for key in settle::<js_sys::Array>(cache.keys()).await.unwrap_or_default() {
            let url = key.unchecked_into::<web_sys::Request>().url();
            if is_unwanted(&url) {
                settle::<JsValue>(cache.delete_with_str(&url)).await.ok();
            }
        }
    }
}

fn part(url: &str, start: usize) -> String {
    format!("{url}?from={start}")
}

fn check(entry: &Entry, bytes: Bytes) -> Result<(Bytes, Checkpoint)> {
    let checkpoint = pack::read(bytes.clone())?;
    ensure!(Entry::new(entry.role, &bytes) == *entry, "the pack is not the one that is listed");
    Ok((bytes, checkpoint))
}

async fn get(request: gloo::net::http::RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    ensure!(response.ok(), "the server answered {}", response.status());
    Ok(response)
}

fn chunks(
    response: &Response,
) -> Result<impl futures::Stream<Item = Result<JsValue>> + Unpin + use<>> {
    let body =
        wasm_streams::ReadableStream::from_raw(response.body().context("the server sent nothing")?);
    Ok(body.into_stream().map(|chunk| chunk.map_err(js_error).context("the download broke off")))
}

fn append(bytes: &mut Vec<u8>, chunk: JsValue, most: usize) -> Result<()> {
    let (chunk, start) = (chunk.unchecked_into::<Uint8Array>(), bytes.len());
    let end = start + chunk.length() as usize;
    ensure!(end <= most, "the server sent more than the {most} bytes listed");
    bytes.resize(end, 0);
    chunk.copy_to(&mut bytes[start..]);
    Ok(())
}
