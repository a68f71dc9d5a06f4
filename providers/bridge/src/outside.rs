//! Outside providers: programs named after the type that they manage.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde_json::json;

use crate::plugin::Plugin;
use crate::{channel, paths_in};

/// The kernel reads as much of a script's first line.
const SHEBANG_BYTES: u64 = 256;
const WRITABLE_BY_OTHERS: u32 = 0o022;

/// `TYPE` or `TYPE.EXTENSION` in the first directory that has one.
pub fn find(directories: &[PathBuf], kind: &str) -> Option<PathBuf> {
    directories.iter().find_map(|directory| paths_in(directory).into_iter().filter(|path| is_program(path, kind)).min())
}

/// An editor's or a package's leftovers don't count.
fn is_program(path: &Path, kind: &str) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    let is_plain = extension.len() <= 4 && extension.chars().all(|c| c.is_ascii_alphanumeric());
    let is_leftover = !is_plain || ["bak", "old", "orig", "md", "txt"].contains(&&*extension);
    path.file_stem().is_some_and(|stem| stem == kind) && !is_leftover && path.is_file()
}

pub fn plugin(program: PathBuf, timeout: Option<Duration>) -> Plugin {
    let name = format!("the provider {}", program.display());
    Plugin::new(name, move |_| channel::spawn(command(&program)?, timeout), || json!({}))
}

/// Pluginsync delivers no execute bit, so a script is handed to the interpreter that its first line names.
fn command(program: &Path) -> Result<Command> {
    let file = File::open(program).with_context(|| format!("{} can't be read", program.display()))?;
    let metadata = file.metadata()?;
    let is_trusted =
        metadata.mode() & WRITABLE_BY_OTHERS == 0 && [0, Uid::effective().as_raw()].contains(&metadata.uid());
    ensure!(is_trusted, "{} is not run, because another user can change it", program.display());
    let mut start = Vec::new();
    file.take(SHEBANG_BYTES).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let Some((interpreter, argument)) = interpreter_in(&start) else { return Ok(Command::new(program)) };
    let mut command = Command::new(interpreter);
    command.args(argument).arg(program);
    Ok(command)
}

/// As in the kernel, all that follows its name is one argument.
pub(crate) fn interpreter_in(script: &str) -> Option<(&str, Option<&str>)> {
    let line = script.lines().next()?.strip_prefix("#!")?.trim();
    match line.split_once(char::is_whitespace) {
        Some((interpreter, argument)) => Some((interpreter, Some(argument.trim()))),
        None => Some((line, None)),
    }
}
