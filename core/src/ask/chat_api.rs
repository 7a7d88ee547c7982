//! What every client of an OpenAI-compatible server has to know.

use serde_json::Value;

/// The path under which a server's routes lie, from whichever of its usual forms a user gave.
pub fn base_path(path: &str) -> String {
    let path = path.trim_end_matches('/').trim_end_matches("/chat/completions");
    format!("{}/", if path.is_empty() { "/v1" } else { path })
}

/// The message of an error in the OpenAI API's form, or in the plainer one that some servers use.
pub fn error_message(json: &Value) -> Option<&str> {
    json["error"]["message"].as_str().or(json["error"].as_str())
}
