//! Errors, in the OpenAI API's form.

use axum::Json;
use axum::extract::multipart::{MultipartError, MultipartRejection};
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use h2s_core::Error;
use serde_json::{Value, json};

#[derive(Debug)]
pub(super) struct Failure {
    pub status: StatusCode,
    pub message: String,
}

pub(super) type Outcome<T = Response> = Result<T, Failure>;

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn json(&self) -> Value {
        let kind =
            if self.status.is_server_error() { "server_error" } else { "invalid_request_error" };
        json!({"error": {"message": self.message, "type": kind}})
    }

    fn of_body(status: StatusCode, message: String) -> Self {
        match status {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Self::new(status, "the request is larger than the server's --max-body")
            }
            _ => Self::bad_request(message),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.json())).into_response();
        let advice = match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, HeaderValue::from(1))),
            StatusCode::UNAUTHORIZED => {
                Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Model(_) | Error::Pack(_) | Error::NoGpu(_) | Error::Device(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Error::FileTooLarge
            | Error::UnpacksTooLarge(_)
            | Error::TooMuchText
            | Error::DocumentTooLong(_) => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

/// What the asker refuses by itself is a prompt that does not fit.
impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        error
            .downcast::<Error>()
            .map_or_else(|other| Self::bad_request(format!("{other:#}")), Self::from)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::bad_request(format!("the request is not valid: {error}"))
    }
}

macro_rules! from_body_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for Failure {
            fn from(error: $error) -> Self {
                Self::of_body(error.status(), error.body_text())
            }
        }
    )*};
}
from_body_errors!(BytesRejection, MultipartRejection, MultipartError);
