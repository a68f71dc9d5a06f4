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
use ragent_config::{Color, Config};

use self::console::Console;
pub use self::console::keep_off_stdout;
use self::file::LogFile;
use self::journal::Journal;
use self::syslog::Syslog;
use crate::display::printable_name;

/// Puppet's, so that a site's filters keep working.
const IDENTIFIER: &str = "puppet-agent";
/// How long syslog or the journal may keep a message waiting.
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

/// A destination that fails has nobody to tell, and must not end a run.
trait Destination: Send {
    fn write(&mut self, entry: &Entry);

    fn reopen(&mut self) {}

    /// A line for a person who is watching, which is no part of the log.
    fn print_unlogged(&mut self, _: Level, _: &str) {}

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

/// What `--verbose` and `--debug` ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Normal,
    Verbose,
    Debug,
}

pub struct LogSettings {
    level: Level,
    destinations: Vec<String>,
    facility: String,
    /// `None` leaves it to the terminal.
    color: Option<Color>,
}

impl LogSettings {
    pub fn new(config: &Config, verbosity: Verbosity, default_target: DefaultLogTarget) -> Self {
        let configured = Level::from_name(config.log_level.name()).unwrap_or(Level::Notice);
        let level = match verbosity {
            Verbosity::Normal => configured,
            Verbosity::Verbose => configured.min(Level::Info),
            Verbosity::Debug => Level::Debug,
        };
        let mut destinations = config.logdest.clone();
        if destinations.is_empty() {
            destinations = default_destinations(verbosity, default_target).into_iter().map(str::to_owned).collect();
        }
        destinations.sort_unstable();
        destinations.dedup();
        let color = config.is_set("color").then_some(config.color);
        LogSettings { level, destinations, facility: config.syslogfacility.clone(), color }
    }
}

fn default_destinations(verbosity: Verbosity, target: DefaultLogTarget) -> Vec<&'static str> {
    if target == DefaultLogTarget::Console {
        return vec!["console"];
    }
    let system_log = if Path::new(journal::SOCKET).exists() {
        "journald"
    } else if Path::new(syslog::SOCKET).exists() {
        "syslog"
    } else {
        return vec!["console"];
    };
    if verbosity == Verbosity::Normal || journal::is_the_console() {
        vec![system_log]
    } else {
        vec![system_log, "console"]
    }
}

pub fn configure(settings: &LogSettings) -> Result<()> {
    log::set_level(settings.level);
    let mut opened = Vec::new();
    for name in &settings.destinations {
        opened.push(open(name, settings).with_context(|| format!("Could not set logdest to {name}"))?);
    }
    *destinations() = opened;
    Ok(())
}

fn open(name: &str, settings: &LogSettings) -> Result<Box<dyn Destination>> {
    let facility = || syslog::facility_number(&settings.facility);
    if name.starts_with('/') {
        return Ok(Box::new(LogFile::open(Path::new(name))?));
    }
    if let Some(socket) = name.strip_prefix("syslog:") {
        return Ok(Box::new(Syslog::open(Path::new(socket), facility()?)?));
    }
    Ok(match name {
        "console" => Box::new(Console::new(settings.color)),
        "syslog" => Box::new(Syslog::open(Path::new(syslog::SOCKET), facility()?)?),
        "journald" => Box::new(Journal::new(facility()?)),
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
pub fn print_unlogged(level: Level, text: &str) {
    for destination in destinations().iter_mut() {
        destination.print_unlogged(level, text);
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
