//! Bytes as text.

use anyhow::{Result, ensure};

/// Decodes UTF-8, or what a byte order mark names. Other bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

/// For a file that people edit: every line ends with a plain newline.
pub fn decode_lines(bytes: &[u8]) -> String {
    decode(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

/// For a part of a decoded file whose meaning counts. In a comment, U+FFFD does no harm.
pub fn ensure_decoded(text: &str) -> Result<()> {
    ensure!(!text.contains(['\u{fffd}', '\0']), "it is not valid UTF-8; save the file as UTF-8");
    Ok(())
}

/// In lossless text, a byte that is not UTF-8 is the private-use character at this offset.
const RAW_BYTES: u32 = 0x10_FE00;

/// Text from which [`encode_lossless`] gets the very same bytes back, whatever they are.
pub fn decode_lossless(bytes: &[u8]) -> String {
    let escape = |byte: u8| char::from_u32(RAW_BYTES + u32::from(byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().is_ascii() {
            text.push_str(chunk.valid());
        } else {
            for c in chunk.valid().chars() {
                match raw_byte(c) {
                    // It would be mistaken for an escaped byte.
                    Some(_) => text.extend(c.to_string().bytes().filter_map(escape)),
                    None => text.push(c),
                }
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escape));
    }
    text
}

pub fn encode_lossless(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match raw_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

/// The byte for which a character of lossless text stands, unless it stands for itself. It is never ASCII, or a
/// catalog could smuggle a line break into a file.
pub fn raw_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(RAW_BYTES)?).ok().filter(|byte| !byte.is_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_and_no_character_becomes_a_line_break() {
        let bytes = [b"a\xff\n".as_slice(), "\u{10FE0A}\u{10FEFF}é".as_bytes()].concat();
        assert_eq!(encode_lossless(&decode_lossless(&bytes)), bytes);
        assert!(!encode_lossless("\u{10FE0A}").contains(&b'\n'));
    }
}
