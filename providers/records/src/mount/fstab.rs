//! Entries of fstab(5), read as mount(8) reads them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::Params;
use ragent_base::text::{decode_lossless, encode_lossless};

use crate::property::{Property, required, text_of};
use crate::record_index::Grammar;

const FIELDS: [&str; 6] = ["device", "name", "fstype", "options", "dump", "pass"];

#[derive(Clone, Default)]
pub struct Entry {
    pub line: usize,
    /// See [`mount_point`].
    pub point: String,
    /// As the file spells them.
    fields: Params,
    /// What follows the fields, such as a comment.
    rest: String,
}

impl Entry {
    /// A line with too few fields for mount(8) is an entry too, so that a resource repairs it and adds no second one.
    fn parse(line: usize, text: &str) -> Option<Self> {
        let mut fields = Params::default();
        let mut rest = text.trim_end_matches('\r');
        for name in FIELDS {
            rest = rest.trim_start_matches([' ', '\t']);
            if rest.is_empty() || rest.starts_with('#') {
                break;
            }
            let field;
            (field, rest) = rest.split_at(rest.find([' ', '\t']).unwrap_or(rest.len()));
            fields.set(name, field);
        }
        let point = mount_point(fields.get("name")?.as_str()?);
        Some(Self { line, point, fields, rest: rest.trim_ascii().to_owned() })
    }

    /// The fields but the mount point, without their escapes.
    pub fn values(&self) -> Params {
        let mut values = Params::default();
        for name in FIELDS.into_iter().filter(|name| *name != "name" && self.fields.has(name)) {
            values.set(name, unescape(&text_of(&self.fields, name)));
        }
        values
    }

    pub fn has(&self, property: &Property) -> bool {
        let current = unescape(&text_of(&self.fields, property.name));
        property.accepts(|wanted| unescape(wanted) == current)
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.fields.set(name, escape(value));
    }

    pub fn print(&self) -> Result<String> {
        let mut fields = Vec::new();
        for name in FIELDS {
            if name == "options" && !self.fields.has(name) {
                fields.push("defaults".to_owned());
            } else {
                fields.push(required(&self.fields, name)?);
            }
        }
        if !self.rest.is_empty() {
            fields.push(self.rest.clone());
        }
        Ok(fields.join("\t"))
    }
}

pub struct Entries;

impl Grammar for Entries {
    type Record = Entry;

    fn read(lines: &[(usize, &str)]) -> Vec<Entry> {
        lines.iter().filter_map(|(line, text)| Entry::parse(*line, text)).collect()
    }

    fn name(entry: &Entry) -> String {
        entry.point.clone()
    }

    fn lines(entry: &Entry) -> Vec<usize> {
        vec![entry.line]
    }
}

/// A mount point without escapes, and without doubled or trailing slashes.
pub fn mount_point(name: &str) -> String {
    Path::new(&unescape(name)).components().collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Escapes that a value already has are kept: manifests spell a space both ways.
fn escape(value: &str) -> String {
    let escaped = |(at, c): (usize, char)| match c {
        '\0'..=' ' => format!("\\{:03o}", u32::from(c)),
        '#' if at == 0 => "\\043".to_owned(),
        plain => plain.to_string(),
    };
    value.char_indices().map(escaped).collect()
}

/// Turns each octal escape, such as `\040`, into its byte.
pub fn unescape(field: &str) -> String {
    let bytes = encode_lossless(field);
    let mut plain = Vec::new();
    let mut rest = &bytes[..];
    loop {
        match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', after @ ..] => {
                plain.push((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'));
                rest = after;
            }
            [byte, after @ ..] => {
                plain.push(*byte);
                rest = after;
            }
            [] => return decode_lossless(&plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::lines::tests::seeded())]

        #[test]
        fn any_device_and_point_stay_in_their_fields(device in "[#a \t\r\n\\\\é]{1,8}", point in "/[#a \t\n]{1,8}") {
            let mut entry = Entry::default();
            for (name, value) in FIELDS.into_iter().zip([&device, &point, "xfs", "ro", "0", "2"]) {
                entry.set(name, value);
            }
            let document = crate::lines::Document::parse(entry.print().unwrap().as_bytes());
            let entries = Entries::read(&document.numbered().collect::<Vec<_>>());
            let read: Vec<_> = entries.into_iter().map(|entry| (entry.values(), entry.point)).collect();
            prop_assert_eq!(read.len(), 1);
            prop_assert_eq!((text_of(&read[0].0, "device"), &read[0].1), (device, &point));
            prop_assert_eq!(text_of(&read[0].0, "pass"), "2");
        }
    }
}
