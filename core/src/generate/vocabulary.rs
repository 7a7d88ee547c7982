//! A decoder's tokens as bytes, and sets of them.

use std::collections::HashMap;
use std::sync::Arc;

use tokenizers::DecoderWrapper;

use crate::{Error, Result};

/// A bit for each token, lowest first.
pub type TokenSet = Arc<[u32]>;

/// What each of a decoder's tokens spells.
pub struct Vocabulary {
    pub(super) tokenizer: tokenizers::Tokenizer,
    /// Empty for a special token, and for an id that only pads the model's table.
    spellings: Vec<Vec<u8>>,
    ids: HashMap<Vec<u8>, u32>,
    longest: usize,
    pub(super) stops: Vec<u32>,
}

impl Vocabulary {
    pub(super) fn new(tokenizer: tokenizers::Tokenizer, size: usize, stops: Vec<u32>) -> Self {
        let is_byte_level = matches!(tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_)));
        let (added, alphabet) = (tokenizer.get_added_tokens_decoder(), byte_level_alphabet());
        let spell = |id: u32| match (added.get(&id), tokenizer.id_to_token(id)) {
            (Some(token), _) if !token.special => token.content.clone().into_bytes(),
            (None, Some(token)) if is_byte_level => {
                token.chars().filter_map(|c| alphabet.get(&c).copied()).collect()
            }
            (None, Some(token)) => sentence_piece_bytes(&token),
            _ => Vec::new(),
        };
        let spellings: Vec<Vec<u8>> = (0..size as u32).map(spell).collect();
        let spelled = (0..)
            .zip(&spellings)
            .filter(|(id, bytes)| !bytes.is_empty() && !added.contains_key(id));
        let ids: HashMap<_, _> = spelled.map(|(id, bytes)| (bytes.clone(), id)).collect();
        Self {
            longest: ids.keys().map(Vec::len).max().unwrap_or(0),
            tokenizer,
            spellings,
            ids,
            stops,
        }
    }

    /// The bytes that a token adds to the text.
    pub fn spelling(&self, token: u32) -> &[u8] {
        &self.spellings[token as usize]
    }

    /// Whether the token ends the model's turn.
    pub fn is_stop(&self, token: u32) -> bool {
        self.stops.contains(&token)
    }

    /// The tokens of a rendered prompt, in which special tokens count as such.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self
            .tokenizer
            .encode_fast(text, false)
            .map_err(Error::model("the tokenizer failed"))?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Tokens that spell exactly `bytes`, less any byte that the model has no token for.
    pub fn spell(&self, mut bytes: &[u8]) -> Vec<u32> {
        // The tokenizer's own cuts are what the model knows, but it may add or normalise text.
        if let Ok(Ok(tokens)) = str::from_utf8(bytes).map(|text| self.encode(text))
            && tokens.iter().flat_map(|&token| self.spelling(token)).eq(bytes)
        {
            return tokens;
        }
        let mut tokens = Vec::new();
        while !bytes.is_empty() {
            let longest = self.prefixes(bytes).last();
            bytes = &bytes[longest.map_or(1, |token| self.spelling(token).len())..];
            tokens.extend(longest);
        }
        tokens
    }

    /// The tokens that spell a start of `bytes`, shortest first.
    pub fn prefixes(&self, bytes: &[u8]) -> impl Iterator<Item = u32> {
        (1..=bytes.len().min(self.longest))
            .filter_map(|length| self.ids.get(&bytes[..length]).copied())
    }

    /// Every token.
    pub fn tokens(&self) -> impl Iterator<Item = u32> + use<> {
        0..self.spellings.len() as u32
    }

    /// The set of these tokens.
    pub fn set(&self, tokens: impl IntoIterator<Item = u32>) -> TokenSet {
        let mut words = vec![0; self.spellings.len().div_ceil(32)];
        tokens.into_iter().for_each(|token| words[token as usize / 32] |= 1 << (token % 32));
        words.into()
    }
}

/// Byte-level BPE writes a printable byte as itself, and numbers the others from U+0100.
fn byte_level_alphabet() -> HashMap<char, u8> {
    let (printable, others): (Vec<u8>, Vec<u8>) =
        (0..=255).partition(|byte| matches!(byte, 33..=126 | 161..=172 | 174..));
    printable
        .into_iter()
        .map(|byte| (char::from(byte), byte))
        .chain(('\u{100}'..).zip(others))
        .collect()
}

fn sentence_piece_bytes(token: &str) -> Vec<u8> {
    let byte = token
        .strip_prefix("<0x")
        .and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok());
    byte.map_or_else(|| token.replace('▁', " ").into_bytes(), |byte| vec![byte])
}
