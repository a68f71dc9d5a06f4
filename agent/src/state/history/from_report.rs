//! Makes a run's record from its report.

use std::collections::HashMap;

use ragent_api::Value;
use ragent_base::log::{Kind, Level, Logs};
use ragent_engine::{EventStatus, Report, Status};

use super::record::{Change, Counts, Failure, MAX_LISTED, RunRecord, RunResult, RunScope};
use crate::display::abridged;
use crate::state::versioned::FORMAT;

const MAX_MESSAGES: usize = 20;
const MAX_MESSAGE_LENGTH: usize = 4000;
const MAX_VALUE_LENGTH: usize = 300;
const LINES_OF_OUTPUT: usize = 3;

impl RunRecord {
    /// `cached` describes the cached catalog, if one was applied.
    pub fn new(report: &Report, scope: &RunScope, cached: Option<String>) -> Self {
        let notable = notable_statuses(report);
        let counts = count(report, &notable);
        let mut failures = if counts.failed > 0 { failures(report, MAX_LISTED) } else { Vec::new() };
        if let Some(cached) = &cached {
            // Each source that failed repeats the whole description.
            for failure in &mut failures {
                failure.message = failure.message.replace(cached, "from a cached catalog");
            }
        }
        let mut all_changes = notable.iter().flat_map(|status| changes(report, status, MAX_VALUE_LENGTH));
        let changes = all_changes.by_ref().take(MAX_LISTED).collect();
        let has_more_changes = all_changes.next().is_some();
        let version = match &report.configuration_version {
            serde_json::Value::Null => None,
            serde_json::Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let mut record = RunRecord {
            format: FORMAT,
            number: 0,
            id: report.transaction_uuid.clone().unwrap_or_default(),
            time: report.time.as_second(),
            seconds: report.times.iter().find(|(name, _)| *name == "total").map_or(0.0, |(_, seconds)| *seconds),
            command: if report.run_mode == "user" { "apply" } else { report.run_mode }.to_owned(),
            noop: report.noop,
            result: result(report, &counts),
            environment: report.environment.clone(),
            version,
            catalog: report.outline.clone(),
            cached,
            cached_on_failure: report.cached_catalog_status == Some("on_failure"),
            is_reused: false,
            cached_since: None,
            last_success: None,
            last_whole_run: None,
            unresolved: Vec::new(),
            outcome_is_unknown: false,
            runinterval: scope.runinterval,
            tags: scope.tags.clone(),
            skip_tags: scope.skip_tags.clone(),
            errors: Vec::new(),
            notes: Vec::new(),
            failures,
            changes,
            skipped: skipped(&notable).take(MAX_LISTED).collect(),
            is_abridged: has_more_changes || counts.failed.max(counts.skipped) > MAX_LISTED,
            counts,
        };
        record.take_messages(&report.unlogged);
        record.take_messages(&report.logs);
        record
    }

    /// With every entry of its lists, as `--json` prints it.
    pub fn unabridged(self, report: &Report) -> Self {
        let notable = notable_statuses(report);
        let mut changes: Vec<_> = notable.iter().flat_map(|status| changes(report, status, usize::MAX)).collect();
        for change in &mut changes {
            // It only serves to compare stored runs.
            change.background.declaration = None;
        }
        let failures = if self.counts.failed > 0 { failures(report, usize::MAX) } else { Vec::new() };
        RunRecord { failures, changes, skipped: skipped(&notable).collect(), is_abridged: false, ..self }
    }

    /// Keeps those of the log's messages that are about the run as a whole. Returns whether there were any.
    pub fn take_messages(&mut self, logs: &Logs) -> bool {
        let general: Vec<_> =
            logs.iter().filter(|entry| entry.kind == Kind::Run && entry.level >= Level::Notice).collect();
        for entry in &general {
            let list = if entry.level >= Level::Err { &mut self.errors } else { &mut self.notes };
            let message = abridged(&entry.message, MAX_MESSAGE_LENGTH);
            list.retain(|earlier| *earlier != message);
            // What ended a run comes last, after errors that it survived, such as those of custom facts.
            if list.len() == MAX_MESSAGES {
                list.remove(0);
            }
            list.push(message);
        }
        !general.is_empty()
    }
}

/// In most runs these are few, so a large catalog is walked only once.
fn notable_statuses(report: &Report) -> Vec<&Status> {
    report
        .statuses
        .iter()
        .filter(|status| status.skipped || status.would_restart || !status.events.is_empty())
        .collect()
}

fn is_skipped(status: &Status) -> bool {
    status.skipped && status.held_back_by.is_none()
}

fn skipped(notable: &[&Status]) -> impl Iterator<Item = String> {
    notable.iter().filter(|status| is_skipped(status)).map(|status| status.reference.to_string())
}

fn count(report: &Report, notable: &[&Status]) -> Counts {
    let count = |test: fn(&Status) -> bool| notable.iter().filter(|status| test(status)).count();
    Counts {
        total: report.statuses.len(),
        changed: count(Status::changed),
        corrective: count(Status::corrective_change),
        pending: count(|status| status.would_restart || status.count(EventStatus::Noop) > 0),
        failed: count(Status::failed),
        held_back: count(|status| status.held_back_by.is_some()),
        skipped: count(is_skipped),
    }
}

fn result(report: &Report, counts: &Counts) -> RunResult {
    if !report.transaction_completed {
        RunResult::Aborted
    } else if counts.failed > 0 {
        RunResult::Failed
    } else if counts.changed > 0 {
        RunResult::Changed
    } else if counts.pending > 0 {
        RunResult::Pending
    } else {
        RunResult::Unchanged
    }
}

fn changes(report: &Report, status: &Status, max_length: usize) -> Vec<Change> {
    let new_change = |property: &str, message: String| Change {
        resource: status.reference.to_string(),
        file: status.file.map(str::to_owned),
        line: status.line,
        property: property.to_owned(),
        from: None,
        to: None,
        message,
        noop: true,
        corrective: false,
        background: report.backgrounds.get(&*status.reference).cloned().unwrap_or_default(),
    };
    let mut changes = Vec::new();
    for event in status.events.iter().filter(|event| matches!(event.status, EventStatus::Success | EventStatus::Noop)) {
        changes.push(Change {
            from: value_text(&event.previous_value, max_length),
            to: value_text(&event.desired_value, max_length),
            noop: event.status == EventStatus::Noop,
            corrective: event.corrective_change,
            ..new_change(event.property.unwrap_or(event.name), abridged(&event.message, max_length))
        });
    }
    if status.would_restart {
        changes.push(new_change("refresh", "Would have triggered 'refresh'".to_owned()));
    }
    changes
}

fn value_text(value: &Value, max_length: usize) -> Option<String> {
    if *value == Value::Undef {
        return None;
    }
    Some(abridged(&value.to_text().unwrap_or_else(|| value.to_string()), max_length))
}

fn failures(report: &Report, most: usize) -> Vec<Failure> {
    let mut output_by_resource: HashMap<String, Vec<String>> = HashMap::new();
    for entry in report.unlogged.iter().chain(report.logs.iter()).filter(|entry| entry.kind == Kind::Output) {
        output_by_resource.entry(entry.resource.unwrap_or_default()).or_default().push(entry.message);
    }
    let mut failures = Vec::new();
    for (status, held_back) in report.root_causes().into_iter().take(most) {
        let events = status.events.iter().filter(|event| event.status == EventStatus::Failure);
        let messages: Vec<_> = events.map(|event| event.message.as_str()).collect();
        let output = output_by_resource.remove(&*status.reference).unwrap_or_default();
        let last_lines = &output[output.len().saturating_sub(LINES_OF_OUTPUT)..];
        failures.push(Failure {
            resource: status.reference.to_string(),
            file: status.file.map(str::to_owned),
            line: status.line,
            message: abridged(&messages.join("\n"), MAX_MESSAGE_LENGTH),
            output: last_lines.iter().map(|line| abridged(line, MAX_VALUE_LENGTH)).collect(),
            held_back,
        });
    }
    failures
}
