//! Puts a question to a solver: chooses what it is shown, and how it is steered.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, ensure};
use h2s_core::ask::{Blocks, Constraint, prompt};
use h2s_core::engine::device::Device;
use h2s_core::generate::{Event, Message, Sampling};
use h2s_core::highlight::{Highlighter, Index, Question, unread_notice};
use pollster::block_on;

use crate::models::Models;
use crate::solver::{Completion, Solver};

/// A server does not say how long its context is.
const REMOTE_CONTEXT: usize = 32 << 10;
/// No tokenizer packs prose tighter, so a document this much longer need not be counted.
const MOST_BYTES_PER_TOKEN: usize = 16;
const MOST_OPENING_SENTENCES: usize = 6;
/// A line of evidence without its quote.
const LINE_TOKENS: usize = 20;

/// How a question is put.
#[derive(Clone, Debug)]
pub struct Method {
    /// Asks for the answer alone, instead of a trajectory.
    pub is_plain: bool,
    /// Holds a local model to the structure, and to real quotes.
    pub is_constrained: bool,
    /// Whether a constrained model is given the highlighter's evidence. By default, a small one is.
    pub has_opening: Option<bool>,
    /// Lets the highlighter choose among the blocks of a document that is too long.
    pub may_choose_blocks: bool,
    /// How the output is drawn.
    pub sampling: Sampling,
}

/// A prompt that fits its solver.
pub struct Prepared {
    /// The blocks in the prompt.
    pub blocks: Blocks,
    /// How many the document has.
    pub all_blocks: usize,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The sentences that the highlighter gives as evidence, if it does.
    pub opening: Option<BTreeSet<usize>>,
    /// What the user must be told.
    pub notices: Vec<String>,
}

/// A solver, with a highlighter that is loaded if it is ever needed.
pub struct Asker {
    /// The model that answers.
    pub solver: Solver,
    /// The user's limit on a prompt and its output together.
    context: Option<usize>,
    models: Models,
    device: Device,
    highlighter: Mutex<Option<Highlighter>>,
}

impl Asker {
    /// Without `context`, the limit is the model's, or less where the device would be slow.
    pub fn new(solver: Solver, context: Option<usize>, models: &Models, device: Device) -> Self {
        let models = models.for_highlighting();
        Self { solver, context, models, device, highlighter: Mutex::default() }
    }

    /// The same, with a highlighter that is already loaded.
    pub fn with_highlighter(self, highlighter: Highlighter) -> Self {
        Self { highlighter: Some(highlighter).into(), ..self }
    }

    /// The most tokens in a prompt, and what sets that limit.
    pub fn prompt_limit(&self, method: &Method) -> (usize, &'static str) {
        let (context, cause, quick) = match (&self.solver, self.context) {
            (Solver::Local(local), wanted) => {
                let own = local.model().config().context();
                match wanted.filter(|&wanted| wanted < own) {
                    Some(wanted) => (wanted, "the context that was set", None),
                    None => (
                        own,
                        "the model's context",
                        (wanted.is_none() && method.may_choose_blocks)
                            .then(|| local.quick_tokens()),
                    ),
                }
            }
            (Solver::Remote(_), Some(wanted)) => (wanted, "the context that was set", None),
            (Solver::Remote(_), None) => {
                (REMOTE_CONTEXT, "the context assumed of a server (see --context)", None)
            }
        };
        let limit = context.saturating_sub(method.sampling.most_tokens);
        quick.filter(|&quick| quick < limit).map_or((limit, cause), |quick| {
            (quick, "what this device reads quickly (see --context)")
        })
    }

    /// Builds the prompt. `None` if the document is too long and `method` allows no choice of blocks.
    pub fn prepare(
        &self,
        index: &mut Index,
        question: &Question,
        method: &Method,
    ) -> Result<Option<Prepared>> {
        let converse = if method.is_plain { prompt::plain } else { prompt::h2s };
        let all = Blocks::new(index.document());
        let (limit, cause) = self.prompt_limit(method);
        let bytes: usize = all.all().iter().map(|block| block.text.len()).sum();
        let fits = bytes / MOST_BYTES_PER_TOKEN <= limit
            && self.solver.count_prompt(&converse(&all, question))? <= limit;
        if !fits && !method.may_choose_blocks {
            return Ok(None);
        }
        let has_opening = match &self.solver {
            Solver::Local(local) => {
                method.is_constrained
                    && !method.is_plain
                    && method.has_opening.unwrap_or(local.wants_help)
            }
            Solver::Remote(_) => false,
        };
        let mut prepared = Prepared {
            all_blocks: all.all().len(),
            blocks: all,
            messages: Vec::new(),
            opening: None,
            notices: unread_notice(index.document().unread_pages()).into_iter().collect(),
        };
        if !fits || has_opening {
            let (highlights, ranking) =
                block_on(self.highlighter()?.rank(index, question, |_| {}))?;
            let evidence = highlights.sentences(index.document());
            prepared.notices = highlights.notices();
            if !fits {
                let overhead = self.solver.count_prompt(&converse(&Blocks::default(), question))?;
                // Spacing is cut into one more token when text follows it.
                let cost = |block: &_| {
                    self.solver
                        .count(&prompt::labelled(block))
                        .map_or(usize::MAX, |tokens| tokens + 1)
                };
                prepared.blocks = prepared.blocks.best(
                    evidence.iter().copied().chain(ranking),
                    limit.saturating_sub(overhead),
                    cost,
                );
                let (kept, all) = (prepared.blocks.all().len(), prepared.all_blocks);
                ensure!(kept > 0, "no block fits beside the question and --max-tokens in {cause}");
                prepared.notices.push(format!("The document is longer than {cause}, so the model read the {kept} of its {all} blocks that the highlighter chose."));
            }
            if has_opening {
                if highlights.spans.is_empty() {
                    prepared.notices.push("The highlighter found no evidence: the quotes are only its closest guesses, and the answer may be made up.".into());
                }
                prepared.opening = Some(self.opening(
                    index,
                    &prepared.blocks,
                    &evidence,
                    method.sampling.most_tokens / 2,
                )?);
            }
        }
        prepared.messages = converse(&prepared.blocks, question);
        Ok(Some(prepared))
    }

    /// Has the solver write `samples` outputs.
    pub fn run(
        &self,
        prepared: &Prepared,
        method: &Method,
        samples: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<Vec<Completion>> {
        let Prepared { blocks, messages, opening, .. } = prepared;
        match &self.solver {
            Solver::Local(local) if method.is_constrained && !method.is_plain => {
                let guide = |_| {
                    opening.as_ref().map_or_else(
                        || Constraint::new(blocks),
                        |opening| Constraint::with_evidence(blocks, opening),
                    )
                };
                local.generate(
                    messages,
                    &mut Vec::from_iter((0..samples).map(guide)),
                    &method.sampling,
                    report,
                )
            }
            solver => solver.complete(messages, &method.sampling, samples, report),
        }
    }

    /// The best of the evidence that the model can see, within `room` tokens.
    fn opening(
        &self,
        index: &Index,
        blocks: &Blocks,
        evidence: &[usize],
        mut room: usize,
    ) -> Result<BTreeSet<usize>> {
        let mut opening = BTreeSet::new();
        for &sentence in evidence
            .iter()
            .filter(|&&sentence| blocks.holding(sentence).is_some())
            .take(MOST_OPENING_SENTENCES)
        {
            let cost = LINE_TOKENS
                + self
                    .solver
                    .count(index.document().slice(index.document().sentences()[sentence].span))?;
            if cost <= room || opening.is_empty() {
                room = room.saturating_sub(cost);
                opening.insert(sentence);
            }
        }
        Ok(opening)
    }

    fn highlighter(&self) -> Result<Highlighter> {
        let mut slot = self.highlighter.lock().unwrap_or_else(PoisonError::into_inner);
        let highlighter = slot.take().map_or_else(|| self.models.highlighter(&self.device), Ok)?;
        Ok(slot.insert(highlighter).clone())
    }
}
