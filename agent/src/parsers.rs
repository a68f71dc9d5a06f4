//! Ways in to this crate's private parsers, for `tests/fuzz`.

use std::hint::black_box;
use std::path::Path;

use ragent_config::{Overrides, Settings};

use crate::cli::Arguments;
use crate::cli::commands::agent;
use crate::cli::commands::swap::units::Unit;
use crate::daemon::watch::bus;
use crate::display::date;
use crate::state::history::RunRecord;
use crate::state::{self, State, cache, spool, watch};

/// The settings among the agent's flags.
pub fn flags(arguments: &[String]) -> Option<Overrides> {
    Some(Arguments::parse(&agent::COMMAND, arguments).ok()?.settings)
}

pub fn cached_catalog(bytes: &[u8]) {
    let _ = black_box(cache::read_own(Path::new(""), bytes).map(|cached| cached.to_string()));
}

pub fn spooled_report(bytes: &[u8]) {
    let _ = black_box(spool::decode(bytes.to_vec()));
}

pub fn run_record(bytes: &[u8]) {
    let Ok(run) = state::decode::<RunRecord>(bytes) else { return };
    black_box((run.result_text(), run.catalog_name(), run.labels(), run.describe("", 3)));
}

/// The notes of a run and of the daemon, and the lock that disables both.
pub fn notes(settings: &Settings) {
    let state = State::new(settings);
    let running = state.live.current_run();
    let daemon = state.live.daemon();
    black_box(state.live.watch());
    let disabled = state.disable_lock.find();
    let times = [running.and_then(|it| it.since), daemon.and_then(|it| it.next_run), disabled.and_then(|it| it.until)];
    black_box(times.map(|time| time.map(date)));
}

/// What a full run leaves for the daemon to watch, and what a repair answers it.
pub fn watch_files(bytes: &[u8]) {
    let _ = black_box((watch::read_list(bytes), state::decode::<watch::Answer>(bytes)));
}

pub fn systemd_messages(bytes: &[u8]) {
    let _ = black_box(bus::take_messages(&mut bytes.to_vec()));
}

pub fn unit_properties(shown: &str) {
    black_box(Unit::described(shown, ""));
}
