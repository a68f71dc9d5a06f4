//! Messages at Puppet's levels. Each becomes a tracing event and, while a report is open, a line of it.
//!
//! Events have the target `ragent`, a `message`, `puppet_level` (the level's name) and `source`, and
//! where known `resource`, `manifest` and `manifest_line`. Puppet's err and above, warning, notice, info
//! and debug travel as ERROR, WARN, INFO, DEBUG and TRACE, which journald shows at the same priorities.

mod packed;

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
pub use packed::Logs;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Err,
    Alert,
    Emerg,
    Crit,
}

impl Level {
    pub const NAMED: [(&'static str, Level); 9] = [
        ("debug", Self::Debug),
        ("info", Self::Info),
        ("notice", Self::Notice),
        ("warning", Self::Warning),
        ("err", Self::Err),
        ("alert", Self::Alert),
        ("emerg", Self::Emerg),
        ("crit", Self::Crit),
        ("verbose", Self::Info),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, level)| *level)
    }
}

/// The source of messages that are about no resource. Consoles leave it out.
pub const AGENT_SOURCE: &str = "Puppet";
/// The property under which a command's output is logged.
const OUTPUT: &str = "returns";
/// What is said of each resource that waits for a failed one. Consoles leave out all but the first few.
pub const HELD_BACK: &str = "Skipping because of failed dependencies";

#[derive(Clone, Debug)]
pub struct Entry {
    pub level: Level,
    pub message: String,
    /// `/Stage[main]/Main/File[/etc/motd]/content`, or [`AGENT_SOURCE`].
    pub source: String,
    pub resource: Option<String>,
    pub tags: Vec<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub time: Timestamp,
}

impl Entry {
    pub fn new(level: Level, message: impl Into<String>) -> Self {
        let (message, source, time) = (message.into(), AGENT_SOURCE.to_owned(), Timestamp::now());
        Self { level, message, source, resource: None, tags: Vec::new(), file: None, line: None, time }
    }

    /// Whether it is what a command printed.
    pub fn is_output(&self) -> bool {
        self.source.rsplit_once('/').is_some_and(|(_, property)| property == OUTPUT)
    }
}

static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Notice as u8);
static HIDES_ADDRESSES: AtomicBool = AtomicBool::new(false);
static CAPTURED: Mutex<Option<Logs>> = Mutex::new(None);
/// What the log level kept out of the report, and the run's record needs all the same.
static UNLOGGED: Mutex<Option<Logs>> = Mutex::new(None);
thread_local!(static HELD: RefCell<Option<Vec<Entry>>> = const { RefCell::new(None) });

/// Messages below `level` are dropped, from the report too.
pub fn set_level(level: Level) {
    THRESHOLD.store(level as u8, Ordering::Relaxed);
}

pub fn enabled(level: Level) -> bool {
    level as u8 >= THRESHOLD.load(Ordering::Relaxed)
}

/// Starts keeping messages for a report, unless that has begun already.
pub fn start_capture() {
    for kept in [&CAPTURED, &UNLOGGED] {
        kept.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default();
    }
}

pub fn finish_capture() -> Logs {
    CAPTURED.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default()
}

/// Commands' output and the agent's notices and warnings since [`start_capture`], where they are below the log level.
pub fn take_unlogged() -> Logs {
    UNLOGGED.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default()
}

/// For work on an address that `is_secret`. Messages and errors spell an address in ways that [`Subject::scrub`]
/// can't recognise, so every address is cut from them meanwhile.
pub fn hiding_addresses<T>(is_secret: bool, work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    if !is_secret {
        return work();
    }
    let outer = HIDES_ADDRESSES.swap(true, Ordering::Relaxed);
    let result = work();
    HIDES_ADDRESSES.store(outer, Ordering::Relaxed);
    result.map_err(|error| anyhow::Error::msg(without_addresses(&format!("{error:#}"))))
}

fn without_addresses(text: &str) -> String {
    Vec::from_iter(text.split(' ').map(|word| if word.contains("://") { "[redacted]" } else { word })).join(" ")
}

/// For work that may be done over: what it says about resources is returned in place of being logged.
pub fn holding_back<T>(work: impl FnOnce() -> T) -> (T, Vec<Entry>) {
    HELD.set(Some(Vec::new()));
    (work(), HELD.take().unwrap_or_default())
}

pub fn emit(mut entry: Entry) {
    if HIDES_ADDRESSES.load(Ordering::Relaxed) {
        entry.message = without_addresses(&entry.message);
    }
    if !enabled(entry.level) {
        let is_about_run = entry.resource.is_none() && entry.level >= Level::Notice;
        if (is_about_run || entry.is_output())
            && let Some(unlogged) = UNLOGGED.lock().unwrap_or_else(PoisonError::into_inner).as_mut()
        {
            unlogged.push(entry);
        }
        return;
    }
    if entry.resource.is_some() && entry.level != Level::Debug && HELD.with_borrow(Option::is_some) {
        return HELD.with_borrow_mut(|held| held.get_or_insert_default().push(entry));
    }
    macro_rules! event {
        ($level:ident) => {
            tracing::event!(
                target: "ragent",
                tracing::Level::$level,
                message = entry.message.as_str(),
                puppet_level = entry.level.name(),
                source = entry.source.as_str(),
                resource = entry.resource.as_deref(),
                manifest = entry.file,
                manifest_line = entry.line,
            )
        };
    }
    match entry.level {
        Level::Debug => event!(TRACE),
        Level::Info => event!(DEBUG),
        Level::Notice => event!(INFO),
        Level::Warning => event!(WARN),
        _ => event!(ERROR),
    }
    if let Some(captured) = CAPTURED.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        captured.push(entry);
    }
}

macro_rules! shorthands {
    ($($name:ident => $level:ident),*) => {$(
        pub fn $name(message: impl std::fmt::Display) {
            if enabled(Level::$level) || Level::$level >= Level::Notice {
                emit(Entry::new(Level::$level, message.to_string()));
            }
        }
    )*};
}
shorthands!(debug => Debug, info => Info, notice => Notice, warning => Warning, err => Err);

/// The resource that messages are about.
#[derive(Debug, Default)]
pub struct Subject {
    /// `/Stage[main]/Main/File[/etc/motd]`
    pub path: String,
    /// `File[/etc/motd]`
    pub reference: String,
    pub tags: Vec<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    /// The resource's `loglevel`.
    pub level: Option<Level>,
    /// Its sensitive values, longest first.
    pub secrets: Vec<String>,
}

impl Subject {
    /// The last guard for secrets: whatever a provider or a command says, these values are cut from it.
    pub fn scrub(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }

    /// Logs a message about the resource, or about one of its properties.
    pub fn log(&self, level: Level, property: Option<&'static str>, message: &str) {
        if !enabled(level) && property != Some(OUTPUT) {
            return;
        }
        let mut entry = Entry::new(level, self.scrub(message));
        if !self.path.is_empty() {
            entry.source = property.map_or_else(|| self.path.clone(), |property| [&self.path, "/", property].concat());
            entry.resource = Some(self.reference.clone());
        }
        emit(Entry { tags: self.tags.clone(), file: self.file, line: self.line, ..entry });
    }
}
