//! What is printed when a run has ended.

use std::io::Write;
use std::sync::Arc;

use ragent_base::log::{self, Level};
use ragent_bridge::RubyUsage;

use super::output;
use crate::display::{abridged, on_one_line, printable};
use crate::logging;
use crate::run::current::Invocation;
use crate::run::{FinishedRun, Outcome};
use crate::state::history::{RunRecord, RunResult};

const MAX_CAUSES: usize = 3;
const MAX_CAUSE_LENGTH: usize = 500;

#[derive(Clone, Copy)]
pub struct RunOutput {
    /// Standard output is then for the record alone.
    pub as_json: bool,
    pub summarize: bool,
}

impl RunOutput {
    /// Has even a run that gets stuck printed in this way.
    pub fn invocation(self) -> Invocation {
        let on_stuck = move |run| {
            self.print(run);
        };
        Invocation { on_stuck: Some(Arc::new(on_stuck)), ..Invocation::default() }
    }

    pub fn print(self, run: FinishedRun) -> Outcome {
        if let Some(reporting_time) = run.reporting_time {
            if self.summarize {
                let timing = run.report.timing_text(reporting_time);
                let ruby = run.ruby_usage.as_ref().map(ruby_text).unwrap_or_default();
                self.print_metrics(&(run.report.summary_text() + &timing + &ruby));
            }
            print_conclusion(&run.record);
        }
        if let Some(warning) = run.fallback_warning {
            log::deliver(warning);
        }
        if self.as_json
            && let Err(error) = output::print_json(&run.record.unabridged(&run.report))
        {
            log::error!("Could not print the run: {error:#}");
        }
        run.outcome
    }

    fn print_metrics(self, text: &str) {
        let text = printable(text);
        if self.as_json {
            let _ = std::io::stderr().write_all(text.as_bytes());
        } else if let Err(error) = output::print(&text) {
            log::error!("Could not print the summary: {error:#}");
        }
    }
}

fn ruby_text(usage: &RubyUsage) -> String {
    let lines: String = usage.lines().iter().map(|line| format!("  {line}\n")).collect();
    format!("What Ruby cost, in CPU time:\n{lines}")
}

/// The last lines on the console: root causes first, and few enough to be seen at a glance.
fn print_conclusion(run: &RunRecord) {
    if !run.has_failed() && !log::enabled(Level::Notice) {
        return;
    }
    // A cycle has just been printed edge by edge, so its short form will do.
    let errors: Vec<_> = run.other_errors().map(|error| brief(error.split("\n  ").next().unwrap_or(error))).collect();
    // Errors that ended the run are its root causes. Otherwise they yield to the failed resources.
    let is_aborted = run.result == RunResult::Aborted;
    let label = if is_aborted { "Cause" } else { "Problem" };
    let room_for_errors = if is_aborted { MAX_CAUSES } else { MAX_CAUSES.saturating_sub(run.counts.failed) };
    let last_errors = &errors[errors.len().saturating_sub(room_for_errors)..];
    for error in last_errors {
        print_line(Level::Err, &format!("{label}: {error}"));
    }

    let first_failures = run.root_causes().iter().take(MAX_CAUSES - last_errors.len());
    let shown = last_errors.len() + first_failures.len();
    for failure in first_failures {
        let output = failure.output.last().map(|line| format!(": {line}")).unwrap_or_default();
        print_line(Level::Err, &format!("Failed: {}", on_one_line(&failure.heading())));
        print_line(Level::Notice, &format!("  {}", brief(&(failure.message.clone() + &output))));
    }
    let failures = if run.root_causes().is_empty() { 0 } else { run.counts.failed };
    let more = errors.len() + failures - shown;
    if more > 0 && run.number > 0 {
        print_line(Level::Notice, &format!("For {more} more, see `ragent history show {}`", run.number));
    }
    let level = if run.has_failed() { Level::Warning } else { Level::Info };
    print_line(level, &format!("Summary: {} ({})", run.result_text(), run.catalog_name()));
}

fn print_line(level: Level, text: &str) {
    logging::print_unlogged(level, &printable(text));
}

fn brief(text: &str) -> String {
    abridged(&on_one_line(text), MAX_CAUSE_LENGTH)
}
