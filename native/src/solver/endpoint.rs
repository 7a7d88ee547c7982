//! A server's address, and the key that may go to it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use h2s_core::ask::chat_api;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use reqwest::{Method, Url};

const OPENAI: &str = "https://api.openai.com";
const MOST_REDIRECTS: usize = 5;

pub(super) struct Endpoint {
    base: Url,
    client: Client,
    key: Option<String>,
}

/// The address under which a server's routes lie.
pub(crate) fn base(url: &str) -> Result<Url> {
    // The address is not repeated in these errors, in case it does hold a secret.
    let mut base = Url::parse(url).context("the model's URL is not valid")?;
    ensure!(
        matches!(base.scheme(), "http" | "https"),
        "the model's URL must start with http:// or https://"
    );
    ensure!(
        base.username().is_empty() && base.password().is_none() && base.query().is_none(),
        "the model's URL must hold no credentials or query; pass a key with --key-env"
    );
    base.set_path(&chat_api::base_path(base.path()));
    Ok(base)
}

/// Whoever passes the key itself instead of its name must not see it printed.
pub(crate) fn key(variable: &str) -> Result<String> {
    std::env::var(variable).ok().context("the variable that --key-env names is not set")
}

/// What is meant for this machine must not go through a proxy.
pub(crate) fn is_local(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

impl Endpoint {
    /// `key_variable` names the environment variable with this server's key. Without one,
    /// `OPENAI_API_KEY` is used, but only for the origin that it belongs to.
    pub fn new(url: &str, key_variable: Option<&str>, timeout: Duration) -> Result<Self> {
        let base = base(url)?;
        let key = match key_variable {
            Some(variable) => Some(key(variable)?),
            None => {
                let owner = std::env::var("OPENAI_BASE_URL").unwrap_or(OPENAI.into());
                std::env::var("OPENAI_API_KEY").ok().filter(|_| {
                    Url::parse(&owner).is_ok_and(|owner| owner.origin() == base.origin())
                })
            }
        };
        let origin = base.origin();
        // Neither the key nor the document may follow a redirect to a server that was not named.
        let redirects = Policy::custom(move |attempt| {
            let stays =
                attempt.url().origin() == origin && attempt.previous().len() <= MOST_REDIRECTS;
            if stays { attempt.follow() } else { attempt.stop() }
        });
        let mut client = Client::builder().redirect(redirects).timeout(timeout);
        if is_local(&base) {
            client = client.no_proxy();
        }
        Ok(Self {
            base,
            client: client.build()?,
            key: key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty()),
        })
    }

    pub fn url(&self) -> &Url {
        &self.base
    }

    pub fn is_openai(&self) -> bool {
        self.base.origin().ascii_serialization() == OPENAI
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.base));
        match &self.key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }

    /// Servers repeat a rejected key in their errors.
    pub fn redact(&self, text: &str) -> String {
        self.key.as_ref().map_or(text.into(), |key| text.replace(key, "[key]"))
    }
}
