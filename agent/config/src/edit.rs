//! Changes one setting in the text of puppet.conf, and leaves every other byte as it is.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use ragent_base::text::decode_lines;

use crate::file::{Section, split_attributes, unquote};

/// The bytes of a puppet.conf. It may be one that can't be understood, since an edit can be what mends it.
pub struct Document(pub Vec<u8>);

struct Line<'a> {
    /// With its ending.
    whole: Range<usize>,
    /// Without the blanks around it.
    text: &'a [u8],
    start: usize,
    /// `None` below a header that names no section.
    section: Option<Section>,
}

impl Line<'_> {
    fn name(&self) -> Option<&[u8]> {
        let equals = self.text.iter().position(|byte| *byte == b'=').filter(|_| !self.text.starts_with(b"#"))?;
        Some(self.text[..equals].trim_ascii_end())
    }
}

/// The value without its `{mode = 644}`, if it can stand in the file.
pub fn plain_value(value: &str) -> Result<String> {
    ensure!(!value.contains(['\n', '\r', '\0']), "a value must fit on one line");
    Ok(split_attributes(value)?.0)
}

impl Document {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let is_utf16 = bytes.contains(&0) || matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        ensure!(!is_utf16, "it is UTF-16 or no text at all; save it as UTF-8");
        // Lines are found here by their bytes, and the reader passes over more kinds of blank.
        let is_odd = |c: char| c.is_whitespace() && !c.is_ascii_whitespace();
        let has_odd_blank = |line: &str| {
            !line.trim_start().starts_with('#') && line.split('=').next().is_some_and(|name| name.contains(is_odd))
        };
        if let Some(index) = decode_lines(&bytes).lines().position(has_odd_blank) {
            bail!("line {} holds a no-break space or the like; replace it by a plain one", index + 1);
        }
        Ok(Document(bytes))
    }

    fn lines(&self) -> Vec<Line<'_>> {
        let mut lines = Vec::new();
        let mut section = Some(Section::Main);
        let mut at = if self.0.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
        while at < self.0.len() {
            let rest = &self.0[at..];
            let length = match rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')) {
                Some(end) => end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 },
                None => rest.len(),
            };
            let text = rest[..length].trim_ascii();
            let indent = length - rest[..length].trim_ascii_start().len();
            if let Some(header) = text.strip_prefix(b"[") {
                section = header.strip_suffix(b"]").and_then(|name| str::from_utf8(name).ok()?.parse().ok());
            }
            lines.push(Line { whole: at..at + length, text, start: at + indent, section });
            at += length;
        }
        lines
    }

    fn ending(&self) -> &'static [u8] {
        if self.0.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" }
    }

    /// Changes the line that counts, or else adds one after the section's last setting.
    /// A mode and owners that the old value had are kept, unless the new one has its own.
    pub fn set(&mut self, section: Section, name: &str, value: &str) -> Result<()> {
        let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_word, "'{name}' can't be the name of a setting");
        let has_attributes = plain_value(value)? != value;
        ensure!(value.is_ascii() || str::from_utf8(&self.0).is_ok(), "it is not UTF-8, so a value must be ASCII");
        let value =
            if unquote(value.trim()) == value.trim() { value.trim().to_owned() } else { format!("\"{value}\"") };
        let lines = self.lines();
        let mut own = lines.iter().filter(|line| line.section == Some(section));
        let (range, text) = match own.clone().find(|line| line.name() == Some(name.as_bytes())) {
            Some(line) => replacement(line, value, has_attributes),
            None => {
                let last = own.rfind(|line| line.name().is_some() || line.text.starts_with(b"["));
                let at = last.map_or(self.0.len(), |line| line.whole.end);
                let indent =
                    last.filter(|line| line.name().is_some()).map(|line| &self.0[line.whole.start..line.start]);
                let is_open = self.0[..at].last().is_some_and(|byte| !matches!(byte, b'\n' | b'\r'));
                let mut text = if is_open { self.ending().to_vec() } else { Vec::new() };
                if last.is_none() {
                    text.extend([format!("[{section:?}]").to_lowercase().as_bytes(), self.ending()].concat());
                }
                let setting = format!("{name} = {value}");
                text.extend([indent.unwrap_or_default(), setting.trim_end().as_bytes(), self.ending()].concat());
                (at..at, text)
            }
        };
        self.0.splice(range, text);
        Ok(())
    }

    /// Removes each of the setting's lines in the section, and returns whether there were any.
    pub fn delete(&mut self, section: Section, name: &str) -> bool {
        let is_own = |line: &Line| line.section == Some(section) && line.name() == Some(name.as_bytes());
        let doomed: Vec<_> = self.lines().into_iter().filter(is_own).map(|line| line.whole).collect();
        for range in doomed.iter().rev() {
            drop(self.0.drain(range.clone()));
        }
        !doomed.is_empty()
    }
}

fn replacement(line: &Line, mut value: String, has_attributes: bool) -> (Range<usize>, Vec<u8>) {
    let after_equals = line.text.splitn(2, |byte| *byte == b'=').nth(1).unwrap_or_default();
    let old = after_equals.trim_ascii_start();
    let end = line.start + line.text.len();
    let old_text = String::from_utf8_lossy(old);
    let braces = old_text.find('{').zip(old_text.find('}')).and_then(|(open, close)| old_text.get(open..=close));
    if let Some(braces) = braces.filter(|it| !has_attributes && split_attributes(it).is_ok_and(|it| it.0.is_empty())) {
        value = format!("{value} {braces}");
    }
    if old.is_empty() && !value.is_empty() {
        value.insert(0, ' ');
    }
    (end - old.len()..end, value.into_bytes())
}
