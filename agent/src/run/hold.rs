//! Decides which holds still stand for a run's catalog, and lifts the others.

use anyhow::Result;
use ragent_base::log;
use ragent_engine::{Held, Report, Status, Transaction};
use ragent_net::Files;

use super::identity::RunKind;
use crate::state::State;
use crate::state::hold::Hold;

/// Only a run that `may_lift` changes what is stored. Others go by the same rule.
pub(super) fn standing(
    state: &State,
    kind: RunKind,
    transaction: &Transaction,
    files: &Files,
    may_lift: bool,
) -> Result<Vec<Held>> {
    let stored = state.holds.load()?;
    let mut kept = Vec::new();
    let mut standing = Vec::new();
    for mut hold in stored.iter().cloned() {
        if hold.command == kind.command() {
            // A fix that is tried in another environment must not free the old catalog in this one.
            hold.is_dormant = hold.environment != files.environment;
            // A repair has only the old catalog and the old sources.
            if !hold.is_dormant && kind != RunKind::Repair && has_new_catalog(&hold, transaction, files) {
                let lifted = if may_lift { "is lifted" } else { "would be lifted" };
                log::notice!("The catalog has changed since {}, so the hold {lifted}", hold.summary.cause());
                continue;
            }
            if !hold.is_dormant {
                standing.push(held(&hold));
            }
        }
        kept.push(hold);
    }
    if may_lift && kept != stored {
        state.holds.save(kept)?;
    }
    Ok(standing)
}

/// What a rollback could not take back is in sync, and fails nothing. The run must not pass for good all the same.
pub(super) fn fail_after_rollback(holds: &[Held], report: &mut Report) {
    if let Some(hold) = holds.iter().find(|hold| hold.fails)
        && !report.statuses.iter().any(Status::failed)
    {
        log::error!("{}", hold.reason);
        report.add_failure("Rollback[hold]", hold.reason.clone());
    }
}

/// A fix may also be in a file on the server, which only a static catalog would show. A doubt leaves the hold.
fn has_new_catalog(hold: &Hold, transaction: &Transaction, files: &Files) -> bool {
    let is_same = hold.catalog == transaction.digest() || hold.later_outline.as_deref() == Some(transaction.outline());
    !is_same || hold.sources.iter().any(|answer| answer.still_holds(files).is_ok_and(|holds| !holds))
}

fn held(hold: &Hold) -> Held {
    let summary = &hold.summary;
    Held {
        resources: summary.resources.clone(),
        reason: format!("On hold until the catalog changes or `ragent undo --lift`, since {}", summary.cause()),
        fails: summary.rollback.is_some(),
    }
}
