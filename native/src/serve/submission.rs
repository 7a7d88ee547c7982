//! A request's documents and options, from JSON or from a form with files.

use axum::extract::{FromRequest, Multipart, Request};
use axum::http::header;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::failure::{Failure, Outcome};

/// The fields of a form that are not text.
const LITERALS: [&str; 4] = ["all", "budget", "stream", "max_tokens"];
const MOST_DOCUMENTS: usize = 1_000;

pub(super) enum Content {
    Text(String),
    File(String, Bytes),
}

pub(super) struct Submission<Options> {
    pub documents: Vec<Content>,
    /// Whether the reply is a list.
    pub is_many: bool,
    pub options: Options,
}

impl<S: Send + Sync, Options: DeserializeOwned> FromRequest<S> for Submission<Options> {
    type Rejection = Failure;

    async fn from_request(request: Request, state: &S) -> Outcome<Self> {
        let kind = request.headers().get(header::CONTENT_TYPE);
        let (mut fields, mut documents, mut is_many) = (Map::new(), Vec::new(), false);
        if kind.is_some_and(|kind| kind.as_bytes().to_ascii_lowercase().starts_with(b"multipart/"))
        {
            let mut form = Multipart::from_request(request, state).await?;
            while let Some(field) = form.next_field().await? {
                let name = field.name().unwrap_or_default().to_owned();
                if matches!(name.as_str(), "file" | "files") {
                    is_many |= name == "files";
                    let name = field.file_name().unwrap_or_default().into();
                    documents.push(Content::File(name, field.bytes().await?));
                } else {
                    let text = field.text().await?;
                    let literal =
                        LITERALS.contains(&name.as_str()).then(|| text.to_lowercase().parse().ok());
                    fields.insert(name, literal.flatten().unwrap_or(Value::String(text)));
                }
            }
        } else {
            fields = serde_json::from_slice(&Bytes::from_request(request, state).await?)?;
        }
        if let Some(text) = fields.remove("document") {
            documents.push(Content::Text(serde_json::from_value(text)?));
        }
        if let Some(texts) = fields.remove("documents") {
            is_many = true;
            documents.extend(
                serde_json::from_value::<Vec<String>>(texts)?.into_iter().map(Content::Text),
            );
        }
        match documents.len() {
            0 => Err(Failure::bad_request("the request has no document or file")),
            2.. if !is_many => Err(Failure::bad_request("send several as documents, or as files")),
            count if count <= MOST_DOCUMENTS => {
                Ok(Self { documents, is_many, options: serde_json::from_value(fields.into())? })
            }
            _ => Err(Failure::bad_request(format!(
                "the limit is {MOST_DOCUMENTS} documents in a request"
            ))),
        }
    }
}
