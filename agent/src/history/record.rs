//! What is kept of one run. It is also what `--json` prints. All of it comes from the report, and so is redacted.

use std::collections::HashMap;

use ragent_api::Value;
use ragent_base::log::{Kind, Level, Logs};
use ragent_config::Settings;
use ragent_engine::outline::Background;
use ragent_engine::{Event, EventStatus, Report, Status};
use serde::{Deserialize, Serialize};

use super::unresolved::{self, Unresolved};
use crate::wording::abridged;

pub const FORMAT: u32 = 1;
/// A stored record lists no more than this many changes, failures or skipped resources.
pub(super) const MOST_LISTED: usize = 2000;
const MOST_MESSAGES: usize = 20;
const LONGEST_MESSAGE: usize = 4000;
const LONGEST_VALUE: usize = 300;
const LINES_OF_OUTPUT: usize = 3;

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
    /// `agent` or `apply`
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
    /// Noop held changes back, and none was made.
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

impl RunRecord {
    /// `cached` describes the cached catalog, if one was applied. Only a record that `is_whole` is never abridged.
    pub fn of(report: &Report, settings: &Settings, cached: Option<String>, is_whole: bool) -> Self {
        let is_skipped = |status: &&Status| status.skipped && status.held_back_by.is_none();
        let notable = |status: &&Status| status.skipped || status.would_restart || !status.events.is_empty();
        let notable: Vec<_> = report.statuses.iter().filter(notable).collect();
        let count = |test: fn(&Status) -> bool| notable.iter().filter(|status| test(status)).count();
        let counts = Counts {
            total: report.statuses.len(),
            changed: count(Status::changed),
            corrective: count(Status::corrective_change),
            pending: count(|status| status.would_restart || status.count(EventStatus::Noop) > 0),
            failed: count(Status::failed),
            held_back: count(|status| status.held_back_by.is_some()),
            skipped: notable.iter().copied().filter(is_skipped).count(),
        };
        let result = match counts {
            _ if !report.transaction_completed => RunResult::Aborted,
            Counts { failed: 1.., .. } => RunResult::Failed,
            Counts { changed: 1.., .. } => RunResult::Changed,
            Counts { pending: 1.., .. } => RunResult::Pending,
            _ => RunResult::Unchanged,
        };
        let (most, longest) = if is_whole { (usize::MAX, usize::MAX) } else { (MOST_LISTED, LONGEST_VALUE) };
        let mut changes =
            notable.iter().flat_map(|status| changes_of(status, report.backgrounds.get(&*status.reference), longest));
        let version = &report.configuration_version;
        let mut record = RunRecord {
            format: FORMAT,
            number: 0,
            id: report.transaction_uuid.clone().unwrap_or_default(),
            time: report.time.as_second(),
            seconds: report.times.iter().find(|(name, _)| *name == "total").map_or(0.0, |(_, seconds)| *seconds),
            command: if report.run_mode == "agent" { "agent" } else { "apply" }.to_owned(),
            noop: report.noop,
            result,
            environment: report.environment.clone(),
            version: (!version.is_null()).then(|| version.as_str().map_or_else(|| version.to_string(), str::to_owned)),
            catalog: report.outline.clone(),
            cached,
            cached_on_failure: report.cached_catalog_status == Some("on_failure"),
            cached_since: None,
            last_success: None,
            last_whole_run: None,
            unresolved: Vec::new(),
            outcome_is_unknown: false,
            runinterval: settings.runinterval.as_secs(),
            tags: settings.tags.clone(),
            skip_tags: settings.skip_tags.clone(),
            errors: Vec::new(),
            notes: Vec::new(),
            failures: if counts.failed > 0 { failures_of(report, most) } else { Vec::new() },
            changes: changes.by_ref().take(most).collect(),
            skipped: notable.iter().copied().filter(is_skipped).take(most).map(|it| it.reference.to_string()).collect(),
            is_abridged: changes.next().is_some() || counts.failed.max(counts.skipped) > most,
            counts,
        };
        if let Some(cached) = &record.cached {
            // Each source that failed repeats the whole description.
            for it in record.failures.iter_mut() {
                it.message = it.message.replace(cached, "from a cached catalog");
            }
        }
        record.take_messages(&report.unlogged);
        record.take_messages(&report.logs);
        record
    }

    /// Keeps those of the log's messages that are about the run as a whole. Returns whether there were any.
    pub fn take_messages(&mut self, logs: &Logs) -> bool {
        let general: Vec<_> =
            logs.iter().filter(|entry| entry.kind == Kind::Run && entry.level >= Level::Notice).collect();
        for entry in &general {
            let list = if entry.level >= Level::Err { &mut self.errors } else { &mut self.notes };
            let message = abridged(&entry.message, LONGEST_MESSAGE);
            list.retain(|earlier| *earlier != message);
            // What ended a run comes last, after errors that it survived, such as those of custom facts.
            if list.len() == MOST_MESSAGES {
                list.remove(0);
            }
            list.push(message);
        }
        !general.is_empty()
    }

    /// Carries over what is counted across runs, from the last one that was a noop run or not like this.
    pub fn follow(&mut self, previous: Option<&RunRecord>, report: &Report) {
        let cached_since = previous.and_then(|previous| previous.cached_since);
        let got_no_catalog = self.command == "apply" || self.result == RunResult::Aborted && self.catalog.is_none();
        self.cached_since = match self.cached {
            Some(_) => cached_since.or(Some(self.time)),
            None => cached_since.filter(|_| got_no_catalog),
        };
        self.unresolved = previous.map(|previous| unresolved::after(self, report, previous)).unwrap_or_default();
        self.last_success =
            if self.is_success() { Some(self.time) } else { previous.and_then(|previous| previous.last_success) };
        let is_whole = self.command == "agent" && self.tags.is_empty();
        self.last_whole_run =
            if is_whole { Some(self.time) } else { previous.and_then(|previous| previous.last_whole_run) };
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

fn changes_of(status: &Status, background: Option<&Background>, longest: usize) -> impl Iterator<Item = Change> {
    let refresh = move || Change {
        resource: status.reference.to_string(),
        file: status.file.map(str::to_owned),
        line: status.line,
        property: "refresh".to_owned(),
        from: None,
        to: None,
        message: "Would have triggered 'refresh'".to_owned(),
        noop: true,
        corrective: false,
        background: background.cloned().unwrap_or_default(),
    };
    let text = move |value: &Value| {
        (*value != Value::Undef).then(|| abridged(&value.to_text().unwrap_or_else(|| value.to_string()), longest))
    };
    let events = status.events.iter().filter(|event| matches!(event.status, EventStatus::Success | EventStatus::Noop));
    let change = move |event: &Event| Change {
        property: event.property.unwrap_or(event.name).to_owned(),
        from: text(&event.previous_value),
        to: text(&event.desired_value),
        message: abridged(&event.message, longest),
        noop: event.status == EventStatus::Noop,
        corrective: event.corrective_change,
        ..refresh()
    };
    events.map(change).chain(status.would_restart.then(refresh))
}

fn failures_of(report: &Report, most: usize) -> Vec<Failure> {
    if !report.statuses.iter().any(Status::failed) {
        return Vec::new();
    }
    let mut printed: HashMap<String, Vec<String>> = HashMap::new();
    for entry in report.unlogged.iter().chain(report.logs.iter()).filter(|entry| entry.kind == Kind::Output) {
        printed.entry(entry.resource.unwrap_or_default()).or_default().push(entry.message);
    }
    let failure = |(status, held_back): (&Status, usize)| {
        let events = status.events.iter().filter(|event| event.status == EventStatus::Failure);
        let messages: Vec<_> = events.map(|event| event.message.as_str()).collect();
        let output = printed.remove(&*status.reference).unwrap_or_default();
        let last_lines = output.iter().skip(output.len().saturating_sub(LINES_OF_OUTPUT));
        Failure {
            resource: status.reference.to_string(),
            file: status.file.map(str::to_owned),
            line: status.line,
            message: abridged(&messages.join("\n"), LONGEST_MESSAGE),
            output: last_lines.map(|line| abridged(line, LONGEST_VALUE)).collect(),
            held_back,
        }
    };
    report.root_causes().into_iter().take(most).map(failure).collect()
}
