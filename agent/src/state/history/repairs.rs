//! Repairs reach the server as log entries in the next run's report.
//!
//! A report of their own would become the node's latest in PuppetDB and Foreman, and hide the full run's failures.

use jiff::Timestamp;
use ragent_base::log::{Entry, Kind, Level};

use super::{History, RunRecord};
use crate::display::counted;

const MAX_ENTRIES: usize = 200;

impl History<'_> {
    /// Those since the agent's last report, oldest first.
    pub fn unreported_repairs(&self) -> Vec<RunRecord> {
        if self.repairs().next().is_none() {
            return Vec::new();
        }
        // A run that failed before it began took no time, and made no report.
        let has_report = |run: &RunRecord| run.command == "agent" && run.seconds > 0.0;
        let mut repairs: Vec<_> = self.all().take_while(|run| !has_report(run)).filter(RunRecord::is_repair).collect();
        repairs.reverse();
        repairs
    }
}

/// None is an error, which Foreman would count as a failure of the run that carries it.
pub fn log_entries(repairs: &[RunRecord]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for repair in repairs {
        let entry = |level, resource: Option<&String>, text: &str| {
            let mut entry = Entry::new(level, Kind::Detail, format!("Repair {}: {text}", repair.number));
            entry.source = resource.cloned().unwrap_or(entry.source);
            entry.tags = vec!["repair"];
            entry.time = Timestamp::from_second(repair.time).unwrap_or(entry.time);
            entry
        };
        for change in repair.changes.iter().filter(|change| !change.noop) {
            entries.push(entry(Level::Notice, Some(&change.resource), &change.effect()));
        }
        for failure in &repair.failures {
            entries.push(entry(Level::Warning, Some(&failure.resource), &failure.message));
        }
        for message in repair.errors.iter().chain(&repair.notes) {
            entries.push(entry(Level::Warning, None, message));
        }
    }
    if entries.len() > MAX_ENTRIES {
        let rest = counted(entries.len() - MAX_ENTRIES, "more event");
        entries.truncate(MAX_ENTRIES);
        entries.push(Entry::new(Level::Notice, Kind::Detail, format!("Repairs had {rest}; see `ragent history`")));
    }
    entries
}
