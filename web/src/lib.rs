//! h2s in a browser: the reader's [`page`], the [`engine`] that runs `h2s-core` for it and for the
//! JavaScript library, and the worker that reads [`files`]. Each is a WebAssembly module of its own.
#![cfg(target_arch = "wasm32")]

pub mod engine;
pub mod files;
mod link;
pub mod page;
