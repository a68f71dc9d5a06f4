//! Changing the host.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::renameat;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{SysconfVar, UnlinkatFlags, symlinkat, sysconf, unlinkat};

use super::{Conflict, Epoch, FileKind, Reader, SafePath, Unsaved, Writer, names_accounts};
use crate::{Command, Output};
use ragent_base::atomic::Batch;
use ragent_base::atomic::{Attributes, Staged, keep_trying, leftovers, temporary_name};
use ragent_base::bucket;
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;
use ragent_undo::Snapshot;

/// What a step has said of its properties.
#[derive(Default)]
pub struct StepNotes {
    pub done: Vec<&'static str>,
    pub reworded: Vec<(&'static str, String)>,
    failed: Vec<(&'static str, String)>,
}

impl StepNotes {
    pub fn failure_of(&self, property: &str) -> Option<&str> {
        self.failed.iter().find(|(failed, _)| *failed == property).map(|(_, cause)| cause.as_str())
    }
}

/// How many changed directories may wait to be synced; each holds a descriptor.
static UNSYNCED_LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let descriptors = sysconf(SysconfVar::OPEN_MAX).ok().flatten().unwrap_or_default();
    (descriptors / 16).clamp(1, 64) as usize
});

impl std::ops::Deref for Writer<'_> {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        self.reader
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.epoch.set(Epoch { writes: self.epoch().writes + 1, ..self.epoch() });
    }
}

impl Writer<'_> {
    pub fn into_notes(mut self) -> StepNotes {
        std::mem::take(&mut self.notes)
    }

    /// Saves an edited file: now, or before anything that could tell the difference.
    pub fn save(&mut self, file: Rc<dyn Unsaved>) -> Result<()> {
        if !self.defers_saves {
            return file.save(self);
        }
        self.unsaved.borrow_mut().add(file);
        Ok(())
    }

    /// Notes that the change to `property` has been made, so that a later error is not blamed on it.
    pub fn done(&mut self, property: &'static str) {
        self.notes.done.push(property);
    }

    /// Replaces the message of a change whose outcome is only known once it has been made.
    pub fn reword(&mut self, property: &'static str, message: String) {
        self.notes.reworded.push((property, message));
    }

    /// Notes that the change to `property` failed, for a step that goes on to others and returns an error at its end.
    pub fn failed(&mut self, property: &'static str, error: &anyhow::Error) {
        self.notes.failed.push((property, format!("{error:#}")));
    }

    /// Runs a command that changes the host. See [`Output::checked`].
    /// An undo lists the step as one that it can't take back, unless [`Writer::take_back_by`] came first.
    pub fn run(&mut self, command: &Command) -> Result<Output> {
        if let Some(mut journal) = self.journal() {
            journal.note_command();
        }
        self.run_unknown(command)
    }

    /// Replaces a file that others edit too, if it still holds `before` (`None`: it did not exist).
    /// Other runs of ragent wait meanwhile, so none of them can slip in between the check and the rename.
    pub fn rewrite(
        &mut self,
        place: &SafePath,
        before: Option<&[u8]>,
        after: &[u8],
        wanted: &Attributes,
    ) -> Result<()> {
        let staged = self.with_descriptors(|| Staged::create_in_turn(self.directories.parent_of(place)?, place.path()));
        let mut staged = staged.map_err(|error| cannot_create(place, error))?;
        staged.write_all(after).with_context(|| format!("Could not write {place}"))?;
        let mut wanted = wanted.clone();
        // Under its temporary name, a new file such as /etc/aliases only gets its directory's label.
        if before.is_none() && wanted.label.is_none() && ragent_base::selinux::applies_to(place.path()) {
            wanted.label = ragent_base::selinux::default_context(place.path(), FileKind::File)?;
        }
        staged.prepare(&wanted).with_context(|| format!("Could not write {place}"))?;
        ensure!(self.read_at(place)?.as_deref() == before, Conflict(place.to_string()));
        self.put_in_place(staged)
    }

    /// Makes other runs of ragent that ask for this directory wait until the result is dropped.
    /// `None` if the agent may not read it, or if the wait for it was too long.
    pub fn lock_directory(&mut self, path: &Path) -> Option<File> {
        let directory = File::open(path).ok()?;
        keep_trying(|| !matches!(directory.try_lock(), Err(std::fs::TryLockError::WouldBlock))).then_some(directory)
    }

    /// Starts new content for `place`. It takes effect with [`Writer::commit`].
    pub fn stage(&mut self, place: &SafePath) -> Result<Staged> {
        self.stage_in(place, None)
    }

    /// Like [`Writer::stage`], but the content may wait in another directory of the same file system.
    pub fn stage_in(&mut self, place: &SafePath, directory: Option<&Path>) -> Result<Staged> {
        let open = |directory: &Path| {
            let handle = self.directories.parent_of(&SafePath::new(directory.join(place.name())));
            anyhow::Ok((
                handle.with_context(|| format!("Could not stage in {}", directory.display()))?,
                directory.to_owned(),
            ))
        };
        let elsewhere = directory.map(open).transpose()?;
        let staged = self
            .with_descriptors(|| Staged::create(self.directories.parent_of(place)?, place.path(), elsewhere.clone()));
        staged.map_err(|error| cannot_create(place, error))
    }

    pub fn commit(&mut self, mut staged: Staged, attributes: &Attributes) -> Result<()> {
        staged.prepare(attributes).with_context(|| format!("Could not write {}", staged.target.display()))?;
        self.put_in_place(staged)
    }

    /// All are durable before the first is put in place. They must be in the order of the batch's steps.
    pub fn commit_all(&mut self, batch: Batch) -> Result<()> {
        let files = batch.into_durable()?;
        self.record_replacements(&files)?;
        files.into_iter().try_for_each(|staged| self.rename_into_place(staged))
    }

    /// The first half of [`Writer::commit`]: afterwards a command can check the file as it will be.
    pub fn seal(&mut self, staged: &mut Staged, attributes: &Attributes) -> Result<()> {
        let sealed = staged.prepare(attributes).and_then(|()| Ok(staged.stop_writing()?));
        sealed.with_context(|| format!("Could not write {}", staged.target.display()))
    }

    /// The second half of [`Writer::commit`].
    pub fn put_in_place(&mut self, staged: Staged) -> Result<()> {
        self.record_replacement(&staged)?;
        self.rename_into_place(staged)
    }

    fn rename_into_place(&mut self, mut staged: Staged) -> Result<()> {
        let target = staged.target.clone();
        let placed = match staged.rename() {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                self.log(
                    Level::Warning,
                    format_args!("{} is a mount point, so it is written in place", target.display()),
                );
                staged.overwrite_in_place()
            }
            renamed => renamed,
        };
        placed.with_context(|| format!("Could not replace {}", target.display()))?;
        if target.starts_with("/etc") || names_accounts(&target) {
            self.accounts.forget();
        }
        self.changed(&staged.directory, &target);
        Ok(())
    }

    /// Creates one directory. If a mode is wanted, it is closed to others until it has that and its owner.
    pub fn create_directory(&mut self, place: &SafePath, attributes: &Attributes) -> Result<()> {
        let mode = Mode::from_bits_truncate(if attributes.mode.is_some() { 0o700 } else { 0o777 });
        self.record_creation(place, Snapshot::of_kind(FileKind::Directory))?;
        self.change(place, |directory, name| mkdirat(directory, name, mode))
            .map_err(|error| cannot_create(place, error))?;
        self.set_attributes_of_new(place, attributes)
    }

    /// Like [`Writer::create_directory`], for attributes that no later run would correct after a crash.
    pub fn create_directory_whole(&mut self, place: &SafePath, attributes: &Attributes) -> Result<()> {
        self.record_creation(place, Snapshot::of_kind(FileKind::Directory))?;
        self.appear_whole(place, ".dir", UnlinkatFlags::RemoveDir, attributes, |directory, name| {
            mkdirat(directory, name, Mode::S_IRWXU)
        })
    }

    /// Makes `place` a symlink in one step, replacing whatever is there but a directory.
    pub fn link(&mut self, place: &SafePath, target: &Path, attributes: &Attributes) -> Result<()> {
        self.record_creation(place, Snapshot::of_kind(FileKind::Link).with_target(target))?;
        let linked = self.appear_whole(place, ".link", UnlinkatFlags::NoRemoveDir, attributes, |directory, name| {
            symlinkat(target, directory, name)
        });
        self.directories.forget();
        linked
    }

    /// Makes something under a temporary name, gives it its attributes, and renames it to `place`.
    pub(super) fn appear_whole(
        &mut self,
        place: &SafePath,
        mark: &str,
        removal: UnlinkatFlags,
        attributes: &Attributes,
        make: impl Fn(&OwnedFd, &std::ffi::OsStr) -> nix::Result<()>,
    ) -> Result<()> {
        leftovers::expect_in(place.path().parent().unwrap_or(place.path()));
        let name = temporary_name(place.name(), mark);
        let temporary = SafePath::from_parts(place.path().with_file_name(&name), place.trusted_length());
        let made = self.at(&temporary, |directory, name| match unlinkat(directory, name, removal) {
            Ok(()) | Err(Errno::ENOENT) => make(directory, name),
            Err(error) => Err(error),
        });
        made.map_err(|error| cannot_create(place, error))?;
        let placed = self.set_attributes_of_new(&temporary, attributes).and_then(|()| {
            let renamed = self.change(place, |directory, own| renameat(directory, &*name, directory, own));
            renamed.map_err(|error| cannot_create(place, error))
        });
        if placed.is_err() {
            let _ = self.at(&temporary, |directory, name| unlinkat(directory, name, removal));
        }
        placed
    }

    /// Removes anything but a directory. It is no error if it is gone already.
    pub fn remove_file(&mut self, place: &SafePath) -> Result<()> {
        let is_link = self.lstat(place)?.is_some_and(|stat| stat.kind == FileKind::Link);
        let removed = self.unlink(place, UnlinkatFlags::NoRemoveDir);
        if is_link {
            self.directories.forget();
        }
        removed
    }

    /// For a regular file that is tidied. The next run would find and remove it again, so no wait for the disk follows.
    pub fn discard_file(&mut self, place: &SafePath) -> Result<()> {
        self.record_removal(place, true)?;
        self.note_change(place.path());
        unless_gone(self.at(place, |directory, name| unlinkat(directory, name, UnlinkatFlags::NoRemoveDir)), place)
    }

    pub fn remove_empty_directory(&mut self, place: &SafePath) -> Result<()> {
        let removed = self.unlink(place, UnlinkatFlags::RemoveDir);
        self.directories.forget();
        removed
    }

    fn unlink(&mut self, place: &SafePath, flags: UnlinkatFlags) -> Result<()> {
        self.record_removal(place, false)?;
        unless_gone(self.change(place, |directory, name| unlinkat(directory, name, flags)), place)
    }

    /// Keeps what a shared file held in the default local bucket, as Puppet does before it rewrites one.
    pub fn back_up(&mut self, origin: &Path, mut content: &[u8]) -> Result<()> {
        let root = &self.reader.settings().bucket_directory;
        let checksum = self.settings().digest.of(content);
        self.back_up_to(root, &checksum, origin, &mut content)
    }

    pub fn back_up_to(
        &mut self,
        bucket: &Path,
        checksum: &Checksum,
        origin: &Path,
        content: &mut dyn Read,
    ) -> Result<()> {
        self.follow(&bucket::contents_path(bucket, checksum)?)
            .and_then(|_| bucket::store(bucket, checksum, origin, content))
            .with_context(|| format!("Could not back up {}", origin.display()))
    }

    /// Makes a call that adds or removes a name in the directory that holds `place`.
    fn change(
        &mut self,
        place: &SafePath,
        call: impl FnOnce(&OwnedFd, &std::ffi::OsStr) -> nix::Result<()>,
    ) -> io::Result<()> {
        let directory = self.directories.parent_of(place)?;
        call(&directory, place.name())?;
        self.changed(&directory, place.path());
        Ok(())
    }

    fn note_change(&self, path: &Path) {
        if let Some(names) = &mut *self.changed_names.borrow_mut() {
            names.extend(path.file_name().map(ToOwned::to_owned));
        }
    }

    /// Directories are synced together, before the next command or at the end of the run.
    fn changed(&mut self, directory: &Rc<OwnedFd>, path: &Path) {
        self.note_change(path);
        let mut unsynced = self.reader.unsynced.borrow_mut();
        if !unsynced.iter().any(|known| Rc::ptr_eq(known, directory)) {
            unsynced.push(Rc::clone(directory));
        }
        let full = unsynced.len() >= *UNSYNCED_LIMIT;
        drop(unsynced);
        if full {
            self.sync_directories();
        }
    }
}

fn unless_gone(removed: io::Result<()>, place: &SafePath) -> Result<()> {
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("Could not remove {place}")),
    }
}

fn cannot_create(place: &SafePath, error: io::Error) -> anyhow::Error {
    match place.path().parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => {
            anyhow::anyhow!("Cannot create {place}; parent directory {} does not exist", parent.display())
        }
        _ => anyhow::Error::new(error).context(format!("Cannot create {place}")),
    }
}
