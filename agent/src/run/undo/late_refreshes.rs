//! A run that is cut off, or has a failure, leaves its refreshes to a later one. This finds each from the other.

use anyhow::Result;
use ragent_undo::{Listed, Record};

use crate::state::State;

/// The refreshes that `record` made for earlier runs: each node, with the run that was going on when it became due.
fn inherited<'a>(record: &Record, all: &'a [Listed]) -> Vec<(usize, &'a Listed)> {
    let mut found = Vec::new();
    for step in record.steps.iter().map(|recorded| &recorded.step) {
        let mut earlier = all.iter().skip_while(|listed| listed.id != record.listed.id).skip(1);
        if let Some(since) = step.pending_since
            && let Some(cause) = step.causes.first()
            && let Some(owing) = earlier.find(|listed| listed.time <= since)
        {
            found.push((cause.node, owing));
        }
    }
    found
}

/// The newest first.
pub fn runs_that_owed_refreshes(state: &State, record: &Record) -> Result<Vec<Listed>> {
    let all = state.undo.list()?;
    let inherited = inherited(record, &all);
    Ok(all.iter().filter(|listed| inherited.iter().any(|(_, owing)| owing.id == listed.id)).cloned().collect())
}

/// The later records that made refreshes for this one, each with their nodes.
pub(super) fn made_for(state: &State, record: &Record) -> Result<Vec<(Record, Vec<usize>)>> {
    let all = state.undo.list()?;
    let mut found = Vec::new();
    for listed in all.iter().take_while(|listed| listed.id != record.listed.id).filter(|it| it.is_unattended()) {
        let Ok(Some(later)) = Record::open(listed.clone()) else { continue };
        let own = inherited(&later, &all).into_iter().filter(|(_, owing)| owing.id == record.listed.id);
        let nodes: Vec<_> = own.map(|(node, _)| node).collect();
        if !nodes.is_empty() {
            found.push((later, nodes));
        }
    }
    Ok(found)
}
