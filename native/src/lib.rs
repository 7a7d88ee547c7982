//! Gives `h2s-core` its files, its downloads and its command line.
//!
//! ```no_run
//! use h2s_core::document::Document;
//! use h2s_core::engine::device::Device;
//! use h2s_core::highlight::{Index, Question, Selection};
//!
//! let highlighter = h2s_native::models::Models::default().highlighter(&Device::Cpu)?;
//! let mut index = Index::new(Document::new("Rent is due monthly. Pets are welcome.")?);
//! let question = Question::new("Can I keep a dog?")?;
//! let found = highlighter.highlight(&mut index, &question, Selection::default(), |_| {});
//! for evidence in pollster::block_on(found)?.spans {
//!     println!("{}", index.document().slice(evidence.span));
//! }
//! # anyhow::Ok(())
//! ```

pub mod asking;
pub mod cli;
pub mod compare;
mod concluding;
pub mod data;
pub mod eval;
pub mod examiner;
mod files;
mod journal;
pub mod models;
mod present;
mod progress;
mod serve;
pub mod solver;
pub mod train;
mod workers;
