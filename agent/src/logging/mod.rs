//! The log destinations.

mod console;
mod file;
mod journal;
mod syslog;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ragent_base::log::{self, AGENT_SOURCE, Entry, Level};
use ragent_config::{CommandLine, Config};

use self::console::Console;
pub use self::console::keep_off_stdout;
use self::file::LogFile;
use self::journal::Journal;
use self::syslog::Syslog;
use crate::wording::printable_name;

/// Puppet's, so that a site's filters keep working.
const IDENTIFIER: &str = "puppet-agent";
/// How long syslog or the journal may keep a message waiting.
const LONGEST_STALL: Duration = Duration::from_secs(1);

/// A destination that fails has nobody to tell, and must not end a run.
trait Destination: Send {
    fn write(&mut self, entry: &Entry);

    fn reopen(&mut self) {}

    /// A line for a person who is watching, which is no part of the log.
    fn tell(&mut self, _: Level, _: &str) {}

    fn shows_progress(&self) -> bool {
        false
    }

    fn show_progress(&mut self, _: &str) {}
}

/// `None` for the agent's own messages.
fn source_of(entry: &Entry) -> Option<&str> {
    Some(entry.source.as_str()).filter(|source| *source != AGENT_SOURCE)
}

/// What precedes a message in syslog and the journal.
fn source_prefix(entry: &Entry) -> String {
    source_of(entry).map(|source| format!("({}) ", printable_name(source))).unwrap_or_default()
}

static DESTINATIONS: Mutex<Vec<Box<dyn Destination>>> = Mutex::new(Vec::new());

fn destinations() -> MutexGuard<'static, Vec<Box<dyn Destination>>> {
    DESTINATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Logs to the console until [`configure`] is called.
pub fn start() {
    destinations().push(Box::new(Console::new(None)));
    log::start(|entry| {
        for destination in destinations().iter_mut() {
            destination.write(entry);
        }
    });
}

/// Where a command logs when `logdest` is not set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefaultLogTarget {
    Console,
    /// The journal or syslog, and the console too with `--verbose` or `--debug`.
    SystemLog,
}

pub fn configure(config: &Config, line: &CommandLine, default_target: DefaultLogTarget) -> Result<()> {
    let is_verbose = line.has("verbose") || line.has("test");
    let level = Level::from_name(config.log_level.name()).unwrap_or(Level::Notice);
    log::set_level(level.min(match (line.has("debug"), is_verbose) {
        (true, _) => Level::Debug,
        (false, true) => Level::Info,
        (false, false) => level,
    }));

    let mut names: Vec<&str> = config.logdest.iter().map(String::as_str).collect();
    if names.is_empty() {
        let offered = [("journald", journal::SOCKET), ("syslog", syslog::SOCKET)].into_iter();
        let system = offered
            .filter(|_| default_target == DefaultLogTarget::SystemLog)
            .find(|(_, socket)| Path::new(socket).exists());
        names.extend(system.map(|(name, _)| name));
        if system.is_none() || (is_verbose || line.has("debug")) && !journal::is_the_console() {
            names.push("console");
        }
    }
    names.sort_unstable();
    names.dedup();
    let opened =
        names.iter().map(|name| open(config, name).with_context(|| format!("Could not set logdest to {name}")));
    *destinations() = opened.collect::<Result<_>>()?;
    Ok(())
}

fn open(config: &Config, name: &str) -> Result<Box<dyn Destination>> {
    let facility = || syslog::facility_number(&config.syslogfacility);
    Ok(match name.split_once(':').map_or((name, None), |(kind, socket)| (kind, Some(socket))) {
        _ if name.starts_with('/') => Box::new(LogFile::open(Path::new(name))?),
        ("console", None) => Box::new(Console::new(config.is_set("color").then_some(config.color))),
        ("syslog", socket) => Box::new(Syslog::open(Path::new(socket.unwrap_or(syslog::SOCKET)), facility()?)?),
        ("journald", None) => Box::new(Journal::new(facility()?)),
        _ => bail!("it must be console, syslog, journald or an absolute path"),
    })
}

/// Opens log files anew, after they were rotated.
pub fn reopen() {
    for destination in destinations().iter_mut() {
        destination.reopen();
    }
}

/// Prints a line on the console, if that is a destination, in the level's colour but without its label.
pub fn tell(level: Level, text: &str) {
    for destination in destinations().iter_mut() {
        destination.tell(level, text);
    }
}

pub fn shows_progress() -> bool {
    destinations().iter().any(|destination| destination.shows_progress())
}

/// Replaces the progress line of a terminal. The empty text removes it.
pub fn show_progress(text: &str) {
    for destination in destinations().iter_mut() {
        destination.show_progress(text);
    }
}
