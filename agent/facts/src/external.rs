//! External facts: data files, executables and `FACTER_*` variables.

use std::char::REPLACEMENT_CHARACTER;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::limits;
use ragent_base::process::{self, Command};
use ragent_base::text::decode;
use ragent_release::FactChange;
use serde_json::Value;

use crate::host::{Host, is_executable};
use crate::resolver::Output;
use crate::severity::{self, Fatal};
use crate::tree::Tree;
use crate::yaml;

/// Set for executables, so that one which asks ragent for a fact doesn't start itself for ever.
pub(crate) const NESTING_VARIABLE: &str = "RAGENT_INSIDE_FACTS";
const MAX_QUOTED_STDERR: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Text,
    Json,
    Yaml,
    Executable,
}

pub(crate) fn default_dirs(host: &Host) -> Vec<PathBuf> {
    if host.is_root {
        let mut dirs = vec!["/etc/puppetlabs/facter/facts.d", "/etc/facter/facts.d"];
        if host.has(FactChange::LocalFactsDirectory) {
            dirs.push("/usr/local/etc/facter/facts.d");
        }
        dirs.push("/opt/puppetlabs/facter/facts.d");
        return dirs.into_iter().map(|dir| host.path(dir)).collect();
    }
    let Some(home) = host.env("HOME").map(|home| host.path(home)) else { return Vec::new() };
    vec![home.join(".facter/facts.d"), home.join(".puppetlabs/opt/facter/facts.d")]
}

/// A directory's facts, strongest first, which is the reverse of their names' order.
pub(crate) fn files_in(dir: &Path) -> Result<Vec<(PathBuf, Kind)>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        // After su or setpriv, HOME may be another user's.
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !dir.exists() => return Ok(Vec::new()),
        other => other?,
    };
    let mut paths = entries.map(|entry| entry.map(|entry| entry.path())).collect::<Result<Vec<_>, _>>()?;
    paths.sort_by(|a, b| b.cmp(a));
    Ok(paths.into_iter().filter_map(|path| kind_of(&path).map(|kind| (path, kind))).collect())
}

fn kind_of(path: &Path) -> Option<Kind> {
    if path.file_name()?.as_encoded_bytes().starts_with(b".") {
        return None;
    }
    match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "txt" => Some(Kind::Text),
        "json" => Some(Kind::Json),
        "yaml" => Some(Kind::Yaml),
        "bat" | "cmd" | "com" | "exe" => None,
        _ => is_executable(path).then_some(Kind::Executable),
    }
}

pub(crate) fn resolve(host: &Host, path: &Path, kind: Kind, timeout: Duration) -> Output {
    let mut output = Output::default();
    match load(host, path, kind, timeout, &mut output) {
        Ok(facts) => add_valid_facts(host, facts, &mut output),
        Err(error) => {
            let message = format!("{error:#}; its facts are missing");
            // Facter gives up on an executable after the same time.
            let is_abandoned = kind == Kind::Executable && severity::is_timeout(&error);
            if severity::is_fatal(&error) && !is_abandoned { output.fatal(message) } else { output.warn(message) }
        }
    }
    output
}

fn load(host: &Host, path: &Path, kind: Kind, timeout: Duration, output: &mut Output) -> Result<Tree> {
    let facts = match kind {
        Kind::Text => {
            let facts = pairs(&read_text(path)?);
            note_padding(&facts, output);
            facts
        }
        Kind::Json => hash(json(&read_text(path)?)?)?,
        Kind::Yaml => {
            let text = read_text(path)?;
            yaml::read(&text).and_then(hash).map_err(|error| with_hint(error, &text))?
        }
        Kind::Executable => execute(host, path, timeout, output)?,
    };
    for (name, value) in &facts {
        if yaml::height(value) > limits::NESTING.get() {
            bail!(Fatal(limits::NESTING.refusal(&format!("{name} nests")).to_string()));
        }
    }
    Ok(facts)
}

fn read_text(path: &Path) -> Result<String> {
    let file = fs::metadata(path)?;
    ensure!(file.is_file(), "not a regular file");
    ensure!(file.len() <= limits::FACT_OUTPUT.get() as u64, too_large("it holds"));
    Ok(decode(&limits::FACT_OUTPUT.read_file(path)?))
}

fn add_valid_facts(host: &Host, facts: Tree, output: &mut Output) {
    for (name, value) in facts.into_iter().filter(|(_, value)| !value.is_null()) {
        if name.contains(REPLACEMENT_CHARACTER) || holds(&value, REPLACEMENT_CHARACTER) {
            output.warn(format!("'{name}' is not valid UTF-8, and is left out as in Facter"));
        } else if name.contains('\0') {
            output.warn("a name holds a zero byte, as UTF-16 without a byte order mark does; save it as UTF-8");
        } else if host.has(FactChange::RefusesZeroBytes) && holds(&value, '\0') {
            output.warn(format!("'{name}' holds a zero byte, and is left out as in Facter"));
        } else {
            output.structured.entry(name.to_lowercase()).or_insert(value);
        }
    }
}

fn holds(value: &Value, wanted: char) -> bool {
    match value {
        Value::String(text) => text.contains(wanted),
        Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
        Value::Object(entries) => entries.iter().any(|(key, item)| key.contains(wanted) || holds(item, wanted)),
        _ => false,
    }
}

fn too_large(what: &str) -> Fatal {
    Fatal(limits::FACT_OUTPUT.refusal(what).to_string())
}

/// As in Facter, what an executable printed counts even if it then failed.
fn execute(host: &Host, path: &Path, timeout: Duration, output: &mut Output) -> Result<Tree> {
    let mut command =
        Command::new(path).env(NESTING_VARIABLE, "1").timeout(timeout).output_limit(limits::FACT_OUTPUT.get());
    for name in ["HOME", "USER", "LOGNAME"] {
        if let Some(value) = host.env(name) {
            command = command.env(name, value);
        }
    }
    if host.has(FactChange::MarksExecutables) {
        command = command.env("INSIDE_FACTER", "true");
    }
    let finished = process::run(&command)?;
    ensure!(!finished.truncated, too_large("printed"));
    let complaint: String = String::from_utf8_lossy(&finished.stderr).trim().chars().take(MAX_QUOTED_STDERR).collect();
    match (finished.code, complaint.is_empty()) {
        (0, true) => {}
        (0, false) => output.note(format!("completed with the following stderr message: {complaint}")),
        (code, true) => output.warn(format!("returned {code}")),
        (code, false) => output.warn(format!("returned {code}: {complaint}")),
    }
    printed_facts(&decode(&finished.stdout))
}

pub(crate) fn printed_facts(text: &str) -> Result<Tree> {
    let structured = serde_json::from_str(text).or_else(|_| yaml::read(text));
    if let Ok(Value::Object(facts)) = structured {
        return Ok(facts);
    }
    let flat = pairs(text);
    if !flat.is_empty() || text.trim().is_empty() {
        return Ok(flat);
    }
    let value = structured.context("printed no name=value line, and no valid JSON or YAML")?;
    ensure!(value.is_null(), "printed no name=value line, and no JSON or YAML hash");
    Ok(Tree::new())
}

/// `name=value` lines. Facter trims nothing and knows no comments.
fn pairs(text: &str) -> Tree {
    let pairs = text.split(['\n', '\r']).filter_map(|line| line.split_once('='));
    let complete = pairs.filter(|(name, value)| !name.is_empty() && !value.is_empty());
    complete.map(|(name, value)| (name.to_owned(), value.into())).collect()
}

/// The blanks stay, since the server must see what Facter would send, but whoever typed them hardly meant that.
fn note_padding(facts: &Tree, output: &mut Output) {
    let is_padded = |text: &str| text.trim() != text;
    let mut settings = facts.iter().filter(|(name, _)| !name.trim_start().starts_with('#'));
    if let Some((name, _)) = settings.find(|(name, value)| is_padded(name) || value.as_str().is_some_and(is_padded)) {
        output.note(format!("the blanks around the name or value of '{}' are part of it, as in Facter", name.trim()));
    }
}

fn with_hint(error: anyhow::Error, text: &str) -> anyhow::Error {
    match text.lines().position(|line| line.contains(":\u{a0}")) {
        Some(index) => error.context(format!("line {} has a no-break space after its colon", index + 1)),
        None => error,
    }
}

fn hash(value: Value) -> Result<Tree> {
    match value {
        Value::Object(facts) => Ok(facts),
        Value::Null => Ok(Tree::new()),
        _ => bail!("expected a hash of names and values"),
    }
}

fn json(text: &str) -> Result<Value> {
    let text = without_comments(text);
    if text.trim_ascii().is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&text).context("invalid JSON") }
}

/// Ruby's JSON allows `//` and `/* */`. They are blanked, so that errors keep their positions.
fn without_comments(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let mut index = 0;
    let mut in_string = false;
    while index < bytes.len() {
        match &bytes[index..] {
            [b'\\', ..] => index += 1,
            [b'"', ..] => in_string = !in_string,
            [b'/', second @ (b'/' | b'*'), ..] if !in_string => {
                let closer = if *second == b'/' { "\n" } else { "*/" };
                let inside = index + 2;
                let end = text[inside..].find(closer).map_or(text.len(), |offset| inside + offset + closer.len());
                for byte in bytes[index..end].iter_mut().filter(|byte| **byte != b'\n') {
                    *byte = b' ';
                }
            }
            _ => {}
        }
        index += 1;
    }
    bytes
}

/// `FACTER_role=web`. Facter ignores case, and needs no underscore.
pub(crate) fn from_environment(host: &Host) -> Tree {
    let mut facts = Tree::new();
    for (variable, value) in &host.env {
        let variable = variable.to_ascii_lowercase();
        let Some(rest) = variable.strip_prefix("facter") else { continue };
        let name = rest.strip_prefix('_').unwrap_or(rest);
        if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            facts.insert(name.to_owned(), value.as_str().into());
        }
    }
    facts
}
