//! Resources that get the same change in run after run.

use std::collections::HashMap;

use serde::Serialize;

use super::{Change, History, RunRecord};

/// Fewer changes in a row may be chance.
const SHORTEST_STREAK: usize = 3;

#[derive(Serialize)]
pub struct FlappingResource {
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
    let is_declared_alike = match (&later.background.declaration, &earlier.background.declaration) {
        (Some(later), Some(earlier)) => later == earlier,
        _ => true,
    };
    let is_hidden = later.to.as_ref().is_some_and(|value| value.contains("redacted"));
    later.to == earlier.to && is_declared_alike && (later.corrective || !is_hidden)
}

impl History<'_> {
    /// The longest streaks come first. Runs that left resources out neither count nor break a streak.
    pub fn flapping(&self) -> Vec<FlappingResource> {
        // Further back, uneventful runs may be missing between the others.
        let mut runs = self.runs(false).take(self.store.max_runs).filter(RunRecord::is_complete);
        let Some(latest) = runs.next() else { return Vec::new() };
        let own_changes = latest.changes.into_iter().filter(is_own);
        let mut found: Vec<_> = own_changes.map(|last| FlappingResource { runs: 1, last }).collect();
        for (later_runs, run) in (1..).zip(runs.filter(|run| run.command == latest.command)) {
            let mut by_resource: HashMap<&str, Vec<&Change>> = HashMap::new();
            for change in run.changes.iter().filter(|change| is_own(change)) {
                by_resource.entry(&change.resource).or_default().push(change);
            }
            let mut goes_on = false;
            for resource in found.iter_mut().filter(|resource| resource.runs == later_runs) {
                let earlier = by_resource.get(resource.last.resource.as_str());
                if earlier.is_some_and(|changes| changes.iter().any(|change| repeats(&resource.last, change))) {
                    resource.runs += 1;
                    goes_on = true;
                }
            }
            if !goes_on {
                break;
            }
        }
        found.retain(|resource| resource.runs >= SHORTEST_STREAK);
        found.dedup_by(|one, other| one.last.resource == other.last.resource);
        found.sort_by_key(|resource| std::cmp::Reverse(resource.runs));
        found
    }
}
