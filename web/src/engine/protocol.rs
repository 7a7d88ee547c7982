//! What the engine can be asked. Spans count UTF-8 bytes, but for [`Request::Find`]'s.

use h2s_core::engine::device::Preference;
use h2s_core::highlight::{Budget, Evidence, Highlights, Selection, Stage};
use h2s_core::model::pack::Role;
use h2s_core::render::{Marker, Mode};
use serde::{Deserialize, Serialize};

use crate::link::Opaque;

/// A `document` is the id of the call that opened it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// Loads the models, and replies with each change of their [`Status`].
    Start(Setup),
    /// Lets the large model be fetched.
    Allow,
    /// Uses the pack in this file as the only actor, or without one the built-in models again.
    Actor(Option<Opaque>),
    /// Keeps an `Extract` until the call is cancelled. Its first reply is empty, and a second holds
    /// the embeddings, if they had to be made.
    Open {
        extract: Opaque,
        #[serde(default, with = "serde_bytes")]
        saved: Option<Vec<u8>>,
    },
    /// Replies with [`Update`]s, and again whenever the models change.
    Ask { document: u32, question: String, selection: Selection },
    /// The same for JavaScript: in UTF-16, and ending with the final result.
    Find { document: u32, question: String, options: Options },
    /// Waits for every model, and replies with a grid's `Cell`.
    Cell { document: u32, name: String, question: String, selection: Selection },
    /// Replies with the last question's hottest tokens.
    Heat { document: u32 },
    /// Replies with the text of a result, in which the reader chose `spans`.
    Render {
        document: u32,
        name: String,
        question: String,
        found: Highlights,
        spans: Vec<Evidence>,
        form: Form,
    },
    /// Replies with the [`Draft`] of a request for an answer, with at most `bytes` of the document.
    Compose { document: u32, question: String, bytes: usize },
    /// Replies with the [`Summary`] in a model's output.
    Check { document: u32, output: String },
}

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub device: Preference,
    /// The last model to load.
    pub last: Role,
    /// The absolute URL of the packs' folder, with its closing slash.
    pub packs: String,
    /// Whether the large model waits for [`Request::Allow`], unless it is cached.
    #[serde(default)]
    pub asks_first: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub all: bool,
    pub budget: Option<Budget>,
    pub mode: Option<Mode>,
    pub marker: Option<Marker>,
    pub instruction: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Form {
    Quotes,
    Prompt(Mode),
    Markdown,
    Json,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub models: Vec<ModelStatus>,
    /// Whether the GPU failed, and the CPU took over.
    pub fell_back: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelStatus {
    pub role: Role,
    pub bytes: usize,
    pub received: usize,
    pub state: ModelState,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelState {
    Loading,
    Withheld,
    Ready,
    Failed,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Update {
    Progress { stage: Stage, done: f32, spans: Vec<Evidence> },
    Answered(Answered),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    pub highlights: Highlights,
    /// The evidence or else the best guesses, best first, and then the runners-up.
    pub passages: Vec<Passage>,
    /// Whether no better model is on its way.
    pub is_final: bool,
    pub milliseconds: f64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Passage {
    pub evidence: Evidence,
    pub place: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Draft {
    pub messages: Vec<h2s_core::generate::Message>,
    /// How many of the document's blocks they hold, and of how many.
    pub blocks: [usize; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    pub summary: String,
    pub answer: String,
    /// Each with the number by which the summary cites it.
    pub citations: Vec<(usize, Passage)>,
    pub notices: Vec<String>,
}
