//! Tells which resources may have drifted. Events say when and where to look, and fingerprints decide.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ragent_api::Watched;
use ragent_base::log;
use ragent_engine::watch::{Observation, Scanner};
use ragent_system::UnitDrift;

use super::bus::{self, Bus};
use super::paths::{Builder, Heard, PathEvents, WatchId};

/// An editor saves in several steps, which are over once it has been quiet for this long.
const QUIET_TIME: Duration = Duration::from_millis(40);
/// A writer that is never quiet is not waited for.
const LONGEST_SETTLING: Duration = Duration::from_millis(400);
/// After events, the next ones are left to pile up for a moment. The kernel merges those that repeat.
const READ_PAUSE: Duration = Duration::from_millis(5);

/// A resource's index in the list, and a path of it that has changed, unless that is a unit.
pub type Difference = (usize, Option<PathBuf>);

pub struct Sensors {
    paths: Option<PathEvents>,
    /// To poll one is to use its event up, so the first wakes the daemon and the second tells it why.
    mount_tables: Option<[File; 2]>,
    bus: Option<Bus>,
    unit_paths: HashSet<String>,
    has_unit_in_transition: bool,
    /// Why some changes would go unheard.
    pub problems: Vec<String>,
    heard: Heard,
    has_touched_units: bool,
    /// When the first and the last of the events came that have not been looked into.
    burst: Option<(Instant, Instant)>,
    paused_until: Option<Instant>,
}

impl Sensors {
    /// Nothing that has happened before is heard of, so [`Sensors::compare_all`] must follow.
    pub fn new(resources: &[Observation], list_path: &Path) -> Self {
        let mut sensors = Sensors {
            paths: None,
            mount_tables: open_mount_table().zip(open_mount_table()).map(Into::into),
            bus: None,
            unit_paths: HashSet::new(),
            has_unit_in_transition: false,
            problems: Vec::new(),
            heard: Heard::default(),
            has_touched_units: false,
            burst: None,
            paused_until: None,
        };
        match Builder::new() {
            Ok(mut builder) => {
                builder.add_step(list_path);
                for (id, target) in targets(resources) {
                    builder.add(target, id);
                }
                let paths = builder.finish();
                sensors.problems.extend(paths.problem.clone());
                sensors.paths = Some(paths);
            }
            Err(error) => sensors.problems.push(format!("{error:#}")),
        }
        if targets(resources).any(|(_, target)| matches!(target, Watched::Unit(_))) {
            match Bus::connect() {
                Ok(bus) => sensors.bus = Some(bus),
                Err(error) => sensors.problems.push(format!("Could not listen to systemd: {error:#}")),
            }
        }
        sensors
    }

    pub fn sources(&self) -> Vec<PollFd<'_>> {
        if self.paused_until.is_some() {
            return Vec::new();
        }
        let mut sources = Vec::new();
        sources.extend(self.paths.as_ref().map(|paths| PollFd::new(paths.as_fd(), PollFlags::POLLIN)));
        sources.extend(self.bus.as_ref().map(|bus| PollFd::new(bus.as_fd(), PollFlags::POLLIN)));
        sources.extend(self.mount_tables.as_ref().map(|[alarm, _]| PollFd::new(alarm.as_fd(), PollFlags::POLLPRI)));
        sources
    }

    pub fn next_event(&self) -> Option<Instant> {
        [self.paused_until, self.settles_at()].into_iter().flatten().min()
    }

    fn settles_at(&self) -> Option<Instant> {
        self.burst.map(|(first, last)| Instant::min(last + QUIET_TIME, first + LONGEST_SETTLING))
    }

    /// Whether there are events to look into, and they have come to rest.
    pub fn has_settled(&self) -> bool {
        self.settles_at().is_some_and(|time| Instant::now() >= time)
    }

    /// Whether a change may be under way that has not been looked into.
    pub fn is_settling(&self) -> bool {
        self.burst.is_some()
    }

    /// Whether only new sensors and a look at everything will do.
    pub fn is_outdated(&self) -> bool {
        self.heard.has_new_layout
    }

    pub fn listen(&mut self) {
        let now = Instant::now();
        if self.paused_until.is_some_and(|until| now < until) {
            return;
        }
        let mut heard = Heard::default();
        if let Some(paths) = &self.paths {
            paths.read(&mut heard);
        }
        self.paused_until = (heard.count > 0).then(|| now + READ_PAUSE);
        if heard.has_overflowed && !self.heard.has_overflowed {
            self.heard.has_overflowed = true;
            log::warning!(
                "The kernel has dropped file events (fs.inotify.max_queued_events), so all that is watched is checked"
            );
        }
        let has_new_mounts = self.mount_tables.as_ref().is_some_and(|[_, probe]| has_changed(probe));
        let has_touched_units = self.listen_to_systemd().unwrap_or_else(|error| {
            log::info!("{error:#}");
            self.bus = None;
            heard.has_new_layout = true;
            false
        });
        let has_new_layout = heard.has_new_layout || heard.has_overflowed || has_new_mounts;
        if has_new_layout || has_touched_units || !heard.touched.is_empty() {
            self.burst = Some((self.burst.map_or(now, |(first, _)| first), now));
        }
        self.heard.has_new_layout |= has_new_layout;
        self.heard.touched.extend(heard.touched);
        self.has_touched_units |= has_touched_units;
    }

    /// Returns whether a watched unit may have changed.
    fn listen_to_systemd(&mut self) -> anyhow::Result<bool> {
        let Some(bus) = &mut self.bus else { return Ok(false) };
        Ok(bus.read()?.iter().any(|message| match message.member.as_str() {
            "UnitFilesChanged" | "Reloading" => true,
            "JobRemoved" => self.has_unit_in_transition,
            _ => self.unit_paths.contains(&message.path),
        }))
    }

    /// Looks where events have pointed.
    pub fn compare_touched(&mut self, resources: &mut [Observation]) -> Vec<Difference> {
        self.burst = None;
        let touched = std::mem::take(&mut self.heard.touched);
        let mut differences = compare_paths(touched, resources);
        if std::mem::take(&mut self.has_touched_units) {
            differences.extend(self.compare_units(resources));
        }
        differences
    }

    pub fn compare_all(&mut self, resources: &mut [Observation]) -> Vec<Difference> {
        let all: Vec<_> = targets(resources).map(|(id, _)| id).collect();
        let mut differences = compare_paths(all, resources);
        differences.extend(self.compare_units(resources));
        differences
    }

    /// A unit's fingerprint tells how it differs from what is wanted, so a state that lasts is found only once.
    fn compare_units(&mut self, resources: &mut [Observation]) -> Vec<Difference> {
        let mut ids = Vec::new();
        let mut units = Vec::new();
        for (id, target) in targets(resources) {
            if let Watched::Unit(unit) = target {
                ids.push(id);
                units.push(&**unit);
            }
        }
        if units.is_empty() {
            return Vec::new();
        }
        let states = match ragent_system::unit_states(&units) {
            Ok(states) => states,
            Err(error) => {
                self.problems.push(format!("Could not ask systemd for the state of its units: {error:#}"));
                return Vec::new();
            }
        };
        self.unit_paths = states.iter().map(|state| bus::path_of(&state.id)).collect();
        self.has_unit_in_transition = states.iter().any(|state| state.drift.is_none());
        let mut differences = Vec::new();
        for ((resource, watch), state) in ids.into_iter().zip(states) {
            let Some(UnitDrift { of_running, of_enable }) = state.drift else { continue };
            let fingerprint = u64::from(of_running) + 2 * u64::from(of_enable);
            let known = &mut resources[resource as usize].watches[watch as usize].fingerprint;
            if std::mem::replace(known, fingerprint) != fingerprint {
                differences.push((resource as usize, None));
            }
        }
        differences
    }
}

fn targets(resources: &[Observation]) -> impl Iterator<Item = (WatchId, &Watched)> {
    (0..).zip(resources).flat_map(|(index, resource)| {
        (0..).zip(&resource.watches).map(move |(watch, found)| ((index, watch), &found.target))
    })
}

fn compare_paths(ids: impl IntoIterator<Item = WatchId>, resources: &mut [Observation]) -> Vec<Difference> {
    let scanner = Scanner::default();
    let mut differences = Vec::new();
    for (resource, watch) in ids {
        let changed = scanner.update(&mut resources[resource as usize].watches[watch as usize]);
        differences.extend(changed.into_iter().map(|path| (resource as usize, Some(path))));
    }
    differences
}

fn open_mount_table() -> Option<File> {
    File::open("/proc/self/mountinfo").ok()
}

fn has_changed(mount_table: &File) -> bool {
    poll(&mut [PollFd::new(mount_table.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}
