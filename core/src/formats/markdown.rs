//! How Markdown's inline marks are shown. The text that the models read keeps them.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use crate::document::Span;

/// How a stretch of a Markdown text looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Inline {
    /// Marks and addresses, which are not shown.
    Markup,
    /// Bold.
    Strong,
    /// Italic.
    Emphasis,
    /// In a fixed width.
    Code,
}

/// The stretches that are not plain, in order and never overlapping.
pub fn inline_styles(text: &str) -> Vec<(Span, Inline)> {
    let (mut styles, mut open, mut done) = (Vec::new(), Vec::new(), 0);
    let mut advance = |to: usize, style: Option<Inline>| {
        if to > done {
            styles.extend(style.map(|style| (Span::new(done, to), style)));
            done = to;
        }
    };
    for (event, range) in Parser::new(text).into_offset_iter() {
        let inner = open.last().copied().flatten();
        let between = (!open.is_empty()).then_some(Inline::Markup);
        match event {
            Event::Start(
                tag @ (Tag::Strong | Tag::Emphasis | Tag::Link { .. } | Tag::Image { .. }),
            ) => {
                advance(range.start, between);
                open.push(match tag {
                    Tag::Strong => Some(Inline::Strong),
                    Tag::Emphasis => Some(Inline::Emphasis),
                    _ => inner,
                });
            }
            Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Link | TagEnd::Image) => {
                advance(range.end, between);
                open.pop();
            }
            Event::Code(_) => {
                let code = Span::within(text, text[range.clone()].trim_matches('`'));
                advance(range.start, between);
                advance(code.start(), Some(Inline::Markup));
                advance(code.end(), Some(Inline::Code));
                advance(range.end, Some(Inline::Markup));
            }
            Event::Text(_) | Event::SoftBreak | Event::HardBreak | Event::InlineHtml(_) => {
                advance(range.start, between);
                advance(range.end, inner);
            }
            _ => {}
        }
    }
    styles
}
