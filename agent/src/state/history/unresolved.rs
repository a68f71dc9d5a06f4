//! Failures of earlier runs that no later run has shown to be over, because it left the resource out.

use std::collections::{HashMap, HashSet};

use ragent_engine::Report;

use super::record::{MAX_LISTED, RunRecord, RunResult, Unresolved};

/// A host whose agent has given way to `apply` must not be in alarm for ever. In seconds.
const MAX_TIME_WITHOUT_AGENT: u64 = 7 * 86_400;

/// What is left after `run`, whose report is given, of the failures up to `previous`. The latest come first.
pub(super) fn after(run: &RunRecord, report: &Report, previous: &RunRecord) -> Vec<Unresolved> {
    let mut failures = own_failures(previous);
    failures.extend_from_slice(&previous.unresolved);
    if failures.is_empty() {
        return failures;
    }
    let was_skipped = report.statuses.iter().map(|status| (&*status.reference, status.skipped)).collect();
    failures.retain(|failure| !is_over(failure, run, &was_skipped));
    let mut seen = HashSet::new();
    failures.retain(|failure| seen.insert((failure.resource.clone(), failure.command.clone())));
    failures.truncate(MAX_LISTED);
    failures
}

fn own_failures(run: &RunRecord) -> Vec<Unresolved> {
    let unresolved = |resource, held_back| Unresolved {
        run: run.number,
        time: run.time,
        resource,
        held_back,
        command: run.command.clone(),
        tags: run.tags.clone(),
        skip_tags: run.skip_tags.clone(),
    };
    let mut failures = Vec::new();
    if run.result == RunResult::Aborted {
        failures.push(unresolved(None, true));
    }
    for failure in run.root_causes() {
        failures.push(unresolved(Some(failure.resource.clone()), failure.held_back > 0));
    }
    failures
}

fn is_over(failure: &Unresolved, run: &RunRecord, was_skipped: &HashMap<&str, bool>) -> bool {
    if run.command == "apply" && failure.command == "agent" {
        return run.time.abs_diff(failure.time) > MAX_TIME_WITHOUT_AGENT;
    }
    let has_same_tags = run.tags == failure.tags && run.skip_tags == failure.skip_tags;
    let covers_all = run.is_complete() || has_same_tags && run.result != RunResult::Aborted;
    let Some(resource) = &failure.resource else {
        // A newer abort stands for the older one.
        return covers_all || run.result == RunResult::Aborted && run.tags.is_empty() && run.skip_tags.is_empty();
    };
    match was_skipped.get(resource.as_str()) {
        Some(true) => false,
        Some(false) => covers_all || !failure.held_back,
        None => covers_all,
    }
}
