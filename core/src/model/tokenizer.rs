//! Text to token ids, and ids to a model's input.

use super::{Checkpoint, Sequence};
use crate::{Error, Result};

/// A model's tokenizer, set so that text never becomes a special token and is never cut or padded.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// What goes before the question, between it and the text, and after the text.
    frame: [Vec<u32>; 3],
}

/// A token, and the bytes of the text that it stands for.
pub(crate) type Token = (u32, (usize, usize));

fn open(json: &[u8]) -> Result<tokenizers::Tokenizer> {
    // Unlike `from_bytes`, this is compiled with the library, which the browser's build makes small.
    let json = str::from_utf8(json).map_err(Error::model("tokenizer.json"))?;
    let mut tokenizer: tokenizers::Tokenizer =
        json.parse().map_err(Error::model("tokenizer.json"))?;
    tokenizer.with_padding(None).with_truncation(None).map_err(Error::model("tokenizer.json"))?;
    Ok(tokenizer)
}

impl Checkpoint {
    /// The library's tokenizer, which never cuts or pads, for a model of this many tokens.
    pub(crate) fn open_tokenizer(&self, vocabulary: usize) -> Result<tokenizers::Tokenizer> {
        let tokenizer = open(&self.tokenizer)?;
        let added = tokenizer.get_added_tokens_decoder().into_keys().max();
        match tokenizer.get_vocab_size(false).max(added.map_or(0, |id| id as usize + 1)) {
            tokens if tokens > vocabulary => Err(Error::Model(format!(
                "the tokenizer has {tokens} tokens, but the model {vocabulary}"
            ))),
            _ => Ok(tokenizer),
        }
    }
}

impl Tokenizer {
    /// A tokenizer with no model, for counting.
    pub fn from_json(json: &[u8]) -> Result<Self> {
        open(json).map(Self::unframed)
    }

    fn unframed(mut inner: tokenizers::Tokenizer) -> Self {
        inner.set_encode_special_tokens(true);
        Self { inner, frame: Default::default() }
    }

    pub(super) fn new(checkpoint: &Checkpoint, vocabulary: usize) -> Result<Self> {
        let mut tokenizer = Self::unframed(checkpoint.open_tokenizer(vocabulary)?);
        let special = |token| {
            let id = tokenizer.inner.token_to_id(token);
            id.map(|id| vec![id])
                .ok_or_else(|| Error::Model(format!("tokenizer.json has no {token}")))
        };
        tokenizer.frame = if checkpoint.is_decoder() {
            [Vec::new(), tokenizer.ids("\n\n")?, Vec::new()]
        } else {
            [special("[CLS]")?, special("[SEP]")?, special("[SEP]")?]
        };
        Ok(tokenizer)
    }

    pub(crate) fn tokens(&self, text: &str) -> Result<Vec<Token>> {
        let encoding =
            self.inner.encode(text, false).map_err(Error::model("the tokenizer failed"))?;
        Ok(encoding.get_ids().iter().copied().zip(encoding.get_offsets().iter().copied()).collect())
    }

    /// The ids of `text`, without special tokens.
    pub fn ids(&self, text: &str) -> Result<Vec<u32>> {
        let encoding =
            self.inner.encode_fast(text, false).map_err(Error::model("the tokenizer failed"))?;
        Ok(encoding.get_ids().to_vec())
    }

    /// An actor's input: `[CLS] question [SEP] text [SEP]`, or for a decoder the question, a
    /// blank line and the text.
    pub fn pair(&self, question: &[u32], text: &[u32]) -> Sequence {
        let [open, between, close] = &self.frame;
        Sequence {
            ids: [open, question, between, text, close].concat(),
            second_segment: open.len() + question.len() + between.len(),
        }
    }

    /// An embedder's input: `[CLS] text [SEP]`.
    pub fn single(&self, text: &[u32]) -> Sequence {
        let ids = [&self.frame[0], text, &self.frame[2]].concat();
        Sequence { second_segment: ids.len(), ids }
    }
}
