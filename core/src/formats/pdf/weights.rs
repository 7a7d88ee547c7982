//! Which lines are bold, by the thickness of their strokes: many fonts do not say.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::kurbo::Shape;

const SAMPLED_LETTERS: usize = 12;
/// Beside the strokes of the page's commonest font.
const BOLD: f64 = 1.22;
/// In thousandths of an em.
const ACCURACY: f64 = 10.0;

#[derive(Default)]
struct Font {
    key: u128,
    letters: usize,
    ink: f64,
    outline: f64,
}

/// One page's fonts.
#[derive(Default)]
pub(super) struct Weights {
    fonts: Vec<Font>,
    /// For each line, the fonts of its letters.
    lines: Vec<Vec<usize>>,
}

impl Weights {
    pub fn font(&mut self, run: &GlyphRun) -> usize {
        let key = match run.glyphs().first().map(|glyph| &**glyph) {
            Some(Glyph::Outline(glyph)) => glyph.identifier().font_key(),
            _ => 0,
        };
        self.fonts.iter().position(|font| font.key == key).unwrap_or_else(|| {
            self.fonts.push(Font { key, ..Default::default() });
            self.fonts.len() - 1
        })
    }

    pub fn add(&mut self, nth_font: usize, letter: &Glyph, line: usize) {
        let font = &mut self.fonts[nth_font];
        font.letters += 1;
        if let (Glyph::Outline(letter), ..=SAMPLED_LETTERS) = (letter, font.letters) {
            let outline = letter.outline();
            font.ink += outline.area().abs();
            font.outline += outline.perimeter(ACCURACY);
        }
        self.lines.resize(self.lines.len().max(line + 1), Vec::new());
        if self.lines[line].last() != Some(&nth_font) {
            self.lines[line].push(nth_font);
        }
    }

    pub fn bold_lines(&self) -> impl Iterator<Item = bool> {
        let stroke = |font: &Font| font.ink / font.outline;
        let usual = self.fonts.iter().max_by_key(|font| font.letters).map_or(f64::NAN, stroke);
        let is_bold = move |&font: &usize| stroke(&self.fonts[font]) > BOLD * usual;
        self.lines.iter().map(move |fonts| !fonts.is_empty() && fonts.iter().all(is_bold))
    }
}
