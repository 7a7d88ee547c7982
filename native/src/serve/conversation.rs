//! Finds the question and the long texts in a chat request, and edits them without touching the rest.

use std::ops::Range;

use h2s_core::generate::Message;
use h2s_core::highlight::Question;
use serde::Deserialize;
use serde_json::value::RawValue;

/// A shorter text needs no help to be read.
const LONG_BYTES: usize = 2_000;
const LONGEST_QUESTION_BYTES: usize = 600;
/// A question may be followed by a line or two of instructions.
const LAST_LINES: usize = 3;

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    messages: Vec<Turn<'a>>,
}

#[derive(Deserialize)]
struct Turn<'a> {
    role: String,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

/// A message's content, or one text part of it.
pub(super) struct Text {
    pub role: String,
    pub content: String,
    is_last_turn: bool,
    /// Where its JSON string lies in the body.
    literal: Range<usize>,
}

pub(super) struct Conversation<'a> {
    body: &'a [u8],
    pub texts: Vec<Text>,
}

/// A question, and for each long text its index and the part of it that is not the question.
pub(super) struct Found {
    pub question: Question,
    pub documents: Vec<(usize, Range<usize>)>,
}

impl<'a> Conversation<'a> {
    pub fn parse(body: &'a [u8]) -> serde_json::Result<Self> {
        let (Body { messages }, mut texts) = (serde_json::from_slice(body)?, Vec::new());
        for (nth, Turn { role, content }) in messages.iter().enumerate() {
            let literals = match content {
                Some(parts) if parts.get().starts_with('[') => {
                    serde_json::from_str::<Vec<Part>>(parts.get())?
                        .iter()
                        .filter_map(|part| part.text)
                        .collect()
                }
                content => Vec::from_iter(*content),
            };
            for literal in literals.into_iter().map(RawValue::get) {
                let start = literal.as_ptr().addr() - body.as_ptr().addr();
                texts.push(Text {
                    role: role.clone(),
                    content: serde_json::from_str(literal)?,
                    is_last_turn: nth + 1 == messages.len(),
                    literal: start..start + literal.len(),
                });
            }
        }
        Ok(Self { body, texts })
    }

    pub fn messages(&self) -> Vec<Message> {
        self.texts.iter().map(|text| Message::new(&text.role, &text.content)).collect()
    }

    /// Or else why not.
    pub fn find(&self) -> Result<Found, &'static str> {
        let mut last = self
            .texts
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, text)| text.is_last_turn && text.role == "user");
        let (asking, (question, rest)) =
            last.find_map(|(nth, text)| Some((nth, split(&text.content)?))).ok_or("no-question")?;
        let document = |(nth, text): (usize, &Text)| {
            let part = if nth == asking { rest.clone() } else { 0..text.content.len() };
            (text.role != "assistant" && part.len() >= LONG_BYTES).then_some((nth, part))
        };
        let documents = Vec::from_iter(self.texts.iter().enumerate().filter_map(document));
        if documents.is_empty() { Err("no-long-text") } else { Ok(Found { question, documents }) }
    }

    /// The body with these ascending texts replaced, and every other byte as it came.
    pub fn edited(&self, edits: &[(usize, String)]) -> Vec<u8> {
        let (mut body, mut done) = (Vec::new(), 0);
        for (nth, content) in edits {
            let literal = &self.texts[*nth].literal;
            body.extend(&self.body[done..literal.start]);
            body.extend(serde_json::Value::from(content.as_str()).to_string().bytes());
            done = literal.end;
        }
        [&body, &self.body[done..]].concat()
    }
}

/// A text's question, and the stretch that is left beside it.
fn split(text: &str) -> Option<(Question, Range<usize>)> {
    let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
    let offset = |line: &str| line.as_ptr().addr() - text.as_ptr().addr();
    let whole = as_question(text).filter(|_| !lines().skip(1).any(|line| labelled(line).is_some()));
    let last = || {
        lines().rev().take(LAST_LINES).find_map(|line| Some((as_question(line)?, 0..offset(line))))
    };
    let first = || {
        lines()
            .next()
            .and_then(|line| Some((as_question(line)?, offset(line) + line.len()..text.len())))
    };
    whole.map(|question| (question, 0..0)).or_else(last).or_else(first)
}

fn labelled(line: &str) -> Option<&str> {
    let (label, rest) = line.split_once(':')?;
    ["question", "q", "query"]
        .iter()
        .any(|known| label.trim().eq_ignore_ascii_case(known))
        .then_some(rest)
}

fn as_question(text: &str) -> Option<Question> {
    let question = labelled(text).or_else(|| text.contains(['?', '？']).then_some(text))?;
    Question::new(question).ok().filter(|_| question.len() <= LONGEST_QUESTION_BYTES)
}
