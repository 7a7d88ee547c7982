//! A page's glyphs as words and lines, in the order in which they are drawn.

use std::collections::HashSet;
use std::f64::consts::FRAC_PI_2;

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::BfString;
use hayro_interpret::hayro_syntax::object::{self, Dict};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect, Vec2};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps,
    InterpreterCache, InterpreterSettings, SoftMask, TransformExt, interpret_page,
};

use super::weights::Weights;
use crate::document::{is_invisible, is_wide};
use crate::formats::writer::raised;

const UNITS_PER_EM: f64 = 1000.0;
/// In ems, as are the next two: a wider gap parts words.
const WORD_GAP: f32 = 0.14;
/// A wider gap may be the gutter between two columns.
const LINE_GAP: f32 = 0.9;
/// How far a superscript or a subscript may leave its line.
const SHIFT: f32 = 0.55;
/// In quarter turns. Text at more of a slant is a stamp or a watermark.
const SLANT: f64 = 0.12;
const LIGATURES: [&str; 7] = ["ff", "fi", "fl", "ffi", "ffl", "st", "st"];

#[derive(Clone)]
pub(super) struct Word {
    pub text: String,
    pub left: f32,
    pub right: f32,
    /// Whether a space comes before it.
    pub is_spaced: bool,
}

/// Words on one baseline with no wide gap, measured on the page turned so that they are upright.
pub(super) struct Line {
    /// At least one.
    pub words: Vec<Word>,
    pub baseline: f32,
    pub size: f32,
    pub is_bold: bool,
    /// Quarter turns, clockwise.
    pub turns: u8,
    /// Its place in the order of drawing.
    pub drawn: usize,
}

impl Line {
    pub fn left(&self) -> f32 {
        self.words[0].left
    }

    pub fn right(&self) -> f32 {
        self.last().right
    }

    pub fn top(&self) -> f32 {
        self.baseline - 0.7 * self.size
    }

    pub fn first(&self) -> &str {
        &self.words[0].text
    }

    pub fn last(&self) -> &Word {
        &self.words[self.words.len() - 1]
    }

    pub fn chars(&self) -> usize {
        self.words.iter().map(|word| word.text.chars().count() + 1).sum()
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.words.iter().map(|word| word.text.as_str())).join(" ")
    }

    /// Where one of its words is on the page as it is shown.
    pub fn rect(&self, word: &Word) -> Rect {
        let (top, bottom) = (self.baseline - 0.85 * self.size, self.baseline + 0.25 * self.size);
        let upright = Rect::new(word.left.into(), top.into(), word.right.into(), bottom.into());
        Affine::rotate(f64::from(self.turns) * FRAC_PI_2).transform_rect_bbox(upright)
    }
}

pub(super) struct Sheet {
    pub lines: Vec<Line>,
    pub bounds: Rect,
    pub has_picture: bool,
}

/// No lines, if most glyphs stand for no known character.
pub(super) fn of_page<'a>(page: &Page<'a>, fonts: &InterpreterCache<'a>) -> Sheet {
    let (width, height) = page.render_dimensions();
    let bounds = Rect::new(0.0, 0.0, width.into(), height.into());
    let shown = page.initial_transform(true).to_kurbo();
    let mut context =
        Context::new(shown, bounds, fonts, page.xref(), InterpreterSettings::default());
    let mut collector = Collector { bounds, ..Default::default() };
    interpret_page(page, &mut context, &mut collector);
    let Collector { mut lines, weights, known, unknown, has_picture, .. } = collector;
    lines.iter_mut().zip(weights.bold_lines()).for_each(|(line, is_bold)| line.is_bold = is_bold);
    // Outlines, shadows and imitated bold draw a text twice.
    let mut seen = HashSet::new();
    let cell = |at: f32| (at / 2.0).round() as i32;
    lines.retain(|line| {
        known > unknown && seen.insert((line.text(), cell(line.left()), cell(line.baseline)))
    });
    Sheet { lines: lines.into_iter().flat_map(without_leaders).collect(), bounds, has_picture }
}

/// A row of dots leads the eye across a gap, so it parts a line as the gap would.
fn without_leaders(line: Line) -> Vec<Line> {
    let is_leader = |word: &Word| word.text.len() > 3 && word.text.bytes().all(|byte| byte == b'.');
    if !line.words.iter().any(is_leader) {
        return vec![line];
    }
    let parts = line.words.split(is_leader).filter(|words| !words.is_empty());
    parts.map(|words| Line { words: words.into(), ..line }).collect()
}

#[derive(Default)]
struct Collector {
    bounds: Rect,
    lines: Vec<Line>,
    /// For each open marked section, what is left of the text that stands for its glyphs.
    replacements: Vec<Option<String>>,
    weights: Weights,
    has_picture: bool,
    follows_space: bool,
    known: usize,
    unknown: usize,
}

/// One glyph, measured as a [`Line`] is.
struct Mark {
    left: f32,
    right: f32,
    baseline: f32,
    size: f32,
    turns: u8,
}

impl Collector {
    fn text_of(&mut self, glyph: &Glyph) -> String {
        let text = match self.replacements.iter_mut().flatten().next() {
            Some(replacement) => std::mem::take(replacement),
            None => match glyph.as_unicode() {
                Some(BfString::Char(c)) => c.into(),
                Some(BfString::String(text)) => text,
                None => char::REPLACEMENT_CHARACTER.into(),
            },
        };
        let is_unknown =
            text.contains(|c| matches!(c, '\u{fffd}' | '\u{e000}'..='\u{f8ff}' | '\0'..='\x08'));
        *(if is_unknown { &mut self.unknown } else { &mut self.known }) += 1;
        let mut plain = String::new();
        for c in text.chars() {
            match c {
                'ﬀ'..='ﬆ' => plain += LIGATURES[c as usize - 'ﬀ' as usize],
                '\u{ad}' | '\u{2010}' => plain.push('-'),
                _ if c.is_whitespace() => plain.push(' '),
                _ if is_invisible(c) => {}
                _ => plain.push(c),
            }
        }
        plain
    }

    fn add(&mut self, text: &str, mark: Mark) {
        let Mark { left, right, baseline, size, turns } = mark;
        if text.starts_with(' ') {
            self.follows_space = true;
        }
        let (is_blank, text) = (text.starts_with(' ') && text.trim().is_empty(), text.trim());
        if is_blank {
            return;
        }
        let continues = |line: &&mut Line| {
            let em = line.size.max(size);
            line.turns == turns
                && (baseline - line.baseline).abs() < SHIFT * em
                && (-0.7 * em..LINE_GAP * em).contains(&(left - line.right()))
        };
        let follows_space = std::mem::take(&mut self.follows_space);
        let Some(line) = self.lines.last_mut().filter(continues) else {
            if !text.is_empty() {
                let words = vec![Word { text: text.into(), left, right, is_spaced: true }];
                self.lines.push(Line {
                    words,
                    baseline,
                    size,
                    is_bold: false,
                    turns,
                    drawn: self.lines.len(),
                });
            }
            return;
        };
        let is_raised = size < 0.85 * line.size && baseline < line.baseline - 0.2 * line.size;
        let is_citation =
            line.last().text.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('[');
        let text = if is_raised && !is_citation { raised(text) } else { text.into() };
        // A line may open with a note's number, or with small capitals.
        if size > 1.05 * line.size && text.starts_with(char::is_alphabetic) {
            (line.size, line.baseline) = (size, baseline);
        }
        let is_spaced = follows_space || left - line.right() > WORD_GAP * line.size;
        match line.words.last_mut() {
            Some(word) if text.is_empty() || !(is_spaced || text.starts_with(is_wide)) => {
                word.text += &text;
                word.right = word.right.max(right);
            }
            _ => line.words.push(Word { text, left, right, is_spaced }),
        }
    }
}

impl<'a> Device<'a> for Collector {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        let Some(first) = run.glyphs().first() else { return };
        let [a, b, c, d, ..] = (props.transform * first.transform()).as_coeffs();
        let (along, up) = (Vec2::new(a, b), Vec2::new(c, d));
        let quarters = along.atan2() / FRAC_PI_2;
        if (quarters - quarters.round()).abs() > SLANT {
            return;
        }
        let turns = quarters.round().rem_euclid(4.0);
        let upright = Affine::rotate(-turns * FRAC_PI_2);
        let advance = |glyph: &Glyph| {
            let width = match glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            width.map_or(UNITS_PER_EM / 2.0, f64::from) * along.length()
        };
        // A Type 3 font has units of its own choosing, so its widths say more than its size.
        let (size, width) = (up.length() * UNITS_PER_EM, advance(first));
        let size = if width > 3.0 * size { 2.0 * width } else { size } as f32;
        let font = self.weights.font(run);
        for glyph in run.glyphs() {
            let origin = props.transform * glyph.transform() * Point::ZERO;
            if size.is_normal() && self.bounds.inflate(2.0, 2.0).contains(origin) {
                let Point { x, y } = upright * origin;
                let (left, right) = (x as f32, (x + advance(glyph)) as f32);
                let text = self.text_of(glyph);
                self.add(&text, Mark { left, right, baseline: y as f32, size, turns: turns as u8 });
                if text.starts_with(char::is_alphabetic) {
                    self.weights.add(font, glyph, self.lines.len() - 1);
                }
            }
        }
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let text = properties.and_then(|all| all.get::<object::String<'_>>(b"ActualText"));
        self.replacements
            .push(text.map(|text| encoding_rs::WINDOWS_1252.decode(text.as_bytes()).0.into()));
    }

    fn end_marked_content(&mut self) {
        self.replacements.pop();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {}
    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_picture = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }
    fn pop_transparency_group(&mut self) {}
}
