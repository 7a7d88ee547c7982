//! Reading order: a page is cut at the gutters between its columns.
//!
//! A table has gutters too. What tells them apart is that columns are drawn one after the other,
//! or else are full of running text.

use super::lines::Line;

/// In points.
const NARROWEST_GUTTER: f32 = 4.0;
/// These two bound the work on a map or a chart with thousands of labels.
const MOST_GUTTERS: usize = 200;
const MOST_CUTS: usize = 12;

/// The page's columns and the stretches between them, in order. The commonest direction is first.
pub(super) fn regions(mut lines: Vec<Line>) -> Vec<Vec<Line>> {
    let mut directions = Vec::from_iter(
        (0..4).map(|turns| Vec::from_iter(lines.extract_if(.., |line| line.turns == turns))),
    );
    directions.sort_by_key(|lines| std::cmp::Reverse(lines.len()));
    let mut regions = Vec::new();
    directions.into_iter().for_each(|lines| cut(lines, MOST_CUTS, &mut regions));
    regions
}

fn cut(mut lines: Vec<Line>, cuts_left: usize, regions: &mut Vec<Vec<Line>>) {
    lines.sort_by(|a, b| a.top().total_cmp(&b.top()));
    let Some((gutter, beside)) = (cuts_left > 0).then(|| best_gutter(&lines)).flatten() else {
        return regions.extend((!lines.is_empty()).then(|| without_columns(lines)));
    };
    let below = lines.split_off(beside.end);
    let (left, right) = lines.drain(beside.start..).partition(|line| line.left() < gutter);
    for part in [lines, left, right, below] {
        cut(part, cuts_left - 1, regions);
    }
}

/// The gutter with the most text on both sides, and the lines that stand beside it.
fn best_gutter(lines: &[Line]) -> Option<(f32, std::ops::Range<usize>)> {
    let mut reach = f32::MIN;
    let bands = Vec::from_iter(lines.chunk_by(|line, next| {
        reach = reach.max(line.baseline);
        next.top() < reach
    }));
    let prose = Vec::from_iter(lines.iter().map(is_prose));
    let mut edges = Vec::from_iter(lines.iter().map(|line| line.left().floor() - 0.5));
    edges.sort_by(f32::total_cmp);
    edges.dedup();
    let (mut best, mut most) = (None, 1);
    for &gutter in edges.iter().step_by(edges.len().div_ceil(MOST_GUTTERS).max(1)) {
        let crosses =
            |line: &Line| line.left() < gutter && line.right() > gutter - NARROWEST_GUTTER;
        let mut start = 0;
        for run in bands.split_inclusive(|band| band.iter().any(crosses)) {
            let clear = run.iter().take_while(|band| !band.iter().any(crosses));
            let beside = start..start + clear.map(|band| band.len()).sum::<usize>();
            start += run.iter().map(|band| band.len()).sum::<usize>();
            let on = |is_left| {
                beside
                    .clone()
                    .filter(|&nth| prose[nth] && (lines[nth].left() < gutter) == is_left)
                    .count()
            };
            let least = on(true).min(on(false));
            if least > most && are_columns(&lines[beside.clone()], gutter) {
                (best, most) = (Some((gutter, beside)), least);
            }
        }
    }
    best
}

fn is_prose(line: &Line) -> bool {
    line.words.len() >= 3 && line.chars() >= 20
}

fn are_columns(lines: &[Line], gutter: f32) -> bool {
    let mut drawn = Vec::from_iter(lines.iter().map(|line| (line.drawn, line.left() < gutter)));
    drawn.sort_unstable();
    let visits = drawn.chunk_by(|a, b| a.1 == b.1).count();
    let is_running = |is_left| {
        let side = Vec::from_iter(lines.iter().filter(|line| (line.left() < gutter) == is_left));
        let continuing = side
            .iter()
            .filter(|line| is_prose(line) && line.first().starts_with(char::is_lowercase));
        side.len() >= 4 && 2 * continuing.count() > side.len()
    };
    let is_drawn_by_line = 2 * visits > lines.len();
    visits <= 2 + lines.len() / 16 || (is_drawn_by_line && is_running(true) && is_running(false))
}

/// What is drawn in one go stays together, which keeps a table's cells whole; the rest is by height.
fn without_columns(mut lines: Vec<Line>) -> Vec<Line> {
    lines.sort_by(|a, b| a.drawn.cmp(&b.drawn).then(a.left().total_cmp(&b.left())));
    let mut chains: Vec<Vec<Line>> = Vec::new();
    for line in lines {
        let follows = |last: &Line| {
            let drop = (line.baseline - last.baseline) / last.size;
            let is_beside = line.left() >= last.right() - last.size && (-8.0..0.9).contains(&drop);
            is_beside || ((0.5..1.9).contains(&drop) && line.left() < last.right())
        };
        match chains.last_mut().filter(|chain| chain.last().is_some_and(follows)) {
            Some(chain) => chain.push(line),
            None => chains.push(vec![line]),
        }
    }
    chains.sort_by(|a, b| {
        let (a, b) = (&a[0], &b[0]);
        a.baseline.round().total_cmp(&b.baseline.round()).then(a.left().total_cmp(&b.left()))
    });
    chains.into_iter().flatten().collect()
}
