//! The only request that carries a document anywhere: to a server that the reader has named.

use anyhow::{Context, Result, ensure};
use gloo::net::http::Request;
use h2s_core::ask::chat_api;
use h2s_core::generate::Message;
use serde_json::{Value, json};
use web_sys::{AbortController, ReferrerPolicy, RequestCredentials, RequestRedirect, Url};

use crate::link::js_error;

struct AbortOnDrop(AbortController);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The address of the chat completions of the server at `url`.
pub(super) fn address(url: &str) -> Result<Url> {
    let url = Url::new(url.trim())
        .ok()
        .filter(|url| matches!(url.protocol().as_str(), "http:" | "https:"));
    let url = url.context("the address must start with http:// or https://")?;
    ensure!(
        [url.username(), url.password(), url.search()].iter().all(String::is_empty),
        "the address must hold no credentials or query"
    );
    url.set_pathname(&(chat_api::base_path(&url.pathname()) + "chat/completions"));
    Ok(url)
}

pub(super) async fn complete(
    address: &Url,
    model: &str,
    key: &str,
    messages: &[Message],
) -> Result<String> {
    let mut body = json!({"messages": messages});
    if !model.is_empty() {
        body["model"] = model.into();
    }
    ensure!(
        key.bytes().all(|byte| byte.is_ascii_graphic()),
        "the key has a character that no key has"
    );
    let (abort, origin) =
        (AbortOnDrop(AbortController::new().map_err(js_error)?), address.origin());
    let request = Request::post(&address.href())
        .header("Content-Type", "application/json")
        .credentials(RequestCredentials::Omit)
        .referrer_policy(ReferrerPolicy::NoReferrer)
        // Neither the key nor the document may follow a redirect to a server that was not named.
        .redirect(RequestRedirect::Error)
        .abort_signal(Some(&abort.0.signal()));
    let request = if key.is_empty() {
        request
    } else {
        request.header("Authorization", &format!("Bearer {key}"))
    };
    let response = request.body(body.to_string())?.send().await;
    let response = response.ok().with_context(|| {
        format!(
            "{origin} did not answer, redirected, or does not allow calls from this page (CORS)"
        )
    })?;
    let reply: Value = serde_json::from_str(&response.text().await?).unwrap_or_default();
    let cause = chat_api::error_message(&reply).map_or(String::new(), |cause| format!(": {cause}"));
    // Servers repeat a rejected key in their errors.
    let cause = if key.is_empty() { cause } else { cause.replace(key, "[key]") };
    ensure!(response.ok(), "{origin} answered {}{cause}", response.status());
    let content = reply["choices"][0]["message"]["content"].as_str();
    Ok(content
        .with_context(|| format!("the reply from {origin} is not a chat completion{cause}"))?
        .into())
}
