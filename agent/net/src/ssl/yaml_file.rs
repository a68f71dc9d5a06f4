//! Reads csr_attributes.yaml and the file of OID names.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use ragent_base::text::{decode_lines, ensure_decoded};
use serde::de::DeserializeOwned;

/// A file that is missing or empty gives the default.
pub(super) fn read_yaml<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let Some(bytes) = ragent_store::read(path)? else { return Ok(T::default()) };
    let text = decode_lines(&bytes);
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#')) {
        let place = || format!("Could not parse {}, line {number}", path.display());
        ensure_decoded(line).with_context(place)?;
        ensure!(!line.contains(":\u{a0}"), "{}: it has a no-break space after its colon", place());
    }
    let parsed = serde_saphyr::from_str::<Option<T>>(&text);
    // Without its snippet the error quotes no line, which might hold a password.
    let value = parsed.map_err(|error| anyhow!("Could not parse {}: {}", path.display(), error.without_snippet()))?;
    Ok(value.unwrap_or_default())
}
