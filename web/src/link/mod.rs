//! Calls into a worker. Each has any number of replies, and its caller may cancel it.
//! `static/js/connection.js` is the same [`Client`] in JavaScript.

mod client;
mod server;

use anyhow::{Result, anyhow};
pub use client::{Client, Replies};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::{Caller, serve};
use wasm_bindgen::{JsCast, JsValue};
use web_sys::DedicatedWorkerGlobalScope;

/// A value that crosses as it is: a file, an image, or what the receiver only passes on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opaque(#[serde(with = "serde_wasm_bindgen::preserve")] pub JsValue);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Call {
    Start(u32, Opaque),
    Cancel(u32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Reply {
    /// Calls that were sent before this would have been lost.
    Listening,
    Item(u32, Opaque),
    /// With the error, if there was one.
    End(u32, Option<String>),
}

impl Opaque {
    pub fn of(value: &impl Serialize) -> Self {
        let plain = serde_wasm_bindgen::Serializer::new()
            .serialize_missing_as_null(true)
            .serialize_maps_as_objects(true);
        Self(value.serialize(&plain).expect("messages are plain data"))
    }

    pub fn decode<T: DeserializeOwned>(self) -> Result<T> {
        serde_wasm_bindgen::from_value(self.0).map_err(|error| js_error(error.into()))
    }
}

pub fn scope() -> DedicatedWorkerGlobalScope {
    js_sys::global().unchecked_into()
}

pub fn js_error(error: JsValue) -> anyhow::Error {
    match error.dyn_into::<js_sys::Error>() {
        Ok(error) => anyhow!(String::from(error.message())),
        Err(other) => anyhow!("{other:?}"),
    }
}

/// Waits for a promise.
pub async fn settle<T: JsCast>(promise: js_sys::Promise) -> Result<T> {
    Ok(wasm_bindgen_futures::JsFuture::from(promise).await.map_err(js_error)?.unchecked_into())
}

/// A file's or a blob's bytes.
pub async fn read_blob(blob: &Opaque) -> Result<Vec<u8>> {
    let buffer: JsValue = settle(blob.0.unchecked_ref::<web_sys::Blob>().array_buffer()).await?;
    Ok(js_sys::Uint8Array::new(&buffer).to_vec())
}
