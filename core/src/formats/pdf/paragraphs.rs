//! Joins ordered lines into paragraphs, headings, items and table rows, across columns and pages.

use super::lines::Line;
use crate::document::{Kind, ends_sentence, is_label};
use crate::formats::LONGEST_HEADING_BYTES;

/// In ems: a wider gap within a line parts a table's cells.
const CELL_GAP: f32 = 1.8;
/// A shorter line ends because its author ended it.
const SHORTEST_WRAPPED_CHARS: usize = 22;
/// The most notes and captions that may interrupt a sentence.
const MOST_INTERRUPTIONS: usize = 12;
const LONGEST_CAPTION_LINES: usize = 2;

/// How a line follows the one before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Join {
    Space,
    Wrap,
    Cell,
}

pub(super) struct Piece<'a> {
    pub line: &'a Line,
    pub page: u32,
    pub join: Join,
}

pub(super) struct Paragraph<'a> {
    /// At least one.
    pub pieces: Vec<Piece<'a>>,
    pub kind: Kind,
    /// A heading's.
    pub level: usize,
    /// Counts the regions of the whole file.
    region: usize,
}

/// `pages` holds each page's regions.
pub(super) fn find(pages: &[Vec<Vec<Line>>]) -> Vec<Paragraph<'_>> {
    let regions =
        (1..).zip(pages).flat_map(|(page, regions)| regions.iter().map(move |lines| (page, lines)));
    let mut paragraphs: Vec<Paragraph> = Vec::new();
    for (region, (page, lines)) in regions.enumerate() {
        let pitch = widest_pitch(lines);
        for (nth, line) in lines.iter().enumerate() {
            let opens_row = lines.get(nth + 1).is_some_and(|next| {
                next.baseline == line.baseline && next.left() > line.right() + CELL_GAP * line.size
            });
            let open = paragraphs.last_mut().filter(|open| open.region == region);
            match open.and_then(|open| open.join(line, pitch, opens_row).map(|join| (open, join))) {
                Some((open, join)) => {
                    open.kind = if join == Join::Cell { Kind::Row } else { open.kind };
                    open.pieces.push(Piece { line, page, join });
                }
                None => paragraphs.push(Paragraph {
                    pieces: vec![Piece { line, page, join: Join::Wrap }],
                    kind: if is_bullet(line.first()) { Kind::Item } else { Kind::Prose },
                    level: 0,
                    region,
                }),
            }
        }
    }
    let mut sizes = Vec::from_iter(
        pages.iter().flatten().flatten().flat_map(|line| vec![line.size; line.words.len()]),
    );
    let body = median(&mut sizes).unwrap_or(1.0);
    paragraphs.iter_mut().for_each(|paragraph| paragraph.notice_heading(body));
    mend(paragraphs)
}

/// Symbol fonts keep their bullets among the private characters.
pub(super) fn is_bullet(word: &str) -> bool {
    word.chars().count() == 1
        && word.starts_with(|c| "•◦▪●○■‣∙".contains(c) || ('\u{e000}'..='\u{f8ff}').contains(&c))
}

/// The farthest, in ems, that a line may lie below the last in one paragraph.
fn widest_pitch(lines: &[Line]) -> f32 {
    let pitches =
        lines.array_windows().map(|[above, line]| (line.baseline - above.baseline) / line.size);
    let usual = median(&mut Vec::from_iter(pitches.filter(|pitch| (0.8..2.6).contains(pitch))));
    (1.25 * usual.unwrap_or(0.0)).max(1.45)
}

fn median(values: &mut [f32]) -> Option<f32> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f32::total_cmp).1)
}

fn is_same_size(a: &Line, b: &Line) -> bool {
    (a.size - b.size).abs() < 0.08 * a.size && a.turns == b.turns
}

fn starts_lower(line: &Line) -> bool {
    line.first().starts_with(char::is_lowercase) && !is_label(line.first())
}

impl<'a> Paragraph<'a> {
    fn first(&self) -> &'a Line {
        self.pieces[0].line
    }

    fn last(&self) -> &'a Line {
        self.pieces[self.pieces.len() - 1].line
    }

    fn is_finished(&self) -> bool {
        let word = &self.last().last().text;
        let uncited = word.trim_end_matches(|c: char| {
            word.ends_with(']') && (c.is_ascii_digit() || "[]".contains(c))
        });
        ends_sentence(uncited) || word.ends_with(':')
    }

    /// Whether the first word of `next` would not have fitted on the last line.
    fn is_full(&self, next: &Line, reach: f32) -> bool {
        let last = self.last();
        let recent = self.pieces.iter().rev().take(4);
        let right = recent.clone().map(|piece| piece.line.right()).fold(reach, f32::max);
        let needed = next.words[0].right - next.left() + 2.0 * last.size;
        let chars: usize = recent
            .filter(|piece| piece.line.baseline == last.baseline)
            .map(|piece| piece.line.chars())
            .sum();
        chars >= SHORTEST_WRAPPED_CHARS && last.right() + needed > right
    }

    /// How `line`, the next of the same region, goes on with this paragraph, if it does.
    fn join(&self, line: &Line, widest_pitch: f32, opens_row: bool) -> Option<Join> {
        let last = self.last();
        let em = last.size.max(line.size);
        let (drop, gap) = ((line.baseline - last.baseline) / em, (line.left() - last.right()) / em);
        if gap > -0.7 && drop < 0.8 && line.baseline > self.first().baseline - 3.0 * em {
            let is_marker = self.pieces.len() == 1
                && last.words.len() == 1
                && (is_bullet(last.first()) || is_label(last.first()));
            return Some(
                if drop.abs() < 0.6
                    && ((gap < CELL_GAP && self.kind != Kind::Row) || gap < 0.5 || is_marker)
                {
                    Join::Space
                } else {
                    Join::Cell
                },
            );
        }
        if !(0.5..widest_pitch).contains(&drop) {
            return None;
        }
        if let Some(cell) = self.pieces.iter().rposition(|piece| piece.join == Join::Cell) {
            return (line.left() > self.pieces[cell - 1].line.right()).then_some(Join::Wrap);
        }
        let is_item = is_bullet(line.first())
            || (is_label(line.first()) && (self.is_finished() || last.last().text.ends_with(';')));
        let is_indented =
            self.is_finished() && line.left() > last.left() + 0.7 * em && self.kind != Kind::Item;
        let runs_on =
            last.is_bold == line.is_bold && self.is_full(line, line.right()) && !is_indented;
        let is_sure =
            (starts_lower(line) && !self.is_finished()) || last.last().text.ends_with('-');
        (is_same_size(last, line) && !is_item && !opens_row && (runs_on || is_sure))
            .then_some(Join::Wrap)
    }

    fn notice_heading(&mut self, body_size: f32) {
        let lines = || self.pieces.iter().map(|piece| piece.line);
        let scale = self.first().size / body_size;
        let stands_out = scale > 1.14 || (scale > 0.9 && lines().all(|line| line.is_bold));
        if self.kind == Kind::Prose
            && stands_out
            && lines().map(Line::chars).sum::<usize>() <= LONGEST_HEADING_BYTES
            && lines().any(|line| line.text().contains(char::is_alphabetic))
            && !self.last().last().text.ends_with(['.', ','])
        {
            self.kind = Kind::Heading;
            self.level = 1 + usize::from(scale < 1.6) + usize::from(scale <= 1.14);
        }
    }

    /// Which of the paragraphs that follow finishes this one's last sentence, in another region.
    fn continuation<'p>(
        &self,
        following: impl Iterator<Item = &'p Paragraph<'p>>,
    ) -> Option<usize> {
        if !matches!(self.kind, Kind::Prose | Kind::Item) || self.is_finished() {
            return None;
        }
        let (last, mut is_next_of_its_size) = (self.last(), true);
        for (nth, next) in following.take(MOST_INTERRUPTIONS).enumerate() {
            let line = next.first();
            if matches!(next.kind, Kind::Prose | Kind::Item) && is_same_size(last, line) {
                let is_likely =
                    is_next_of_its_size && last.is_bold == line.is_bold && !is_label(line.first());
                let may_follow = next.kind == Kind::Prose
                    && next.region != self.region
                    && self.is_full(line, last.right());
                if may_follow && (starts_lower(line) || is_likely) {
                    return Some(nth);
                }
                // The body has gone on without it.
                if next.pieces.len() > LONGEST_CAPTION_LINES {
                    return None;
                }
            }
            is_next_of_its_size &= line.size < 0.92 * last.size || line.turns != last.turns;
        }
        None
    }
}

/// Rejoins the sentences that a column's or a page's end cut. What stood between follows them.
fn mend(paragraphs: Vec<Paragraph>) -> Vec<Paragraph> {
    let (mut rest, mut mended) = (std::collections::VecDeque::from(paragraphs), Vec::new());
    while let Some(mut paragraph) = rest.pop_front() {
        while let Some(next) = paragraph.continuation(rest.iter()).and_then(|nth| rest.remove(nth))
        {
            paragraph.region = next.region;
            paragraph.pieces.extend(next.pieces);
        }
        mended.push(paragraph);
    }
    mended
}
