//! The last lines of a run on the console: root causes first, and few enough to be seen at a glance.

use ragent_base::log::{self, Level};

use crate::history::{RunRecord, RunResult};
use crate::logging;
use crate::wording::{abridged, on_one_line, printable};

const MOST_CAUSES: usize = 3;
const LONGEST_CAUSE: usize = 500;

pub(super) fn tell(run: &RunRecord) {
    if !run.has_failed() && !log::enabled(Level::Notice) {
        return;
    }
    let say = |level, text: String| logging::tell(level, &printable(&text));
    let brief = |text: &str| abridged(&on_one_line(text), LONGEST_CAUSE);
    // A cycle has just been printed edge by edge, so its short form will do.
    let errors = run.other_errors().filter(|error| !error.ends_with("dependency cycles detected in graph"));
    let errors: Vec<_> = errors.map(|error| brief(error.split("\n  ").next().unwrap_or(error))).collect();
    // Errors that ended the run are its root causes. Otherwise they yield to the failed resources.
    let (label, failures) =
        if run.result == RunResult::Aborted { ("Cause", 0) } else { ("Problem", run.counts.failed) };
    let last_errors = &errors[errors.len().saturating_sub(MOST_CAUSES.saturating_sub(failures))..];
    for error in last_errors.iter() {
        say(Level::Err, format!("{label}: {error}"));
    }

    let first_failures = run.root_causes().iter().take(MOST_CAUSES - last_errors.len());
    let told = last_errors.len() + first_failures.len();
    for failure in first_failures {
        let output = failure.output.last().map(|line| format!(": {line}")).unwrap_or_default();
        say(Level::Err, format!("Failed: {}", on_one_line(&failure.heading())));
        say(Level::Notice, format!("  {}", brief(&(failure.message.clone() + &output))));
    }
    let untold = errors.len() + if run.root_causes().is_empty() { 0 } else { run.counts.failed } - told;
    if untold > 0 && run.number > 0 {
        say(Level::Notice, format!("For {untold} more, see `ragent history show {}`", run.number));
    }
    let level = if run.has_failed() { Level::Warning } else { Level::Info };
    say(level, format!("Summary: {} ({})", run.tally(), run.catalog_name()));
}
