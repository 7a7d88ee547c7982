//! Highlights the evidence for a question in a long document.
//!
//! Data moves through the modules in one direction: [`formats`] reads a file,
//! [`document`] finds sentences, [`model`] scores
//! tokens on an [`engine`], [`highlight`] picks the evidence and [`render`] presents it. Evidence is
//! always a [`Span`](document::Span) of the untouched text, so it is verbatim by construction.
//!
//! For answers, [`generate`] runs a decoder, [`ask`] is the Highlight-Then-Summarize protocol that
//! it follows, and [`metrics`] scores the outcome.
//!
//! The crate touches no file, network or DOM, and builds natively and for wasm32.

// What is shared between threads natively is not `Send` in the browser, which has one thread.
#![cfg_attr(target_arch = "wasm32", allow(clippy::arc_with_non_send_sync))]

pub mod ask;
pub mod document;
pub mod engine;
mod error;
pub mod formats;
pub mod generate;
pub mod highlight;
pub mod limits;
pub mod metrics;
pub mod model;
mod pattern;
pub mod render;

pub use error::{Error, Result};
