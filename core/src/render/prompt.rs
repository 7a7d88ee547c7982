//! The result as a prompt for an LLM.

use super::defuse::{Defuser, tag};
use super::pieces;
use crate::document::Document;
use crate::highlight::{Evidence, Highlights, Question};

/// How a prompt presents the evidence.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
    strum::Display,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// The whole document, with markers around the evidence.
    #[default]
    Emphasis,
    /// The whole document, then the evidence again.
    Recap,
    /// The evidence alone.
    Prune,
}

impl Mode {
    /// The last line of its prompts.
    pub fn instruction(self, has_evidence: bool) -> &'static str {
        match self {
            _ if !has_evidence => {
                "Answer the question from the document, or say that it does not tell."
            }
            Self::Emphasis => {
                "Answer the question from the document. Its likely evidence has been marked."
            }
            Self::Recap => {
                "Answer the question from the document. Its likely evidence is repeated below it."
            }
            Self::Prune => "Answer the question from these quotes of a document.",
        }
    }
}

/// The seven markers of the HiLight paper's Table 8.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantNames,
    strum::VariantArray,
    strum::Display,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Marker {
    /// `<start_important>…<end_important>`
    #[default]
    Default,
    /// `**…**`
    Markdown,
    /// `[[…]]`
    Brackets,
    /// `{…}`
    Braces,
    /// `>>…<<`
    Chevrons,
    /// `<b>…</b>`
    Bold,
    /// `<important>…</important>`
    Important,
}

impl Marker {
    /// What goes before and after the evidence.
    pub fn pair(self) -> (&'static str, &'static str) {
        match self {
            Self::Default => ("<start_important>", "<end_important>"),
            Self::Markdown => ("**", "**"),
            Self::Brackets => ("[[", "]]"),
            Self::Braces => ("{", "}"),
            Self::Chevrons => (">>", "<<"),
            Self::Bold => ("<b>", "</b>"),
            Self::Important => ("<important>", "</important>"),
        }
    }

    /// Matches text that a reader could take for this marker, or that would run into it.
    fn lookalikes(self) -> String {
        let doubled = |marks: &str| format!(r"[{marks}]{{2,}}|\A[{marks}]|[{marks}]\z");
        match self {
            Self::Default => tag("(?:start|end)[ _-]?important"),
            Self::Markdown => doubled(r"\*"),
            Self::Brackets => format!("{}|{}", doubled(r"\["), doubled(r"\]")),
            Self::Braces => "[{}]".into(),
            Self::Chevrons => format!("{}|{}", doubled(">"), doubled("<")),
            Self::Bold => tag("b"),
            Self::Important => tag("important"),
        }
    }
}

/// How a prompt is put together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style<'a> {
    /// How the evidence is presented.
    pub mode: Mode,
    /// What surrounds it under [`Mode::Emphasis`].
    pub marker: Marker,
    /// The prompt's last line, in place of the mode's own.
    pub instruction: Option<&'a str>,
    /// What the answer is to be chosen from, if anything.
    pub candidates: &'a [String],
}

/// [`Style::prompt`] with the mode's own instruction.
pub fn prompt(
    document: &Document,
    question: &Question,
    highlights: &Highlights,
    mode: Mode,
    marker: Marker,
) -> String {
    Style { mode, marker, ..Default::default() }.prompt(document, question, &highlights.spans)
}

impl<'a> Style<'a> {
    /// The style, if a user chose any part of one.
    pub fn if_asked(
        mode: Option<Mode>,
        marker: Option<Marker>,
        instruction: Option<&'a str>,
    ) -> Option<Self> {
        let style = Self {
            mode: mode.unwrap_or_default(),
            marker: marker.unwrap_or_default(),
            instruction,
            candidates: &[],
        };
        (mode.is_some() || marker.is_some() || instruction.is_some()).then_some(style)
    }

    /// A prompt that asks `question` of the document.
    ///
    /// Wherever the document or the question imitates a marker or one of the prompt's own tags, the
    /// imitation's symbols are written as HTML character references, so only evidence is marked.
    /// With no evidence, every mode keeps the whole document and marks nothing.
    pub fn prompt(&self, document: &Document, question: &Question, spans: &[Evidence]) -> String {
        let defuser = self.defuser();
        let defuse = |text| defuser.defuse(text);
        let whole = || section("document", &defuse(document.text()));
        let mut context = match self.mode {
            _ if spans.is_empty() => whole(),
            Mode::Emphasis => section("document", &self.emphasise(&defuser, document, spans)),
            Mode::Recap => whole() + &quote(&defuser, &[(document, spans)]),
            Mode::Prune => quote(&defuser, &[(document, spans)]),
        };
        if !self.candidates.is_empty() {
            context += &section("candidates", &defuser.defuse(&self.candidates.join("\n")));
        }
        let instruction = self.instruction.unwrap_or(self.mode.instruction(!spans.is_empty()));
        format!("{context}{}{instruction}\n", section("question", &defuse(question.text())))
    }

    /// The document alone, with markers around `spans`.
    pub fn emphasised(&self, document: &Document, spans: &[Evidence]) -> String {
        self.emphasise(&self.defuser(), document, spans)
    }

    fn emphasise(&self, defuser: &Defuser, document: &Document, spans: &[Evidence]) -> String {
        let (open, close) = self.marker.pair();
        let piece = |(range, evidence): (_, Option<_>)| {
            let text = defuser.defuse(&document.text()[range]);
            if evidence.is_some() { format!("{open}{text}{close}") } else { text.into() }
        };
        pieces(0..document.text().len(), spans).into_iter().map(piece).collect()
    }

    /// The section of quotes alone, from one document or several.
    pub fn evidence(&self, found: &[(&Document, &[Evidence])]) -> String {
        quote(&self.defuser(), found)
    }

    fn defuser(&self) -> Defuser {
        let tags = tag("(?:document|evidence|quote|question|candidates)");
        Defuser::new(&format!("{tags}|{}", self.marker.lookalikes()))
    }
}

fn quote(defuser: &Defuser, found: &[(&Document, &[Evidence])]) -> String {
    let texts =
        found.iter().flat_map(|(document, spans)| spans.iter().map(|one| document.slice(one.span)));
    let quotes = texts.map(|text| format!("<quote>{}</quote>", defuser.defuse(text)));
    section("evidence", &Vec::from_iter(quotes).join("\n"))
}

fn section(name: &str, body: &str) -> String {
    format!("<{name}>\n{body}\n</{name}>\n\n")
}
