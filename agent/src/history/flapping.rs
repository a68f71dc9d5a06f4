//! Resources that get the same change in run after run.

use std::collections::HashMap;

use serde::Serialize;

use super::{Change, History, RunRecord};

/// Fewer changes in a row may be chance.
const SHORTEST_STREAK: usize = 3;

#[derive(Serialize)]
pub struct Flapper {
    pub runs: usize,
    #[serde(flatten)]
    pub last: Change,
}

/// A refresh only follows from another resource's change.
fn is_own(change: &Change) -> bool {
    !change.noop && change.property != "refresh"
}

/// If the resource was asked for something else in between, that was a deployment.
fn repeats(later: &Change, earlier: &Change) -> bool {
    let declarations = later.background.declaration.as_ref().zip(earlier.background.declaration.as_ref());
    let is_hidden = later.to.as_ref().is_some_and(|value| value.contains("redacted"));
    later.to == earlier.to
        && declarations.is_none_or(|(later, earlier)| later == earlier)
        && (later.corrective || !is_hidden)
}

impl History<'_> {
    /// The longest streaks come first. Runs that left resources out neither count nor break a streak.
    pub fn flapping(&self) -> Vec<Flapper> {
        // Further back, uneventful runs may be missing between the others.
        let mut runs = self.runs(false).take(self.allowance()).filter(RunRecord::is_complete);
        let Some(latest) = runs.next() else { return Vec::new() };
        let mut found = Vec::from_iter(latest.changes.into_iter().filter(is_own).map(|last| Flapper { runs: 1, last }));
        for (later_runs, run) in (1..).zip(runs.filter(|run| run.command == latest.command)) {
            let mut by_resource: HashMap<&str, Vec<&Change>> = HashMap::new();
            for change in run.changes.iter().filter(|change| is_own(change)) {
                by_resource.entry(&change.resource).or_default().push(change);
            }
            let mut goes_on = false;
            for flapper in found.iter_mut().filter(|flapper| flapper.runs == later_runs) {
                let earlier = by_resource.get(flapper.last.resource.as_str());
                if earlier.is_some_and(|changes| changes.iter().any(|change| repeats(&flapper.last, change))) {
                    flapper.runs += 1;
                    goes_on = true;
                }
            }
            if !goes_on {
                break;
            }
        }
        found.retain(|flapper| flapper.runs >= SHORTEST_STREAK);
        found.dedup_by(|one, other| one.last.resource == other.last.resource);
        found.sort_by_key(|flapper| std::cmp::Reverse(flapper.runs));
        found
    }
}
