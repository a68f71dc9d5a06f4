//! The record of recent runs and their catalogs, and what can be told from it.
//!
//! A run adds one small file and syncs nothing. A crash may leave that file damaged, and it is then set aside.

mod describe;
mod flapping;
mod from_report;
mod record;
pub mod repairs;
mod unresolved;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, ErrorKind};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Context, Result};
use ragent_base::atomic::{self, UnknownFormat};
use ragent_base::log;
use ragent_config::ManagedPath;
use ragent_engine::{Outline, Report};
use ragent_store::FileStore;

pub use self::flapping::FlappingResource;
pub use self::record::{Change, Failure, RunRecord, RunResult, RunScope};
use super::versioned::decode;

/// A shorter start of an id could be a run's number.
const SHORTEST_ID: usize = 8;

/// Each kind of run has its own allowance, so that uneventful ones don't push out what changed last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Category {
    Noop,
    Uneventful,
    Eventful,
    Repair,
    Damaged,
}

impl Category {
    const ALL: [Category; 5] =
        [Category::Noop, Category::Uneventful, Category::Eventful, Category::Repair, Category::Damaged];

    fn ending(self) -> &'static str {
        match self {
            Category::Noop => "noop.json",
            Category::Uneventful => "quiet.json",
            Category::Eventful => "run.json",
            Category::Repair => "repair.json",
            Category::Damaged => "bad",
        }
    }
}

/// A run's file, which is named `NUMBER.ENDING`.
#[derive(Clone, Copy)]
struct RunFile {
    number: u64,
    kind: Category,
}

impl RunFile {
    fn named(name: &str) -> Option<Self> {
        let (number, ending) = name.split_once('.')?;
        let kind = Category::ALL.into_iter().find(|kind| kind.ending() == ending)?;
        Some(RunFile { number: number.parse().ok()?, kind })
    }

    fn of(run: &RunRecord) -> Self {
        let has_current_catalog = run.cached.is_none() || run.is_reused;
        let is_quiet = matches!(run.result, RunResult::Unchanged | RunResult::Pending) && has_current_catalog;
        let kind = if run.is_repair() {
            Category::Repair
        } else if run.noop {
            Category::Noop
        } else if is_quiet {
            Category::Uneventful
        } else {
            Category::Eventful
        };
        RunFile { number: run.number, kind }
    }
}

pub struct HistoryStore {
    pub(super) store: FileStore,
    pub(super) runs: ManagedPath,
    pub(super) outlines: ManagedPath,
    /// Of each kind.
    pub(super) max_runs: usize,
    /// Half is for the runs, and half for the outlines.
    pub(super) max_size: u64,
}

impl HistoryStore {
    pub fn open(&self) -> Result<History<'_>> {
        let mut files: Vec<_> = match fs::read_dir(&self.runs) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listing => {
                let listing = listing.with_context(|| format!("Could not read {}", self.runs.display()))?;
                listing.flatten().filter_map(|entry| RunFile::named(entry.file_name().to_str()?)).collect()
            }
        };
        files.sort_unstable_by_key(|file| std::cmp::Reverse(file.number));
        Ok(History { store: self, files, unknown: RefCell::default() })
    }

    /// Where the engine is to keep the outlines of catalogs. A failure costs the history, and not the run.
    pub fn prepare_outline_directory(&self) -> Option<PathBuf> {
        if let Err(error) = self.store.directory(&self.outlines) {
            log::warning!("{error:#}");
            return None;
        }
        Some(self.outlines.path.clone())
    }

    /// Gives the run its number, stores it, and removes what there is no more room for.
    pub fn add(&self, run: &mut RunRecord, report: &Report) -> Result<()> {
        self.store.directory(&self.runs)?;
        // `apply` takes no run lock, and two runs must not get one number.
        let directory = File::open(&self.runs)?;
        ragent_store::lock_directory(&directory);

        let mut history = self.open()?;
        let previous = history.runs(run.noop).next();
        // A repair makes up for no failure, and is no sign that full runs take place.
        if !run.is_repair() {
            if let Some(previous) = &previous {
                run.unresolved = unresolved::after(run, report, previous);
            }
            run.carry_over(previous.as_ref());
        }
        run.number = history.files.first().map_or(1, |file| file.number.saturating_add(1));
        let size = self.write(run)?;
        history.files.insert(0, RunFile::of(run));
        history.prune_runs(size);
        if run.catalog.is_some() && previous.is_none_or(|previous| previous.catalog != run.catalog) {
            history.prune_outlines(run);
        }
        Ok(())
    }

    /// Also replaces a run that was added, and has had more errors since. Gives the file's size.
    pub fn write(&self, run: &RunRecord) -> Result<u64> {
        let path = self.path(RunFile::of(run));
        atomic::write_unsynced_with(&path, 0o640, |out| Ok(serde_json::to_writer(out, run)?))?;
        Ok(path.metadata()?.len())
    }

    fn path(&self, file: RunFile) -> PathBuf {
        self.runs.join(format!("{:08}.{}", file.number, file.kind.ending()))
    }

    fn outline_path(&self, run: &RunRecord) -> Option<PathBuf> {
        let fingerprint = run.catalog.as_ref().filter(|text| text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some(Outline::path(&self.outlines, fingerprint))
    }
}

/// The runs that were on record when it was opened.
pub struct History<'a> {
    store: &'a HistoryStore,
    /// Newest first.
    files: Vec<RunFile>,
    /// The runs that were found to be of an unknown format.
    unknown: RefCell<BTreeSet<u64>>,
}

impl History<'_> {
    fn read(&self, file: RunFile) -> Option<RunRecord> {
        let path = self.store.path(file);
        let bytes = ragent_store::read(&path).inspect_err(|error| log::warning!("{error:#}")).ok()??;
        let cause = match decode(&bytes) {
            Ok(run) => return Some(run),
            Err(cause) => cause,
        };
        // A file of an unknown format stays, and is mentioned once.
        if !cause.is::<UnknownFormat>() || self.unknown.borrow_mut().insert(file.number) {
            atomic::set_aside_as(&path, &self.store.path(RunFile { kind: Category::Damaged, ..file }), &cause);
        }
        None
    }

    /// The latest run that was asked for and is of an unknown format.
    pub fn latest_unknown(&self) -> Option<u64> {
        self.unknown.borrow().last().copied()
    }

    fn of_kinds(&self, kinds: &'static [Category]) -> impl Iterator<Item = RunRecord> {
        self.files.iter().filter(|file| kinds.contains(&file.kind)).filter_map(|file| self.read(*file))
    }

    /// Newest first, as all lists here are. Each is read only when it is asked for.
    pub fn all(&self) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(&[Category::Noop, Category::Uneventful, Category::Eventful, Category::Repair])
    }

    pub fn repairs(&self) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(&[Category::Repair])
    }

    /// Those that may have changed the host.
    pub fn real_runs_and_repairs(&self) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(&[Category::Uneventful, Category::Eventful, Category::Repair])
    }

    /// How many repairs are on record after the run with this number.
    pub fn repairs_since(&self, number: u64) -> usize {
        self.files.iter().filter(|file| file.kind == Category::Repair && file.number > number).count()
    }

    /// The noop runs, or the real ones. Repairs are neither.
    pub fn runs(&self, noop: bool) -> impl Iterator<Item = RunRecord> {
        self.of_kinds(if noop { &[Category::Noop] } else { &[Category::Uneventful, Category::Eventful] })
    }

    /// The run with this number, or whose id starts so.
    pub fn find(&self, name: &str) -> Result<RunRecord> {
        let numbered = self.files.iter().find(|file| name.parse() == Ok(file.number) && file.kind != Category::Damaged);
        let mut found = numbered.and_then(|file| self.read(*file));
        if found.is_none() && name.len() >= SHORTEST_ID {
            found = self.all().find(|run| run.id.starts_with(name));
        }
        found.with_context(|| format!("There is no run {name} on record; `ragent history` lists them"))
    }

    /// `None` if the run had no catalog, or that is no longer kept.
    pub fn outline(&self, run: &RunRecord) -> Result<Option<Outline>> {
        let Some(path) = self.store.outline_path(run) else { return Ok(None) };
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.with_context(|| format!("Could not read {}", path.display()))?,
        };
        let outline = Outline::read(BufReader::new(file));
        Ok(outline.inspect_err(|cause| atomic::set_aside(&path, cause)).ok())
    }

    /// While each run keeps to its share of the room, none needs to be measured.
    fn prune_runs(&self, added_size: u64) {
        const KINDS_OF_RUN: u64 = 4;
        let room = self.store.max_size / 2;
        let may_overflow = added_size > room / (KINDS_OF_RUN * self.store.max_runs as u64);
        let mut seen = [0; Category::ALL.len()];
        let mut used = 0;
        for &file in &self.files {
            seen[file.kind as usize] += 1;
            let is_latest = match file.kind {
                Category::Noop | Category::Repair | Category::Damaged => seen[file.kind as usize] == 1,
                _ => seen[Category::Uneventful as usize] + seen[Category::Eventful as usize] == 1,
            };
            if may_overflow {
                used += self.store.path(file).metadata().map_or(0, |found| found.len());
            }
            if !is_latest && (seen[file.kind as usize] > self.store.max_runs || used > room) {
                let _ = fs::remove_file(self.store.path(file));
            }
        }
    }

    /// Those that came into use last stay, and always those of the last real run and the last noop run.
    fn prune_outlines(&self, run: &RunRecord) {
        let Some(current) = self.store.outline_path(run) else { return };
        let _ = File::open(&current).and_then(|file| file.set_modified(SystemTime::now()));
        let of_other_kind = self.runs(!run.noop).find_map(|other| self.store.outline_path(&other));

        let mut files = Vec::new();
        for entry in fs::read_dir(&self.store.outlines).into_iter().flatten().flatten() {
            if let Ok(found) = entry.metadata()
                && let Ok(modified) = found.modified()
            {
                files.push((modified, found.len(), entry.path()));
            }
        }
        files.sort_unstable_by(|one, other| other.cmp(one));
        let mut used = 0;
        for (newer, (_, size, path)) in files.into_iter().enumerate() {
            used += size;
            let is_over = newer >= self.store.max_runs || used > self.store.max_size / 2;
            if is_over && path != current && Some(&path) != of_other_kind.as_ref() {
                let _ = fs::remove_file(path);
            }
        }
    }
}
