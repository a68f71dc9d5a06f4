//! Takes a run back: its steps in reverse, and then the starts and refreshes that make services read the old files.
//!
//! Each step first looks at what is there now, so an undo that was cut off can be made again.

mod item;
mod keys;
mod late_refreshes;
mod paths;
mod reach;
mod resources;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use ragent_base::{log, stop};
use ragent_config::Config;
use ragent_undo::{Cause, Entry, Inverse, Kept, KeptFile, Phase, Record, RecordedStep, Step};

use self::item::Finding;
pub use self::item::{Item, Verdict};
pub(super) use self::late_refreshes::runs_that_owed_refreshes;
use self::paths::Paths;
use self::reach::Reach;
use self::resources::Resources;
use super::providers::secret_places;
use crate::state::State;
use crate::state::hold::Hold;

#[derive(Clone, Copy, Default)]
pub struct UndoOptions {
    /// Only say what would be done.
    pub is_preview: bool,
    /// Also put back files from which the run removed an SSH key.
    pub restores_keys: bool,
}

/// The hold comes first, so that no run redoes what an undo that is cut off has taken back.
/// `rollback` is why the run takes itself back.
pub fn hold_and_take_back(
    config: &Arc<Config>,
    state: &State,
    record: &Record,
    options: UndoOptions,
    rollback: Option<String>,
) -> Result<Vec<Item>> {
    if options.is_preview {
        return take_back(config, state, record, options);
    }
    // A full disk must not stand in the way, since what the run wrote may be what filled it.
    let mut is_held = record.undo_has_ended;
    let mut hold = || {
        if !is_held {
            state.holds.add(Hold::of(record, &state.history.open()?, rollback.clone()))?;
            is_held = true;
        }
        anyhow::Ok(())
    };
    if let Err(error) = hold().and_then(|()| record.mark_begun()) {
        log::warning!("{error:#}");
    }
    let mut items = take_back(config, state, record, options)?;
    if let Err(error) = hold().and_then(|()| record.mark_ended()) {
        items.push(Item::new(&[], Finding::new(Verdict::Failed, format!("{error:#}")), false));
    }
    Ok(items)
}

fn take_back(config: &Arc<Config>, state: &State, record: &Record, options: UndoOptions) -> Result<Vec<Item>> {
    let mut undo = Undo::new(config, record, options);
    if !options.is_preview {
        undo.paths.remember_secrets(secret_places(config))?;
    }
    for recorded in record.steps.iter().rev() {
        undo.reverse(recorded)?;
    }
    undo.mark()?;
    let has_changed_host = undo.items.iter().any(|item| matches!(item.result, Verdict::Undone | Verdict::Pending));
    let mut items = undo.start_and_refresh(|_| true)?;
    if !has_changed_host {
        return Ok(items);
    }
    for (later, nodes) in late_refreshes::made_for(state, record)? {
        let mut undo = Undo::new(config, &later, options);
        let mut notified = Reach::of_events(&later.edges);
        for node in nodes {
            undo.to_refresh.add_with_itself(node);
            notified.add_with_itself(node);
        }
        let is_notified = |step: &Step| step.refreshed.is_some() && step.causes.iter().any(|it| notified.has(it.node));
        items.extend(undo.start_and_refresh(is_notified)?);
    }
    Ok(items)
}

struct Undo<'a> {
    record: &'a Record,
    is_preview: bool,
    paths: Paths<'a>,
    resources: Resources<'a>,
    items: Vec<Item>,
    unmarked: Unmarked,
    /// The subscribers of what this undo has taken back.
    to_refresh: Reach,
    /// Those of what an earlier undo of the same run took back.
    refreshed_earlier: Reach,
    /// Those of what could not be taken back because of a failure.
    held_back: Reach,
}

/// What has been taken back, while the record does not say so yet. One wait for the disk serves many files.
#[derive(Default)]
struct Unmarked {
    numbers: Vec<usize>,
    files: Vec<KeptFile>,
    paths: HashSet<PathBuf>,
}

impl<'a> Undo<'a> {
    fn new(config: &'a Arc<Config>, record: &'a Record, options: UndoOptions) -> Self {
        Undo {
            record,
            is_preview: options.is_preview,
            paths: Paths::new(record, options),
            resources: Resources::new(config, record, options.is_preview),
            items: Vec::new(),
            unmarked: Unmarked::default(),
            to_refresh: Reach::of_events(&record.edges),
            refreshed_earlier: Reach::of_events(&record.edges),
            held_back: Reach::of_events(&record.edges),
        }
    }

    fn start_and_refresh(mut self, is_wanted: impl Fn(&Step) -> bool) -> Result<Vec<Item>> {
        let mut after_failures = Reach::of_order(&self.record.edges);
        for recorded in self.record.steps.iter().filter(|recorded| is_wanted(&recorded.step)) {
            self.start_or_refresh(recorded, &mut after_failures)?;
        }
        Ok(self.items)
    }

    /// Only an undo that has not yet touched the step can tell.
    fn was_changed_since(&self, entries: &[(usize, Entry)]) -> bool {
        let is_untouched = entries.iter().all(|(number, _)| !self.record.undone.contains(number));
        let differs =
            |(_, entry): &(usize, Entry)| matches!(entry, Entry::LeftAs(left) if !self.resources.is_in_sync(left));
        is_untouched && entries.iter().any(differs)
    }

    fn reverse(&mut self, RecordedStep { step, entries, .. }: &RecordedStep) -> Result<()> {
        if self.was_changed_since(entries) {
            self.report(&step.causes, vec![Finding::new(Verdict::Spared, "it was changed since")]);
            return Ok(());
        }
        for (number, entry) in entries.iter().rev().filter(|(_, entry)| !matches!(entry, Entry::LeftAs(_))) {
            ensure!(!stop::requested(), "The undo was asked to stop");
            let causes = match entry {
                Entry::Path(change) => change.cause.and_then(|at| step.causes.get(at..=at)).unwrap_or(&step.causes),
                _ => &step.causes,
            };
            if self.record.undone.contains(number) {
                self.refreshed_earlier.add_changes(causes);
                continue;
            }
            let findings = self.reverse_entry(entry)?;
            let has = |verdict| findings.iter().any(|finding| finding.verdict == verdict);
            let has_failed = has(Verdict::Failed);
            let is_reversed_now = !matches!(entry, Entry::Inverse(Inverse { phase: Phase::Last, .. }));
            let is_complete = is_reversed_now && findings.iter().all(|finding| finding.verdict == Verdict::Undone);
            if is_complete {
                self.note_undone(*number, entry);
            }
            if is_complete || has(Verdict::Undone) {
                self.to_refresh.add_changes(causes);
            }
            self.report(causes, findings);
            if has_failed {
                self.held_back.add_changes(causes);
                // A file system that stays mounted must keep its entry, for instance.
                if matches!(entry, Entry::Inverse(_)) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Gives nothing if all is as it was before the run already.
    fn reverse_entry(&mut self, entry: &Entry) -> Result<Vec<Finding>> {
        let findings = match entry {
            Entry::Path(change) => {
                self.mark_if_met_again(change.path.path())?;
                self.paths.reverse(change)
            }
            Entry::Attributes(change) => {
                self.mark_if_met_again(change.path.path())?;
                self.paths.reverse_attributes(change)
            }
            Entry::Inverse(Inverse { resource, phase: Phase::InReverse, .. }) => {
                self.mark()?;
                self.paths.yield_to_others();
                self.resources.apply(resource)
            }
            Entry::Inverse(_) | Entry::LeftAs(_) => Vec::new(),
            Entry::Irreversible(what) => vec![Finding::new(Verdict::Irreversible, what)],
        };
        Ok(findings)
    }

    fn note_undone(&mut self, number: usize, entry: &Entry) {
        self.unmarked.numbers.push(number);
        if let Entry::Path(change) = entry
            && let Some(Kept::File(file)) = change.kept
        {
            self.unmarked.files.push(file);
        }
    }

    /// After two changes to one path were taken back, a second undo could not tell that the later one had been.
    fn mark_if_met_again(&mut self, path: PathBuf) -> Result<()> {
        if self.unmarked.paths.contains(&path) {
            self.mark()?;
        }
        self.unmarked.paths.insert(path);
        Ok(())
    }

    fn mark(&mut self) -> Result<()> {
        let Unmarked { numbers, files, .. } = std::mem::take(&mut self.unmarked);
        if self.is_preview || numbers.is_empty() {
            return Ok(());
        }
        self.paths.sync()?;
        if let Err(error) = self.record.mark_undone(numbers, &files) {
            log::warning!("{error:#}");
        }
        Ok(())
    }

    fn start_or_refresh(&mut self, recorded: &RecordedStep, after_failures: &mut Reach) -> Result<()> {
        let RecordedStep { number, step, entries } = recorded;
        let Some(Cause { node, .. }) = step.causes.first() else { return Ok(()) };
        let is_done = |number: &usize| self.record.undone.contains(number);
        let start = entries.iter().find_map(|(number, entry)| match entry {
            Entry::Inverse(Inverse { resource, phase: Phase::Last, .. }) => Some((*number, resource)),
            _ => None,
        });
        let is_notified = self.to_refresh.has(*node) || self.refreshed_earlier.has(*node) && !is_done(number);
        let refresh = step.refreshed.as_ref().filter(|_| is_notified);
        let start = start.filter(|(number, _)| !is_done(number) || refresh.is_some());
        if start.is_none() && refresh.is_none() {
            return Ok(());
        }
        ensure!(!stop::requested(), "The undo was asked to stop");
        if self.held_back.has(*node) || after_failures.has(*node) {
            self.report(&step.causes, vec![Finding::new(Verdict::Failed, "held back by an earlier failure")]);
            return Ok(());
        }
        self.paths.yield_to_others();
        let mut findings = start.map(|(_, resource)| self.resources.apply(resource)).unwrap_or_default();
        // A service that has only just been started has read its files.
        if let Some(resource) = refresh
            && findings.is_empty()
        {
            findings = self.resources.refresh(resource);
        }
        if findings.iter().any(|finding| finding.verdict == Verdict::Failed) {
            after_failures.add(*node);
        } else {
            self.unmarked.numbers.push(*number);
            self.unmarked.numbers.extend(start.map(|(number, _)| number));
        }
        self.report(&step.causes, findings);
        self.mark()
    }

    fn report(&mut self, causes: &[Cause], findings: Vec<Finding>) {
        for finding in findings {
            self.items.push(Item::new(causes, finding, self.is_preview));
        }
    }
}
