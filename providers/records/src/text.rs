//! Small questions about a line or a value.

use ragent_base::text::encode_lossless;

pub const ONE_LINE: &str = "text on one line";
pub const ONE_WORD: &str = "text without whitespace";

pub fn is_one_line(text: &str) -> bool {
    !text.contains(['\n', '\r', '\0'])
}

pub fn is_one_word(text: &str) -> bool {
    !text.is_empty() && !text.contains(|c: char| c.is_ascii_whitespace() || c.is_ascii_control())
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_blank(line: &str) -> bool {
    line.trim_ascii().is_empty()
}

pub fn is_blank_or_comment(line: &str) -> bool {
    is_blank(line) || line.trim_ascii_start().starts_with('#')
}

pub fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

/// A file's text as messages show it.
pub fn readable(text: &str) -> String {
    String::from_utf8_lossy(&encode_lossless(text)).into_owned()
}

/// The first word, and what follows the space after it.
pub fn first_word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let (word, rest) = text.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((text, ""));
    (!word.is_empty()).then_some((word, rest.trim_ascii_start()))
}
