//! A model behind an OpenAI-compatible URL.

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use h2s_core::ask::chat_api::error_message;
use h2s_core::generate::{Event, Message, Sampling};
use reqwest::blocking::Response;
use reqwest::{Method, header};
use serde_json::{Value, json};

use super::Completion;
use super::cache::Cache;
use super::endpoint::Endpoint;
use super::ledger::Ledger;
use super::reply::Reply;
use crate::{files, progress};

const CACHE_BYTES: u64 = 256 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const MESSAGE_TOKENS: usize = 8;

/// How a server is used.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "With a URL as the model")]
pub struct RemoteSettings {
    /// The model's name on the server [default: its only one]
    #[arg(long, value_name = "NAME")]
    pub remote_model: Option<String>,
    /// The environment variable that holds this server's key [default: OPENAI_API_KEY, for its own origin only]
    #[arg(long, value_name = "VARIABLE")]
    pub key_env: Option<String>,
    /// Stop before spending more tokens than this, retries included
    #[arg(long, value_name = "TOKENS", default_value_t = 1_000_000)]
    pub token_cap: usize,
    /// The longest wait for the server's next bytes
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub timeout: u64,
    /// How often a call that fails in passing is made again
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub retries: u32,
    /// The most calls at once
    #[arg(long, value_name = "N", default_value = "4")]
    pub concurrency: NonZeroUsize,
    /// Neither read nor keep replies on disk
    #[arg(long)]
    pub no_cache: bool,
}

/// A server, and what has been spent on it.
pub struct Remote {
    pub(super) settings: RemoteSettings,
    endpoint: Endpoint,
    ledger: Ledger,
    cache: Option<Cache>,
    listed_model: OnceLock<Option<String>>,
}

/// A failure that may pass: the server is down, or is busy.
#[derive(Debug)]
pub struct Outage(String);

impl std::fmt::Display for Outage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Outage {}

/// Why a call failed.
struct Failure {
    cause: anyhow::Error,
    /// Whether trying again may help, and how long the server asked us to wait.
    retry: Option<Duration>,
    was_sent: bool,
}

/// A token is about four bytes of English, and fewer of most else.
pub(super) fn estimate_tokens(text: &str) -> usize {
    text.len().div_ceil(3)
}

pub(super) fn estimate_prompt(messages: &[Message]) -> usize {
    messages.iter().map(|message| estimate_tokens(&message.content) + MESSAGE_TOKENS).sum()
}

impl Remote {
    pub(super) fn new(
        url: &str,
        settings: RemoteSettings,
        ledger: Option<PathBuf>,
    ) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(
                url,
                settings.key_env.as_deref(),
                Duration::from_secs(settings.timeout),
            )?,
            ledger: Ledger::open(settings.token_cap, ledger)?,
            cache: files::cache_folder()
                .filter(|_| !settings.no_cache)
                .map(|folder| Cache::new(folder.join("replies"), CACHE_BYTES)),
            listed_model: OnceLock::new(),
            settings,
        })
    }

    pub(super) fn origin(&self) -> String {
        self.endpoint.url().origin().ascii_serialization()
    }

    /// A server that is down names no model, and must not pass for another.
    pub(super) fn identity(&self) -> Result<String> {
        let is_down = || self.list_models().is_err_and(|error| error.is_connect());
        ensure!(
            self.model().is_some() || !is_down(),
            "cannot connect to the server at {}",
            self.origin()
        );
        Ok(format!("{} {}", self.origin(), self.model().unwrap_or_default()).trim_end().into())
    }

    fn list_models(&self) -> reqwest::Result<Response> {
        let timeout = Duration::from_secs(self.settings.timeout.min(10));
        self.endpoint.request(Method::GET, "models").timeout(timeout).send()
    }

    /// What a run of this size will send, for the user to read first.
    pub fn estimate(&self, calls: usize, tokens: usize) -> String {
        let (origin, cap, spent) = (self.origin(), self.settings.token_cap, self.ledger.spent());
        format!(
            "Calls to {origin}: {calls}, of about {tokens} tokens at most. Spent so far: {spent} of a cap of {cap}."
        )
    }

    pub(super) fn complete(
        &self,
        messages: &[Message],
        sampling: &Sampling,
        sample: usize,
        report: &mut dyn FnMut(Event),
    ) -> Result<Completion> {
        ensure!(sampling.hidden.is_none(), "only a local model's attention can be masked");
        let limit = if self.endpoint.is_openai() { "max_completion_tokens" } else { "max_tokens" };
        let mut body = json!({
            "messages": messages,
            limit: sampling.most_tokens,
            "temperature": sampling.temperature,
            "seed": sampling.seed.wrapping_add(sample as u64),
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if let Some(model) = self.model() {
            body["model"] = model.into();
        }
        let body = body.to_string();
        let key = blake3::hash(format!("{} {body}", self.endpoint.url()).as_bytes());
        let mut report = |text: &str| report(Event::Wrote(sample, text));
        if let Some(completion) = self.cache.as_ref().and_then(|cache| cache.get(&key)) {
            report(&completion.text);
            return Ok(completion);
        }
        let completion = self.call_with_retries(
            &body,
            estimate_prompt(messages),
            sampling.most_tokens,
            &mut report,
        )?;
        if let Some(Err(error)) = self.cache.as_ref().map(|cache| cache.put(&key, &completion)) {
            progress::note(format_args!("warning: the reply was not cached: {error:#}"));
        }
        Ok(completion)
    }

    /// Asking the server keeps the cache from outliving a change of model at the same address.
    fn model(&self) -> Option<&str> {
        let only_listed =
            || match read_json(self.list_models().ok()?)["data"].as_array()?.as_slice() {
                [only] => only["id"].as_str().map(String::from),
                _ => None,
            };
        self.settings
            .remote_model
            .as_deref()
            .or_else(|| self.listed_model.get_or_init(only_listed).as_deref())
    }

    fn call_with_retries(
        &self,
        body: &str,
        prompt: usize,
        most: usize,
        report: &mut dyn FnMut(&str),
    ) -> Result<Completion> {
        let reserved = prompt.saturating_add(most);
        let mut attempt = 0;
        loop {
            self.ledger.reserve(reserved)?;
            let failure = match self.call(body, report) {
                Ok(Reply { text, finish_reason, usage }) => {
                    let [prompt_tokens, output_tokens] =
                        usage.unwrap_or([prompt, estimate_tokens(&text)]);
                    self.ledger.settle(reserved, prompt_tokens.saturating_add(output_tokens))?;
                    return Ok(Completion {
                        text,
                        prompt_tokens,
                        output_tokens,
                        is_cut: finish_reason.as_deref() == Some("length"),
                    });
                }
                Err(failure) => failure,
            };
            if !failure.was_sent {
                self.ledger.settle(reserved, 0)?;
            }
            let cause = self.endpoint.redact(&format!(
                "the server at {} failed: {:#}",
                self.origin(),
                failure.cause
            ));
            match failure.retry.map(|asked| asked.max(FIRST_PAUSE * 2u32.pow(attempt.min(6)))) {
                Some(pause) if pause > LONGEST_PAUSE => {
                    return Err(
                        Outage(format!("{cause}; it asks to wait {} s", pause.as_secs())).into()
                    );
                }
                Some(pause) if attempt < self.settings.retries => std::thread::sleep(pause),
                Some(_) => return Err(Outage(cause).into()),
                None => return Err(anyhow!(cause)),
            }
            attempt += 1;
        }
    }

    fn call(&self, body: &str, report: &mut dyn FnMut(&str)) -> Result<Reply, Failure> {
        let request = self
            .endpoint
            .request(Method::POST, "chat/completions")
            .header(header::CONTENT_TYPE, "application/json");
        let response = request.body(body.to_owned()).send().map_err(|error| Failure {
            was_sent: !error.is_connect(),
            retry: Some(Duration::ZERO),
            cause: error.without_url().into(),
        })?;
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let status = response.status();
        if !status.is_success() {
            let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
            let retry = is_passing
                .then(|| header(header::RETRY_AFTER).and_then(retry_after).unwrap_or_default());
            let detail = match error_message(&read_json(response)) {
                _ if status.is_redirection() => {
                    ": redirects to other servers are not followed".into()
                }
                Some(message) => format!(": {message}"),
                None => String::new(),
            };
            return Err(Failure {
                cause: anyhow!("it answered {status}{detail}"),
                retry,
                was_sent: true,
            });
        }
        let is_stream =
            header(header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with("text/event-stream"));
        Reply::read(response, is_stream, report).map_err(|cause| Failure {
            retry: cause.is::<std::io::Error>().then_some(Duration::ZERO),
            was_sent: true,
            cause,
        })
    }
}

/// A short reply as JSON, or null.
fn read_json(response: Response) -> Value {
    serde_json::from_reader(std::io::BufReader::new(response.take(1 << 20))).unwrap_or_default()
}

/// `Retry-After` holds seconds or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok())
}
