//! The ways in which a request fails, told apart by whether trying again can help.

use std::error::Error;
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{StatusCode, Url};

use super::url::redacted;
use super::{header, parse_date};

const MAX_MESSAGE_CHARS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server answered, with a status other than success.
    #[error("Error {code} on SERVER: {message}")]
    Status { code: u16, message: String, retry_after: Option<Duration> },
    /// The connection was refused, cut or silent.
    #[error("{message}")]
    Transport { message: String, timed_out: bool },
    /// The body is not what was asked for.
    #[error("{0}")]
    InvalidBody(String),
    /// Nothing that a retry could change, such as a certificate that is not trusted.
    #[error("{0}")]
    Permanent(String),
    #[error("The run was stopped")]
    Stopped,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Failure::Permanent(format!("{error:#}"))
    }
}

impl Failure {
    pub fn has_status(&self, wanted: u16) -> bool {
        matches!(self, Failure::Status { code, .. } if *code == wanted)
    }

    /// An error of the system is the disk's. Any other is that of a decoder on the way there.
    pub(crate) fn storing(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        if error.raw_os_error().is_none() && matches!(error.kind(), InvalidInput | InvalidData | UnexpectedEof) {
            Failure::InvalidBody(format!("The download is damaged: {error}"))
        } else {
            Failure::Permanent(format!("Could not store the download: {error}"))
        }
    }

    pub(crate) fn status(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let from_json = serde_json::from_slice::<serde_json::Value>(body).ok();
        let text = String::from_utf8_lossy(body);
        let message = match from_json.as_ref().and_then(|json| json["message"].as_str()) {
            Some(message) => message.to_owned(),
            // A proxy's web page says no more than its status.
            None if text.trim().is_empty() || text.trim_start().starts_with('<') => {
                status.canonical_reason().unwrap_or("no reason given").to_owned()
            }
            None => text.trim().chars().take(MAX_MESSAGE_CHARS).collect(),
        };
        let retry_after = header(headers, "retry-after").and_then(parse_retry_after);
        Failure::Status { code: status.as_u16(), message, retry_after }
    }

    pub(super) fn transport(url: &Url, error: &reqwest::Error) -> Self {
        let url = redacted(url);
        let timed_out = error.is_timeout();
        // An I/O error hides the error that it wraps from `source`.
        let causes = std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<std::io::Error>() {
            Some(io) => io.get_ref().map(|inner| inner as &(dyn Error + 'static)),
            None => cause.source(),
        });
        if let Some(refusal) = causes.clone().find_map(|cause| crate::tls::explain(cause.downcast_ref()?)) {
            return Failure::Permanent(format!("Request to {url} failed: {refusal}"));
        }
        let cause = causes.last().map_or_else(|| "no cause is known".to_owned(), ToString::to_string);
        if error.is_builder() {
            return Failure::Permanent(format!("Could not make a request to {url}: {cause}"));
        }
        let message = match (timed_out, error.is_connect()) {
            (true, true) => format!("Request to {url} timed out while connecting (http_connect_timeout)"),
            (true, false) => format!("Request to {url} timed out while waiting for the server (http_read_timeout)"),
            (false, _) => format!("Request to {url} failed: {cause}"),
        };
        Failure::Transport { message, timed_out }
    }
}

/// It is a number of seconds, or a date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let from_now = parse_date(value)?.duration_since(jiff::Timestamp::now());
    Some(from_now.try_into().unwrap_or_default())
}

pub(crate) fn none_if_404<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.has_status(404) => Ok(None),
        other => other.map(Some),
    }
}
