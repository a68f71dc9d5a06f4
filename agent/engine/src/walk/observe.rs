//! Notes what each resource stands on, for the daemon to watch. See [`crate::watch`].

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use ragent_api::{Plan, Route, Watched};
use ragent_base::log;

use super::states::States;
use super::{Recorder, Task, Walk};
use crate::guard::guarded;
use crate::report::{EventStatus, Status};
use crate::watch::{Baseline, Observation, Scanner, Verdict, Watch};

pub struct Observer {
    scanner: Scanner,
    /// By position. Children count as their parent.
    seen: BTreeMap<usize, Seen>,
    /// The resource that changed each target last, and the fingerprint that it left.
    last_writers: HashMap<Watched, (usize, u64)>,
    /// The targets that something else changed between two resources' turns.
    interfered: HashSet<Watched>,
}

struct Seen {
    verdict: Verdict,
    watches: Vec<Watch>,
    out_of_sync: HashSet<Watched>,
}

impl Observer {
    /// `start` is when the run first read the host.
    pub fn new(start: Timestamp) -> Self {
        Observer {
            scanner: Scanner::reading_since(start),
            seen: BTreeMap::new(),
            last_writers: HashMap::new(),
            interfered: HashSet::new(),
        }
    }

    fn of(&mut self, position: usize) -> &mut Seen {
        let unseen = || Seen { verdict: Verdict::InSync, watches: Vec::new(), out_of_sync: HashSet::new() };
        self.seen.entry(position).or_insert_with(unseen)
    }

    /// The targets that are no longer as some resource found them.
    fn touched(&self) -> HashSet<Watched> {
        let scanner = Scanner::default();
        let watches = self.seen.values().flat_map(|seen| &seen.watches);
        let changed = watches.filter(|watch| !scanner.update(&mut Watch::clone(watch)).is_empty());
        changed.map(|watch| watch.target.clone()).collect()
    }

    /// The resource that changed the target last, if only this run's resources have since the first of them did.
    fn last_writer(&self, target: &Watched) -> Option<usize> {
        let &(position, fingerprint) = self.last_writers.get(target).filter(|_| !self.interfered.contains(target))?;
        (Scanner::default().fingerprint(target) == fingerprint).then_some(position)
    }
}

fn verdict_of(status: &Status) -> Verdict {
    if status.failed() {
        Verdict::Failed
    } else if status.held_back_by.is_some() {
        Verdict::HeldBack
    } else if status.skipped {
        Verdict::Skipped
    } else if status.changed() {
        Verdict::Changed
    } else if status.count(EventStatus::Noop) > 0 {
        Verdict::Noop
    } else {
        Verdict::InSync
    }
}

impl<'run> Walk<'run> {
    fn targets_of(&self, task: Task, recorder: &Recorder) -> Vec<Watched> {
        let model = self.model;
        if !model.can_be_watched(task.position) {
            return Vec::new();
        }
        let Ok((_, own_spec)) = model.spec_now(task.position) else { return Vec::new() };
        let targets = self.ask(recorder, |host| match (&task.provider.watching, &task.provider.claims) {
            (Some(watching), _) if std::ptr::eq(task.spec, own_spec) => watching.watches(task.spec, host),
            (Some(watching), _) => watching.child_watches(task.spec, own_spec, host),
            (None, Some(claimant)) => {
                Ok(Watched::through_links(claimant.claims(model.resource(task.position), host)?, host))
            }
            (None, None) => Ok(Vec::new()),
        });
        targets.unwrap_or_else(|error| {
            recorder.log(log::Level::Warning, &format!("It will not be watched: {error:#}"));
            Vec::new()
        })
    }

    /// Call this before each plan.
    pub(super) fn take_watches(&mut self, task: Task, recorder: &Recorder) {
        let Some(mut observer) = self.observer.take() else { return };
        for target in self.targets_of(task, recorder) {
            if observer.last_writers.contains_key(&target) && observer.last_writer(&target).is_none() {
                observer.interfered.insert(target.clone());
            }
            let watch = observer.scanner.take(target);
            observer.of(task.position).watches.push(watch);
        }
        self.observer = Some(observer);
    }

    /// Call this once a resource or a child has had its changes.
    pub(super) fn observe_changes(&mut self, task: Task, recorder: &Recorder) {
        if recorder.changes.is_empty() {
            return;
        }
        let Some(mut observer) = self.observer.take() else { return };
        for target in self.targets_of(task, recorder) {
            if self.is_noop(task.position) {
                observer.of(task.position).out_of_sync.insert(target);
            } else {
                let fingerprint = Scanner::default().fingerprint(&target);
                observer.last_writers.insert(target, (task.position, fingerprint));
            }
        }
        self.observer = Some(observer);
    }

    pub(super) fn observe_status(&mut self, position: usize, status: &Status) {
        if let Some(observer) = &mut self.observer {
            let seen = observer.of(position);
            seen.verdict = seen.verdict.max(verdict_of(status));
        }
    }

    /// What failed or was left out, by declared resource.
    pub(super) fn baseline(&self) -> Baseline {
        let mut baseline = Baseline::default();
        for position in 0..self.model.members.len() {
            let declared = self.model.declaration_of(position);
            // Without the plugin's turn, a refresh would use other parameters than in a full run.
            let lacks_edits = self.model.is_edited(position) && self.model.can_refresh(position);
            if self.failures[position].is_some() || lacks_edits {
                baseline.held.insert(declared);
            }
            if declared == position && self.excluded_by_tags(position).is_some() {
                baseline.excluded.insert(position);
            }
        }
        baseline
    }

    /// Call this once the walk is over.
    pub(super) fn observations(&mut self) -> Vec<Observation> {
        let Some(mut observer) = self.observer.take() else { return Vec::new() };
        self.look_again(&mut observer);

        let mut observations = BTreeMap::new();
        for (position, Seen { verdict, mut watches, out_of_sync }) in observer.seen {
            // One that was planned twice has taken its watches twice, and the first count.
            let mut taken = HashSet::new();
            watches.retain(|watch| taken.insert(watch.target.clone()));
            for watch in &mut watches {
                watch.is_out_of_sync = out_of_sync.contains(&watch.target);
            }
            let declared = self.model.declaration_of(position);
            let resource = self.model.resource(declared);
            let observation = observations.entry(declared).or_insert_with(|| Observation {
                position: declared,
                resource: resource.to_string(),
                verdict,
                hides_paths: false,
                watches: Vec::new(),
            });
            observation.verdict = observation.verdict.max(verdict);
            observation.hides_paths |= has_secret_path(&watches, &resource.params.secrets());
            observation.watches.extend(watches);
        }
        observations.into_values().collect()
    }

    /// Plans again each resource whose watches have changed since its turn, so that the run's own writes set nothing
    /// off, and another program's are not lost among them.
    fn look_again(&mut self, observer: &mut Observer) {
        let touched = observer.touched();
        if touched.is_empty() {
            return;
        }
        // The run's last write must be told from the next program's by its time.
        std::thread::sleep(2 * Scanner::CLOCK_TICK);
        let scanner = Scanner::reading_since(Timestamp::now());
        self.host.reader().yield_to_others();
        self.states = States::new(self.model.members.len());

        let mut renewed = Vec::new();
        let mut drifted = HashSet::new();
        for (&position, seen) in &observer.seen {
            let own: Vec<_> =
                seen.watches.iter().map(|watch| &watch.target).filter(|it| touched.contains(it)).collect();
            if own.is_empty() || !matches!(seen.verdict, Verdict::InSync | Verdict::Changed) {
                continue;
            }
            let mut watches = Vec::new();
            let is_settled = if self.model.members[position].route == Route::Native {
                let (is_in_sync, _) = log::buffered(|| self.plan_afresh(position, &scanner, &mut watches));
                // Two resources that undo each other would do so in a repair too.
                let is_overruled =
                    |target: &&Watched| observer.last_writer(target).is_some_and(|last| last != position);
                is_in_sync || seen.verdict == Verdict::Changed && own.iter().all(is_overruled)
            } else {
                // A plugin may remember what it has read, so only a new process can ask it again.
                watches.extend(seen.watches.iter().map(|watch| scanner.take(watch.target.clone())));
                own.iter().all(|target| observer.last_writer(target) == Some(position))
            };
            if is_settled {
                renewed.push((position, watches));
            } else {
                drifted.extend(own.into_iter().cloned());
            }
        }
        for (position, watches) in renewed {
            observer.of(position).watches = watches;
        }
        // All that share a target are then checked together, in the order of a full run.
        for watch in observer.seen.values_mut().flat_map(|seen| &mut seen.watches) {
            if drifted.contains(&watch.target) {
                watch.distrust();
            }
        }
    }

    /// Whether the resource and its children are in sync. `watches` gets theirs.
    fn plan_afresh(&mut self, position: usize, scanner: &Scanner, watches: &mut Vec<Watch>) -> bool {
        let model = self.model;
        let host = self.host.reader();
        let Ok((provider, spec)) = model.spec_now(position) else { return false };
        let recorder = Recorder::new(model, position, None);
        let mut check = |walk: &mut Self, task: Task| {
            watches.extend(walk.targets_of(task, &recorder).into_iter().map(|target| scanner.take(target)));
            matches!(walk.try_to_plan(task, &recorder), Ok(Plan::InSync))
        };
        let task = Task { position, provider, spec, reads_alone: model.is_late(position) };
        let mut is_in_sync = check(self, task);
        if let Some(parent) = &provider.children {
            let Ok(children) = self.ask(&recorder, |host| parent.children(spec, &model.index, host)) else {
                return false;
            };
            for child in &children {
                is_in_sync &= check(self, Task { spec: &child.spec, reads_alone: true, ..task });
            }
        }
        if let Some(generator) = provider.generate.as_ref().filter(|_| model.purges(position)) {
            let generate = || generator.generate(model.resource(position), spec, &model.index, host);
            let strays = self.host.for_resource(&recorder.subject, || guarded(generate));
            is_in_sync &= strays.is_ok_and(|strays| strays.is_empty());
        }
        is_in_sync
    }
}

fn has_secret_path(watches: &[Watch], secrets: &[String]) -> bool {
    let mut paths = watches.iter().filter_map(|watch| watch.target.path());
    !secrets.is_empty() && paths.any(|path| secrets.iter().any(|secret| path.to_string_lossy().contains(secret)))
}
