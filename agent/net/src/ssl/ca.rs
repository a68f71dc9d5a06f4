//! What enrolment, renewal and the `ssl` command share in talking to the CA.

use std::time::Duration;

use anyhow::{Context, Result};
use ragent_base::checksum::Algorithm;
use reqwest::Method;
use rustls::pki_types::{PrivateKeyDer, UnixTime};

use crate::client::{Client, Service, TrustLevel};
use crate::http::url::url;
use crate::http::{Failure, Request, RetryPolicy};
use crate::ssldir::{self, CERTIFICATE, SslDir};
use crate::tls::{self, Purpose};

pub(super) const TEXT: &str = "text/plain";

/// A CA whose clock is a little fast must not make a fresh certificate look invalid.
const CLOCK_SKEW_SECONDS: u64 = 300;

pub(super) fn request(client: &Client, level: TrustLevel, method: Method, path: &str) -> Result<Request, Failure> {
    let base = client.base_url(Service::Ca, level)?;
    Ok(Request::new(method, url(&base, &format!("/puppet-ca/v1/{path}"), &[])?, TEXT))
}

pub(super) fn send(
    client: &Client,
    level: TrustLevel,
    policy: RetryPolicy,
    request: &Request,
) -> Result<Vec<u8>, Failure> {
    client.exchange(level, "reach the CA", policy, request, |reply| reply.bytes())
}

pub(super) fn get(client: &Client, level: TrustLevel, path: &str) -> Result<Vec<u8>, Failure> {
    send(client, level, RetryPolicy::Idempotent, &request(client, level, Method::GET, path)?)
}

/// Saves a certificate from the CA, if it is for this key and would be trusted.
pub(super) fn accept_certificate(client: &Client, text: &[u8], key: &PrivateKeyDer) -> Result<()> {
    let ssldir = SslDir(&client.config);
    let certificate = ssldir::certificates(text).context("Failed to parse certificate")?.swap_remove(0);
    ssldir::ensure_key_matches(&certificate, key)?;
    let not_before = tls::parse(&certificate)?.validity().not_before.timestamp();
    let now = UnixTime::now().as_secs();
    let seconds = u64::try_from(not_before).unwrap_or_default().clamp(now, now + CLOCK_SKEW_SECONDS);
    let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
    let trust = ssldir.trust()?;
    trust.verify(&certificate, &[], Purpose::Client, time).context("The certificate from the CA is not valid")?;
    ssldir.save(&client.config.hostcert, CERTIFICATE, &[certificate])?;
    client.reload_keys();
    Ok(())
}

/// `(SHA256) AB:CD:...`
pub(super) fn digest(algorithm: Algorithm, content: &[u8]) -> String {
    let hex = algorithm.of(content).value.to_uppercase();
    let pairs: Vec<_> = (0..hex.len()).step_by(2).map(|at| &hex[at..at + 2]).collect();
    format!("({}) {}", algorithm.name().to_uppercase(), pairs.join(":"))
}
