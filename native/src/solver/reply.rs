//! Reads a chat completion, streamed or whole.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use h2s_core::ask::chat_api::error_message;
use serde_json::Value;

/// Far more than any completion, so that a server cannot fill the memory.
const MOST_BYTES: u64 = 64 << 20;
const NONSENSE: &str = "its reply is not a chat completion";

#[derive(Default)]
pub(super) struct Reply {
    pub text: String,
    pub finish_reason: Option<String>,
    /// The prompt's tokens and the text's, if the server counts them.
    pub usage: Option<[usize; 2]>,
}

impl Reply {
    /// `report` hears the text so far.
    pub fn read(body: impl Read, is_stream: bool, mut report: impl FnMut(&str)) -> Result<Self> {
        let (mut body, mut reply) = (BufReader::new(body.take(MOST_BYTES)), Self::default());
        if !is_stream {
            let mut bytes = Vec::new();
            body.read_to_end(&mut bytes)?;
            let json: Value = serde_json::from_slice(&bytes).context(NONSENSE)?;
            reply.add(&json, "message")?;
            ensure!(json["choices"][0]["message"]["content"].is_string(), NONSENSE);
            report(&reply.text);
            return Ok(reply);
        }
        let mut is_done = false;
        for line in body.lines() {
            match line?.strip_prefix("data:").map(str::trim) {
                Some("[DONE]") => is_done = true,
                Some(data) => reply.add(&serde_json::from_str(data).context(NONSENSE)?, "delta")?,
                None => continue,
            }
            report(&reply.text);
        }
        ensure!(
            is_done || reply.finish_reason.is_some(),
            std::io::Error::other("its reply broke off")
        );
        Ok(reply)
    }

    fn add(&mut self, json: &Value, part: &str) -> Result<()> {
        if let Some(message) = error_message(json) {
            bail!("{message}");
        }
        ensure!(json["choices"].is_array(), NONSENSE);
        let choice = &json["choices"][0];
        self.text += choice[part]["content"].as_str().unwrap_or_default();
        self.finish_reason =
            choice["finish_reason"].as_str().map(String::from).or(self.finish_reason.take());
        if let [Some(prompt), Some(output)] =
            ["prompt_tokens", "completion_tokens"].map(|name| json["usage"][name].as_u64())
        {
            self.usage = Some([prompt as usize, output as usize]);
        }
        Ok(())
    }
}
