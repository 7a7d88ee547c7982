//! The result for a person at a terminal.

use super::NO_EVIDENCE;
use super::place::Locator;
use crate::document::Document;
use crate::highlight::Highlights;

/// One line a span, with its place and score, then any notices and the device.
pub fn text(document: &Document, highlights: &Highlights) -> String {
    let mut lines = Vec::new();
    if highlights.spans.is_empty() {
        lines.push(NO_EVIDENCE.to_owned());
    }
    let mut locator = Locator::default();
    for found in highlights.spans.iter().chain(&highlights.closest) {
        let quote = one_line(document.slice(found.span));
        lines.push(format!("{} ({:.2}): {quote}", locator.name(document, found.span), found.score));
    }
    lines.push(String::new());
    lines.extend(highlights.notices());
    if highlights.left_out > 0 {
        lines.push(format!("Weaker matches left out: {}.", highlights.left_out));
    }
    lines.push(format!(
        "Marked {:.1}% of {} tokens, on {}.\n",
        highlights.marked_share * 100.0,
        highlights.tokens,
        highlights.device
    ));
    lines.join("\n")
}

pub(super) fn line_breaks(text: &str) -> usize {
    text.matches(['\n', '\r']).count() - text.matches("\r\n").count()
}

pub(super) fn one_line(text: &str) -> String {
    printable(&Vec::from_iter(text.split_whitespace()).join(" "))
}

/// A control character would reach the terminal as a command.
pub(super) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}
