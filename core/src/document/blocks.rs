//! Joins hard-wrapped lines into blocks, and finds the headings that have no marks.

use unicode_width::UnicodeWidthStr;

use super::lines::{self, Line, Shape};
use super::sentences::{ends_sentence, is_wide};
use super::{Gap, Kind, Span};

/// Editors wrap between these many columns. A wider line is a whole paragraph.
const NARROWEST_WRAP: usize = 30;
const WIDEST_WRAP: usize = 200;
/// One long link can widen a line far past the column at which its neighbours wrap.
const USUAL_WRAP: usize = 80;
const LONGEST_HEADING: usize = 120;

/// A stretch of text that no sentence crosses.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Block {
    pub span: Span,
    pub kind: Kind,
    pub gap: Gap,
}

pub(super) fn for_each(text: &str, mut emit: impl FnMut(Block)) {
    let mut paragraph = Vec::new();
    let end = Line { shape: Shape::Blank, content: "" };
    let mut lines = lines::classify(text).chain([end]).peekable();
    while let Some(line) = lines.next() {
        if line.shape != Shape::Blank {
            paragraph.push(line);
        } else if lines.peek().is_none_or(|next| next.shape != Shape::Blank) {
            split_paragraph(text, &paragraph, lines.peek().is_none(), &mut emit);
            paragraph.clear();
        }
    }
}

fn split_paragraph(text: &str, lines: &[Line], is_last: bool, emit: &mut impl FnMut(Block)) {
    let is_prose = lines.iter().any(|line| ends_sentence(line.content))
        || lines.array_windows().any(|[above, line]| {
            line.content.starts_with(char::is_lowercase) && above.content.width() >= NARROWEST_WRAP
        });
    let mut gap = Gap::Paragraph;
    let mut next = 0;
    while let Some(first) = lines.get(next) {
        let start = next;
        next += 1;
        while is_prose && next < lines.len() && is_wrapped(lines, next) {
            next += 1;
        }
        let is_alone = next == start + 1;
        let following = lines.get(next);
        let kind = match first.shape {
            Shape::Blank | Shape::Underline | Shape::Rule => continue,
            Shape::Heading => Kind::Heading,
            Shape::Row => Kind::Row,
            Shape::Code => Kind::Code,
            Shape::Plain | Shape::Labelled if is_alone => {
                let is_underlined = following.is_some_and(|line| line.shape == Shape::Underline);
                let leads = following.map_or(!is_last, |line| !is_title(line.content));
                if start == 0 && (is_underlined || (leads && is_title(first.content))) {
                    Kind::Heading
                } else {
                    Kind::Prose
                }
            }
            Shape::Plain | Shape::Labelled => Kind::Prose,
            Shape::Bullet => Kind::Item,
        };
        let span = Span::within(text, first.content);
        emit(Block { span: span.cover(Span::within(text, lines[next - 1].content)), kind, gap });
        gap = Gap::Line;
    }
}

fn is_title(line: &str) -> bool {
    line.width() <= LONGEST_HEADING
        && line.contains(char::is_alphabetic)
        && !ends_sentence(line)
        && !line.ends_with([',', ';', ':', '，', '：'])
}

/// Whether the break before `lines[at]` is there only because the line above was full.
fn is_wrapped(lines: &[Line], at: usize) -> bool {
    let (above, line) = (lines[at - 1], lines[at]);
    if !matches!(above.shape, Shape::Plain | Shape::Labelled | Shape::Bullet) {
        return false;
    }
    let is_unfinished = !ends_sentence(above.content) && !above.content.ends_with([':', ';']);
    match line.shape {
        Shape::Plain if is_unfinished && line.content.starts_with(char::is_lowercase) => true,
        Shape::Plain => is_full(lines, at),
        Shape::Labelled => {
            let is_list = above.shape == Shape::Labelled
                || above.content.ends_with("; and")
                || above.content.ends_with("; or");
            is_unfinished && !is_list && is_full(lines, at)
        }
        _ => false,
    }
}

/// Whether the first word of `lines[at]` would not have fitted on the line above.
fn is_full(lines: &[Line], at: usize) -> bool {
    let nearby = &lines[at.saturating_sub(2)..lines.len().min(at + 2)];
    let width = nearby.iter().map(|line| line.content.width()).max().unwrap_or(0);
    let word = lines[at].content.split(|c: char| c.is_whitespace() || is_wide(c)).next();
    let needed = lines[at - 1].content.width() + 1 + word.map_or(0, str::width);
    // Text wrapped in a proportional font is ragged by up to a fifth.
    (NARROWEST_WRAP..=WIDEST_WRAP).contains(&width) && needed * 5 >= width.min(USUAL_WRAP) * 4
}
