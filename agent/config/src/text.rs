//! Text files as editors save them.

use anyhow::{Result, ensure};

/// Decodes UTF-8, or what a byte order mark names, and ends every line with a plain newline.
/// Other bytes become U+FFFD, which does no harm in a comment.
pub fn decode_text(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// For a part of what [`decode_text`] gave whose meaning counts.
pub fn ensure_decoded(text: &str) -> Result<()> {
    ensure!(!text.contains(['\u{fffd}', '\0']), "it is not valid UTF-8; save the file as UTF-8");
    Ok(())
}
