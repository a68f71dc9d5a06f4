//! Writes one run's record. Nothing is made on disk until there is something to say.
//!
//! A change that could be taken back fails if its entry can't be written. One that can't be taken back anyway goes
//! ahead, since it may be what frees the disk, and its entry waits for room.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, readlinkat};
use nix::sys::stat::{fstatat, stat};
use nix::unistd::{Uid, seteuid};
use ragent_base::log;
use ragent_base::stat::{FileKind, Stat};

use crate::format::{
    Edge, Entry, FORMAT, Header, Inverse, Kept, Line, Loss, PathChange, Phase, Probation, Step, StoredPath,
    StoredResource,
};
use crate::keep::{KeptFiles, Original};
use crate::snapshot::Snapshot;
use crate::store::{Listed, Store, open_private, room_for};

/// A name that is about to change.
pub struct Place<'a> {
    pub directory: &'a OwnedFd,
    pub name: &'a OsStr,
    pub path: StoredPath,
    pub holds_secret: bool,
    pub is_tidied: bool,
    /// See [`PathChange::cause`].
    pub cause: Option<usize>,
}

pub struct Journal {
    store: Store,
    header: Header,
    /// Makes the checks of `rollback` before the first change.
    baseline: Option<Box<dyn FnOnce() -> Option<Probation>>>,
    files: Option<Files>,
    /// The current step, until its first entry.
    step: Option<Step>,
    /// Lines that are not written yet.
    pending: Vec<u8>,
    /// Where in `pending` the lines start without which a change must not be made.
    required_from: Option<usize>,
    needs_sync: bool,
    /// The current step has said what becomes of its commands.
    explains_commands: bool,
    has_edges: bool,
    /// The agent's user. A provider may be acting as another.
    user: Uid,
}

struct Files {
    listed: Listed,
    journal: File,
    length: u64,
    kept: KeptFiles,
}

impl Journal {
    pub fn new(store: Store, header: Header, baseline: impl FnOnce() -> Option<Probation> + 'static) -> Self {
        Self {
            store,
            header: Header { format: FORMAT, ..header },
            baseline: Some(Box::new(baseline)),
            files: None,
            step: None,
            pending: Vec::new(),
            required_from: None,
            needs_sync: false,
            explains_commands: false,
            has_edges: false,
            user: Uid::effective(),
        }
    }

    pub fn is_on_probation(&self) -> bool {
        self.header.probation.is_some()
    }

    /// Call this before each change. The first call asks `identify` for the catalog's digest and outline.
    pub fn prepare(&mut self, identify: impl FnOnce() -> (String, String)) {
        if let Some(baseline) = self.baseline.take() {
            (self.header.catalog, self.header.outline) = identify();
            self.header.probation = baseline();
        }
    }

    pub fn begin_step(&mut self, step: Step) {
        self.explains_commands = false;
        self.step = None;
        if step.refreshed.is_some() {
            self.queue(&Line::Step(step));
            self.flush_if_possible();
        } else {
            self.step = Some(step);
        }
    }

    /// The commands of the current step need no entry of their own.
    pub fn explain_commands(&mut self) {
        self.explains_commands = true;
    }

    pub fn note_command(&mut self) {
        if !self.explains_commands {
            self.note_irreversible("it ran a command");
        }
    }

    pub fn note_irreversible(&mut self, what: &str) {
        self.explains_commands = true;
        self.queue_entry(Entry::Irreversible(what.to_owned()), false);
        self.flush_if_possible();
    }

    pub fn note_edges(&mut self, edges: impl FnOnce() -> Vec<Edge>) {
        if !self.has_edges {
            self.has_edges = true;
            self.queue(&Line::Edges(edges()));
        }
    }

    pub fn note_inverse(&mut self, resource: StoredResource, phase: Phase, supersedes: bool) -> Result<()> {
        self.explains_commands = true;
        // What supersedes comes after the change, when it is too late to fail that.
        self.queue_entry(Entry::Inverse(Inverse { resource, phase, supersedes }), !supersedes);
        self.flush()
    }

    /// A resource with a secret is kept apart, and only while the run is on probation.
    pub fn store_resource(&mut self, resource: serde_json::Value, is_secret: bool) -> StoredResource {
        if !is_secret {
            return StoredResource::Public(resource);
        }
        if self.header.probation.is_none() {
            return StoredResource::Secret(Kept::Lost(Loss::Secret));
        }
        let kept = self.with_files(|files| files.kept.keep_secret(resource.to_string().as_bytes()));
        StoredResource::Secret(kept.map_or(Kept::Lost(Loss::Secret), Kept::File))
    }

    /// Keeps what is at the place, which is about to become `after`. Call [`Journal::flush`] before the change.
    pub fn queue_path(&mut self, place: Place, after: Option<Snapshot>) -> Result<()> {
        let found = match fstatat(place.directory, place.name, AtFlags::AT_SYMLINK_NOFOLLOW) {
            Err(Errno::ENOENT) if after.is_none() => return Ok(()),
            Err(Errno::ENOENT) => None,
            found => Some(Stat::from(found?)),
        };
        let mut before = found.map(Snapshot::from);
        let mut kept = None;
        let mut is_private_key = false;
        match found {
            Some(Stat { kind: FileKind::Link, .. }) => {
                let target = readlinkat(place.directory, place.name)?;
                before = before.map(|link| link.with_target(Path::new(&target)));
            }
            Some(Stat { kind: FileKind::Directory, .. }) | None => {}
            Some(stat) => {
                let Place { directory, name, is_tidied, .. } = place;
                let is_removed = after.is_none();
                let original =
                    Original { directory, name, stat, opened: None, is_secret: false, is_removed, is_tidied };
                is_private_key = original.is_private_key();
                kept = Some(self.keep(Original { is_secret: place.holds_secret || is_private_key, ..original })?);
            }
        }
        let is_made_anew = kept.is_none_or(|kept| matches!(kept, Kept::File(file) if file.is_copy));
        if is_made_anew && let Some(before) = &mut before {
            let directory = PathBuf::from(format!("/proc/self/fd/{}", place.directory.as_raw_fd()));
            before.read_extended_attributes(&directory.join(place.name));
        }
        let frees_room = after.is_none() && matches!(kept, Some(Kept::Lost(Loss::TooLarge | Loss::DiskNearlyFull)));
        let change = PathChange { path: place.path, before, after, kept, is_private_key, cause: place.cause };
        self.queue_entry(Entry::Path(Box::new(change)), !frees_room);
        Ok(())
    }

    fn keep(&mut self, mut original: Original) -> Result<Kept> {
        let Original { stat, is_removed, is_tidied, .. } = original;
        if original.is_secret && self.header.probation.is_none() {
            return Ok(Kept::Lost(Loss::Secret));
        }
        // Root can't read a home on NFS.
        if Uid::effective() != self.user {
            original.opened = original.open();
        }
        match self.with_files(|files| files.kept.keep(original)) {
            Err(error) if is_tidied && is_full(&error) && self.shares_disk_with(&stat) => {
                Ok(Kept::Lost(Loss::DiskNearlyFull))
            }
            Err(error) if is_removed && is_full(&error) && stat.size > self.store.max_size / 2 => {
                Ok(Kept::Lost(Loss::TooLarge))
            }
            kept => kept.with_context(|| self.complaint()),
        }
    }

    fn shares_disk_with(&self, file: &Stat) -> bool {
        let nearest = self.store.directory.ancestors().find_map(|directory| stat(directory).ok());
        nearest.is_some_and(|directory| directory.st_dev == file.device)
    }

    pub fn queue_entry(&mut self, entry: Entry, is_required: bool) {
        if let Some(step) = self.step.take() {
            self.queue(&Line::Step(step));
        }
        if is_required {
            self.required_from.get_or_insert(self.pending.len());
        }
        self.queue(&Line::Entry(entry));
    }

    fn queue(&mut self, line: &Line) {
        serde_json::to_writer(&mut self.pending, line).expect("a line has only text for keys");
        self.pending.push(b'\n');
    }

    /// After an error, the queued changes must not be made.
    pub fn flush(&mut self) -> Result<()> {
        let Some(required_from) = self.required_from.take() else {
            self.flush_if_possible();
            return Ok(());
        };
        if let Err(error) = self.write_pending() {
            self.pending.truncate(required_from);
            return Err(error).with_context(|| self.complaint());
        }
        self.needs_sync = true;
        // The change may be one that takes the host down.
        if self.header.probation.is_some() { self.sync() } else { Ok(()) }
    }

    /// [`Journal::finish`] tells of what could not be written by then.
    fn flush_if_possible(&mut self) {
        if self.write_pending().is_ok() && self.header.probation.is_some() {
            self.needs_sync = true;
        }
    }

    fn write_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let mut pending = std::mem::take(&mut self.pending);
        let written = self.with_files(|files| files.append(&pending));
        if written.is_ok() {
            pending.clear();
        }
        self.pending = pending;
        written
    }

    pub fn sync(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.needs_sync) {
            return Ok(());
        }
        let synced = self.with_files(|files| files.kept.sync().and_then(|()| files.journal.sync_data()));
        synced.with_context(|| self.complaint())
    }

    fn complaint(&self) -> String {
        format!("Could not record in {} how to undo the change", self.store.directory.display())
    }

    /// Works as the agent's own user, who alone may enter the store.
    fn with_files<T>(&mut self, work: impl FnOnce(&mut Files) -> io::Result<T>) -> Result<T> {
        let acting = Uid::effective();
        if acting != self.user {
            seteuid(self.user)?;
        }
        let result = self.files().and_then(|files| Ok(work(files)?));
        if acting != self.user {
            seteuid(acting)?;
        }
        result
    }

    fn files(&mut self) -> Result<&mut Files> {
        let files = match self.files.take() {
            Some(files) => files,
            None => Files::create(&self.store, &self.header)?,
        };
        Ok(self.files.insert(files))
    }

    /// Closes the record, unless it is on probation, and holds the store to its bounds.
    pub fn finish(&mut self) {
        if let Err(error) = self.try_finish() {
            log::error!("{error:#}");
        }
    }

    fn try_finish(&mut self) -> Result<()> {
        let written = self.write_pending().with_context(|| self.complaint()).and_then(|()| self.sync());
        if let Some(Files { listed, length, kept, journal: _lock }) = self.files.take()
            && self.header.probation.is_none()
        {
            let closed = listed.close_with_size(kept.size + room_for(length));
            closed.with_context(|| format!("Could not close {}", listed.path.display()))?;
        }
        self.store.prune()?;
        written
    }
}

impl Files {
    fn create(store: &Store, header: &Header) -> Result<Self> {
        let (listed, journal, earlier) = store.add(header)?;
        let created = Self::create_in(listed.clone(), journal, store, earlier, header);
        if created.is_err() {
            listed.remove();
        }
        created
    }

    fn create_in(listed: Listed, journal: File, store: &Store, earlier: Vec<Listed>, header: &Header) -> Result<Self> {
        let kept = KeptFiles::new(open_private(&listed.path)?, store.max_size, earlier)?;
        let mut files = Self { listed, journal, length: 0, kept };
        files.append(format!("{}\n", serde_json::to_string(header)?).as_bytes())?;
        if header.probation.is_some() {
            ragent_base::atomic::sync_directory(File::open(&store.directory)?)?;
        }
        Ok(files)
    }

    /// All or nothing.
    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if let Err(error) = self.journal.write_all_at(lines, self.length) {
            let _ = self.journal.set_len(self.length);
            return Err(error);
        }
        self.length += lines.len() as u64;
        Ok(())
    }
}

fn is_full(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref::<io::Error>().map(io::Error::kind);
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}
