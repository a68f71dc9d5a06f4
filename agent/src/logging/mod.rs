//! A tracing layer that hands each message to the log destinations.

mod console;
mod file;
mod journal;
mod syslog;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use ragent_api::log::{self, AGENT_SOURCE, Level};
use ragent_config::{CommandLine, Config};
use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use self::console::Console;
pub use self::console::keep_off_stdout;
use self::file::LogFile;
use self::journal::Journal;
use self::syslog::Syslog;
use crate::wording::{printable_message, printable_name};

/// Puppet's, so that a site's filters keep working.
const IDENTIFIER: &str = "puppet-agent";
/// How long syslog or the journal may keep a message waiting.
const LONGEST_STALL: Duration = Duration::from_secs(1);

/// A destination that fails has nobody to tell, and must not end a run.
trait Destination: Send {
    fn write(&mut self, record: &Record);

    fn reopen(&mut self) {}

    /// A line for a person who is watching, which is no part of the log.
    fn tell(&mut self, _: Level, _: &str) {}

    fn shows_progress(&self) -> bool {
        false
    }

    fn show_progress(&mut self, _: &str) {}
}

#[derive(Clone, Default)]
struct Record {
    level: Option<Level>,
    message: String,
    /// `None` for the agent's own messages.
    source: Option<String>,
    resource: Option<String>,
    manifest: Option<String>,
    line: Option<u64>,
}

impl Record {
    fn level(&self) -> Level {
        self.level.unwrap_or(Level::Notice)
    }

    /// For every destination but JSON, which has escapes of its own.
    fn printable_message(&self) -> String {
        printable_message(&self.message)
    }

    fn printable_source(&self) -> Option<String> {
        self.source.as_deref().map(printable_name)
    }
}

impl Visit for Record {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.to_owned(),
            "puppet_level" => self.level = Level::from_name(value),
            "source" if value != AGENT_SOURCE => self.source = Some(value.to_owned()),
            "resource" => self.resource = Some(value.to_owned()),
            "manifest" => self.manifest = Some(value.to_owned()),
            _ => {}
        }
    }

    fn record_u64(&mut self, _: &Field, line: u64) {
        self.line = Some(line);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

static DESTINATIONS: Mutex<Vec<Box<dyn Destination>>> = Mutex::new(Vec::new());
static RUN_ID: OnceLock<String> = OnceLock::new();

fn destinations() -> MutexGuard<'static, Vec<Box<dyn Destination>>> {
    DESTINATIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Fanout;

impl<S: tracing::Subscriber> Layer<S> for Fanout {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target() == "ragent"
    }

    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let mut record = Record::default();
        event.record(&mut record);
        destinations().iter_mut().for_each(|destination| destination.write(&record));
    }
}

/// Logs to the console until [`configure`] is called.
pub fn start() {
    destinations().push(Box::new(Console::new(None)));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Fanout)).expect("logging starts once");
}

/// Where a command logs when `logdest` is not set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Usually {
    Console,
    /// The journal or syslog, and the console too with `--verbose` or `--debug`.
    SystemLog,
}

pub fn configure(config: &Config, line: &CommandLine, usually: Usually) -> Result<()> {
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
        let system = offered.filter(|_| usually == Usually::SystemLog).find(|(_, socket)| Path::new(socket).exists());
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
    destinations().iter_mut().for_each(|destination| destination.reopen());
}

/// Prints a line on the console, if that is a destination, in the level's colour but without its label.
pub fn tell(level: Level, text: &str) {
    destinations().iter_mut().for_each(|destination| destination.tell(level, text));
}

pub fn shows_progress() -> bool {
    destinations().iter().any(|destination| destination.shows_progress())
}

/// Replaces the progress line of a terminal. The empty text removes it.
pub fn show_progress(text: &str) {
    destinations().iter_mut().for_each(|destination| destination.show_progress(text));
}

/// Marks the journal's and JSON files' entries from now on as this run's.
pub fn set_run_id(id: &str) {
    RUN_ID.get_or_init(|| id.to_owned());
}
