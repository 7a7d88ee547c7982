//! The accurate actor judges the best candidates, packed into as few windows as will do.

use std::collections::{BTreeMap, BTreeSet};

use super::Excerpt;
use super::reader::Reader;
use super::select::{FLOOR, Scored, threshold};
use crate::Result;
use crate::document::{Document, Gap, Kind, Reading};

pub(super) const SEEDS_PER_WINDOW: usize = 8;
/// A window with this many passing sentences suggests that there are more.
const RICH_WINDOW: usize = 3;
const MOST_WINDOWS: usize = 8;
/// When every match is wanted, the judge sees each sentence that the scan scored this high.
const SUSPECTED: f32 = FLOOR / 3.0;
/// What a paragraph break between two far-apart sentences can cost.
const GAP_TOKENS: usize = 3;

/// The judge's score of each sentence that it has read.
pub(super) type Scores = BTreeMap<usize, f32>;

pub(super) struct Decision {
    pub scores: Scores,
    pub capped: bool,
}

/// Judges the sentences of `ranking` from its start, for as long as that keeps finding evidence.
///
/// `exhaust` holds the scan's scores when every match is wanted. There is then no cap, and what
/// the scan suspects gets a second look among its own neighbours, because matches that are packed
/// together hide each other: the judge favours the best in a window.
pub(super) async fn decide(
    judge: &Reader<'_>,
    document: &Document,
    ranking: &[usize],
    exhaust: Option<&[f32]>,
    mut report: impl FnMut(f32, &Scores),
) -> Result<Decision> {
    let (mut scores, mut best) = (Scores::new(), 0.0f32);
    let (mut rest, mut capped) = (ranking, false);
    for window in 0.. {
        rest = &rest[rest.iter().take_while(|sentence| scores.contains_key(sentence)).count()..];
        if rest.is_empty() || (exhaust.is_none() && window == MOST_WINDOWS) {
            capped = !rest.is_empty();
            break;
        }
        let is_new = |sentence: &usize| !scores.contains_key(sentence);
        let seeds: Vec<usize> =
            rest.iter().copied().filter(is_new).take(SEEDS_PER_WINDOW).collect();
        let mut found = score(judge, document, &pack(judge, document, &seeds)?).await?;
        found.retain(|scored| is_new(&scored.sentence));
        best = found.iter().map(|scored| scored.score).fold(best, f32::max);
        let (bar, enough) =
            if exhaust.is_some() { (FLOOR, 1) } else { (threshold(best), RICH_WINDOW) };
        scores.extend(found.iter().map(|scored| (scored.sentence, scored.score)));
        report(0.0, &scores);
        if found.iter().filter(|scored| scored.score >= bar).count() < enough {
            break;
        }
    }

    let is_suspect = |sentence: &usize| exhaust.is_some_and(|scan| scan[*sentence] >= SUSPECTED);
    let suspects: Vec<usize> = ranking.iter().copied().filter(is_suspect).collect();
    let mut reread = BTreeSet::new();
    for (nth, suspect) in suspects.iter().enumerate() {
        if reread.contains(suspect) || scores.get(suspect).is_some_and(|&score| score >= FLOOR) {
            continue;
        }
        for found in score(judge, document, &pack(judge, document, &[*suspect])?).await? {
            reread.insert(found.sentence);
            let kept = scores.entry(found.sentence).or_default();
            *kept = kept.max(found.score);
        }
        report(nth as f32 / suspects.len() as f32, &scores);
    }
    Ok(Decision { scores, capped })
}

/// The judge's scores for these ascending sentences, read together.
async fn score(
    judge: &Reader<'_>,
    document: &Document,
    sentences: &[usize],
) -> Result<Vec<Scored>> {
    let excerpt = Excerpt::read_by(judge, document, sentences.into())?;
    let logits = judge.actor.runner().run(excerpt.inputs()).await?;
    Ok(excerpt.scores(&logits).map(|(sentence, score)| Scored { sentence, score }).collect())
}

/// Fills a window with the seeds, then their headings, then ever farther neighbours.
pub(super) fn pack(judge: &Reader, document: &Document, seeds: &[usize]) -> Result<Vec<usize>> {
    let mut window = Window { judge, document, sentences: BTreeSet::new(), room: judge.room() };
    let mut taken = Vec::new();
    for &seed in seeds {
        if window.add(seed)? {
            taken.push(seed);
        }
    }
    for &seed in &taken {
        for context in
            document.sentences()[seed].heading().into_iter().chain(table_header(document, seed))
        {
            window.add(context)?;
        }
    }
    let mut fronts: Vec<(usize, isize)> =
        taken.iter().flat_map(|&seed| [(seed, -1), (seed, 1)]).collect();
    while !fronts.is_empty() {
        let mut advanced = Vec::new();
        for (sentence, step) in fronts {
            let next =
                sentence.checked_add_signed(step).filter(|&next| next < document.sentences().len());
            if let Some(next) = next
                && window.add(next)?
            {
                advanced.push((next, step));
            }
        }
        fronts = advanced;
    }
    Ok(window.sentences.into_iter().collect())
}

/// The first row of the table that `sentence` is a row of.
fn table_header(document: &Document, sentence: usize) -> Option<usize> {
    let all = document.sentences();
    let is_below_row =
        |row: usize| row > 0 && all[row - 1].kind == Kind::Row && all[row].gap < Gap::Paragraph;
    (all[sentence].kind == Kind::Row)
        .then(|| (0..=sentence).rev().find(|&row| !is_below_row(row)))?
}

struct Window<'a> {
    judge: &'a Reader<'a>,
    document: &'a Document,
    sentences: BTreeSet<usize>,
    room: usize,
}

impl Window<'_> {
    /// Adds a sentence if it fits, and says whether it is in. The first always fits.
    fn add(&mut self, sentence: usize) -> Result<bool> {
        if self.sentences.contains(&sentence) {
            return Ok(true);
        }
        let above = sentence.checked_sub(1);
        let reading = Reading::new(self.document, sentence, above);
        let is_attached = above.is_some_and(|above| self.sentences.contains(&above))
            || self.sentences.contains(&(sentence + 1));
        let tokens = self.judge.actor.tokenizer().ids(&reading.text)?.len().max(1)
            + if is_attached { 0 } else { GAP_TOKENS };
        let fits = tokens <= self.room || self.sentences.is_empty();
        if fits {
            self.room = self.room.saturating_sub(tokens);
            self.sentences.insert(sentence);
        }
        Ok(fits)
    }
}
