//! What is kept of one run. It is also what `--json` prints. All of it comes from the report, and so is redacted.

use ragent_engine::outline::Background;
use serde::{Deserialize, Serialize};

/// A stored record lists no more than this many changes, failures or skipped resources.
pub(super) const MAX_LISTED: usize = 2000;

/// What the settings say that a run is to do.
pub struct RunScope {
    pub noop: bool,
    /// In seconds.
    pub runinterval: u64,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RunRecord {
    pub format: u32,
    /// Its place in the history, or 0 if it has none.
    pub number: u64,
    /// The report's `transaction_uuid`.
    pub id: String,
    /// Times are in seconds since the epoch.
    pub time: i64,
    pub seconds: f64,
    /// `agent`, `apply` or `repair`
    pub command: String,
    pub noop: bool,
    pub result: RunResult,
    pub environment: String,
    pub version: Option<String>,
    /// The fingerprint of the catalog's outline.
    pub catalog: Option<String>,
    /// Which cached catalog was applied, and why.
    pub cached: Option<String>,
    pub cached_on_failure: bool,
    /// The deploy stamp showed the cached catalog to be current.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_reused: bool,
    /// When the first run fell back on a cached catalog, of those since the server last gave one.
    pub cached_since: Option<i64>,
    /// When the last run without failures began, which may be this one.
    pub last_success: Option<i64>,
    /// When the agent last began a run without `tags`, which may be this one.
    #[serde(default)]
    pub last_whole_run: Option<i64>,
    /// The failures of earlier runs that this one, too, did not try again.
    #[serde(default)]
    pub unresolved: Vec<Unresolved>,
    /// The run died or got stuck, so what it had done by then is not on record.
    #[serde(default)]
    pub outcome_is_unknown: bool,
    pub runinterval: u64,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub counts: Counts,
    /// What went wrong that is no resource's doing.
    pub errors: Vec<String>,
    /// Retries, moves between environments and the like.
    pub notes: Vec<String>,
    /// Those that held back the most come first.
    pub failures: Vec<Failure>,
    pub changes: Vec<Change>,
    /// Left out by tags, by a schedule, or because the run was stopped.
    pub skipped: Vec<String>,
    /// Whether any of the last three lists is cut short.
    pub is_abridged: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunResult {
    Unchanged,
    Changed,
    /// Changes were due, and noop kept them from being made.
    Pending,
    /// Some resources failed.
    Failed,
    /// No catalog was applied, or not to its end.
    Aborted,
    /// The agent was disabled or locked. Such a run is printed, but never stored.
    Skipped,
}

/// Of resources.
#[derive(Clone, Serialize, Deserialize)]
pub struct Counts {
    pub total: usize,
    pub changed: usize,
    pub corrective: usize,
    /// Would have changed or been refreshed, but for noop.
    pub pending: usize,
    pub failed: usize,
    pub held_back: usize,
    pub skipped: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub resource: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    /// The last lines that its command printed.
    pub output: Vec<String>,
    pub held_back: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub resource: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `refresh` for a restart or the like.
    pub property: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub message: String,
    /// It was not made.
    pub noop: bool,
    pub corrective: bool,
    #[serde(flatten)]
    pub background: Background,
}

/// A failure of an earlier run that no later run has shown to be over.
#[derive(Clone, Serialize, Deserialize)]
pub struct Unresolved {
    pub run: u64,
    pub time: i64,
    /// `None` for a run that was aborted.
    pub resource: Option<String>,
    /// Whether more than the resource itself is still to be applied.
    pub(super) held_back: bool,
    pub(super) command: String,
    pub(super) tags: Vec<String>,
    pub(super) skip_tags: Vec<String>,
}

impl RunRecord {
    /// Takes over what is counted across runs, from the last one that was a noop run or not like this.
    pub(super) fn carry_over(&mut self, previous: Option<&RunRecord>) {
        let cached_since = previous.and_then(|previous| previous.cached_since);
        let got_no_catalog = self.command == "apply" || self.result == RunResult::Aborted && self.catalog.is_none();
        if self.cached.is_some() && !self.is_reused {
            self.cached_since = cached_since.or(Some(self.time));
        } else if got_no_catalog {
            self.cached_since = cached_since;
        }
        self.last_success =
            if self.is_success() { Some(self.time) } else { previous.and_then(|previous| previous.last_success) };
        let is_whole = self.command == "agent" && self.tags.is_empty();
        self.last_whole_run =
            if is_whole { Some(self.time) } else { previous.and_then(|previous| previous.last_whole_run) };
    }

    pub fn is_repair(&self) -> bool {
        self.command == "repair"
    }

    pub fn is_success(&self) -> bool {
        !self.has_failed() && self.unresolved.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.result, RunResult::Failed | RunResult::Aborted)
    }

    /// Whether every resource had its turn.
    pub fn is_complete(&self) -> bool {
        self.result != RunResult::Aborted && self.tags.is_empty() && self.skip_tags.is_empty()
    }
}
