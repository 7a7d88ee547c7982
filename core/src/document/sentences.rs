//! Splits a block into sentences.
//!
//! Unicode's sentence rules (UAX #29) break after every abbreviation, initial and clause number,
//! which contracts and papers are full of, so the rules here are our own.

use unicode_segmentation::GraphemeCursor;
use unicode_width::UnicodeWidthChar;

use super::Kind;
use super::lines::is_label;

/// About as much English as fits in an actor's window. A longer sentence is split.
const LONGEST_SENTENCE_BYTES: usize = 2_000;

pub(crate) const RAISED_DIGITS: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹";

/// Never the last word of a sentence.
const TITLES: &[&str] = &[
    "mr", "mrs", "ms", "messrs", "dr", "prof", "st", "mt", "ft", "rev", "hon", "gen", "col", "lt",
    "sgt", "capt", "gov", "sen", "rep", "vs", "v", "cf", "viz", "approx", "incl", "esp", "resp",
];

/// End a sentence only when a capital follows.
const ABBREVIATIONS: &[&str] = &[
    "no", "nos", "fig", "figs", "eq", "eqs", "sec", "sect", "art", "ch", "vol", "pp", "para",
    "ref", "refs", "tab", "al", "etc", "inc", "ltd", "corp", "co", "bros", "jr", "sr", "dept",
    "univ", "assn", "ave", "blvd", "ca", "est", "op", "jan", "feb", "mar", "apr", "jun", "jul",
    "aug", "sep", "sept", "oct", "nov", "dec",
];

/// Words that show a new sentence has begun after `U.S.` or an initial.
const OPENERS: &[&str] =
    &["The", "This", "These", "It", "He", "She", "They", "We", "In", "However", "There", "If"];

pub(super) fn for_each<'a>(block: &'a str, kind: Kind, mut emit: impl FnMut(&'a str)) {
    let is_running = matches!(kind, Kind::Prose | Kind::Item);
    let mut rest = block;
    while !rest.is_empty() {
        let end = if is_running { first_sentence_end(rest) } else { rest.len() };
        split_long(&rest[..end], &mut emit);
        rest = skip_quote_marks(rest[end..].trim_start());
    }
}

/// A sentence that starts on a new line of a block quote starts after its marks.
fn skip_quote_marks(mut text: &str) -> &str {
    while let Some(rest) = text.strip_prefix("> ") {
        text = rest.trim_start();
    }
    text
}

pub(crate) fn ends_sentence(line: &str) -> bool {
    line.trim_end_matches(is_raised).trim_end_matches(is_closer).ends_with(is_stop)
}

/// Chinese, Japanese and Korean characters, between which a line may wrap.
pub(crate) fn is_wide(c: char) -> bool {
    c.width() == Some(2)
}

fn is_stop(c: char) -> bool {
    matches!(c, '.' | '!' | '?' | '…' | '।' | '؟' | '۔') || is_unspaced_stop(c)
}

fn is_unspaced_stop(c: char) -> bool {
    matches!(c, '。' | '！' | '？' | '｡')
}

fn is_raised(c: char) -> bool {
    RAISED_DIGITS.contains(c)
}

fn is_closer(c: char) -> bool {
    "\"')]*_`”’»」』）】》".contains(c)
}

fn first_sentence_end(text: &str) -> usize {
    let mut from = 0;
    while let Some(found) = text[from..].find(is_stop) {
        let (before, from_stop) = text.split_at(from + found);
        let after = skip_citations(from_stop.trim_start_matches(|c| is_stop(c) || is_closer(c)));
        from = text.len() - after.len();
        let is_spaced = after.starts_with(char::is_whitespace);
        let is_end = from_stop.starts_with(is_unspaced_stop)
            || (is_spaced && is_boundary(before, from_stop, after.trim_start()));
        if is_end && is_grapheme_boundary(text, from) {
            return from;
        }
    }
    text.len()
}

/// `[12]` or a note's number after a stop belongs to the sentence that it follows.
fn skip_citations(mut text: &str) -> &str {
    while let Some(inside) = text.strip_prefix('[')
        && let Some(rest) =
            inside.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(']')
    {
        text = rest;
    }
    text.trim_start_matches(is_raised)
}

fn is_boundary(before: &str, from_stop: &str, next: &str) -> bool {
    let starts_lower = next.starts_with(char::is_lowercase);
    if !from_stop.starts_with('.') || from_stop.starts_with("..") {
        return !starts_lower;
    }
    let token = before.rsplit(char::is_whitespace).next().unwrap_or(before);
    let word = token.trim_start_matches(|c: char| !c.is_alphanumeric());
    let is_among = |list: &[&str]| list.iter().any(|known| known.eq_ignore_ascii_case(word));
    let opens_with_label = token.len() == before.len() && is_label(&format!("{token}."));
    if opens_with_label || is_among(TITLES) || is_among(&["e.g", "i.e"]) {
        return false;
    }
    let is_initial =
        |part: &str| part.chars().count() == 1 && part.starts_with(char::is_alphabetic);
    if word.split('.').all(is_initial) || is_among(&["ph.d"]) {
        return OPENERS.contains(&next.split([' ', ',', '\r', '\n']).next().unwrap_or(next));
    }
    if is_among(ABBREVIATIONS) {
        return next.starts_with(char::is_uppercase);
    }
    // Text typed without capitals still has sentences, but a short word may be an abbreviation.
    let is_plain_word = word.len() > 4 && word.chars().all(char::is_lowercase);
    !starts_lower || (is_plain_word && from_stop[1..].starts_with(char::is_whitespace))
}

fn split_long<'a>(mut sentence: &'a str, emit: &mut impl FnMut(&'a str)) {
    while sentence.len() > LONGEST_SENTENCE_BYTES {
        let (head, tail) = sentence.split_at(cut_point(sentence));
        emit(head.trim_end());
        sentence = tail.trim_start();
    }
    emit(sentence);
}

/// The last clause, word or grapheme boundary in the second half of the allowed length.
fn cut_point(sentence: &str) -> usize {
    let most = sentence.floor_char_boundary(LONGEST_SENTENCE_BYTES.min(sentence.len() * 2 / 3));
    let least = sentence.floor_char_boundary(most / 2);
    let after_last =
        |mark: &str| sentence[least..most].rfind(mark).map(|at| least + at + mark.len());
    let separators = ["; ", "；", ", ", "，", " ", "\n"].into_iter().filter_map(after_last);
    let anywhere = (least..=most).rev().filter(|&at| sentence.is_char_boundary(at));
    // Looking back no further than the piece keeps a flood of combining marks linear.
    let piece = &sentence[..sentence.ceil_char_boundary(most + 1)];
    separators.chain(anywhere).find(|&at| is_grapheme_boundary(piece, at)).unwrap_or(most)
}

fn is_grapheme_boundary(text: &str, at: usize) -> bool {
    GraphemeCursor::new(at, text.len(), true).is_boundary(text, 0) == Ok(true)
}
