//! Outside providers: programs named after the type that they manage.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::unistd::Uid;
use serde_json::json;

use crate::Settings;
use crate::channel::Channel;
use crate::peer::Peer;

/// `TYPE` or `TYPE.ENDING` in the first directory that has one. An editor's or a package's leftovers don't count.
pub fn find(directories: &[PathBuf], kind: &str) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        let ending = path.extension().unwrap_or_default().to_string_lossy();
        let is_plain = ending.len() <= 4 && ending.chars().all(|c| c.is_ascii_alphanumeric());
        path.file_stem().is_some_and(|stem| stem == kind)
            && is_plain
            && !["bak", "old", "orig", "md", "txt"].contains(&&*ending)
            && path.is_file()
    };
    directories.iter().find_map(|directory| {
        std::fs::read_dir(directory).ok()?.flatten().map(|entry| entry.path()).filter(is_program).min()
    })
}

pub fn peer(program: PathBuf, settings: &Settings) -> Peer {
    let name = format!("the provider {}", program.display());
    Peer::new(name, settings.timeout, move || Channel::open(command(&program)?), || json!({}))
}

/// Pluginsync delivers no execute bit, so a script is handed to the interpreter that its first line names.
fn command(program: &Path) -> Result<Command> {
    let file = File::open(program).with_context(|| format!("{} can't be read", program.display()))?;
    let metadata = file.metadata()?;
    let mut start = Vec::new();
    let is_trusted = metadata.mode() & 0o022 == 0 && [0, Uid::effective().as_raw()].contains(&metadata.uid());
    ensure!(is_trusted, "{} is not run, because another user can change it", program.display());
    file.take(256).read_to_end(&mut start)?;
    let start = String::from_utf8_lossy(&start);
    let Some((interpreter, argument)) = interpreter_in(&start) else { return Ok(Command::new(program)) };
    let mut command = Command::new(interpreter);
    command.args(argument).arg(program);
    Ok(command)
}

/// As in the kernel, all that follows its name is one argument.
pub(crate) fn interpreter_in(script: &str) -> Option<(&str, Option<&str>)> {
    let line = script.lines().next()?.strip_prefix("#!")?.trim();
    Some(line.split_once(char::is_whitespace).map_or((line, None), |(first, rest)| (first, Some(rest.trim()))))
}
