//! The resources that have drifted or may have, and when each is due for a repair.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use ragent_base::log;
use ragent_engine::watch::{Observation, Verdict};

use super::damping::{FIGHTS, IDLE_CHECKS, RETRIES, Streak};
use crate::clock::{monotonic, now};
use crate::display::rough_duration;
use crate::state::drift::{Drift, DriftState, Fight, WatchStatus};

/// A tree may have any number.
const MAX_PATHS: usize = 1000;

#[derive(Default)]
pub struct Ledger {
    /// By position in the catalog.
    entries: BTreeMap<usize, Entry>,
    /// By reference, since a fight outlasts a catalog.
    fights: HashMap<String, Streak>,
    idle_checks: HashMap<String, Streak>,
}

struct Entry {
    drift: Drift,
    /// It has changed since it was last checked.
    is_touched: bool,
    retries: Streak,
}

impl Ledger {
    /// Takes over from the daemon that this one replaces. All that had drifted is checked again.
    pub fn restore(&mut self, status: WatchStatus, is_same_run: bool) {
        for fight in status.fights.into_iter().filter(|fight| fight.until > now()) {
            // The clock may have been set meanwhile.
            let wait = fight.next_repair.saturating_sub(now()).clamp(-3600, 3600);
            let not_before = Duration::from_secs(monotonic().as_secs().saturating_add_signed(wait));
            self.fights.insert(fight.resource, Streak { count: fight.repairs, not_before });
        }
        for drift in status.drift.into_iter().filter(|_| is_same_run) {
            self.entries.insert(drift.position, Entry { drift, is_touched: true, retries: Streak::default() });
        }
    }

    pub fn touch(&mut self, resource: &Observation, path: Option<&Path>) {
        let entry = self.entry(resource);
        entry.is_touched = true;
        if let Some(path) = path.filter(|_| !resource.hides_paths && entry.drift.paths.len() < MAX_PATHS) {
            entry.drift.paths.entry(path.to_string_lossy().into_owned()).or_insert_with(now);
        }
    }

    /// For when the settings have changed what a repair may do.
    pub fn touch_all(&mut self) {
        for entry in self.entries.values_mut() {
            entry.is_touched |= matches!(entry.drift.state, DriftState::OutOfSync | DriftState::Skipped);
        }
    }

    fn entry(&mut self, Observation { position, resource, .. }: &Observation) -> &mut Entry {
        self.entries.entry(*position).or_insert_with(|| Entry {
            drift: Drift {
                resource: resource.clone(),
                position: *position,
                state: DriftState::Unchecked,
                since: now(),
                paths: BTreeMap::new(),
            },
            is_touched: false,
            retries: Streak::default(),
        })
    }

    /// A full run has seen to everything, except under noop.
    pub fn start_over(&mut self, resources: &[Observation]) {
        let mut earlier: HashMap<_, _> = HashMap::new();
        for entry in std::mem::take(&mut self.entries).into_values() {
            earlier.insert(entry.drift.resource.clone(), entry.drift);
        }
        for resource in resources.iter().filter(|resource| resource.verdict == Verdict::Noop) {
            if let Some(drift) = earlier.remove(&resource.resource) {
                self.entry(resource).drift =
                    Drift { position: resource.position, state: DriftState::OutOfSync, ..drift };
            }
        }
    }

    fn due_at(&self, entry: &Entry) -> Option<Duration> {
        let wait_of = |streaks: &HashMap<_, Streak>| streaks.get(&entry.drift.resource).map(|it| it.not_before);
        let damped = wait_of(&self.fights).max(wait_of(&self.idle_checks)).unwrap_or_default();
        if entry.is_touched {
            return Some(damped);
        }
        (entry.retries.count > 0).then(|| damped.max(entry.retries.not_before))
    }

    /// On the monotonic clock.
    pub fn next_due(&self) -> Option<Duration> {
        self.entries.values().filter_map(|entry| self.due_at(entry)).min()
    }

    /// The resources that are due, and the others that are not known to be in sync.
    pub fn targets_and_suspects(&self) -> (BTreeSet<usize>, BTreeSet<usize>) {
        let now = monotonic();
        let mut targets = BTreeSet::new();
        let mut suspects = BTreeSet::new();
        for (&position, entry) in &self.entries {
            if self.due_at(entry).is_some_and(|due| due <= now) {
                targets.insert(position);
            } else if entry.is_touched || !matches!(entry.drift.state, DriftState::Unchecked | DriftState::OutOfSync) {
                suspects.insert(position);
            }
        }
        (targets, suspects)
    }

    /// Takes what a repair made of a resource, which may only have been a subscriber.
    pub fn settle(&mut self, seen: &Observation) {
        let now = monotonic();
        let known = self.entries.get(&seen.position);
        let was_touched = known.is_some_and(|entry| entry.is_touched);
        let has_drifted = was_touched || known.is_some_and(|entry| entry.retries.count > 0);
        if was_touched && matches!(seen.verdict, Verdict::Changed | Verdict::Failed) {
            self.note_repair(&seen.resource, now);
        } else if was_touched {
            self.idle_checks.entry(seen.resource.clone()).or_default().extend(now, &IDLE_CHECKS);
        }
        let state = match seen.verdict {
            Verdict::InSync | Verdict::Changed => return drop(self.entries.remove(&seen.position)),
            Verdict::Failed => DriftState::Failed,
            _ if !self.entries.contains_key(&seen.position) => return,
            Verdict::Noop => DriftState::OutOfSync,
            Verdict::Skipped => DriftState::Skipped,
            Verdict::HeldBack => DriftState::HeldBack,
        };
        let entry = self.entry(seen);
        entry.is_touched = false;
        entry.drift.state = state;
        // A subscriber's failed refresh stays pending for the next full run, as it would after one.
        if has_drifted && matches!(state, DriftState::Failed | DriftState::HeldBack) {
            entry.retries.extend(now, &RETRIES);
        } else {
            entry.retries = Streak::default();
        }
        if state == DriftState::OutOfSync {
            keep_paths_out_of_sync(&mut entry.drift, seen);
        }
    }

    fn note_repair(&mut self, resource: &str, now: Duration) {
        let streak = self.fights.entry(resource.to_owned()).or_default();
        streak.extend(now, &FIGHTS);
        if streak.is_damped(now, &FIGHTS) {
            let wait = rough_duration((streak.not_before - now).as_secs() as i64);
            log::warning!("{resource} keeps drifting after {} repairs; the next is at least {wait} away", streak.count);
        }
    }

    /// For the targets of a repair that has said nothing of them. With `DriftState::Failed`, they are tried again.
    pub fn give_up(&mut self, targets: &BTreeSet<usize>, state: DriftState) {
        for entry in self.entries.values_mut().filter(|entry| targets.contains(&entry.drift.position)) {
            entry.is_touched = false;
            entry.drift.state = state;
            if state == DriftState::Failed {
                entry.retries.extend(monotonic(), &RETRIES);
            } else {
                entry.retries = Streak::default();
            }
        }
    }

    pub fn forget_what_is_over(&mut self) {
        let now = monotonic();
        self.fights.retain(|_, streak| !streak.is_over(now, &FIGHTS));
        self.idle_checks.retain(|_, streak| !streak.is_over(now, &IDLE_CHECKS));
    }

    pub fn drift(&self) -> Vec<Drift> {
        self.entries.values().map(|entry| entry.drift.clone()).collect()
    }

    pub fn fights(&self) -> Vec<Fight> {
        let at = |time: Duration| now() + time.as_secs() as i64 - monotonic().as_secs() as i64;
        let mut fights = Vec::new();
        for (resource, streak) in self.fights.iter().filter(|(_, streak)| streak.is_damped(monotonic(), &FIGHTS)) {
            let next_repair = at(streak.not_before);
            let until = at(streak.ends_at(&FIGHTS));
            fights.push(Fight { resource: resource.clone(), repairs: streak.count, next_repair, until });
        }
        fights.sort_by(|one, other| one.resource.cmp(&other.resource));
        fights
    }
}

/// Other files of a tree may only have been touched. Those that went with their directory were never seen to change.
fn keep_paths_out_of_sync(drift: &mut Drift, seen: &Observation) {
    let paths = seen.watches.iter().filter(|watch| watch.is_out_of_sync).filter_map(|watch| watch.target.path());
    let out_of_sync: HashSet<_> = paths.map(|path| path.to_string_lossy()).collect();
    if drift.paths.keys().any(|path| out_of_sync.contains(path.as_str())) {
        drift.paths.retain(|path, _| out_of_sync.contains(path.as_str()));
    }
}
