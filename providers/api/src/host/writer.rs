//! Changing the host.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{Mode, mkdirat, umask};
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchownat, symlinkat, unlinkat};

use super::{Epoch, FileKind, Place, Reader};
use crate::atomic::{Staged, temporary_name};
use crate::checksum::Checksum;
use crate::log::Level;
use crate::{Batch, Command, Output, bucket, leftovers};

/// `None` keeps what the file has. A new file gets mode 0644, a new folder 0755, and the agent as owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    /// A whole SELinux context.
    pub label: Option<String>,
}

/// Also a [`Reader`].
pub struct Writer<'host> {
    reader: &'host Reader,
    done: Vec<&'static str>,
    reworded: Vec<(&'static str, String)>,
    failed: Vec<(&'static str, String)>,
}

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

impl<'host> Writer<'host> {
    /// How many changed folders may wait to be synced; each holds a descriptor.
    const UNSYNCED_LIMIT: usize = 64;

    pub(super) fn new(reader: &'host Reader) -> Self {
        Self { reader, done: Vec::new(), reworded: Vec::new(), failed: Vec::new() }
    }

    /// Notes that the change to `property` has been made, so that a later error is not blamed on it.
    pub fn done(&mut self, property: &'static str) {
        self.done.push(property);
    }

    /// Replaces the message of a change whose outcome is only known once it has been made.
    pub fn reword(&mut self, property: &'static str, message: String) {
        self.reworded.push((property, message));
    }

    pub fn reworded(&self) -> &[(&'static str, String)] {
        &self.reworded
    }

    pub fn done_properties(&self) -> &[&'static str] {
        &self.done
    }

    /// Notes that the change to `property` failed, for a step that goes on to others and returns an error at its end.
    pub fn failed(&mut self, property: &'static str, error: &anyhow::Error) {
        self.failed.push((property, format!("{error:#}")));
    }

    pub fn failure_of(&self, property: &str) -> Option<&str> {
        self.failed.iter().find(|(failed, _)| *failed == property).map(|(_, cause)| cause.as_str())
    }

    /// Runs a command that changes the host. See [`Output::checked`].
    pub fn run(&mut self, command: &Command) -> Result<Output> {
        self.remote().iter().for_each(|remote| remote.forget());
        self.run_unknown(command)
    }

    /// Replaces a file that others edit too, if it still holds `before` (`None`: it did not exist).
    /// A symlink is written through. The file keeps its attributes; a new one gets `if_new`.
    pub fn rewrite(&mut self, path: &Path, before: Option<&[u8]>, after: &[u8], if_new: &Attributes) -> Result<()> {
        let place = Place::new(self.follow(path)?);
        let mut staged = self.stage(&place)?;
        staged.write_all(after).with_context(|| format!("Could not write {place}"))?;
        let attributes = if before.is_some() { &Attributes::default() } else { if_new };
        staged.prepare(attributes).with_context(|| format!("Could not write {place}"))?;
        let unchanged = self.read(place.path())?.as_deref() == before;
        ensure!(unchanged, "{place} was changed by another program meanwhile, and is left as it is");
        self.put_in_place(staged)
    }

    /// Starts new content for `place`. It takes effect with [`Writer::commit`].
    pub fn stage(&mut self, place: &Place) -> Result<Staged> {
        self.stage_in(place, None)
    }

    /// Like [`Writer::stage`], but the content may wait in another folder of the same file system.
    pub fn stage_in(&mut self, place: &Place, folder: Option<&Path>) -> Result<Staged> {
        let open = |folder: &Path| {
            let handle = self.folders.parent_of(&Place::new(folder.join(place.name())));
            anyhow::Ok((handle.with_context(|| format!("Could not stage in {}", folder.display()))?, folder.to_owned()))
        };
        let elsewhere = folder.map(open).transpose()?;
        let staged = self.folders.parent_of(place).and_then(|home| Staged::create(home, place.path(), elsewhere));
        staged.map_err(|error| cannot_create(place, error))
    }

    pub fn commit(&mut self, mut staged: Staged, attributes: &Attributes) -> Result<()> {
        staged.prepare(attributes).with_context(|| format!("Could not write {}", staged.target.display()))?;
        self.put_in_place(staged)
    }

    /// Gives a file its attributes, and has it wait for [`Writer::commit_all`].
    pub fn add_to(&mut self, batch: &mut Batch, mut staged: Staged, attributes: &Attributes) -> Result<()> {
        staged.dress(attributes).with_context(|| format!("Could not write {}", staged.target.display()))?;
        batch.add(staged);
        Ok(())
    }

    /// All are durable before the first is put in place.
    pub fn commit_all(&mut self, batch: Batch) -> Result<()> {
        batch.into_durable()?.into_iter().try_for_each(|staged| self.put_in_place(staged))
    }

    /// The first half of [`Writer::commit`]: afterwards a command can check the file as it will be.
    pub fn seal(&mut self, staged: &mut Staged, attributes: &Attributes) -> Result<()> {
        let sealed = staged.prepare(attributes).and_then(|()| Ok(staged.stop_writing()?));
        sealed.with_context(|| format!("Could not write {}", staged.target.display()))
    }

    /// The second half of [`Writer::commit`].
    pub fn put_in_place(&mut self, mut staged: Staged) -> Result<()> {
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
        if target.starts_with("/etc") {
            // It may be passwd, group or nsswitch.conf.
            self.accounts.forget();
        }
        self.changed(&staged.folder);
        Ok(())
    }

    /// Creates one folder, which is closed to others until it has its owner and the wanted mode.
    pub fn create_folder(&mut self, place: &Place, attributes: &Attributes) -> Result<()> {
        let make = |folder: &OwnedFd, name: &std::ffi::OsStr| {
            if attributes.mode.is_some() {
                return mkdirat(folder, name, Mode::S_IRWXU);
            }
            // After a crash, no later run would correct a mode that is not managed.
            let mask = umask(Mode::from_bits_truncate(0o022));
            let made = mkdirat(folder, name, Mode::from_bits_truncate(0o755));
            umask(mask);
            made
        };
        self.change(place, make).map_err(|error| cannot_create(place, error))?;
        // Without a wanted mode, the set-group-ID bit that the folder inherits stays.
        let inherited = self.lstat(place)?.map_or(0, |stat| stat.mode & 0o2000);
        self.set_attributes(
            place,
            &Attributes { mode: attributes.mode.or(Some(0o755 | inherited)), ..attributes.clone() },
        )
    }

    /// Makes `place` a symlink in one step, replacing whatever is there but a folder.
    pub fn link(&mut self, place: &Place, target: &Path) -> Result<()> {
        leftovers::expect_in(place.path().parent().unwrap_or(place.path()));
        let linked = self.change(place, |folder, name| {
            let temporary = temporary_name(name, "");
            match unlinkat(folder, &*temporary, UnlinkatFlags::NoRemoveDir) {
                Ok(()) | Err(Errno::ENOENT) => symlinkat(target, folder, &*temporary)?,
                Err(error) => return Err(error),
            }
            renameat(folder, &*temporary, folder, name).inspect_err(|_| {
                let _ = unlinkat(folder, &*temporary, UnlinkatFlags::NoRemoveDir);
            })
        });
        self.folders.forget();
        linked.map_err(|error| cannot_create(place, error))
    }

    /// Removes anything but a folder. It is no error if it is gone already.
    pub fn remove_file(&mut self, place: &Place) -> Result<()> {
        let is_link = self.lstat(place)?.is_some_and(|stat| stat.kind == FileKind::Link);
        let removed = self.unlink(place, UnlinkatFlags::NoRemoveDir);
        if is_link {
            self.folders.forget();
        }
        removed
    }

    /// For a regular file that the next run would find and remove again. No wait for the disk follows.
    pub fn discard_file(&mut self, place: &Place) -> Result<()> {
        unless_gone(self.at(place, |folder, name| unlinkat(folder, name, UnlinkatFlags::NoRemoveDir)), place)
    }

    pub fn remove_empty_folder(&mut self, place: &Place) -> Result<()> {
        let removed = self.unlink(place, UnlinkatFlags::RemoveDir);
        self.folders.forget();
        removed
    }

    fn unlink(&mut self, place: &Place, flags: UnlinkatFlags) -> Result<()> {
        unless_gone(self.change(place, |folder, name| unlinkat(folder, name, flags)), place)
    }

    /// Changes owner, label and mode of `place` itself. A symlink has no mode.
    pub fn set_attributes(&mut self, place: &Place, wanted: &Attributes) -> Result<()> {
        let stat = self.lstat(place)?.with_context(|| format!("{place} is gone"))?;
        let owner = wanted.owner.filter(|uid| *uid != stat.uid).map(Uid::from_raw);
        let group = wanted.group.filter(|gid| *gid != stat.gid).map(Gid::from_raw);
        let mode = wanted.mode.filter(|_| stat.kind != FileKind::Link);
        if owner.is_some() || group.is_some() {
            // Narrowed first, so that the new group never has what only the old one had.
            if let Some(narrow) = mode.map(|mode| mode & stat.mode).filter(|narrow| *narrow != stat.mode) {
                self.set_mode(place, narrow)?;
            }
            self.at(place, |folder, name| fchownat(folder, name, owner, group, AtFlags::AT_SYMLINK_NOFOLLOW))
                .with_context(|| format!("Could not set the owner and group of {place}"))?;
        }
        if let Some(label) = &wanted.label {
            self.through_proc(place, |path| xattr::set(path, "security.selinux", &[label.as_bytes(), b"\0"].concat()))
                .with_context(|| format!("Could not set the SELinux context of {place} to {label}"))?;
        }
        mode.map_or(Ok(()), |mode| self.set_mode(place, mode))
    }

    /// chmod follows symlinks, so it goes through a handle that was opened without following one.
    fn set_mode(&self, place: &Place, mode: u32) -> Result<()> {
        let open = |flags| {
            let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            self.at(place, |folder, name| openat(folder, name, flags, Mode::empty())).map(File::from)
        };
        let attempt = || {
            let (handle, permissions) = (open(OFlag::O_PATH)?, PermissionsExt::from_mode(mode));
            let kind = handle.metadata()?.file_type();
            if kind.is_symlink() {
                return Err(io::Error::other("it has become a symlink"));
            } else if let Some(Ok(opened)) = (kind.is_file() || kind.is_dir()).then(|| open(OFlag::O_NONBLOCK)) {
                return opened.set_permissions(permissions);
            }
            std::fs::set_permissions(format!("/proc/self/fd/{}", handle.as_raw_fd()), permissions)
        };
        attempt().with_context(|| format!("Could not set the mode of {place}"))
    }

    /// Keeps what a shared file held in the default local bucket, as Puppet does before it rewrites one.
    pub fn back_up(&mut self, origin: &Path, mut content: &[u8]) -> Result<()> {
        let (root, checksum) = (&self.reader.settings().bucket_folder, self.settings().digest.of(content));
        self.back_up_to(root, &checksum, origin, &mut content)
    }

    pub fn back_up_to(
        &mut self,
        bucket: &Path,
        checksum: &Checksum,
        origin: &Path,
        content: &mut dyn Read,
    ) -> Result<()> {
        bucket::store(bucket, checksum, origin, content)
            .with_context(|| format!("Could not back up {}", origin.display()))
    }

    /// Makes a call that adds or removes a name in the folder that holds `place`.
    fn change(
        &mut self,
        place: &Place,
        call: impl FnOnce(&OwnedFd, &std::ffi::OsStr) -> nix::Result<()>,
    ) -> io::Result<()> {
        let folder = self.folders.parent_of(place)?;
        call(&folder, place.name())?;
        self.changed(&folder);
        Ok(())
    }

    /// Folders are synced together, before the next command or at the end of the run.
    fn changed(&mut self, folder: &Rc<OwnedFd>) {
        let mut unsynced = self.reader.unsynced.borrow_mut();
        if !unsynced.iter().any(|known| Rc::ptr_eq(known, folder)) {
            unsynced.push(Rc::clone(folder));
        }
        let full = unsynced.len() >= Self::UNSYNCED_LIMIT;
        drop(unsynced);
        if full {
            self.sync_folders();
        }
    }
}

fn unless_gone(removed: io::Result<()>, place: &Place) -> Result<()> {
    match removed {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("Could not remove {place}")),
    }
}

fn cannot_create(place: &Place, error: io::Error) -> anyhow::Error {
    match place.path().parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => {
            anyhow::anyhow!("Cannot create {place}; parent directory {} does not exist", parent.display())
        }
        _ => anyhow::Error::new(error).context(format!("Cannot create {place}")),
    }
}
