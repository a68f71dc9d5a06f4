//! When certificates run out.

use std::path::Path;

use anyhow::{Context, Result};

/// Of the certificates in a PEM file, in seconds since the epoch. `None` if there is no such file.
pub fn first_expiry(path: &Path) -> Result<Option<i64>> {
    let Some(text) = ragent_store::read(path)? else { return Ok(None) };
    first_expiry_in(&text).map(Some).with_context(|| format!("Could not read {}", path.display()))
}

fn first_expiry_in(text: &[u8]) -> Result<i64> {
    let mut expiries = Vec::new();
    for block in pem::parse_many(text)?.iter().filter(|block| block.tag() == "CERTIFICATE") {
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents())?;
        expiries.push(certificate.validity().not_after.timestamp());
    }
    expiries.into_iter().min().context("it holds no certificate")
}
