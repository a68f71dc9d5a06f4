//! Writes YAML in the layout and with the quoting of Ruby's `to_yaml`, without folding long lines.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use jiff::tz::Offset;

use super::{Doc, scalar};

/// YAML allows a key without `?` to be 1024 characters long.
const LONGEST_KEY: usize = 1000;

/// A whole document.
pub fn to_yaml(document: &Doc) -> String {
    let mut yaml = Yaml("---".to_owned());
    yaml.value(0, document, false);
    yaml.0.push('\n');
    yaml.0
}

/// Builds a document piece by piece, so that a large one need not be held whole.
#[derive(Default)]
pub struct Yaml(String);

impl Yaml {
    /// Hands over what has been built so far.
    pub fn drain_into(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.0.as_bytes())?;
        self.0.clear();
        Ok(())
    }

    pub fn entry(&mut self, indent: usize, key: &str, value: &Doc) {
        self.indent(indent);
        self.key_and_value(indent, key, value);
        self.0.push('\n');
    }

    /// An entry whose key is a Ruby symbol.
    pub fn symbol_entry(&mut self, indent: usize, name: &str, value: &Doc) {
        self.indent(indent);
        self.0.push(':');
        self.key_and_value(indent, name, value);
        self.0.push('\n');
    }

    /// One item of a list at the top level.
    pub fn item(&mut self, value: &Doc) {
        self.0.push('-');
        self.value(2, value, true);
        self.0.push('\n');
    }

    /// Starts a map whose entries the caller adds, at `indent + 2`.
    pub fn open(&mut self, indent: usize, key: &str) {
        self.indent(indent);
        self.key(indent, key);
        self.0.push('\n');
    }

    pub fn raw(&mut self, text: fmt::Arguments) {
        // Writing to memory can't fail.
        let _ = self.0.write_fmt(text);
    }

    fn indent(&mut self, width: usize) {
        for _ in 0..width {
            self.0.push(' ');
        }
    }

    fn new_line(&mut self, indent: usize) {
        self.0.push('\n');
        self.indent(indent);
    }

    fn key(&mut self, indent: usize, key: &str) {
        let start = self.0.len();
        self.text(key);
        if self.0.len() - start > LONGEST_KEY {
            self.0.insert_str(start, "? ");
            self.new_line(indent);
        }
        self.0.push(':');
    }

    fn key_and_value(&mut self, indent: usize, key: &str, value: &Doc) {
        self.key(indent, key);
        match value {
            Doc::Null => {}
            // Ruby puts a list's dashes right under its key.
            Doc::List(_) => self.value(indent, value, false),
            _ => self.value(indent + 2, value, false),
        }
    }

    /// Appends a value after its `key:` or, if `after_dash`, its `-`.
    fn value(&mut self, indent: usize, value: &Doc, after_dash: bool) {
        let start_entry = |yaml: &mut Self, index: usize| {
            if index == 0 && after_dash { yaml.0.push(' ') } else { yaml.new_line(indent) }
        };
        match value {
            Doc::Map(pairs) if pairs.is_empty() => self.0.push_str(" {}"),
            Doc::Map(pairs) => {
                for (index, (key, value)) in pairs.iter().enumerate() {
                    start_entry(self, index);
                    self.key_and_value(indent, key, value);
                }
            }
            Doc::List(items) if items.is_empty() => self.0.push_str(" []"),
            Doc::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    start_entry(self, index);
                    self.0.push('-');
                    self.value(indent + 2, item, true);
                }
            }
            Doc::Text(text) if suits_a_block(text) => {
                self.0.push_str(if text.ends_with('\n') { " |" } else { " |-" });
                for line in text.lines() {
                    self.new_line(if line.is_empty() { 0 } else { indent.max(2) });
                    self.0.push_str(line);
                }
            }
            Doc::Text(text) => {
                self.0.push(' ');
                self.text(text);
            }
            Doc::Null => self.0.push_str(" null"),
            Doc::Bool(flag) => self.0.push_str(if *flag { " true" } else { " false" }),
            Doc::Int(number) => self.raw(format_args!(" {number}")),
            // Ruby takes `1e-7` for a string, so there is no exponent.
            Doc::Float(number) if number.fract() == 0.0 => self.raw(format_args!(" {number:.1}")),
            Doc::Float(number) => self.raw(format_args!(" {number}")),
            Doc::Symbol(name) => self.raw(format_args!(" :{name}")),
            Doc::Time(time) => self.raw(format_args!(" '{:.9}'", time.display_with_offset(Offset::UTC))),
        }
    }

    fn text(&mut self, text: &str) {
        let has_odd_start = text.starts_with(|c: char| !c.is_alphanumeric() && c != '_');
        if is_simple_word(text) {
            self.0.push_str(text);
        } else if has_odd_start || text.contains(needs_escape) || text == "y" || text == "n" {
            self.double_quoted(text);
        } else if is_misread_when_plain(text) {
            self.raw(format_args!("'{}'", text.replace('\'', "''")));
        } else {
            self.0.push_str(text);
        }
    }

    fn double_quoted(&mut self, text: &str) {
        self.0.push('"');
        for c in text.chars() {
            match c {
                '"' | '\\' => self.0.extend(['\\', c]),
                ' '..='~' => self.0.push(c),
                '\n' => self.0.push_str("\\n"),
                '\t' => self.0.push_str("\\t"),
                _ if needs_escape(c) => self.raw(format_args!("\\u{:04X}", u32::from(c))),
                _ => self.0.push(c),
            }
        }
        self.0.push('"');
    }
}

/// The quick test for field names and references, which are most of a report.
fn is_simple_word(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let bytes = text.as_bytes();
    bytes.first().is_some_and(u8::is_ascii_alphabetic)
        && bytes.iter().fold(true, |all, byte| all & byte.is_ascii_graphic() & (*byte != b':'))
        && (bytes.len() > 5 || !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text)))
}

fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_a_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && !text.lines().any(|line| line.ends_with(' '))
        && !text.contains(|c| c != '\n' && needs_escape(c))
}

fn is_misread_when_plain(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let day = text.split([' ', 'T', 't']).next().unwrap_or(text);
    let is_date = day.find('-') == Some(4) && day.split('-').count() == 3 && day.split('-').all(digits);
    // A MAC address of decimal digits is a number in base 60 to other readers of YAML 1.1.
    let is_sexagesimal = text.split(':').all(digits);
    let has_exponent = text.split_once(['e', 'E']).is_some_and(|(base, power)| digits(base) && digits(power));
    let is_syntax = text.contains(": ") || text.contains(" #") || text.ends_with([':', ' ']);
    is_date || is_sexagesimal || has_exponent || is_syntax || scalar::typed(text).is_some()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_back_the_same(key in "\\PC{1,12}|k{1100}", text in "(?s).{0,12}|[a-z: #'0-9.]{0,6}") {
            let key = format!("A[{key}]");
            let mut yaml = Yaml::default();
            yaml.entry(0, &key, &Doc::list([Doc::Map(vec![("value", text.as_str().into()), ("none", Doc::Null)])]));
            let read: serde_json::Value = serde_saphyr::from_str(&yaml.0).unwrap();
            prop_assert_eq!(read, serde_json::json!({key: [{"value": text, "none": null}]}));
        }
    }
}
