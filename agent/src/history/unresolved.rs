//! Failures of earlier runs that no later run has shown to be over, because it left the resource out.

use std::collections::HashMap;

use ragent_engine::Report;
use serde::{Deserialize, Serialize};

use super::record::MOST_LISTED;
use super::{RunRecord, RunResult};

/// A host whose agent has given way to `apply` must not be in alarm for ever.
const LONGEST_WITHOUT_AGENT: i64 = 7 * 86_400;

#[derive(Clone, Serialize, Deserialize)]
pub struct Unresolved {
    pub run: u64,
    pub time: i64,
    /// `None` for a run that was aborted.
    pub resource: Option<String>,
    /// Whether more than the resource itself is still to be applied.
    held_back: bool,
    command: String,
    tags: Vec<String>,
    skip_tags: Vec<String>,
}

fn own_failures(run: &RunRecord) -> impl Iterator<Item = Unresolved> {
    let aborted = (run.result == RunResult::Aborted).then_some((None, true));
    let failed = run.root_causes().iter().map(|failure| (Some(failure.resource.clone()), failure.held_back > 0));
    aborted.into_iter().chain(failed).map(|(resource, held_back)| Unresolved {
        run: run.number,
        time: run.time,
        resource,
        held_back,
        command: run.command.clone(),
        tags: run.tags.clone(),
        skip_tags: run.skip_tags.clone(),
    })
}

/// What is left after `run`, whose report is given, of the failures up to `previous`. The latest come first.
pub(super) fn after(run: &RunRecord, report: &Report, previous: &RunRecord) -> Vec<Unresolved> {
    let mut failures = Vec::from_iter(own_failures(previous).chain(previous.unresolved.iter().cloned()));
    if failures.is_empty() {
        return failures;
    }
    let was_skipped: HashMap<&str, bool> = report.statuses.iter().map(|it| (&*it.reference, it.skipped)).collect();
    let is_over = |failure: &Unresolved| {
        if run.command == "apply" && failure.command == "agent" {
            return run.time.abs_diff(failure.time) > LONGEST_WITHOUT_AGENT.unsigned_abs();
        }
        let has_same_tags = run.tags == failure.tags && run.skip_tags == failure.skip_tags;
        let covers_all = run.is_complete() || has_same_tags && run.result != RunResult::Aborted;
        match failure.resource.as_deref().map(|resource| was_skipped.get(resource)) {
            Some(Some(true)) => false,
            Some(Some(false)) => covers_all || !failure.held_back,
            Some(None) => covers_all,
            // A newer abort stands for the older one.
            None => covers_all || run.result == RunResult::Aborted && run.tags.is_empty() && run.skip_tags.is_empty(),
        }
    };
    failures.retain(|failure| !is_over(failure));
    let mut seen = std::collections::HashSet::new();
    failures.retain(|failure| seen.insert((failure.resource.clone(), failure.command.clone())));
    failures.truncate(MOST_LISTED);
    failures
}
