//! Notes that a run and the daemon leave for `status`. Each counts only while its writer lives.

use std::path::PathBuf;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use ragent_base::{atomic, log};
use ragent_config::Settings;
use ragent_store::PidLock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FORMAT, decode, directory, prepared, write_unsynced};
use crate::wording::now;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    /// `None`, like all below, for a run of Puppet's or one that has only just begun.
    pub time: Option<i64>,
    pub noop: Option<bool>,
    /// `preparing`, `applying` or `reporting`
    pub stage: Option<String>,
    pub resource: Option<String>,
    /// When it came to this resource or stage, to within a second.
    pub since: Option<i64>,
    pub begun: Option<usize>,
    pub total: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Daemon {
    pub pid: u32,
    /// `None` during a run, and for Puppet's daemon. The note has it on the monotonic clock, which no one can set.
    pub next_run: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Note<T> {
    format: u32,
    #[serde(flatten)]
    body: T,
}

fn path(settings: &Settings, name: &str) -> PathBuf {
    directory(settings).join(format!("{name}.json"))
}

/// A note is a courtesy, so a failure is no error.
fn write(settings: &Settings, name: &str, body: impl Serialize) {
    let attempt = || {
        prepared(settings, directory(settings))?;
        write_unsynced(&path(settings, name), &serde_json::to_vec(&Note { format: FORMAT, body })?, 0o640)
    };
    attempt().unwrap_or_else(|error| log::debug!("{error:#}"));
}

fn read<T: DeserializeOwned>(settings: &Settings, name: &str) -> Option<T> {
    let path = path(settings, name);
    let note = decode::<Note<T>>(&std::fs::read(&path).ok()?);
    Some(note.inspect_err(|cause| atomic::set_aside(&path, cause)).ok()?.body)
}

fn monotonic() -> i64 {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(0, |time| Duration::from(time).as_secs() as i64)
}

impl Running {
    /// `command` is `agent` or `apply`, which can run side by side.
    pub fn publish(&self, settings: &Settings, command: &str) {
        write(settings, command, self);
    }

    pub fn withdraw(settings: &Settings, command: &str) {
        let _ = std::fs::remove_file(path(settings, command));
    }

    /// Where a run of the agent was when it died, if it had lasted long enough to say.
    pub fn last_words(settings: &Settings) -> Option<String> {
        read::<Running>(settings, "agent")?.resource
    }

    pub fn find(settings: &Settings) -> Option<Self> {
        let Some(pid) = PidLock::live_holder(&settings.agent_catalog_run_lockfile) else {
            let is_alive = |note: &Running| {
                let arguments = std::fs::read(format!("/proc/{}/cmdline", note.pid)).unwrap_or_default();
                arguments.split(|byte| *byte == 0).nth(1) == Some(b"apply")
            };
            return read(settings, "apply").filter(is_alive);
        };
        read(settings, "agent").filter(|note: &Running| note.pid == pid).or(Some(Running { pid, ..Running::default() }))
    }
}

impl Daemon {
    pub fn publish(settings: &Settings, wait: Option<Duration>) {
        let next_run = wait.map(|wait| monotonic().saturating_add_unsigned(wait.as_secs()));
        write(settings, "daemon", Daemon { pid: std::process::id(), next_run });
    }

    pub fn find(settings: &Settings) -> Option<Self> {
        let pid = PidLock::live_holder(&settings.pidfile)?;
        let noted = read(settings, "daemon").filter(|note: &Daemon| note.pid == pid).and_then(|note| note.next_run);
        Some(Daemon { pid, next_run: noted.map(|time| now().saturating_add(time.saturating_sub(monotonic()))) })
    }
}
