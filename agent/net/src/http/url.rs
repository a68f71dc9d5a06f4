//! Builds URLs, and shows them in messages.

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;

pub(crate) fn origin(scheme: &str, host: &str, port: u16) -> Result<Url> {
    let bracketed = if host.contains(':') && !host.starts_with('[') { &format!("[{host}]") } else { host };
    let url = Url::parse(&format!("{scheme}://{bracketed}:{port}")).ok().filter(|url| url.path() == "/");
    url.with_context(|| format!("'{host}' is not a host name"))
}

pub(crate) fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_QUERY).to_string()
}

pub(crate) fn encode_pairs(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect::<Vec<_>>().join("&")
}

/// `path` is plain text: `#`, `?` and `%` in it are part of a name.
pub(crate) fn url(base: &Url, path: &str, query: &[(&str, &str)]) -> Result<Url> {
    anyhow::ensure!(!path.split('/').any(|part| part == ".."), "'..' is not allowed in the path {path}");
    let mut url = base.clone();
    url.set_path(&utf8_percent_encode(path, IN_PATH).to_string());
    if !query.is_empty() {
        url.set_query(Some(&encode_pairs(query)));
    }
    Ok(url)
}

/// A URL without its credentials and its query, which may hold a token.
pub(crate) fn redacted(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
