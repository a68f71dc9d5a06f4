//! Notes that a run and the daemon leave for `status`. Each counts only while its writer lives.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ragent_base::{atomic, log};
use ragent_config::ManagedPath;
use ragent_store::{FileStore, PidLock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::drift::WatchStatus;
use super::versioned::{Document, FORMAT, decode};
use crate::clock::{monotonic, now};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStatus {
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
pub struct DaemonStatus {
    pub pid: u32,
    /// `None` during a run, and for Puppet's daemon. The note has it on the monotonic clock, which no one can set.
    pub next_run: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct WatchNote<T> {
    pid: u32,
    watch: T,
}

#[derive(Clone)]
pub struct LiveStatus {
    pub(super) store: FileStore,
    pub(super) directory: ManagedPath,
    pub(super) run_lock: PathBuf,
    pub(super) pid_file: PathBuf,
}

impl LiveStatus {
    /// `command` is `agent` or `apply`, which can run side by side.
    pub fn publish_run(&self, command: &str, status: &RunStatus) {
        self.publish(command, status);
    }

    pub fn withdraw_run(&self, command: &str) {
        let _ = std::fs::remove_file(self.path(command));
    }

    /// Where a run of the agent was when it died, if it had lasted long enough to say.
    pub fn last_seen_resource(&self) -> Option<String> {
        self.read::<RunStatus>("agent")?.resource
    }

    pub fn current_run(&self) -> Option<RunStatus> {
        let Some(pid) = PidLock::live_holder(&self.run_lock) else {
            return self.read::<RunStatus>("apply").filter(|status| is_applying(status.pid));
        };
        match self.read::<RunStatus>("agent") {
            Some(status) if status.pid == pid => Some(status),
            _ => Some(RunStatus { pid, ..RunStatus::default() }),
        }
    }

    /// `wait` is the time until the next run.
    pub fn publish_daemon(&self, wait: Option<Duration>) {
        let next_run = wait.map(|wait| monotonic().saturating_add(wait).as_secs() as i64);
        self.publish("daemon", DaemonStatus { pid: std::process::id(), next_run });
    }

    pub fn daemon(&self) -> Option<DaemonStatus> {
        let pid = PidLock::live_holder(&self.pid_file)?;
        let noted = self.read::<DaemonStatus>("daemon").filter(|status| status.pid == pid);
        let wait =
            noted.and_then(|status| status.next_run).map(|time| time.saturating_sub(monotonic().as_secs() as i64));
        Some(DaemonStatus { pid, next_run: wait.map(|wait| now().saturating_add(wait)) })
    }

    pub fn publish_watch(&self, watch: &WatchStatus) {
        self.publish("drift", WatchNote { pid: std::process::id(), watch });
    }

    pub fn withdraw_watch(&self) {
        let _ = std::fs::remove_file(self.path("drift"));
    }

    /// `None` unless a daemon is watching.
    pub fn watch(&self) -> Option<WatchStatus> {
        let note = self.read::<WatchNote<WatchStatus>>("drift")?;
        (PidLock::live_holder(&self.pid_file) == Some(note.pid)).then_some(note.watch)
    }

    /// Even if its daemon is gone.
    pub fn last_watch_status(&self) -> Option<WatchStatus> {
        Some(self.read::<WatchNote<WatchStatus>>("drift")?.watch)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{name}.json"))
    }

    /// Only `status` needs a note, so a failure is no error.
    fn publish(&self, name: &str, body: impl Serialize) {
        if let Err(error) = self.write(name, body) {
            log::debug!("{error:#}");
        }
    }

    fn write(&self, name: &str, body: impl Serialize) -> Result<()> {
        self.store.directory(&self.directory)?;
        atomic::write_unsynced(&self.path(name), &serde_json::to_vec(&Document { format: FORMAT, body })?, 0o640)
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let path = self.path(name);
        let note = decode::<T>(&std::fs::read(&path).ok()?);
        note.inspect_err(|cause| atomic::set_aside(&path, cause)).ok()
    }
}

fn is_applying(pid: u32) -> bool {
    let arguments = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    arguments.split(|byte| *byte == 0).nth(1) == Some(b"apply")
}
