//! What the watching daemon knows, as it tells `status`, and itself across a restart.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::display::{date_and_age, printable_name};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WatchStatus {
    /// `report` or `repair`
    pub mode: String,
    /// The id of the full run whose catalog is watched. `None` until one has reached its end.
    pub run: Option<String>,
    pub resources: usize,
    /// Why some changes are only found by looking again and again, or not at all.
    pub problems: Vec<String>,
    /// Why nothing is checked just now.
    pub waiting: Option<String>,
    pub drift: Vec<Drift>,
    pub fights: Vec<Fight>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub resource: String,
    /// Its position in the catalog.
    pub position: usize,
    pub state: DriftState,
    /// When the daemon saw it change, in seconds since the epoch.
    pub since: i64,
    /// The same for each of its paths.
    pub paths: BTreeMap<String, i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DriftState {
    /// Something that it stands on has changed, which may have left it in sync.
    Unchecked,
    /// `watch = report` or noop has left it out of sync.
    OutOfSync,
    /// Its schedule or the like keeps it from being checked.
    Skipped,
    HeldBack,
    Failed,
}

/// A resource that drifts again after each repair.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fight {
    pub resource: String,
    pub repairs: u32,
    /// The earliest time of its next repair.
    pub next_repair: i64,
    /// It counts as over then, unless the resource has drifted again.
    pub until: i64,
}

impl WatchStatus {
    pub fn in_state(&self, state: DriftState) -> impl Iterator<Item = &Drift> {
        self.drift.iter().filter(move |drift| drift.state == state)
    }

    /// Without what has not been checked yet.
    pub fn drifted(&self) -> impl Iterator<Item = &Drift> {
        self.drift.iter().filter(|drift| drift.state != DriftState::Unchecked)
    }
}

impl Drift {
    pub fn describe(&self) -> String {
        let state = match self.state {
            DriftState::Unchecked => "may have drifted",
            DriftState::OutOfSync => "is out of sync",
            DriftState::Skipped => "may have drifted, and is left to a full run",
            DriftState::HeldBack => "waits for a resource that could not be repaired",
            DriftState::Failed => "could not be repaired",
        };
        let mut text = format!("{} {state}", printable_name(&self.resource));
        if self.paths.is_empty() {
            text += &format!("\n  since {}", date_and_age(self.since));
        }
        for (path, time) in &self.paths {
            text += &format!("\n  {} changed at {}", printable_name(path), date_and_age(*time));
        }
        text
    }
}

impl Fight {
    pub fn describe(&self) -> String {
        let Fight { resource, repairs, next_repair, .. } = self;
        let wait = date_and_age(*next_repair);
        format!("{} was repaired {repairs} times in a row\n  no repair before {wait}", printable_name(resource))
    }
}
