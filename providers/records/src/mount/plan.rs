//! Plan: compares what is wanted with what is there, and gives the step that closes the gap.

use anyhow::Result;
use ragent_api::{Change, Plan, Reader};

use super::fstab::Entry;
use super::spec::{Spec, Status};
use super::state::State;
use super::step::{Action, Step};
use crate::lines::Edit;
use crate::property::Property;

pub fn plan(spec: &Spec, state: &State, host: &Reader) -> Plan<Step> {
    let status = state.status(spec, host);
    match spec.ensure {
        Some(wanted) if !status.satisfies(wanted) => change_status(spec, state, status, wanted),
        _ => change_properties(spec, state, status),
    }
}

fn change_status(spec: &Spec, state: &State, status: Status, wanted: Status) -> Plan<Step> {
    let edits = if wanted == Status::Absent {
        Ok(state.entries_of(spec).iter().map(|entry| Edit::Remove(entry.line)).collect())
    } else {
        entry_edits(spec, state.entry_of(spec))
    };
    let action = match wanted {
        Status::Absent | Status::Unmounted if status.is_mounted() => Action::Unmount,
        Status::Mounted if !status.is_mounted() => Action::Mount,
        _ => Action::EditOnly,
    };
    Plan::Change(vec![ensure_change(status, wanted)], Step::new(spec, state, edits, action))
}

fn change_properties(spec: &Spec, state: &State, status: Status) -> Plan<Step> {
    let entry = state.entry_of(spec);
    let differing = differing(spec, entry);
    if status == Status::Absent || differing.is_empty() {
        return Plan::InSync;
    }
    let values = entry.map(Entry::values).unwrap_or_default();
    let changes: Vec<_> = differing.iter().map(|property| property.change(&values).refreshes_self()).collect();
    let action = if remounts_at_once(spec, &changes) { Action::remount_for(spec) } else { Action::EditOnly };
    Plan::Change(changes, Step::new(spec, state, entry_edits(spec, entry), action))
}

/// Whether the step that makes these changes also remounts, so that it can take back options that are refused.
fn remounts_at_once(spec: &Spec, changes: &[Change]) -> bool {
    spec.ensure == Some(Status::Mounted) && changes.iter().any(|change| change.property == "options")
}

/// The properties that the entry does not have. Without an entry, that is all of them.
fn differing<'a>(spec: &'a Spec, entry: Option<&Entry>) -> Vec<&'a Property> {
    spec.properties.iter().filter(|property| !entry.is_some_and(|entry| entry.has(property))).collect()
}

/// The edit that corrects the entry, or adds it.
fn entry_edits(spec: &Spec, entry: Option<&Entry>) -> Result<Vec<Edit>> {
    let differing = differing(spec, entry);
    let mut wanted = entry.cloned().unwrap_or_default();
    for property in &differing {
        wanted.set(property.name, &property.text());
    }
    match entry {
        Some(_) if differing.is_empty() => Ok(Vec::new()),
        Some(entry) => Ok(vec![Edit::Replace(entry.line, wanted.print()?)]),
        None => {
            wanted.set("name", &spec.point);
            Ok(vec![Edit::append(wanted.print()?)])
        }
    }
}

/// Worded as Puppet words it.
fn ensure_change(status: Status, wanted: Status) -> Change {
    let from = status.name();
    let to = wanted.name();
    let change = Change::new("ensure", from, to);
    if wanted == Status::Absent {
        return change.message(format!("undefined 'ensure' from '{from}'")).event("mount_deleted");
    }
    let message = if status == Status::Absent {
        format!("defined 'ensure' as '{to}'")
    } else {
        format!("ensure changed '{from}' to '{to}'")
    };
    let event = if wanted == Status::Mounted { "mount_mounted" } else { "mount_changed" };
    change.message(message).event(event).refreshes_self()
}

/// The step after a notification, or after the resource's own `applied` changes: a remount, unless that is needless.
pub fn refresh(spec: &Spec, state: &State, applied: &[Change], host: &Reader) -> Option<Step> {
    let is_up_to_date = match applied.iter().find(|change| change.property == "ensure") {
        // A ghost was mounted before it had its entry, and so perhaps with other options.
        Some(change) if change.previous.as_str() == Some(Status::Ghost.name()) => spec.ensure != Some(Status::Mounted),
        Some(_) => true,
        None => remounts_at_once(spec, applied),
    };
    let action = Action::remount_for(spec);
    if is_up_to_date || action == Action::EditOnly || !state.status(spec, host).is_mounted() {
        return None;
    }
    Some(Step::new(spec, state, Ok(Vec::new()), action))
}
