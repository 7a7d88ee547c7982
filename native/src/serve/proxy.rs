//! Passes a request to the upstream, and its response back, as they are.

use std::time::Duration;

use anyhow::Result;
use axum::body::Body;
use axum::http::{HeaderMap, Method, Response, StatusCode, header};
use bytes::Bytes;

use super::failure::{Failure, Outcome};
use crate::solver::endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Headers about one connection, or meant for this server.
const OWN_HEADERS: &str = "host connection keep-alive te trailer transfer-encoding upgrade content-length \
    expect proxy-authorization proxy-authenticate origin referer cookie set-cookie alt-svc \
    strict-transport-security x-h2s-mode access-control-allow-origin access-control-allow-credentials";

pub(super) struct Upstream {
    base: reqwest::Url,
    client: reqwest::Client,
    key: Option<String>,
}

impl Upstream {
    pub fn new(url: &str, key_variable: Option<&str>) -> Result<Self> {
        let base = endpoint::base(url)?;
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        let client = if endpoint::is_local(&base) { client.no_proxy() } else { client };
        Ok(Self {
            base,
            client: client.build()?,
            key: key_variable.map(endpoint::key).transpose()?,
        })
    }

    /// With `is_key_ours`, the client's `Authorization` is this server's token, and stays here.
    pub async fn forward(
        &self,
        method: Method,
        path: &str,
        mut headers: HeaderMap,
        body: Bytes,
        is_key_ours: bool,
    ) -> Outcome {
        strip(&mut headers);
        if is_key_ours || self.key.is_some() {
            headers.remove(header::AUTHORIZATION);
        }
        let request =
            self.client.request(method, format!("{}{path}", self.base)).headers(headers).body(body);
        let request = self.key.iter().fold(request, |request, key| request.bearer_auth(key.trim()));
        let failed = |error: reqwest::Error| {
            let cause = anyhow::Error::from(error.without_url());
            Failure::new(StatusCode::BAD_GATEWAY, format!("the upstream failed: {cause:#}"))
        };
        let mut response =
            Response::<reqwest::Body>::from(request.send().await.map_err(failed)?).map(Body::new);
        strip(response.headers_mut());
        Ok(response)
    }
}

fn strip(headers: &mut HeaderMap) {
    OWN_HEADERS.split(' ').for_each(|name| drop(headers.remove(name)));
}
