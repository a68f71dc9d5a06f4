//! When certificates run out.

use std::path::Path;

use anyhow::{Context, Result};

/// Of the certificates in a PEM file, in seconds since the epoch. `None` if there is no such file.
pub fn first_expiry(path: &Path) -> Result<Option<i64>> {
    let Some(text) = ragent_store::read(path)? else { return Ok(None) };
    let attempt = || {
        let blocks = pem::parse_many(text)?.into_iter().filter(|block| block.tag() == "CERTIFICATE");
        let end = |block: pem::Pem| {
            Ok(x509_parser::parse_x509_certificate(block.contents())?.1.validity().not_after.timestamp())
        };
        blocks.map(end).collect::<Result<Vec<_>>>()?.into_iter().min().context("it holds no certificate")
    };
    attempt().map(Some).with_context(|| format!("Could not read {}", path.display()))
}
