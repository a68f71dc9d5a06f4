//! JSON documents that name their format, so that a later one is not taken for a damaged one.

use anyhow::Result;
use ragent_base::atomic::UnknownFormat;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Of what is stored, and of what `--json` prints.
pub const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

/// Puts the format before the fields of `body`.
#[derive(Serialize)]
pub struct Document<T> {
    pub format: u32,
    #[serde(flatten)]
    pub body: T,
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let Versioned { format } = serde_json::from_slice(bytes)?;
    UnknownFormat::check(format, FORMAT)?;
    Ok(serde_json::from_slice(bytes)?)
}
