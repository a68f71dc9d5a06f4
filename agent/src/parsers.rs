//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;

use ragent_config::Settings;

use crate::commands::swap::units::Unit;
use crate::history::live::{Daemon, Running};
use crate::history::{self, RunRecord};
use crate::run::disable::Disabled;
use crate::run::{cache, spool};
use crate::wording::date;

pub fn cached_catalog(bytes: &[u8]) {
    let _ = black_box(cache::read_own(Path::new(""), bytes).map(|cached| cached.to_string()));
}

pub fn spooled_report(bytes: &[u8]) {
    let _ = black_box(spool::decode(bytes.to_vec()));
}

pub fn run_record(bytes: &[u8]) {
    let Ok(run) = history::decode::<RunRecord>(bytes) else { return };
    black_box((run.tally(), run.catalog_name(), run.marks(), run.describe("", 3)));
}

/// The notes of a run and of the daemon, and the lock that disables both.
pub fn notes(settings: &Settings) {
    let running = Running::find(settings);
    let daemon = Daemon::find(settings);
    let disabled = Disabled::find(settings);
    let times = [running.and_then(|it| it.since), daemon.and_then(|it| it.next_run), disabled.and_then(|it| it.until)];
    black_box(times.map(|time| time.map(date)));
}

pub fn unit_properties(shown: &str) {
    black_box(Unit::described(shown, ""));
}
