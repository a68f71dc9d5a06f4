//! The directory of all records, and its bounds.
//!
//! A record's name is `NUMBER.TIME.ID.STAGE`, so one listing tells all that the bounds need.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::libc::{O_DIRECTORY, O_NOFOLLOW};
use nix::unistd::Uid;
use ragent_base::atomic::keep_trying;
use ragent_base::log;

use crate::format::{Header, JOURNAL, SECRET_ENDING};

/// In seconds. Whatever `max_age` is, a record waits this long for its verdict.
const SHORTEST_PROBATION: u64 = 86_400;

#[derive(Clone)]
pub struct Store {
    pub directory: PathBuf,
    pub max_size: u64,
    pub max_age: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Its run goes on, or was killed.
    Open,
    /// Its run has still to pass the checks of `rollback`.
    OnProbation,
    Closed {
        size: u64,
    },
}

impl Stage {
    fn word(self) -> String {
        match self {
            Self::Open => "open".to_owned(),
            Self::OnProbation => "probation".to_owned(),
            Self::Closed { size } => size.to_string(),
        }
    }

    fn parse(word: &str) -> Option<Self> {
        match word {
            "open" => Some(Self::Open),
            "probation" => Some(Self::OnProbation),
            size => Some(Self::Closed { size: size.parse().ok()? }),
        }
    }
}

#[derive(Clone)]
pub struct Listed {
    pub path: PathBuf,
    number: u64,
    pub time: i64,
    pub id: String,
    pub stage: Stage,
}

impl Listed {
    fn parse(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let [number, time, id, stage] = name.split('.').collect::<Vec<_>>()[..] else { return None };
        Some(Self {
            number: number.parse().ok()?,
            time: time.parse().ok()?,
            id: id.to_owned(),
            stage: Stage::parse(stage)?,
            path,
        })
    }

    fn name(&self, stage: Stage) -> String {
        format!("{:08}.{}.{}.{}", self.number, self.time, self.id, stage.word())
    }

    pub(crate) fn size(&self) -> u64 {
        match self.stage {
            Stage::Closed { size } => size,
            Stage::Open | Stage::OnProbation => 0,
        }
    }

    /// Whoever writes or undoes a record holds the lock on its journal.
    fn is_in_use(&self) -> bool {
        File::open(self.path.join(JOURNAL)).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Whether it is still there, and no process is at work on it or about to be.
    pub fn is_unattended(&self) -> bool {
        let _turn = self.path.parent().and_then(take_turn);
        !self.is_in_use() && self.path.exists()
    }

    /// Removes its secrets, and notes its size.
    pub fn close(&self) -> io::Result<()> {
        let mut size = 0;
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_name().as_bytes().ends_with(SECRET_ENDING.as_bytes()) {
                fs::remove_file(entry.path())?;
            } else {
                size += room_for(entry.metadata()?.len());
            }
        }
        self.close_with_size(size)
    }

    pub(crate) fn close_with_size(&self, size: u64) -> io::Result<()> {
        fs::rename(&self.path, self.path.with_file_name(self.name(Stage::Closed { size })))
    }

    /// The journal goes first, so that a record is never taken for whole when it is not.
    pub fn remove(&self) {
        if !self.is_unattended() {
            return;
        }
        let _ = fs::remove_file(self.path.join(JOURNAL));
        if let Err(error) = unless_gone(fs::remove_dir_all(&self.path)) {
            log::warning!("Could not remove {}: {error}", self.path.display());
        }
    }
}

/// `ragent apply` takes no run lock. This keeps it from taking a record that is only just being made for abandoned.
fn take_turn(store: &Path) -> Option<File> {
    let directory = File::open(store).ok()?;
    keep_trying(|| !matches!(directory.try_lock(), Err(TryLockError::WouldBlock))).then_some(directory)
}

/// Another run may have done the same meanwhile.
fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// What a file takes of a disk. Counting whole blocks bounds the number of inodes too.
pub(crate) fn room_for(size: u64) -> u64 {
    const BLOCK: u64 = 4096;
    size.max(1).div_ceil(BLOCK).saturating_mul(BLOCK)
}

impl Store {
    /// The newest first.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing.with_context(|| format!("Could not read {}", self.directory.display()))?,
        };
        open_private(&self.directory)?;
        let mut records: Vec<_> = entries.flatten().filter_map(|entry| Listed::parse(entry.path())).collect();
        records.sort_unstable_by_key(|record| std::cmp::Reverse(record.number));
        Ok(records)
    }

    /// Makes a new record, with an empty journal that is locked. Also gives the earlier ones.
    pub(crate) fn add(&self, header: &Header) -> Result<(Listed, File, Vec<Listed>)> {
        if let Some(parent) = self.directory.parent() {
            DirBuilder::new().recursive(true).mode(0o755).create(parent)?;
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let _turn = take_turn(&self.directory);
        let earlier = self.list()?;
        let mut record = Listed {
            path: PathBuf::new(),
            number: earlier.first().map_or(1, |latest| latest.number.saturating_add(1)),
            time: header.time,
            id: header.id.clone(),
            stage: if header.probation.is_some() { Stage::OnProbation } else { Stage::Open },
        };
        record.path = self.directory.join(record.name(record.stage));
        DirBuilder::new().mode(0o700).create(&record.path)?;
        let created = File::options().write(true).create_new(true).mode(0o600).open(record.path.join(JOURNAL));
        let journal = created.inspect_err(|_| drop(fs::remove_dir(&record.path)))?;
        let _ = journal.try_lock();
        Ok((record, journal, earlier))
    }

    /// Removes the records that are too old, and the oldest of those that take too much room.
    /// The latest one may exceed the size by its journal, and stays.
    pub fn prune(&self) -> Result<()> {
        let now = jiff::Timestamp::now().as_second();
        let mut used = 0;
        for (newer, record) in self.list()?.into_iter().enumerate() {
            used += record.size();
            let age = now.abs_diff(record.time);
            let is_old = age >= self.max_age.as_secs();
            match record.stage {
                Stage::OnProbation if !is_old || age < SHORTEST_PROBATION => {}
                _ if is_old || newer > 0 && used > self.max_size => record.remove(),
                Stage::Open if record.is_unattended() => {
                    unless_gone(record.close())
                        .with_context(|| format!("Could not close {}", record.path.display()))?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// An undo does what the records say. The `service` user owns the directory above, and could have put others there.
pub(crate) fn open_private(path: &Path) -> Result<File> {
    let refusal = || format!("{} must be a directory that only the agent's user can enter", path.display());
    let directory =
        File::options().read(true).custom_flags(O_DIRECTORY | O_NOFOLLOW).open(path).with_context(refusal)?;
    let found = directory.metadata()?;
    ensure!(found.uid() == Uid::effective().as_raw() && found.mode() & 0o077 == 0, refusal());
    Ok(directory)
}

/// A path into an open directory, which no rename above that can redirect.
pub(crate) fn path_in(directory: &File, name: &str) -> PathBuf {
    format!("/proc/self/fd/{}/{name}", directory.as_raw_fd()).into()
}
