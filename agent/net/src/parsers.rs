//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};

use crate::{Failure, srv};

pub fn dns_reply(reply: &[u8]) {
    black_box(srv::parse(reply));
}

pub fn error_reply(retry_after: &str, body: &[u8]) -> Failure {
    let headers = HeaderMap::from_iter(HeaderValue::from_str(retry_after).map(|value| (RETRY_AFTER, value)));
    Failure::status(StatusCode::SERVICE_UNAVAILABLE, &headers, body)
}
