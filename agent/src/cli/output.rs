//! Writes a command's result. Each function that prints gives the exit code 0.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result};
use ragent_facts::Format;
use serde::Serialize;

use super::arguments::Arguments;
use super::as_puppet::Unsupported;
use crate::display::printable;

/// A program gets the text as it is, and a terminal nothing that could steer it.
pub fn print(text: &str) -> Result<u8> {
    if std::io::stdout().is_terminal() { print_bytes(printable(text).as_bytes()) } else { print_bytes(text.as_bytes()) }
}

/// As `--json` decides.
pub fn json_or_text(line: &Arguments, document: &impl Serialize, text: impl FnOnce() -> String) -> Result<u8> {
    if line.has("json") { print_json(document) } else { print(&printable(&text())) }
}

pub fn print_json(document: &impl Serialize) -> Result<u8> {
    print(&(serde_json::to_string_pretty(document)? + "\n"))
}

/// A reader that leaves early is no error.
pub fn print_bytes(bytes: &[u8]) -> Result<u8> {
    let mut out = std::io::stdout();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(0),
        other => other.map(|()| 0).context("Could not write the output"),
    }
}

/// The value of `--render-as`. Puppet has more formats.
pub fn format(line: &Arguments) -> Result<Format> {
    Ok(line.value("render-as").unwrap_or("console").parse().map_err(Unsupported)?)
}

pub fn write_file(path: &Path, content: &[u8]) -> Result<()> {
    if let Some(directory) = path.parent() {
        std::fs::create_dir_all(directory).with_context(|| format!("Could not make {}", directory.display()))?;
    }
    std::fs::write(path, content).with_context(|| format!("Could not write {}", path.display()))
}
