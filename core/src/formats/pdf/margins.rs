//! Running headers, footers and page numbers, which would break the sentences that cross a page.

use super::lines::{Line, Sheet};

/// How many rows of lines at the top, and at the bottom, may be margin.
const OUTER_ROWS: usize = 3;
/// The share of the page, at each end, in which a margin lies.
const EDGE: f64 = 0.15;
/// Anything larger is a heading.
const LARGEST_POINTS: f32 = 13.0;
/// Left and right pages may each have their own header.
const NEAR_PAGES: usize = 2;

/// A line near the edge: its index on the page, and what is compared.
struct Candidate {
    index: usize,
    baseline: f32,
    words: String,
    numbers: Vec<i64>,
    is_outermost: bool,
}

impl Candidate {
    /// Whether `other`, this many pages on, is the same but for a count of pages.
    fn repeats(&self, other: &Self, pages: i64) -> bool {
        (self.baseline - other.baseline).abs() < 2.0
            && self.words == other.words
            && self.numbers.len() == other.numbers.len()
            && self
                .numbers
                .iter()
                .zip(&other.numbers)
                .all(|(own, its)| [0, pages].contains(&(its - own)))
    }
}

pub(super) fn remove(pages: &mut [Sheet]) {
    let candidates = Vec::from_iter(pages.iter().map(|sheet| candidates(&sheet.lines)));
    for (page, Sheet { lines, bounds, has_picture }) in pages.iter_mut().enumerate() {
        let is_margin = |own: &&Candidate| {
            let line = &lines[own.index];
            let centre = line.rect(line.last()).center();
            let depth = if line.turns % 2 == 0 {
                centre.y / bounds.height()
            } else {
                centre.x / bounds.width()
            };
            let is_at_edge = depth.min(1.0 - depth) < EDGE && line.size <= LARGEST_POINTS;
            // A header that never changes may be the only title, and on the first page breaks no sentence.
            let is_title = |its: &Candidate| {
                page == 0 && line.turns == 0 && depth < EDGE && its.numbers == own.numbers
            };
            let repeats_on = |other: usize| {
                let pages = other as i64 - page as i64;
                pages != 0
                    && candidates[other].iter().any(|its| own.repeats(its, pages) && !is_title(its))
            };
            let mut near =
                page.saturating_sub(NEAR_PAGES)..candidates.len().min(page + NEAR_PAGES + 1);
            let is_bare = own.is_outermost && own.words.is_empty();
            (is_bare && own.numbers == [page as i64 + 1])
                || ((is_at_edge || is_bare) && near.any(repeats_on))
        };
        let margin = Vec::from_iter(candidates[page].iter().filter(is_margin).map(|own| own.index));
        // With nothing else, a page is a scan with a stamp on it, or else that is its text.
        if margin.len() < lines.len() || *has_picture {
            let mut indices = 0..;
            lines.retain(|_| indices.next().is_some_and(|index| !margin.contains(&index)));
        }
    }
}

/// The lines of the outer rows that a gap parts from the rest.
fn candidates(lines: &[Line]) -> Vec<Candidate> {
    let mut found = Vec::new();
    for turns in 0..4 {
        let mut sorted =
            Vec::from_iter(lines.iter().enumerate().filter(|(_, line)| line.turns == turns));
        sorted.sort_by(|a, b| a.1.baseline.total_cmp(&b.1.baseline));
        let mut rows =
            Vec::from_iter(sorted.chunk_by(|a, b| b.1.baseline - a.1.baseline < 0.5 * a.1.size));
        for _top_then_bottom in 0..2 {
            let pitch = |row: usize| {
                Some((rows.get(row + 1)?[0].1.baseline - rows[row][0].1.baseline).abs())
            };
            let is_parted = |&row: &usize| {
                pitch(row).is_none_or(|gap| {
                    gap > 1.5 * rows[row][0].1.size
                        && pitch(row + 1).is_none_or(|next| {
                            gap > 1.2 * next || row == 0 && gap > 2.5 * rows[0][0].1.size
                        })
                })
            };
            let outer = (0..OUTER_ROWS.min(rows.len())).rfind(is_parted).map_or(0, |row| row + 1);
            for (nth, row) in rows.drain(..outer).enumerate() {
                found.extend(
                    row.iter()
                        .map(|&(index, line)| candidate(index, line, nth == 0 && row.len() == 1)),
                );
            }
            rows.reverse();
        }
    }
    found
}

fn candidate(index: usize, line: &Line, is_outermost: bool) -> Candidate {
    let text = line.text();
    let numbers =
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    let words = text.chars().filter(|c| c.is_alphabetic()).collect();
    Candidate { index, baseline: line.baseline, words, numbers: numbers.collect(), is_outermost }
}
