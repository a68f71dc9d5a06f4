//! A small document tree that prints as JSON and as the YAML that Ruby reads.
//!
//! General YAML writers follow YAML 1.2. Ruby reads 1.1 with additions, where `0644`, `no`, `1:30` and `:a`
//! are not strings, so the quoting is done here.

use std::borrow::Cow;
use std::io::{self, Write};

use jiff::Timestamp;
use ragent_api::Value;
use serde::{Serialize, Serializer};

pub enum Doc<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Cow<'a, str>),
    /// A Ruby symbol in YAML.
    Symbol(&'a str),
    /// Text in RFC 3339, with nanoseconds.
    Time(Timestamp),
    List(Vec<Doc<'a>>),
    Map(Vec<(&'a str, Doc<'a>)>),
}

impl<'a> Doc<'a> {
    pub fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! convert {
    ($($source:ty => |$value:ident| $doc:expr),* $(,)?) => {$(
        impl<'a> From<$source> for Doc<'a> {
            fn from($value: $source) -> Self {
                $doc
            }
        }
    )*};
}
convert! {
    bool => |flag| Self::Bool(flag),
    i64 => |number| Self::Int(number),
    usize => |count| Self::Int(count as i64),
    f64 => |number| Self::Float(number),
    &'a str => |text| Self::Text(text.into()),
    String => |text| Self::Text(text.into()),
    &'a serde_json::Value => |json| match json {
        serde_json::Value::Null => Self::Null,
        serde_json::Value::Bool(flag) => Self::Bool(*flag),
        serde_json::Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Self::Int),
        serde_json::Value::String(text) => text.as_str().into(),
        serde_json::Value::Array(items) => Self::list(items),
        serde_json::Value::Object(pairs) => Self::Map(pairs.iter().map(|(key, value)| (key.as_str(), value.into())).collect()),
    },
    &'a Value => |value| match value {
        Value::Undef => Self::Null,
        Value::Bool(flag) => Self::Bool(*flag),
        Value::Int(number) => Self::Int(*number),
        Value::Float(number) => Self::Float(*number),
        Value::Text(text) => (**text).into(),
        Value::List(items) => Self::list(items),
        Value::Map(pairs) if pairs.iter().all(|(key, _)| key.as_str().is_some()) => {
            Self::Map(pairs.iter().filter_map(|(key, value)| Some((key.as_str()?, value.into()))).collect())
        }
        other => other.to_string().into(),
    },
}

impl<'a, T: Into<Doc<'a>>> From<Option<T>> for Doc<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Serialize for Doc<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(flag) => out.serialize_bool(*flag),
            Self::Int(number) => out.serialize_i64(*number),
            Self::Float(number) => out.serialize_f64(*number),
            Self::Text(text) => out.serialize_str(text),
            Self::Symbol(name) => out.serialize_str(name),
            Self::Time(time) => {
                out.collect_str(&format_args!("{:.9}", time.display_with_offset(jiff::tz::Offset::UTC)))
            }
            Self::List(items) => out.collect_seq(items),
            Self::Map(pairs) => out.collect_map(pairs.iter().map(|(key, value)| (key, value))),
        }
    }
}

/// Builds block-style YAML, which monitoring scripts read line by line.
#[derive(Default)]
pub struct Yaml(Vec<u8>);

impl Yaml {
    /// YAML allows a plain key to be 1024 characters long, quotes and escapes included.
    const LONGEST_KEY: usize = 1000;

    /// Hands over what has been built so far.
    pub fn drain_into(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.0)?;
        self.0.clear();
        Ok(())
    }

    pub fn entry(&mut self, indent: usize, key: &str, value: &Doc) {
        self.indent(indent);
        self.key_and_value(indent, key, value);
    }

    /// One item of a list at the top level.
    pub fn item(&mut self, value: &Doc) {
        self.0.extend_from_slice(b"- ");
        self.value(2, value);
    }

    /// Starts a map whose entries the caller adds, at `indent + 2`.
    pub fn open(&mut self, indent: usize, key: &str) {
        self.indent(indent);
        self.key(indent, key);
        self.0.push(b'\n');
    }

    pub fn raw(&mut self, text: std::fmt::Arguments) {
        // Writing to memory can't fail.
        let _ = self.0.write_fmt(text);
    }

    fn indent(&mut self, width: usize) {
        self.0.resize(self.0.len() + width, b' ');
    }

    fn key(&mut self, indent: usize, key: &str) {
        let start = self.0.len();
        self.text(key);
        if self.0.len() - start > Self::LONGEST_KEY {
            self.0.splice(start..start, *b"? ");
            self.0.push(b'\n');
            self.indent(indent);
        }
        self.0.push(b':');
    }

    fn key_and_value(&mut self, indent: usize, key: &str, value: &Doc) {
        self.key(indent, key);
        match value {
            Doc::Null => self.0.push(b'\n'),
            Doc::List(items) if !items.is_empty() => {
                self.0.push(b'\n');
                self.indent(indent);
                self.value(indent, value);
            }
            Doc::Map(pairs) if !pairs.is_empty() => {
                self.0.push(b'\n');
                self.indent(indent + 2);
                self.value(indent + 2, value);
            }
            _ => {
                self.0.push(b' ');
                self.value(indent, value);
            }
        }
    }

    /// The first line is indented already.
    fn value(&mut self, indent: usize, value: &Doc) {
        match value {
            Doc::List(items) if !items.is_empty() => {
                for (at, item) in items.iter().enumerate() {
                    self.indent(if at == 0 { 0 } else { indent });
                    self.0.extend_from_slice(b"- ");
                    self.value(indent + 2, item);
                }
                return;
            }
            Doc::Map(pairs) if !pairs.is_empty() => {
                for (at, (key, value)) in pairs.iter().enumerate() {
                    self.indent(if at == 0 { 0 } else { indent });
                    self.key_and_value(indent, key, value);
                }
                return;
            }
            Doc::List(_) => self.0.extend_from_slice(b"[]"),
            Doc::Map(_) => self.0.extend_from_slice(b"{}"),
            Doc::Null => self.0.extend_from_slice(b"null"),
            Doc::Bool(flag) => self.0.extend_from_slice(if *flag { b"true" } else { b"false" }),
            Doc::Int(number) => self.raw(format_args!("{number}")),
            // Ruby takes `1e-7` for a string, so there is no exponent.
            Doc::Float(number) if number.fract() == 0.0 => self.raw(format_args!("{number:.1}")),
            Doc::Float(number) => self.raw(format_args!("{number}")),
            Doc::Text(text) => self.text(text),
            Doc::Symbol(name) => self.raw(format_args!(":{name}")),
            Doc::Time(time) => self.raw(format_args!("'{:.9}'", time.display_with_offset(jiff::tz::Offset::UTC))),
        }
        self.0.push(b'\n');
    }

    fn text(&mut self, text: &str) {
        if is_plain(text) {
            return self.0.extend_from_slice(text.as_bytes());
        }
        self.0.push(b'"');
        let needs_care = |byte: u8| !matches!(byte, b' '..=b'~') || byte == b'"' || byte == b'\\';
        let (simple, rest) = text.split_at(text.bytes().position(needs_care).unwrap_or(text.len()));
        self.0.extend_from_slice(simple.as_bytes());
        for c in rest.chars() {
            match c {
                '"' | '\\' => self.0.extend_from_slice(&[b'\\', c as u8]),
                '\n' => self.0.extend_from_slice(b"\\n"),
                ' '..='~' => self.0.push(c as u8),
                c if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                    self.raw(format_args!("\\u{:04X}", u32::from(c)));
                }
                c => self.raw(format_args!("{c}")),
            }
        }
        self.0.push(b'"');
    }
}

fn is_plain(text: &str) -> bool {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let bytes = text.as_bytes();
    let is_version = || {
        bytes.iter().all(|b| b.is_ascii_digit() || *b == b'.')
            && text.split('.').filter(|part| !part.is_empty()).count() > 2
    };
    // No branch for each byte, since most of a report is field names and paths.
    let is_simple =
        || bytes.iter().fold(true, |all, byte| all & byte.is_ascii_graphic() & (*byte != b':') & (*byte != b'#'));
    let is_safe = |(at, byte): (usize, &u8)| match byte {
        b':' => bytes.get(at + 1).is_some_and(|next| *next != b' '),
        b' ' => at + 1 < bytes.len(),
        b'#' => false,
        byte => byte.is_ascii_graphic(),
    };
    match bytes.first() {
        Some(first) if first.is_ascii_alphabetic() => {
            (is_simple() || bytes.iter().enumerate().all(is_safe))
                && (bytes.len() > 5 || !KEYWORDS.iter().any(|word| word.eq_ignore_ascii_case(text)))
        }
        Some(first) => first.is_ascii_digit() && is_version(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_back_the_same(key in "\\PC{1,12}|k{1100}", text in "(?s).{0,12}|[a-z: #'0-9.]{0,6}") {
            let (mut yaml, mut written) = (Yaml::default(), Vec::new());
            let key = format!("A[{key}]");
            yaml.entry(0, &key, &Doc::list([Doc::Map(vec![("value", text.as_str().into()), ("none", Doc::Null)])]));
            yaml.drain_into(&mut written).unwrap();
            let read: serde_json::Value = serde_saphyr::from_slice(&written).unwrap();
            prop_assert_eq!(read, serde_json::json!({key: [{"value": text, "none": null}]}));
        }
    }
}
