//! Changes one setting in the text of puppet.conf, and leaves every other byte as it is.

use anyhow::{Result, bail, ensure};
use ragent_base::text::{decode_lossless, encode_lossless};

use crate::file::{Line, Section, lines, split_attributes, unquote};

/// The bytes of a puppet.conf. It may be one that can't be understood, since an edit can be what mends it.
pub struct Document(pub Vec<u8>);

/// The value without its `{mode = 644}`, if it can stand in the file.
pub fn plain_value(value: &str) -> Result<String> {
    ensure!(!value.contains(['\n', '\r', '\0']), "a value must fit on one line");
    Ok(split_attributes(value)?.0)
}

impl Document {
    pub fn new(bytes: Vec<u8>) -> Result<Self> {
        let is_utf16 = bytes.contains(&0) || matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        ensure!(!is_utf16, "it is UTF-16 or no text at all; save it as UTF-8");
        // Such a line looks like a setting here, but is none to Puppet, which shares the file.
        for (line, number) in lines(&decode_lossless(&bytes)).iter().zip(1..) {
            let before_value = format!("{}{}", line.indent, line.text.split('=').next().unwrap_or_default());
            let has_odd_blank = before_value.contains(|c: char| c.is_whitespace() && !c.is_ascii_whitespace());
            if has_odd_blank && !line.text.starts_with('#') {
                bail!("line {number} holds a no-break space or the like; replace it by a plain one");
            }
        }
        Ok(Document(bytes))
    }

    /// Changes the line that counts, or else adds one after the section's last setting.
    pub fn set(&mut self, section: Section, name: &str, value: &str) -> Result<()> {
        let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_word, "'{name}' can't be the name of a setting");
        let has_attributes = plain_value(value)? != value;
        ensure!(value.is_ascii() || str::from_utf8(&self.0).is_ok(), "it is not UTF-8, so a value must be ASCII");
        let trimmed = value.trim();
        let value = if unquote(trimmed) == trimmed { trimmed.to_owned() } else { format!("\"{value}\"") };
        let value = decode_lossless(value.as_bytes());

        let file = decode_lossless(&self.0);
        let edited = match lines(&file).iter().find(|line| line.sets(section, name)) {
            Some(line) => with_new_value(&file, line, value, has_attributes),
            None => with_new_line(&file, section, format!("{name} = {value}").trim_end()),
        };
        self.0 = encode_lossless(&edited);
        Ok(())
    }

    /// Removes each of the setting's lines in the section, and returns whether there were any.
    pub fn delete(&mut self, section: Section, name: &str) -> bool {
        let file = decode_lossless(&self.0);
        let mut edited = file.clone();
        for line in lines(&file).iter().rev().filter(|line| line.sets(section, name)) {
            edited.replace_range(line.range.clone(), "");
        }
        self.0 = encode_lossless(&edited);
        edited != file
    }
}

/// A mode and owners that the old value had are kept, unless the new one has its own.
fn with_new_value(file: &str, line: &Line, mut value: String, has_attributes: bool) -> String {
    let (_, old) = line.assignment().unwrap_or_default();
    if !has_attributes && let Some(attributes) = attributes_in(old) {
        value = format!("{value} {attributes}");
    }
    if old.is_empty() && !value.is_empty() {
        value.insert(0, ' ');
    }
    let end = line.range.start + line.indent.len() + line.text.len();
    [&file[..end - old.len()], &value, &file[end..]].concat()
}

fn attributes_in(value: &str) -> Option<&str> {
    let braces = value.get(value.find('{')?..=value.find('}')?)?;
    let (rest, _) = split_attributes(braces).ok()?;
    rest.is_empty().then_some(braces)
}

fn with_new_line(file: &str, section: Section, setting: &str) -> String {
    let ending = if file.contains("\r\n") { "\r\n" } else { "\n" };
    let lines = lines(file);
    let mut in_section = lines.iter().filter(|line| line.section == Some(section));
    let last = in_section.rfind(|line| line.is_header() || line.assignment().is_some());
    let (before, after) = file.split_at(last.map_or(file.len(), |line| line.range.end));

    let mut edited = before.to_owned();
    if !before.is_empty() && !before.ends_with(['\n', '\r']) {
        edited += ending;
    }
    match last {
        None => edited += &format!("[{section:?}]{ending}").to_lowercase(),
        Some(line) if !line.is_header() => edited += line.indent,
        Some(_) => {}
    }
    edited + setting + ending + after
}
