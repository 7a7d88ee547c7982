//! A question, and how its evidence is to be chosen.

use serde::{Deserialize, Serialize};

use crate::{Error, Result, limits};

/// A question that is neither empty nor too long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Question(String);

impl Question {
    /// The most tokens of a question that a model reads.
    pub const READ_TOKENS: usize = 170;

    /// Checks `text`, and drops the spacing around it.
    pub fn new(text: &str) -> Result<Self> {
        match text.trim().chars().count() {
            0 => Err(Error::EmptyQuestion),
            chars if chars > limits::QUESTION_CHARS => Err(Error::QuestionTooLong(chars)),
            _ => Ok(Self(text.trim().into())),
        }
    }

    /// One for each line that is not blank.
    pub fn list(text: &str) -> Result<Vec<Self>> {
        let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let questions = lines.map(Self::new).collect::<Result<Vec<_>>>()?;
        if questions.is_empty() { Err(Error::EmptyQuestion) } else { Ok(questions) }
    }

    /// The question's text.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// The text with its spacing made regular, as models read it.
    pub(super) fn reading(&self) -> String {
        self.0.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// The largest share of a document's tokens that may be marked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Budget(f32);

impl Budget {
    /// The HiLight paper's budget.
    pub const DEFAULT: Self = Self(0.15);

    /// How many of this many tokens may be marked.
    pub fn of(self, tokens: usize) -> usize {
        (self.0 * tokens as f32) as usize
    }
}

impl TryFrom<f32> for Budget {
    type Error = Error;

    fn try_from(share: f32) -> Result<Self> {
        if share > 0.0 && share <= 1.0 { Ok(Self(share)) } else { Err(Error::Budget(share)) }
    }
}

/// What is marked. Without a budget, [`Budget::DEFAULT`] applies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    /// The sentences that score near the best. The default budget spares a text of one window.
    Best(Option<Budget>),
    /// Every sentence that the usual search finds to pass, however far below the best.
    Passing,
    /// Every sentence that passes, after a search with no cap.
    All,
    /// The HiLight paper's form: the top tokens of the scan, with short gaps bridged.
    Tokens(Option<Budget>),
}

impl Selection {
    /// Every match, or else the best sentences.
    pub fn new(all: bool, budget: Option<Budget>) -> Result<Self> {
        match (all, budget) {
            (true, Some(_)) => Err(Error::AllWithBudget),
            (true, None) => Ok(Self::All),
            (false, budget) => Ok(Self::Best(budget)),
        }
    }

    /// The best sentences or tokens.
    pub fn of(grain: super::Grain, budget: Option<Budget>) -> Self {
        if grain == super::Grain::Token { Self::Tokens(budget) } else { Self::Best(budget) }
    }
}

impl Default for Selection {
    fn default() -> Self {
        Self::Best(None)
    }
}
