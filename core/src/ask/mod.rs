//! Highlight-Then-Summarize: one model quotes its evidence, summarises it, then answers.
//!
//! The document is cut into [`Blocks`] with stable ids, and a [`prompt`] shows them. The model
//! writes one [`Trajectory`]; a local one does so under a [`Constraint`]. Whatever wrote it, an
//! [`Answer`] keeps only the quotes that are found in the document.

mod answer;
mod blocks;
pub mod chat_api;
mod claims;
mod constraint;
pub mod prompt;
mod reward;
mod trajectory;

pub use answer::{Answer, Citation};
pub use blocks::{Block, Blocks};
pub use claims::Unsupported;
pub use constraint::Constraint;
pub use reward::{Reference, Reward};
pub use trajectory::{Item, Section, Structure, Trajectory};
