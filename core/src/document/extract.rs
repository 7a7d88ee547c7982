//! A file's text, with the structure that the file gave it.

use serde::{Deserialize, Serialize};

use super::{Block, decode_text};
use crate::{Error, Result, limits};

/// What [`formats::read`](crate::formats::read) yields, and a [`Document`](super::Document) is made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extract {
    pub(crate) text: String,
    /// Without them, the structure is read from the text itself.
    pub(crate) blocks: Option<Vec<Block>>,
    /// Each offset at which the page changes, and the page from there on.
    pub(crate) pages: Vec<(u32, u32)>,
    pub(crate) unread_pages: Vec<u32>,
}

impl Extract {
    /// A text file's bytes: UTF-8, or whichever Unicode form a byte-order mark announces.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > limits::FILE_BYTES {
            return Err(Error::FileTooLarge);
        }
        let text = decode_text(bytes)?;
        if text.contains('\0') {
            return Err(Error::NotText);
        }
        Ok(text.into_owned().into())
    }
}

impl From<String> for Extract {
    fn from(text: String) -> Self {
        Self { text, ..Default::default() }
    }
}
