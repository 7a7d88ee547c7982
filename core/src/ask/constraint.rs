//! Steers a model so that its trajectory is complete and its quotes are real.
//!
//! The evidence is a series of choices among fixed strings: another line or the end, a block, then
//! one of that block's sentences. As soon as the strings that remain agree, their text is written
//! for the model, which reads it in one pass. The summary and the answer are free, but for tags.

use std::collections::BTreeSet;

use super::prompt::{defuse, evidence};
use super::{Blocks, Section};
use crate::generate::{Guide, Step, TokenSet, Vocabulary};

const MOST_ITEMS: usize = 8;
/// A summary that writes this many bytes for the third time is going in circles.
const LOOP_BYTES: usize = 40;
const CLOSE_EVIDENCE: &str = "</evidence>\n<summary>";

/// A [`Guide`] to one trajectory over some blocks.
pub struct Constraint<'a> {
    blocks: &'a Blocks,
    /// The sentences quoted so far.
    quoted: BTreeSet<usize>,
    /// Text that is settled but not yet handed over.
    unwritten: Vec<u8>,
    state: State,
    /// The room that there was at the start.
    first_room: Option<usize>,
    /// Prose's tokens, by whether the text is still blank and whether it ends in `<`.
    prose_tokens: [[Option<TokenSet>; 2]; 2],
}

enum State {
    /// Between two lines of evidence.
    LineStart,
    /// The rest of each string that is still possible, and what choosing it means.
    Choice(Vec<(Vec<u8>, Meaning)>),
    Prose {
        section: Section,
        text: Vec<u8>,
        first_room: Option<usize>,
    },
    Done,
}

#[derive(Clone, Copy)]
enum Meaning {
    NewLine,
    Block(usize),
    Sentence(usize),
    EndOfEvidence,
}

impl<'a> Constraint<'a> {
    /// Lets the model choose its evidence.
    pub fn new(blocks: &'a Blocks) -> Self {
        let unwritten = b"<evidence>\n".to_vec();
        Self {
            blocks,
            quoted: BTreeSet::new(),
            unwritten,
            state: State::LineStart,
            first_room: None,
            prose_tokens: Default::default(),
        }
    }

    /// Gives the model these sentences as its evidence, and lets it go on from the summary.
    pub fn with_evidence(blocks: &'a Blocks, sentences: &BTreeSet<usize>) -> Self {
        let mut constraint = Self::new(blocks);
        constraint.unwritten.extend(evidence(blocks, sentences).bytes());
        constraint.unwritten.extend(CLOSE_EVIDENCE.bytes());
        constraint.state = constraint.after(Meaning::EndOfEvidence);
        constraint
    }

    fn unquoted(&self, block: usize) -> impl Iterator<Item = (usize, &str)> {
        self.blocks.all()[block]
            .quotes()
            .filter(|(sentence, text)| !self.quoted.contains(sentence) && !text.trim().is_empty())
    }

    fn open_blocks(&self) -> impl Iterator<Item = usize> {
        (0..self.blocks.all().len()).filter(|&block| self.unquoted(block).next().is_some())
    }

    fn after(&mut self, meaning: Meaning) -> State {
        match meaning {
            Meaning::NewLine => {
                let option = |block: usize| {
                    (
                        format!("{}:", self.blocks.all()[block].id).into_bytes(),
                        Meaning::Block(block),
                    )
                };
                State::Choice(self.open_blocks().map(option).collect())
            }
            Meaning::Block(block) => {
                let option = |(sentence, text)| {
                    (format!(" {}\n", defuse(text)).into_bytes(), Meaning::Sentence(sentence))
                };
                State::Choice(self.unquoted(block).map(option).collect())
            }
            Meaning::Sentence(sentence) => {
                self.quoted.insert(sentence);
                State::LineStart
            }
            Meaning::EndOfEvidence => {
                State::Prose { section: Section::Summary, text: Vec::new(), first_room: None }
            }
        }
    }

    /// Writes a section's `ending`, which is or finishes its closing tag, and what follows that.
    fn close(&mut self, section: Section, ending: &str) -> State {
        self.unwritten.extend(ending.bytes());
        if section == Section::Answer {
            return State::Done;
        }
        self.unwritten.extend(b"\n<answer>");
        State::Prose { section: Section::Answer, text: Vec::new(), first_room: None }
    }

    /// Prose holds no tag, except that once it has some text it may begin its closing one, or end
    /// the turn to the same effect.
    fn prose_tokens(&mut self, vocabulary: &Vocabulary, text: &[u8]) -> TokenSet {
        let (is_empty, is_in_tag) =
            (is_blank(text.strip_suffix(b"<").unwrap_or(text)), text.ends_with(b"<"));
        let is_allowed = |&token: &u32| {
            let bytes = vocabulary.spelling(token);
            if bytes.is_empty() {
                return !is_empty && vocabulary.is_stop(token);
            }
            let bytes = [if is_in_tag { b"<".as_slice() } else { b"" }, bytes].concat();
            let inside =
                if is_empty { &bytes[..] } else { bytes.strip_suffix(b"</").unwrap_or(&bytes) };
            !inside
                .windows(2)
                .any(|pair| pair[0] == b'<' && (pair[1] == b'/' || pair[1].is_ascii_alphabetic()))
        };
        let cached = &mut self.prose_tokens[usize::from(is_empty)][usize::from(is_in_tag)];
        cached.get_or_insert_with(|| vocabulary.set(vocabulary.tokens().filter(is_allowed))).clone()
    }
}

impl Guide for Constraint<'_> {
    fn next(&mut self, vocabulary: &Vocabulary, room: usize) -> Step {
        // Half of the room is kept for the summary and the answer, and half of that for the answer.
        let has_room_to_quote = 2 * room > *self.first_room.get_or_insert(room);
        loop {
            if !self.unwritten.is_empty() {
                return Step::Write(std::mem::take(&mut self.unwritten));
            }
            self.state = match std::mem::replace(&mut self.state, State::Done) {
                State::Done => return Step::Stop,
                State::LineStart => {
                    let may_quote = has_room_to_quote
                        && self.quoted.len() < MOST_ITEMS
                        && self.open_blocks().next().is_some();
                    let line = may_quote.then(|| {
                        (
                            format!("[E{}] block_id=", self.quoted.len() + 1).into_bytes(),
                            Meaning::NewLine,
                        )
                    });
                    State::Choice(
                        [(CLOSE_EVIDENCE.into(), Meaning::EndOfEvidence)]
                            .into_iter()
                            .chain(line)
                            .collect(),
                    )
                }
                State::Choice(mut options) => {
                    let tokens: Vec<u32> =
                        options.iter().flat_map(|(rest, _)| vocabulary.prefixes(rest)).collect();
                    let agreed = agreed_length(&options);
                    if room == 0
                        || tokens.is_empty()
                        || options.iter().all(|(rest, _)| *rest == options[0].0)
                    {
                        let (rest, meaning) = options.swap_remove(0);
                        self.unwritten = rest;
                        self.after(meaning)
                    } else if agreed > 0 {
                        self.unwritten = options[0].0[..agreed].to_vec();
                        options.iter_mut().for_each(|(rest, _)| drop(rest.drain(..agreed)));
                        State::Choice(options)
                    } else {
                        self.state = State::Choice(options);
                        return Step::Choose(Some(vocabulary.set(tokens)));
                    }
                }
                State::Prose { section, text, first_room } => {
                    let first_room = first_room.unwrap_or(room);
                    let is_spent = section == Section::Summary
                        && (2 * room <= first_room || is_looping(&text));
                    if text.ends_with(b"</") {
                        self.close(section, &format!("{section}>"))
                    } else if room == 0 || is_spent {
                        // The reader must see that it was cut short.
                        self.close(section, &format!("...</{section}>"))
                    } else {
                        let allowed = self.prose_tokens(vocabulary, &text);
                        self.state = State::Prose { section, text, first_room: Some(first_room) };
                        return Step::Choose(Some(allowed));
                    }
                }
            };
        }
    }

    fn accept(&mut self, vocabulary: &Vocabulary, token: u32) -> bool {
        let bytes = vocabulary.spelling(token);
        match &mut self.state {
            State::Choice(options) => {
                options.retain(|(rest, _)| rest.starts_with(bytes));
                options.iter_mut().for_each(|(rest, _)| drop(rest.drain(..bytes.len())));
            }
            &mut State::Prose { section, .. } if bytes.is_empty() => {
                self.state = self.close(section, &format!("</{section}>"));
            }
            State::Prose { text, .. } => text.extend(bytes),
            State::LineStart | State::Done => {}
        }
        !bytes.is_empty()
    }
}

/// How many bytes all options start with, up to a space: a word's first token includes its space,
/// and the model should choose that token whole.
fn agreed_length(options: &[(Vec<u8>, Meaning)]) -> usize {
    let first = &options[0].0;
    let shared = options
        .iter()
        .map(|(rest, _)| rest.iter().zip(first).take_while(|(a, b)| a == b).count())
        .min();
    first[..shared.unwrap_or(0)].iter().rposition(|&byte| byte == b' ').unwrap_or(0)
}

fn is_blank(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).trim().is_empty()
}

fn is_looping(text: &[u8]) -> bool {
    text.last_chunk::<LOOP_BYTES>()
        .is_some_and(|end| text.windows(LOOP_BYTES).filter(|bytes| bytes == end).count() > 2)
}
