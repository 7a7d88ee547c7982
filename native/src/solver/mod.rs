//! One interface to a language model, here or behind an OpenAI-compatible URL.

mod cache;
pub(crate) mod endpoint;
mod ledger;
mod local;
mod remote;
mod reply;

use std::path::PathBuf;

use anyhow::Result;
use h2s_core::engine::device::Device;
use h2s_core::generate::{Event, Message, Sampling, Unguided};
pub use local::Local;
pub use remote::{Outage, Remote, RemoteSettings};
use serde::{Deserialize, Serialize};

use crate::models::Models;

/// The model that answers when none is named.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// What a model wrote.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// The text.
    pub text: String,
    /// The prompt's tokens.
    pub prompt_tokens: usize,
    /// The text's tokens.
    pub output_tokens: usize,
    /// Whether the limit on tokens was reached.
    pub is_cut: bool,
}

/// A language model.
pub enum Solver {
    /// On this machine.
    Local(Box<Local>),
    /// On a server that the user named.
    Remote(Box<Remote>),
}

impl Solver {
    /// Opens a URL, a folder or a name on the hub. A remote solver keeps its count of tokens in
    /// `ledger`, if given, and makes no call yet.
    pub fn open(
        name: &str,
        models: &Models,
        device: &Device,
        remote: &RemoteSettings,
        ledger: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(if Self::is_url(name) {
            Self::Remote(Box::new(Remote::new(name, remote.clone(), ledger)?))
        } else {
            Self::Local(Box::new(Local::load(name, models, device)?))
        })
    }

    /// Whether `name` would open a remote solver.
    pub fn is_url(name: &str) -> bool {
        name.contains("://")
    }

    /// Writes `samples` continuations of a conversation.
    pub fn complete(
        &self,
        messages: &[Message],
        sampling: &Sampling,
        samples: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<Vec<Completion>> {
        match self {
            Self::Local(local) => {
                local.generate(messages, &mut vec![Unguided::default(); samples], sampling, report)
            }
            Self::Remote(remote) => (0..samples)
                .map(|sample| remote.complete(messages, sampling, sample, report))
                .collect(),
        }
    }

    /// The tokens of a text: exact for a local model, and a high guess for a remote one.
    pub fn count(&self, text: &str) -> Result<usize> {
        match self {
            Self::Local(local) => Ok(local.model().vocabulary().encode(text)?.len()),
            Self::Remote(_) => Ok(remote::estimate_tokens(text)),
        }
    }

    /// The same for a whole conversation.
    pub fn count_prompt(&self, messages: &[Message]) -> Result<usize> {
        match self {
            Self::Local(local) => Ok(local.model().prompt(messages)?.len()),
            Self::Remote(_) => Ok(remote::estimate_prompt(messages)),
        }
    }

    /// How many calls may be under way at once.
    pub fn concurrency(&self) -> usize {
        match self {
            Self::Local(_) => 1,
            Self::Remote(remote) => remote.settings.concurrency.get(),
        }
    }

    /// What tells it from any other solver, whatever its name.
    pub fn identity(&self) -> Result<String> {
        match self {
            Self::Local(local) => Ok(local.identity()),
            Self::Remote(remote) => remote.identity(),
        }
    }

    /// Where it runs.
    pub fn device(&self) -> String {
        match self {
            Self::Local(local) => local.device.to_string(),
            Self::Remote(remote) => format!("remote: {}", remote.origin()),
        }
    }
}
