//! Who may call: a page on another site must not reach a server on the user's own machine.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::failure::{Failure, Outcome};
use super::{Settings, Shared, chat};

const TOKEN_VARIABLE: &str = "H2S_TOKEN";
const SHORTEST_TOKEN: usize = 16;

pub(super) struct Guard {
    /// Hashes are compared in constant time.
    token: Option<blake3::Hash>,
    names: Vec<String>,
    origins: Vec<HeaderValue>,
}

impl Guard {
    pub fn new(settings: &Settings) -> Result<Self> {
        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty());
        ensure!(
            token.is_some() || settings.host.is_loopback(),
            "other machines can reach {}, so the API needs a token: set {TOKEN_VARIABLE}",
            settings.host
        );
        ensure!(
            token.as_ref().is_none_or(|token| token.trim().len() >= SHORTEST_TOKEN),
            "{TOKEN_VARIABLE} must have at least {SHORTEST_TOKEN} characters"
        );
        let origin = |url: &reqwest::Url| {
            ensure!(
                url.origin().is_tuple(),
                "--allow-origin takes an origin such as https://example.org"
            );
            Ok(url.origin().ascii_serialization().parse()?)
        };
        Ok(Self {
            token: token.map(|token| blake3::hash(token.trim().as_bytes())),
            names: settings.allow_host.iter().cloned().chain(["localhost".into()]).collect(),
            origins: settings.allow_origin.iter().map(origin).collect::<Result<_>>()?,
        })
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    pub fn cors(&self) -> CorsLayer {
        CorsLayer::new()
            .allow_origin(AllowOrigin::list(self.origins.clone()))
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([chat::REPORT])
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// DNS rebinding needs a name, so an address is always allowed.
pub(super) async fn check_host(State(server): Shared, request: Request, next: Next) -> Outcome {
    let is_known =
        text(request.headers(), header::HOST).parse::<Authority>().is_ok_and(|authority| {
            authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || server.guard.names.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
        });
    if !is_known {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "this host name is not allowed; see --allow-host",
        ));
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
    Ok(response)
}

pub(super) async fn check_caller(State(server): Shared, request: Request, next: Next) -> Outcome {
    let (Guard { token, origins, .. }, headers) = (&server.guard, request.headers());
    let own = text(headers, header::ORIGIN).split_once("://").map(|(_, host)| host);
    let is_foreign = |origin| !origins.contains(origin) && own != Some(text(headers, header::HOST));
    if headers.get(header::ORIGIN).is_some_and(is_foreign) {
        return Err(Failure::new(
            StatusCode::FORBIDDEN,
            "this origin is not allowed; see --allow-origin",
        ));
    }
    let given = text(headers, header::AUTHORIZATION).split_once(' ').map(|(_, given)| given.trim());
    if token.is_some() && given.map(|given| blake3::hash(given.as_bytes())) != *token {
        return Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "send the server's token as a bearer token",
        ));
    }
    Ok(next.run(request).await)
}
