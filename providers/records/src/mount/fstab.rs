//! Entries of fstab(5), read as mount(8) reads them.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use ragent_api::{Epoch, Params, Reader};

use crate::lines::{decode, encode};
use crate::property::{required, text_of};
use crate::records::Grammar;

const FIELDS: [&str; 6] = ["device", "name", "fstype", "options", "dump", "pass"];

#[derive(Clone, Default)]
pub struct Entry {
    pub line: usize,
    /// See [`mount_point`].
    pub point: String,
    /// As the file spells them.
    pub fields: Params,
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
        let fields = self.fields.iter().filter(|(name, _)| *name != "name");
        fields.fold(Params::default(), |values, (name, _)| values.with(name, unescape(&text_of(&self.fields, name))))
    }

    pub fn set(&mut self, name: &'static str, value: &str) {
        self.fields.set(name, escape(value));
    }

    pub fn print(&self) -> Result<String> {
        let field = |name| match name {
            "options" if !self.fields.has(name) => Ok("defaults".to_owned()),
            _ => required(&self.fields, name),
        };
        let mut fields = FIELDS.into_iter().map(field).collect::<Result<Vec<_>>>()?;
        fields.extend((!self.rest.is_empty()).then(|| self.rest.clone()));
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

pub fn unescape(field: &str) -> String {
    let bytes = encode(field);
    let mut plain = Vec::new();
    let mut rest = &bytes[..];
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', rest @ ..] => {
                ((high & 7) << 6 | (middle & 7) << 3 | low & 7, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return decode(&plain),
        };
        plain.push(byte);
    }
}

#[derive(Default)]
struct LivePoints(RefCell<Option<(Epoch, Rc<HashSet<String>>)>>);

/// The points at which something is mounted. They are read again after each command.
pub fn live_points(host: &Reader) -> Result<Rc<HashSet<String>>> {
    let known = host.cache::<LivePoints>();
    if let Some((_, points)) = known.0.borrow().as_ref().filter(|(read, _)| !host.epoch().ran_commands_since(*read)) {
        return Ok(Rc::clone(points));
    }
    let table = host.read("/proc/self/mountinfo")?.context("Could not tell what is mounted: /proc is missing")?;
    let points = Rc::new(decode(&table).lines().filter_map(|line| line.split(' ').nth(4)).map(unescape).collect());
    known.0.replace(Some((host.epoch(), Rc::clone(&points))));
    Ok(points)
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
            let entries = Entries::read(&Vec::from_iter(document.numbered()));
            let read: Vec<_> = entries.into_iter().map(|entry| (entry.values(), entry.point)).collect();
            prop_assert_eq!(read.len(), 1);
            prop_assert_eq!((text_of(&read[0].0, "device"), &read[0].1), (device, &point));
            prop_assert_eq!(text_of(&read[0].0, "pass"), "2");
        }
    }
}
