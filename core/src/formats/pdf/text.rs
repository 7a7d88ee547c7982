//! Writes paragraphs out, without the hyphens that only line ends caused.

use std::collections::HashSet;

use super::paragraphs::{Join, Paragraph, is_bullet};
use super::{Area, PlacedWord, Words};
use crate::Result;
use crate::document::{Extract, Gap, Kind, Span, is_wide};
use crate::formats::writer::{Writer, heading_marks};

/// `sizes` holds each page's width and height.
pub(super) fn write(paragraphs: &[Paragraph], sizes: &[[f32; 2]]) -> Result<(Extract, Words)> {
    let vocabulary = Vocabulary::of(paragraphs);
    let (mut writer, mut words, mut lines) = (Writer::default(), Vec::new(), 0);
    for paragraph in paragraphs {
        let (mut content, mut placed) = (String::new(), Vec::<(usize, usize, Area, u32)>::new());
        for (nth, piece) in paragraph.pieces.iter().enumerate() {
            lines += u32::from(piece.join != Join::Space);
            for (at, word) in piece.line.words.iter().enumerate() {
                if nth + at == 0 && is_bullet(&word.text) {
                    continue;
                }
                let wraps = at == 0 && piece.join == Join::Wrap;
                let before = placed.last().map_or("", |&(start, ..)| &content[start..]);
                if content.is_empty() {
                    content += if paragraph.kind == Kind::Row { "| " } else { "" };
                } else if at == 0 && piece.join == Join::Cell {
                    content += " | ";
                } else if wraps && vocabulary.is_broken(before, &word.text) {
                    content.pop();
                    placed.last_mut().into_iter().for_each(|(_, end, ..)| *end -= 1);
                } else if word.is_spaced && !(wraps && runs_into(before, &word.text)) {
                    content.push(' ');
                }
                let (rect, size) = (piece.line.rect(word), sizes[piece.page as usize - 1]);
                let edges = [rect.x0, rect.y0, rect.x1, rect.y1];
                let edges = std::array::from_fn(|edge| {
                    (edges[edge] as f32 / size[edge % 2]).clamp(0.0, 1.0)
                });
                let area = Area { page: piece.page, edges };
                placed.push((content.len(), content.len() + word.text.len(), area, lines));
                content += &word.text;
            }
        }
        let marks = match paragraph.kind {
            _ if content.is_empty() => continue,
            Kind::Heading => heading_marks(paragraph.level),
            Kind::Item => "- ".into(),
            Kind::Row => {
                content += " |";
                String::new()
            }
            _ => String::new(),
        };
        let offset = writer.block(paragraph.kind, Gap::Paragraph, &marks, &content)?;
        let first = words.len();
        words.extend(placed.into_iter().map(|(start, end, area, line)| PlacedWord {
            span: Span::new(offset + start, offset + end),
            area,
            line,
        }));
        // A row's opening bar is on its first word's page.
        words[first].span = words[first].span.cover(Span::new(offset, offset));
    }
    let runs = words.chunk_by(|a, b| a.area.page == b.area.page);
    let pages = runs.map(|run| (run[0].span.start() as u32, run[0].area.page)).collect();
    Ok((Extract { pages, ..writer.finish() }, Words(words)))
}

/// Whether a line may break between the two with no space.
fn runs_into(before: &str, after: &str) -> bool {
    let is_joiner = before.chars().count() > 1 && before.ends_with(['-', '–', '—', '/']);
    (is_joiner && !matches!(after, "and" | "or"))
        || (before.ends_with(is_wide) && after.starts_with(is_wide))
}

/// The file's own whole words, which say whether a hyphen belongs.
struct Vocabulary(HashSet<String>);

impl Vocabulary {
    fn of(paragraphs: &[Paragraph]) -> Self {
        let (mut known, mut is_remainder) = (HashSet::new(), false);
        let pieces = paragraphs.iter().flat_map(|paragraph| &paragraph.pieces);
        for word in pieces.flat_map(|piece| &piece.line.words) {
            let is_cut = word.text.ends_with('-');
            if !std::mem::replace(&mut is_remainder, is_cut) && !is_cut {
                known.insert(bare(&word.text));
            }
        }
        Self(known)
    }

    /// Whether the two are one word, which has no hyphen of its own there.
    fn is_broken(&self, before: &str, after: &str) -> bool {
        let Some(start) =
            before.strip_suffix('-').filter(|start| start.ends_with(char::is_alphabetic))
        else {
            return false;
        };
        let (start, rest) = (bare(start), bare(after));
        let knows = |word: &str| self.0.contains(word);
        let is_compound = knows(&format!("{start}-{rest}"))
            || matches!(after, "and" | "or")
            || [&start, &rest].iter().all(|half| half.len() > 2 && knows(half));
        after.starts_with(char::is_alphabetic)
            && (knows(&format!("{start}{rest}"))
                || (after.starts_with(char::is_lowercase) && !is_compound))
    }
}

fn bare(word: &str) -> String {
    word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase()
}
