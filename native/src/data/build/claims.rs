//! A teacher's claims, and whether their quotes are really in the document.

use h2s_core::ask::Blocks;
use h2s_core::document::{Document, Span};

const LEAST_SIMILARITY: f64 = 0.95;

/// A claim as it was written.
#[derive(Debug, PartialEq)]
pub(super) struct Claim<'a> {
    pub block: &'a str,
    pub quote: &'a str,
    pub text: &'a str,
}

/// Reads lines that begin `Block:`, `Quote:` and `Claim:`, in whatever list or emphasis.
pub(super) fn parse(reply: &str) -> Vec<Claim<'_>> {
    let (mut block, mut quote, mut claims) = ("", None, Vec::new());
    for (name, value) in reply.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim_start_matches('*').trim();
        match name.trim_matches(|c: char| !c.is_alphabetic()).to_lowercase().as_str() {
            "block" => {
                block = value
                    .rsplit(|c: char| !c.is_alphanumeric())
                    .find(|word| !word.is_empty())
                    .unwrap_or("")
            }
            "quote" => quote = Some(value),
            "claim" if !value.is_empty() => {
                claims.extend(quote.take().map(|quote| Claim { block, quote, text: value }))
            }
            _ => {}
        }
    }
    claims
}

impl Claim<'_> {
    /// Where its quote is, and whether it is there word for word. Failing that, it may be a
    /// sentence that is nearly the same and has the same digits.
    pub fn locate(&self, document: &Document, blocks: &Blocks) -> Option<(Span, bool)> {
        if let Some((_, span)) = blocks.locate(document, self.block, self.quote) {
            return Some((span, true));
        }
        let bare = |text: &str| {
            Vec::from_iter(
                text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()),
            )
            .join(" ")
            .to_lowercase()
        };
        let numbers = |text: &str| {
            Vec::from_iter(
                text.split(|c: char| !c.is_numeric())
                    .filter(|digits| !digits.is_empty())
                    .map(String::from),
            )
        };
        let quote = Some(bare(self.quote)).filter(|quote| !quote.is_empty())?;
        let sentences = blocks
            .all()
            .iter()
            .flat_map(|block| block.quotes())
            .filter(|(_, text)| numbers(text) == numbers(&quote));
        let similar = sentences.map(|(sentence, text)| {
            (sentence, strsim::normalized_levenshtein(&bare(text), &quote))
        });
        let (sentence, _) = similar
            .filter(|(_, similarity)| *similarity >= LEAST_SIMILARITY)
            .max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some((document.sentences()[sentence].span, false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_may_differ_a_little_but_not_in_a_digit() {
        let document =
            Document::new("Intro. The lighthouse on Varn was first lit in 1874, by its keeper.")
                .unwrap();
        let is_exact = |quote| {
            Some(Claim { block: "", quote, text: "" }.locate(&document, &Blocks::new(&document))?.1)
        };
        assert_eq!(is_exact("was first lit in 1874"), Some(true));
        assert_eq!(
            is_exact("the light house on Varn was first lit in 1874 by its keeper"),
            Some(false)
        );
        assert_eq!(is_exact("The lighthouse on Varn was first lit in 1875, by its keeper."), None);
        assert_eq!(is_exact("The lighthouse on Varn was never lit in 1874, by its keeper."), None);
        assert_eq!(is_exact("..."), None);
    }

    #[test]
    fn claims_are_read_from_lists_and_need_a_quote() {
        let claims = parse(
            "Sure:\n1. **Block:** [BLOCK_ID: ab12]\n- Quote: At 9: open.\nclaim: It opens.\nClaim: More.",
        );
        assert_eq!(claims, [Claim { block: "ab12", quote: "At 9: open.", text: "It opens." }]);
    }
}
