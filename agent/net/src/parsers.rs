//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::sync::LazyLock;

use ragent_config::Settings;
use rcgen::KeyPair;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};

use crate::{Failure, files, http, srv, ssl};

pub fn dns_reply(reply: &[u8]) {
    black_box(srv::parse(reply));
}

pub fn error_reply(retry_after: &str, body: &[u8]) -> Failure {
    let mut headers = HeaderMap::new();
    if let Ok(value) = HeaderValue::from_str(retry_after) {
        headers.insert(RETRY_AFTER, value);
    }
    Failure::status(StatusCode::SERVICE_UNAVAILABLE, &headers, body)
}

pub fn proxy_exemptions(list: &str) {
    black_box("https://node.test:8140".parse().map(|target| http::proxy::is_exempt(list, &target)).ok());
}

pub fn puppet_url(source: &str) {
    black_box(files::split_source(source).ok());
}

/// csr_attributes.yaml and the names of OIDs.
pub fn certificate_request(settings: &Settings) {
    static KEY: LazyLock<Option<KeyPair>> = LazyLock::new(|| KeyPair::generate().ok());
    black_box(KEY.as_ref().map(|key| ssl::request::new_request(settings, key)));
}
