//! Quotes with their sources, to paste into one's own writing.

use super::text::one_line;
use super::{NO_EVIDENCE, Place};
use crate::document::Document;
use crate::highlight::{Evidence, Highlights, Question};

fn source(name: &str, document: &Document, found: &Evidence) -> String {
    let parts = [one_line(name), Place::of(document, found.span).label()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ")
}

/// Plain text: each quote, and then where in the file `name` it stands.
pub fn quotes(name: &str, document: &Document, highlights: &Highlights) -> String {
    let quote = |found: &Evidence| {
        format!("“{}” ({})\n", one_line(document.slice(found.span)), source(name, document, found))
    };
    let warning = highlights.spans.is_empty().then(|| format!("{NO_EVIDENCE}\n"));
    let quotes = highlights.spans.iter().chain(&highlights.closest).map(quote);
    Vec::from_iter(warning.into_iter().chain(quotes)).join("\n")
}

/// The same under the question, in Markdown.
pub fn markdown(
    name: &str,
    document: &Document,
    question: &Question,
    highlights: &Highlights,
) -> String {
    let mut blocks = vec![format!("# {}", escape(question.text()))];
    blocks.extend(highlights.spans.is_empty().then(|| NO_EVIDENCE.into()));
    blocks.extend(highlights.notices());
    for found in highlights.spans.iter().chain(&highlights.closest) {
        let (quote, source) = (document.slice(found.span), source(name, document, found));
        blocks.push(format!("> “{}”\n>\n> — {}", escape(quote), escape(&source)));
    }
    blocks.join("\n\n") + "\n"
}

/// Text that stays text, given that no line starts with it.
fn escape(text: &str) -> String {
    let escaped = |c| [r"\`*_[]<>#|&~$".contains(c).then_some('\\'), Some(c)];
    one_line(text).chars().flat_map(escaped).flatten().collect()
}
