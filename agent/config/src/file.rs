//! puppet.conf's dialect.

use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::text::{decode_lines, ensure_decoded};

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

/// Reads the file. One that is missing has no entries; any other failure is an error.
pub(crate) fn read(path: &Path) -> Result<Vec<Entry>> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && !path.is_symlink() => return Ok(Vec::new()),
        other => other.with_context(|| format!("Could not read {}", path.display()))?,
    };
    let mut section = Section::Main;
    let mut entries = Vec::new();
    for (text, line) in decode_lines(&bytes).lines().zip(1..) {
        let entry = parse_line(text.trim(), line, &mut section)
            .with_context(|| format!("Could not parse {}, line {line}", path.display()))?;
        entries.extend(entry);
    }
    Ok(entries)
}

// Errors never quote a value, which may be a password.
fn parse_line(text: &str, line: usize, section: &mut Section) -> Result<Option<Entry>> {
    if text.is_empty() || text.starts_with('#') {
        return Ok(None);
    }
    ensure_decoded(text)?;
    ensure!(!text.starts_with(';'), "a comment must start with '#', not ';'");
    if let Some(header) = text.strip_prefix('[') {
        *section = header.strip_suffix(']').context("a section header must stand alone, as [name]")?.parse()?;
        return Ok(None);
    }
    let (name, value) = text
        .split_once('=')
        .map(|(name, value)| (name.trim_end(), value.trim_start()))
        .filter(|(name, _)| is_word(name))
        .context("expected 'name = value', a [section] or a # comment")?;
    let (value, attributes) = split_attributes(unquote(value)).with_context(|| format!("in the value of {name}"))?;
    Ok(Some(Entry { section: *section, line, name: name.to_owned(), value, attributes }))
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
