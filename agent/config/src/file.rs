//! puppet.conf's dialect.

use std::ops::Range;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::text::{decode, ensure_decoded};

/// The section that a command reads before `[main]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Main,
    Agent,
    Server,
    User,
}

impl FromStr for Section {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "main" => Section::Main,
            "agent" => Section::Agent,
            "server" | "master" => Section::Server,
            "user" => Section::User,
            _ => bail!("there is no section [{name}]: only main, agent, server, master and user exist"),
        })
    }
}

/// The `{owner = root, mode = 644}` that may follow a value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Attributes {
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub section: Section,
    pub line: usize,
    pub name: String,
    pub value: String,
    pub attributes: Attributes,
}

/// The line that gives the setting to a command that reads `section`.
pub(crate) fn entry_in_effect<'a>(entries: &'a [Entry], section: Section, name: &str) -> Option<&'a Entry> {
    let first_in = |section| entries.iter().find(|entry| entry.section == section && entry.name == name);
    first_in(section).or_else(|| first_in(Section::Main))
}

pub(crate) struct Line<'a> {
    /// Its bytes in the file, with its ending.
    pub range: Range<usize>,
    /// The blanks before it.
    pub indent: &'a str,
    /// Without the blanks around it.
    pub text: &'a str,
    /// `None` at and below a header that names no section.
    pub section: Option<Section>,
}

impl<'a> Line<'a> {
    pub fn is_header(&self) -> bool {
        self.text.starts_with('[')
    }

    /// The name and the value, as they are written.
    pub fn assignment(&self) -> Option<(&'a str, &'a str)> {
        if self.text.starts_with('#') {
            return None;
        }
        let (name, value) = self.text.split_once('=')?;
        Some((name.trim_end(), value.trim_start()))
    }

    pub fn sets(&self, section: Section, name: &str) -> bool {
        self.section == Some(section) && self.assignment().is_some_and(|(own, _)| own == name)
    }
}

/// Splits a file at LF, CR or CRLF. It need not make sense.
pub(crate) fn lines(file: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut section = Some(Section::Main);
    let mut rest = file.strip_prefix('\u{feff}').unwrap_or(file);
    while !rest.is_empty() {
        let length = match rest.find(['\n', '\r']) {
            Some(end) if rest[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None => rest.len(),
        };
        let start = file.len() - rest.len();
        let whole = &rest[..length];
        let text = whole.trim();
        if text.starts_with('[') {
            section = parse_header(text).ok();
        }
        let indent = &whole[..length - whole.trim_start().len()];
        lines.push(Line { range: start..start + length, indent, text, section });
        rest = &rest[length..];
    }
    lines
}

fn parse_header(text: &str) -> Result<Section> {
    let name = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    name.context("a section header must stand alone, as [name]")?.parse()
}

/// Reads the file. One that is missing has no entries; any other failure is an error.
pub(crate) fn read(path: &Path) -> Result<Vec<Entry>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => return Ok(Vec::new()),
        other => other.with_context(|| format!("Could not read {}", path.display()))?,
    };
    let mut entries = Vec::new();
    for (line, number) in lines(&decode(&bytes)).iter().zip(1..) {
        let entry =
            parse_line(line, number).with_context(|| format!("Could not parse {}, line {number}", path.display()))?;
        entries.extend(entry);
    }
    Ok(entries)
}

/// A setting from the environment.conf in this directory. As in Puppet, only `[main]` counts.
pub fn environment_setting(directory: &Path, name: &str) -> Option<String> {
    let file = decode(&std::fs::read(directory.join("environment.conf")).ok()?);
    let (_, value) = lines(&file).iter().find(|line| line.sets(Section::Main, name))?.assignment()?;
    Some(value.trim_matches(['"', '\'']).to_owned())
}

// Errors never quote a value, which may be a password.
fn parse_line(line: &Line, number: usize) -> Result<Option<Entry>> {
    if line.text.is_empty() || line.text.starts_with('#') {
        return Ok(None);
    }
    ensure_decoded(line.text)?;
    ensure!(!line.text.starts_with(';'), "a comment must start with '#', not ';'");
    if line.is_header() {
        parse_header(line.text)?;
        return Ok(None);
    }
    let section = line.section.context("it is in no section")?;
    let assignment = line.assignment().filter(|(name, _)| is_word(name));
    let (name, value) = assignment.context("expected 'name = value', a [section] or a # comment")?;
    let (value, attributes) = split_attributes(unquote(value)).with_context(|| format!("in the value of {name}"))?;
    Ok(Some(Entry { section, line: number, name: name.to_owned(), value, attributes }))
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Drops outer quotes. Puppet also drops one that has no partner, which breaks `echo 'a b'`.
pub(crate) fn unquote(value: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value).trim_end()
}

pub(crate) fn split_attributes(value: &str) -> Result<(String, Attributes)> {
    let mut attributes = Attributes::default();
    let braces = value.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    let Some((before, (inside, after))) = braces.filter(|(_, (inside, _))| !inside.is_empty()) else {
        return Ok((value.to_owned(), attributes));
    };
    for pair in inside.split(',') {
        match pair.split_once('=').map(|(key, word)| (key.trim(), word.trim())).filter(|(_, word)| is_word(word)) {
            Some(("owner", word)) => attributes.owner = Some(word.to_owned()),
            Some(("group", word)) => attributes.group = Some(word.to_owned()),
            Some(("mode", word)) => {
                let mode = u32::from_str_radix(word, 8).ok().filter(|&mode| mode <= 0o7777);
                attributes.mode = Some(mode.context("a mode must be an octal number")?);
            }
            _ => bail!("braces may hold only owner, group and mode, as in {{mode = 644}}; write ${{name}} as $name"),
        }
    }
    Ok((format!("{before}{after}").trim_end().to_owned(), attributes))
}
