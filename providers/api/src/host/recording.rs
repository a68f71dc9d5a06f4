//! Has each of the writer's changes described in the run's journal first, so that no provider can forget to.

use std::cell::{RefCell, RefMut};
use std::os::fd::OwnedFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::sys::stat::fstat;
use ragent_base::atomic::Staged;
use ragent_undo::{AttributeChange, Entry, Journal, Phase, Place, Snapshot, StoredPath};

use super::{Attributes, FileKind, Host, Reader, SafePath, Stat, Writer};
use crate::{Resource, wire};

impl Host {
    pub fn set_journal(&mut self, journal: Journal) {
        self.reader.journal = Some(RefCell::new(journal));
    }

    pub fn journal(&self) -> Option<RefMut<'_, Journal>> {
        self.reader.journal()
    }
}

impl Reader {
    pub(super) fn journal(&self) -> Option<RefMut<'_, Journal>> {
        self.journal.as_ref().map(RefCell::borrow_mut)
    }

    /// If not, a provider need not find out what to hand to [`Writer::take_back_by`].
    pub fn keeps_journal(&self) -> bool {
        self.journal.is_some()
    }
}

impl Writer<'_> {
    /// Call this before a step's commands, with a resource that puts back what they change.
    pub fn take_back_by(&mut self, inverse: &Resource, phase: Phase) -> Result<()> {
        self.record_inverse(inverse, phase, false)
    }

    /// Replaces the step's last inverse, now that it is known what the commands have done.
    pub fn take_back_instead_by(&mut self, inverse: &Resource, phase: Phase) -> Result<()> {
        self.record_inverse(inverse, phase, true)
    }

    /// Call this after a step, with a resource that is in sync while nobody else changes what the step left.
    pub fn left_as(&mut self, result: &Resource) {
        if let Some(mut journal) = self.journal() {
            journal.queue_entry(Entry::LeftAs(wire::resource_json(result)), false);
        }
    }

    /// Has an undo list what it leaves of this step.
    pub fn cannot_take_back(&mut self, what: &str) {
        if let Some(mut journal) = self.journal() {
            journal.note_irreversible(what);
        }
    }

    /// For a step whose commands only act on files, so that to restore those and refresh the resource takes it back.
    pub fn take_back_by_refresh(&mut self) {
        if let Some(mut journal) = self.journal() {
            journal.explain_commands();
        }
    }

    fn record_inverse(&mut self, inverse: &Resource, phase: Phase, supersedes: bool) -> Result<()> {
        let Some(mut journal) = self.journal() else { return Ok(()) };
        let is_secret = !inverse.params.sensitive_names().is_empty();
        let stored = journal.store_resource(wire::resource_json(inverse), is_secret);
        journal.note_inverse(stored, phase, supersedes)
    }

    pub(super) fn record_replacement(&self, staged: &Staged) -> Result<()> {
        self.queue_replacement(staged, None)?;
        self.flush_journal()
    }

    pub(super) fn record_replacements(&self, files: &[Staged]) -> Result<()> {
        for (cause, staged) in files.iter().enumerate() {
            self.queue_replacement(staged, Some(cause))?;
        }
        self.flush_journal()
    }

    fn queue_replacement(&self, staged: &Staged, cause: Option<usize>) -> Result<()> {
        if !self.keeps_journal() {
            return Ok(());
        }
        let path = SafePath::new(&staged.target);
        let place = Place { cause, ..self.place(&staged.directory, &path) };
        let mut after = Snapshot::from(Stat::from(fstat(&staged.file)?));
        // A short secret could be worked out from it.
        if !place.holds_secret {
            after.crc = Some(staged.crc());
        }
        self.queue_path(place, Some(after)).with_context(|| format!("Not replacing {path}"))
    }

    pub(super) fn record_creation(&self, path: &SafePath, after: Snapshot) -> Result<()> {
        self.record_path(path, Some(after), false).with_context(|| format!("Not creating {path}"))
    }

    pub(super) fn record_removal(&self, path: &SafePath, is_tidied: bool) -> Result<()> {
        self.record_path(path, None, is_tidied).with_context(|| format!("Not removing {path}"))
    }

    fn record_path(&self, path: &SafePath, after: Option<Snapshot>, is_tidied: bool) -> Result<()> {
        if !self.keeps_journal() {
            return Ok(());
        }
        let directory = match self.with_descriptors(|| self.directories.parent_of(path)) {
            // The change itself meets this too, and knows how to word it.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
            directory => directory?,
        };
        self.queue_path(Place { is_tidied, ..self.place(&directory, path) }, after)?;
        self.flush_journal()
    }

    pub(super) fn record_attributes(&self, path: &SafePath, wanted: &Attributes) -> Result<()> {
        if !self.keeps_journal() {
            return Ok(());
        }
        let Some(stat) = self.lstat(path)? else { return Ok(()) };
        let before = Snapshot::from(stat);
        let mut after = before.clone();
        after.owner = wanted.owner.unwrap_or(stat.uid);
        after.group = wanted.group.unwrap_or(stat.gid);
        after.mode = wanted.mode.filter(|_| stat.kind != FileKind::Link).unwrap_or(stat.mode);
        let label = if wanted.label.is_some() { self.label(path)? } else { None };
        let change = AttributeChange { path: self.stored_path(path), before, after, label };
        if let Some(mut journal) = self.journal() {
            journal.queue_entry(Entry::Attributes(Box::new(change)), true);
        }
        self.flush_journal().with_context(|| format!("Not changing {path}"))
    }

    fn place<'a>(&self, directory: &'a OwnedFd, path: &'a SafePath) -> Place<'a> {
        Place {
            directory,
            name: path.name(),
            path: self.stored_path(path),
            holds_secret: self.holds_secret(path.path()),
            is_tidied: false,
            cause: None,
        }
    }

    fn stored_path(&self, path: &SafePath) -> StoredPath {
        StoredPath::new(path.path(), path.trusted_length(), self.names_secret(path.path()))
    }

    fn names_secret(&self, path: &Path) -> bool {
        self.subject.borrow().secrets.iter().any(|secret| path.to_string_lossy().contains(secret))
    }

    fn queue_path(&self, place: Place, after: Option<Snapshot>) -> Result<()> {
        self.journal().map_or(Ok(()), |mut journal| journal.queue_path(place, after))
    }

    fn flush_journal(&self) -> Result<()> {
        self.journal().map_or(Ok(()), |mut journal| journal.flush())
    }
}
