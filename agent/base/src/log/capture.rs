//! Where an entry goes: to the destinations and the report if its level is enabled, or into a buffer.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::{Entry, Kind, Level, Logs};

pub(super) static DESTINATIONS: OnceLock<fn(&Entry)> = OnceLock::new();
static THRESHOLD: AtomicU8 = AtomicU8::new(Level::Notice as u8);
static FOR_REPORT: Mutex<Option<Logs>> = Mutex::new(None);
static UNLOGGED: Mutex<Option<Logs>> = Mutex::new(None);
thread_local!(static BUFFER: RefCell<Option<Vec<Entry>>> = const { RefCell::new(None) });

fn lock(logs: &Mutex<Option<Logs>>) -> MutexGuard<'_, Option<Logs>> {
    logs.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Messages below `level` are dropped, from the report too.
pub fn set_level(level: Level) {
    THRESHOLD.store(level as u8, Ordering::Relaxed);
}

pub fn enabled(level: Level) -> bool {
    level as u8 >= THRESHOLD.load(Ordering::Relaxed)
}

/// Whether the run's record needs a message even when it is below the log level.
pub(super) fn is_recorded(level: Level, kind: Kind) -> bool {
    kind == Kind::Output || kind == Kind::Run && level >= Level::Notice
}

/// Starts keeping messages for a report, unless that has begun already.
pub fn start_capture() {
    lock(&FOR_REPORT).get_or_insert_default();
    lock(&UNLOGGED).get_or_insert_default();
}

pub fn finish_capture() -> Logs {
    lock(&FOR_REPORT).take().unwrap_or_default()
}

/// What the log level has kept out of the report since [`start_capture`], and the run's record needs.
pub fn take_unlogged() -> Logs {
    lock(&UNLOGGED).take().unwrap_or_default()
}

/// For work that may be done over: what it says about resources is returned, for [`deliver`].
pub fn buffered<T>(work: impl FnOnce() -> T) -> (T, Vec<Entry>) {
    BUFFER.set(Some(Vec::new()));
    let result = work();
    (result, BUFFER.take().unwrap_or_default())
}

pub fn deliver(entry: Entry) {
    if !enabled(entry.level) {
        if is_recorded(entry.level, entry.kind)
            && let Some(unlogged) = lock(&UNLOGGED).as_mut()
        {
            unlogged.push(entry);
        }
        return;
    }
    if entry.resource.is_some() && entry.level != Level::Debug && BUFFER.with_borrow(Option::is_some) {
        BUFFER.with_borrow_mut(|buffer| buffer.get_or_insert_default().push(entry));
        return;
    }
    if let Some(write) = DESTINATIONS.get() {
        write(&entry);
    }
    if let Some(logs) = lock(&FOR_REPORT).as_mut() {
        logs.push(entry);
    }
}
