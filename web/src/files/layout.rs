//! Cuts a document into the lines that the page lays out.

use h2s_core::document::{Document, Gap, Kind, Sentence};
use h2s_core::formats::inline_styles;
use h2s_core::highlight::unread_notice;

use super::protocol::{Layout, Line};

/// Browsers lay out a very long paragraph slowly, so the page gets it in parts.
const MOST_SENTENCES_PER_LINE: usize = 100;
const DEEPEST: usize = 60;

pub(super) fn of(document: &Document, is_markdown: bool) -> Layout {
    let text = document.text();
    let line = |sentences: &[Sentence]| {
        let Sentence { span, kind, gap, .. } = sentences[0];
        let marks =
            text[..span.start()].chars().rev().take(DEEPEST).take_while(|c| " \t#-*+".contains(*c));
        let level = match kind {
            Kind::Heading => marks.filter(|&c| c == '#').count(),
            Kind::Code => marks.count(),
            _ => marks
                .collect::<String>()
                .rsplit(['-', '*', '+'])
                .next()
                .map_or(0, |indent| indent.len() / 2),
        };
        Line(
            span.cover(sentences[sentences.len() - 1].span),
            kind,
            (gap == Gap::Paragraph, level as u8),
        )
    };
    let lines = document.sentences().chunk_by(|_, next| next.gap == Gap::Inline);
    Layout {
        text: text.into(),
        lines: lines.flat_map(|all| all.chunks(MOST_SENTENCES_PER_LINE)).map(line).collect(),
        styles: if is_markdown { inline_styles(text) } else { Vec::new() },
        notice: unread_notice(document.unread_pages()),
    }
}
