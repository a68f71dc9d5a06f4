//! The record of recent runs and their catalogs, and what can be told from it.
//!
//! A run adds one small file and syncs nothing. A crash may leave that file damaged, and it is then set aside.

mod describe;
mod flapping;
pub mod health;
pub mod live;
pub mod prometheus;
pub mod public;
mod record;
mod unresolved;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use ragent_base::atomic::{self, UnknownFormat, write_unsynced};
use ragent_base::log;
use ragent_config::{Place, Settings};
use ragent_engine::{Outline, Report};
use ragent_store::Store;
use serde::de::DeserializeOwned;

pub use self::flapping::Flapper;
pub use self::record::{Change, FORMAT, Failure, RunRecord, RunResult};

/// Each kind of run has its own allowance, so that uneventful ones don't push out what changed last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Noop,
    Uneventful,
    Eventful,
    Damaged,
}

impl Kind {
    const ALL: [Kind; 4] = [Kind::Noop, Kind::Uneventful, Kind::Eventful, Kind::Damaged];

    fn ending(self) -> &'static str {
        ["noop.json", "quiet.json", "run.json", "bad"][self as usize]
    }
}

#[derive(Clone, Copy)]
struct Slot {
    number: u64,
    kind: Kind,
}

/// The runs that were on record when it was opened.
pub struct History<'a> {
    settings: &'a Settings,
    /// Newest first.
    slots: Vec<Slot>,
    /// The runs that were found to be of an unknown format.
    unknown: RefCell<BTreeSet<u64>>,
}

fn directory(settings: &Settings) -> PathBuf {
    settings.statedir.join("ragent")
}

fn prepared(settings: &Settings, path: PathBuf) -> Result<PathBuf> {
    let place = Place { path, mode: Some(0o750), owner: None, group: None };
    Store(settings).directory(&place).map(|()| place.path)
}

/// Where the engine is to keep the outlines of catalogs. A failure costs the history, and not the run.
pub fn directory_for_outlines(settings: &Settings) -> Option<PathBuf> {
    prepared(settings, directory(settings).join("catalogs")).inspect_err(|error| log::warning!("{error:#}")).ok()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(bytes)?;
    UnknownFormat::check(format, FORMAT)?;
    Ok(serde_json::from_slice(bytes)?)
}

impl<'a> History<'a> {
    pub fn open(settings: &'a Settings) -> Result<Self> {
        let runs = directory(settings).join("runs");
        let slot = |name: &str| {
            let (number, ending) = name.split_once('.')?;
            Some(Slot { number: number.parse().ok()?, kind: Kind::ALL.into_iter().find(|it| it.ending() == ending)? })
        };
        let mut slots: Vec<_> = match fs::read_dir(&runs) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => {
                let listing = listing.with_context(|| format!("Could not read {}", runs.display()))?;
                listing.flatten().filter_map(|entry| slot(entry.file_name().to_str()?)).collect()
            }
        };
        slots.sort_unstable_by_key(|slot| std::cmp::Reverse(slot.number));
        Ok(History { settings, slots, unknown: RefCell::default() })
    }

    fn path(&self, slot: Slot) -> PathBuf {
        directory(self.settings).join(format!("runs/{:08}.{}", slot.number, slot.kind.ending()))
    }

    fn read(&self, slot: Slot) -> Option<RunRecord> {
        let path = self.path(slot);
        let bytes = ragent_store::read(&path).inspect_err(|error| log::warning!("{error:#}")).ok()??;
        let pass_over = |cause: &anyhow::Error| {
            if !cause.is::<UnknownFormat>() || self.unknown.borrow_mut().insert(slot.number) {
                atomic::set_aside_as(&path, &self.path(Slot { kind: Kind::Damaged, ..slot }), cause);
            }
        };
        decode(&bytes).inspect_err(pass_over).ok()
    }

    /// The latest run that was asked for and is of an unknown format.
    pub fn latest_unknown(&self) -> Option<u64> {
        self.unknown.borrow().last().copied()
    }

    fn of_kinds(&self, kinds: &'static [Kind]) -> impl Iterator<Item = RunRecord> {
        self.slots.iter().filter(|slot| kinds.contains(&slot.kind)).filter_map(|slot| self.read(*slot))
    }

    /// Newest first, as all lists here are. Each is read only when it is asked for.
    pub fn all(&self) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(&[Kind::Noop, Kind::Uneventful, Kind::Eventful])
    }

    /// The noop runs, or the real ones.
    pub fn runs(&self, noop: bool) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(if noop { &[Kind::Noop] } else { &[Kind::Uneventful, Kind::Eventful] })
    }

    /// The run with this number, or whose id starts so.
    pub fn find(&self, name: &str) -> Result<RunRecord> {
        let numbered = self.slots.iter().find(|slot| name.parse() == Ok(slot.number) && slot.kind != Kind::Damaged);
        let by_id = || self.all().find(|run| name.len() >= 8 && run.id.starts_with(name));
        let found = numbered.and_then(|slot| self.read(*slot)).or_else(by_id);
        found.with_context(|| format!("There is no run {name} on record; `ragent history` lists them"))
    }

    /// `None` if the run had no catalog, or that is no longer kept.
    pub fn outline(&self, run: &RunRecord) -> Result<Option<Outline>> {
        let Some(path) = self.outline_path(run) else { return Ok(None) };
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("Could not read {}", path.display()))?,
        };
        let outline = Outline::read(BufReader::new(file));
        Ok(outline.inspect_err(|cause| atomic::set_aside(&path, cause)).ok())
    }

    fn outline_path(&self, run: &RunRecord) -> Option<PathBuf> {
        let fingerprint = run.catalog.as_ref().filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some(Outline::path(&directory(self.settings).join("catalogs"), fingerprint))
    }

    fn allowance(&self) -> usize {
        self.settings.history_runs.max(1) as usize
    }

    /// Gives the run its number, stores it, and removes what there is no more room for.
    pub fn add(settings: &'a Settings, run: &mut RunRecord, report: &Report) -> Result<()> {
        // `apply` takes no run lock, and two runs must not get one number. A frozen one is not waited for.
        let runs = File::open(prepared(settings, directory(settings).join("runs"))?)?;
        for _ in (0..200).take_while(|_| matches!(runs.try_lock(), Err(fs::TryLockError::WouldBlock))) {
            std::thread::sleep(Duration::from_millis(5));
        }
        let mut history = History::open(settings)?;
        let previous = history.runs(run.noop).next();
        run.follow(previous.as_ref(), report);
        run.number = history.slots.first().map_or(1, |slot| slot.number.saturating_add(1));
        let size = history.write(run)?;
        history.slots.insert(0, Self::slot_of(run));
        history.prune_runs(size);
        if run.catalog.is_some() && previous.is_none_or(|previous| previous.catalog != run.catalog) {
            history.prune_outlines(run);
        }
        Ok(())
    }

    /// For a run that was added, and has had more errors since.
    pub fn amend(settings: &'a Settings, run: &RunRecord) -> Result<()> {
        History { settings, slots: Vec::new(), unknown: RefCell::default() }.write(run).map(drop)
    }

    fn slot_of(run: &RunRecord) -> Slot {
        let is_quiet = matches!(run.result, RunResult::Unchanged | RunResult::Pending) && run.cached.is_none();
        let real = if is_quiet { Kind::Uneventful } else { Kind::Eventful };
        Slot { number: run.number, kind: if run.noop { Kind::Noop } else { real } }
    }

    fn write(&self, run: &RunRecord) -> Result<u64> {
        let path = self.path(Self::slot_of(run));
        atomic::write_unsynced_with(&path, 0o640, |out| Ok(serde_json::to_writer(out, run)?))?;
        Ok(path.metadata()?.len())
    }

    /// Runs get half of `history_size`. While each keeps to its share of that, none needs to be measured.
    fn prune_runs(&self, added: u64) {
        let room = self.settings.history_size.0 / 2;
        let may_overflow = added > room / (3 * self.allowance() as u64);
        let mut seen = [0; Kind::ALL.len()];
        let mut used = 0;
        for &slot in &self.slots {
            seen[slot.kind as usize] += 1;
            let is_latest = match slot.kind {
                Kind::Noop | Kind::Damaged => seen[slot.kind as usize] == 1,
                _ => seen[Kind::Uneventful as usize] + seen[Kind::Eventful as usize] == 1,
            };
            if may_overflow {
                used += self.path(slot).metadata().map_or(0, |found| found.len());
            }
            if !is_latest && (seen[slot.kind as usize] > self.allowance() || used > room) {
                let _ = fs::remove_file(self.path(slot));
            }
        }
    }

    /// Outlines get the other half, and those that came into use last stay.
    fn prune_outlines(&self, run: &RunRecord) {
        let Some(current) = self.outline_path(run) else { return };
        let _ = File::open(&current).and_then(|file| file.set_modified(SystemTime::now()));
        let other = self.runs(!run.noop).find_map(|other| self.outline_path(&other));
        let listing = fs::read_dir(directory(self.settings).join("catalogs")).into_iter().flatten().flatten();
        let measured = |entry: fs::DirEntry| {
            entry.metadata().ok().and_then(|found| Some((found.modified().ok()?, found.len(), entry.path())))
        };
        let mut files: Vec<_> = listing.filter_map(measured).collect();
        files.sort_unstable_by(|one, other| other.cmp(one));
        let mut used = 0;
        for (newer, (_, size, path)) in files.into_iter().enumerate() {
            used += size;
            let is_over = newer >= self.allowance() || used > self.settings.history_size.0 / 2;
            if is_over && path != current && Some(&path) != other.as_ref() {
                let _ = fs::remove_file(path);
            }
        }
    }
}
