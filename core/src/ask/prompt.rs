//! What a model is shown. The question comes last, so that questions share the document's cache.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{Block, Blocks};
use crate::generate::Message;
use crate::highlight::Question;
use crate::render::defuse::{Defuser, restore, tag};

const INSTRUCTION: &str = "Answer the question from the document. First quote the evidence word for \
    word, one sentence a line, each with the id of its block. Then summarise what the evidence says \
    about the question. Then give the answer alone, as briefly as the question allows, or \
    \"unanswerable\" if the document does not tell.";

const EXAMPLE: &str = "[BLOCK_ID: k3v9x2ab]\nVarn Lighthouse\nVarn Lighthouse was designed by Ida \
    Moberg. It was first lit in 1874.\n\n[BLOCK_ID: p7d41qzm]\nIda Moberg\nIda Moberg was an engineer. \
    She was born in Bergen and died in Oslo.\n\nQuestion: In which city was the designer of Varn \
    Lighthouse born?";

const EXAMPLE_TRAJECTORY: &str = "<evidence>\n[E1] block_id=k3v9x2ab: Varn Lighthouse was designed by \
    Ida Moberg.\n[E2] block_id=p7d41qzm: She was born in Bergen and died in Oslo.\n</evidence>\n\
    <summary>Ida Moberg designed Varn Lighthouse [E1], and she was born in Bergen [E2].</summary>\n\
    <answer>Bergen</answer>";

const PLAIN_INSTRUCTION: &str = "Answer the question from the document. Give the answer alone, as \
    briefly as the question allows, or \"unanswerable\" if the document does not tell.";

/// The protocol's own markup, and the control tokens of common chat templates: a server may read
/// those even inside a message.
fn markup() -> String {
    let tags = tag("(?:evidence|summary|answer|think|tool_call|start_of_turn|end_of_turn)");
    format!(r"{tags}|<[|｜]|</?s>|\[/?INST\]|(?i:\[\s*BLOCK_ID)")
}

static MARKUP: LazyLock<Defuser> = LazyLock::new(|| Defuser::new(&markup()));
static LOOKALIKES: LazyLock<Defuser> =
    LazyLock::new(|| Defuser::new(&format!(r"{}|(?i:\[\s*E\d+\])", markup())));

/// A summary or an answer, which keeps only its `[En]` labels.
pub(super) fn defuse_prose(text: &str) -> String {
    MARKUP.defuse(text.trim()).into_owned()
}

/// These sentences as lines of evidence.
pub(super) fn evidence(blocks: &Blocks, sentences: &BTreeSet<usize>) -> String {
    let line = |(number, (block, text)): (usize, (&Block, &str))| {
        format!("[E{number}] block_id={}: {}\n", block.id, defuse(text))
    };
    (1..).zip(blocks.quotes(sentences)).map(line).collect()
}

/// A user's text, unable to pass for markup.
pub fn defuse(text: &str) -> Cow<'_, str> {
    LOOKALIKES.defuse(text)
}

/// The line that opens a block.
pub fn label(block: &Block) -> String {
    format!("[BLOCK_ID: {}]", block.id)
}

/// A block as it stands in [`h2s`].
pub fn labelled(block: &Block) -> String {
    format!("{}\n{}\n\n", label(block), defuse(&block.text))
}

/// Asks for evidence, a summary and an answer, after one worked example.
pub fn h2s(blocks: &Blocks, question: &Question) -> Vec<Message> {
    let document: String = blocks.all().iter().map(labelled).collect();
    vec![
        Message::new("system", INSTRUCTION),
        Message::new("user", EXAMPLE),
        Message::new("assistant", EXAMPLE_TRAJECTORY),
        Message::new("user", format!("{document}Question: {}", defuse(question.text()))),
    ]
}

/// The baseline: asks for the answer alone.
pub fn plain(blocks: &Blocks, question: &Question) -> Vec<Message> {
    let document: String =
        blocks.all().iter().map(|block| format!("{}\n\n", defuse(&block.text))).collect();
    vec![Message::new(
        "user",
        format!("{document}{PLAIN_INSTRUCTION}\n\nQuestion: {}", defuse(question.text())),
    )]
}

/// The document and the question of a conversation that [`h2s`] made.
pub fn parse_h2s(messages: &[Message]) -> Option<(String, &str)> {
    let [instruction, .., last] = messages else { return None };
    let (blocks, question) = last
        .content
        .rsplit_once("\n\nQuestion: ")
        .filter(|_| instruction.content == INSTRUCTION)?;
    let lines = blocks.lines().filter(|line| !line.starts_with("[BLOCK_ID: "));
    Some((restore(&Vec::from_iter(lines).join("\n")), question))
}
