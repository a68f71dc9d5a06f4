//! Replaces a file whole or not at all: a temporary file beside it, synced, then renamed over it.

mod batch;
mod damage;
mod extended_attributes;
pub mod leftovers;

use std::ffi::{OsStr, OsString};
use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, FallocateFlags, OFlag, fallocate, open, openat, renameat};
use nix::sys::stat::{Mode, fstatat};
use nix::unistd::{Uid, UnlinkatFlags, unlinkat};
use xattr::FileExt;

pub use self::batch::Batch;
pub use self::damage::{UnknownFormat, set_aside, set_aside_as};

pub const SUFFIX: &str = ".ragent-tmp";
const MOST_PENDING: usize = 2 << 20;
/// Another run holds a shared file for one write. Whoever holds it for longer is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LABEL: &str = "security.selinux";

/// `None` keeps what the file has. A new file gets mode 0644, a new directory what the umask leaves, and both
/// the agent as owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    /// A whole SELinux context.
    pub label: Option<String>,
}

impl Attributes {
    fn with_mode(mode: u32) -> Self {
        Self { mode: Some(mode), ..Self::default() }
    }
}

/// Writes one of the agent's own files. An existing file keeps its owner.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    write_with(path, mode, |out| out.write_all(content))
}

/// For a secret in a place that the operator names. Whoever owned a file there before does not get this one.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let attributes = Attributes { owner: Some(Uid::effective().as_raw()), ..Attributes::with_mode(0o600) };
    replace_with(path, &attributes, true, |staged| Ok(staged.write_all(content)?))
}

/// Like [`write`], for content that is produced piece by piece.
pub fn write_with(path: &Path, mode: u32, produce: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, mode, true, produce)
}

/// Like [`write`], for a download, which may have to start over.
pub fn receive(path: &Path, mode: u32, produce: impl FnOnce(&mut Staged) -> Result<()>) -> Result<()> {
    replace_with(path, &Attributes::with_mode(mode), true, produce)
}

/// Like [`write`], for what is not worth a wait for the disk. A power cut may leave the file empty.
pub fn write_unsynced(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    write_unsynced_with(path, mode, |out| out.write_all(content))
}

pub fn write_unsynced_with(
    path: &Path,
    mode: u32,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    replace(path, mode, false, produce)
}

fn replace(
    path: &Path,
    mode: u32,
    durably: bool,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    replace_with(path, &Attributes::with_mode(mode), durably, |staged| {
        let mut buffered = BufWriter::with_capacity(64 << 10, staged);
        produce(&mut buffered)?;
        Ok(buffered.flush()?)
    })
}

fn replace_with(
    path: &Path,
    attributes: &Attributes,
    durably: bool,
    produce: impl FnOnce(&mut Staged) -> Result<()>,
) -> Result<()> {
    let attempt = || -> Result<()> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let directory = open(parent, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
            .map_err(io::Error::from)?;
        let directory = Rc::new(directory);
        let mut staged = Staged::create(Rc::clone(&directory), path, None)?;
        produce(&mut staged)?;
        staged.apply_attributes(attributes)?;
        if !durably {
            return Ok(staged.rename()?);
        }
        staged.sync()?;
        staged.rename()?;
        Ok(sync_directory(&directory)?)
    };
    attempt().with_context(|| format!("Could not write {}", path.display()))
}

pub fn sync_directory(directory: impl AsFd) -> io::Result<()> {
    let synced = openat(directory, ".", OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())
        .and_then(nix::unistd::fsync);
    match synced {
        // Some file systems can't sync a directory, and some directories can be written but not read, or are gone.
        Err(Errno::EINVAL | Errno::EACCES | Errno::ENOENT) => Ok(()),
        other => Ok(other?),
    }
}

/// New content on its way. Only its creator can read it, and it is removed if dropped.
pub struct Staged {
    pub directory: Rc<OwnedFd>,
    pub target: PathBuf,
    /// The directory of the temporary file and its path, where that is not the target's own.
    elsewhere: Option<(Rc<OwnedFd>, PathBuf)>,
    name: OsString,
    /// `None` once it has been renamed.
    temporary: Option<OsString>,
    pub file: File,
    /// Known once it has its attributes.
    pub device: u64,
    /// Bytes that the kernel has not been asked to write out.
    pending: usize,
    written: crc32fast::Hasher,
}

impl Staged {
    pub fn create(home: Rc<OwnedFd>, target: &Path, elsewhere: Option<(Rc<OwnedFd>, PathBuf)>) -> io::Result<Self> {
        Self::create_with(home, target, elsewhere, false)
    }

    /// Waits while another process is replacing the same file.
    pub fn create_in_turn(home: Rc<OwnedFd>, target: &Path) -> io::Result<Self> {
        Self::create_with(home, target, None, true)
    }

    fn create_with(
        home: Rc<OwnedFd>,
        target: &Path,
        elsewhere: Option<(Rc<OwnedFd>, PathBuf)>,
        waits: bool,
    ) -> io::Result<Self> {
        let directory = Rc::clone(elsewhere.as_ref().map_or(&home, |(directory, _)| directory));
        let name = target.file_name().ok_or(io::ErrorKind::IsADirectory)?.to_owned();
        leftovers::expect_in(elsewhere.as_ref().map_or(target.parent().unwrap_or(target), |(_, directory)| directory));
        // The name is predictable so that the next attempt clears away what a crash left.
        let mut temporary = temporary_name(&name, "");
        let mut created = Err(Errno::EEXIST);
        keep_trying(|| {
            created = create_locked(&directory, &temporary);
            if matches!(created, Err(Errno::EEXIST)) && remove_if_abandoned(&directory, &temporary) {
                created = create_locked(&directory, &temporary);
            }
            !waits || !matches!(created, Err(Errno::EEXIST))
        });
        if matches!(created, Err(Errno::EEXIST)) {
            temporary = temporary_name(&name, &format!(".{:016x}", fastrand::u64(..)));
            created = create_locked(&directory, &temporary);
        }
        let file = created?;
        Ok(Self {
            directory: home,
            elsewhere,
            target: target.to_owned(),
            name,
            temporary: Some(temporary),
            file,
            device: 0,
            pending: 0,
            written: crc32fast::Hasher::new(),
        })
    }

    /// Where a validating command finds the new content. No shell, however deeply nested, sees more than a word in it.
    pub fn plain_path(&self) -> io::Result<String> {
        let name = self.temporary.as_ref().unwrap_or(&self.name).display();
        let directory = self.elsewhere.as_ref().map_or(self.target.parent(), |(_, directory)| Some(directory));
        let is_usable = |directory: &&str| directory.bytes().all(|byte| byte == b'/' || is_plain(byte));
        if let Some(directory) = directory.and_then(Path::to_str).filter(is_usable) {
            return Ok(format!("{}/{name}", directory.trim_end_matches('/')));
        }
        let process = std::fs::read_link("/proc/self")?;
        Ok(format!("/proc/{}/fd/{}/{name}", process.display(), self.staging_directory().as_raw_fd()))
    }

    /// Of the content so far. It tells an undo whether the file was edited since.
    pub fn crc(&self) -> u32 {
        self.written.clone().finalize()
    }

    fn staging_directory(&self) -> &OwnedFd {
        self.elsewhere.as_ref().map_or(&self.directory, |(directory, _)| directory)
    }

    /// Gives up write access, since a program that is open for writing can't be run.
    pub fn stop_writing(&mut self) -> io::Result<()> {
        let Some(temporary) = &self.temporary else { return Ok(()) };
        let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let reopened = match openat(self.staging_directory(), &**temporary, flags, Mode::empty()) {
            Err(Errno::EACCES) => return Ok(()),
            opened => File::from(opened?),
        };
        if reopened.metadata()?.ino() != self.file.metadata()?.ino() {
            return Err(io::Error::other("its temporary file was replaced"));
        }
        self.file = reopened;
        if !lock_new(&self.file) {
            self.temporary = None;
            return Err(io::Error::other("its temporary file was removed"));
        }
        Ok(())
    }

    pub fn prepare(&mut self, wanted: &Attributes) -> Result<()> {
        self.apply_attributes(wanted)?;
        Ok(self.sync()?)
    }

    pub fn write_back(&self, flags: libc::c_uint) -> io::Result<()> {
        // SAFETY: the call takes only integers, and the descriptor is open.
        Ok(Errno::result(unsafe { libc::sync_file_range(self.file.as_raw_fd(), 0, 0, flags) }).map(drop)?)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// Gives the file its final attributes. What `wanted` leaves open is taken from the file that it replaces.
    pub fn apply_attributes(&mut self, wanted: &Attributes) -> Result<()> {
        let flags = OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let located = openat(&*self.directory, &*self.name, flags | OFlag::O_PATH, Mode::empty()).map(File::from);
        let old = located.ok().and_then(|old| old.metadata().ok()).filter(|old| old.is_file());
        let new = self.file.metadata()?;
        self.device = new.dev();
        let owner = wanted.owner.or(old.as_ref().map(MetadataExt::uid)).filter(|uid| *uid != new.uid());
        let group = wanted.group.or(old.as_ref().map(MetadataExt::gid)).filter(|gid| *gid != new.gid());
        // As with chown, a file that changes hands does not stay set-user-ID or set-group-ID.
        let kept_bits = |old: &std::fs::Metadata| {
            let changes_hands =
                wanted.owner.is_some_and(|uid| uid != old.uid()) || wanted.group.is_some_and(|gid| gid != old.gid());
            old.mode() & if changes_hands { 0o1777 } else { 0o7777 }
        };
        let mode = wanted.mode.or(old.as_ref().map(kept_bits)).unwrap_or(0o644);
        if owner.is_some() || group.is_some() {
            fchown(&self.file, owner, group).context("Could not set its owner and group")?;
        }
        if old.is_some()
            && let Ok(old) = openat(&*self.directory, &*self.name, flags | OFlag::O_NONBLOCK, Mode::empty())
        {
            extended_attributes::copy(&old.into(), &self.file, mode)?;
        }
        if let Some(label) = &wanted.label {
            self.file
                .set_xattr(LABEL, &[label.as_bytes(), b"\0"].concat())
                .context("Could not set its SELinux context")?;
        }
        Ok(self.file.set_permissions(PermissionsExt::from_mode(mode))?)
    }

    pub fn rename(&mut self) -> io::Result<()> {
        if let Some(temporary) = &self.temporary {
            renameat(self.staging_directory(), &**temporary, &*self.directory, &*self.name)?;
        }
        self.temporary = None;
        Ok(())
    }

    /// For a target that is a mount point, which can't be renamed over.
    pub fn overwrite_in_place(&mut self) -> io::Result<()> {
        let flags = OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let target = File::from(openat(&*self.directory, &*self.name, flags, Mode::empty())?);
        let old = target.metadata()?;
        let new = self.file.metadata()?;
        // Space is taken first, so that a full disk is met while the old content is still whole.
        if let Err(full @ (Errno::ENOSPC | Errno::EDQUOT)) =
            fallocate(&target, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, new.len().try_into().unwrap_or(0))
        {
            return Err(full.into());
        }
        let set_mode = |mode: u32| match (target.metadata()?.mode() ^ mode) & 0o7777 {
            0 => Ok(()),
            _ => target.set_permissions(PermissionsExt::from_mode(mode & 0o7777)),
        };
        set_mode(old.mode() & new.mode())?;
        if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
            fchown(&target, Some(new.uid()), Some(new.gid()))?;
        }
        let label = self.file.get_xattr(LABEL).ok().flatten();
        if let Some(label) = label.filter(|label| target.get_xattr(LABEL).ok().flatten().as_ref() != Some(label)) {
            // A file system that is mounted with one context for all refuses this.
            let _ = target.set_xattr(LABEL, &label);
        }
        self.file.rewind()?;
        target.set_len(io::copy(&mut self.file, &mut &target)?)?;
        set_mode(new.mode())?;
        target.sync_all()
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        self.written.update(&bytes[..count]);
        self.pending += count;
        if self.pending >= MOST_PENDING {
            // The disk works while the rest is made. An error comes up again when the file is synced.
            let _ = self.write_back(libc::SYNC_FILE_RANGE_WRITE);
            self.pending = 0;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl crate::sink::Sink for Staged {
    fn start_over(&mut self) -> io::Result<()> {
        self.written.reset();
        self.file.set_len(0)?;
        self.file.rewind()
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // If this fails, the next attempt finds the file abandoned.
            let _ = unlinkat(self.staging_directory(), &**temporary, UnlinkatFlags::NoRemoveDir);
        }
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+@:,".contains(&byte)
}

/// The leading dot hides it from `conf.d/*` globs, and the name is cut to fit the limit of 255 bytes.
pub fn temporary_name(name: &OsStr, extra: &str) -> OsString {
    let plain = name.as_bytes().iter().take(200).map(|&byte| if is_plain(byte) { char::from(byte) } else { '_' });
    format!(".{}{extra}{SUFFIX}", String::from_iter(plain)).into()
}

/// Returns whether `attempt` succeeded before the wait was over.
pub fn keep_trying(mut attempt: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !attempt() {
        if started.elapsed() > LONGEST_WAIT || crate::stop::requested() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
    }
    true
}

/// Only the holder of a temporary file's lock renames or removes it.
fn create_locked(directory: &OwnedFd, temporary: &OsStr) -> nix::Result<File> {
    let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let file = File::from(openat(directory, temporary, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
    if lock_new(&file) { Ok(file) } else { Err(Errno::EEXIST) }
}

/// False if another process took the file for abandoned first. Where locks don't work, none can.
fn lock_new(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && !file.metadata().is_ok_and(|it| it.nlink() == 0)
}

pub fn remove_if_abandoned(directory: &OwnedFd, temporary: &OsStr) -> bool {
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let file = match openat(directory, temporary, flags, Mode::empty()) {
        Ok(file) => File::from(file),
        Err(error) => {
            return error == Errno::ELOOP && unlinkat(directory, temporary, UnlinkatFlags::NoRemoveDir).is_ok();
        }
    };
    let Some(locked) = file.try_lock().ok().and_then(|()| file.metadata().ok()) else { return false };
    // Its owner may have renamed it into place meanwhile, and the name may be another's by now.
    let has_name =
        fstatat(directory, temporary, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok_and(|it| it.st_ino == locked.ino());
    let removal = if locked.is_dir() { UnlinkatFlags::RemoveDir } else { UnlinkatFlags::NoRemoveDir };
    has_name && unlinkat(directory, temporary, removal).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(directory: &Path) -> Vec<OsString> {
        std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name()).collect()
    }

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state");
        write(&path, b"old", 0o600).unwrap();
        let half = |out: &mut dyn Write| out.write_all(b"new").and(Err(io::Error::other("full")));
        assert!(write_with(&path, 0o600, half).is_err());
        assert_eq!((std::fs::read(&path).unwrap(), names(directory.path())), (b"old".to_vec(), vec!["state".into()]));
    }

    #[test]
    fn the_next_write_clears_what_a_crash_left() {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(".state.ragent-tmp"), "half").unwrap();
        write(&directory.path().join("state"), b"new", 0o600).unwrap();
        assert_eq!(names(directory.path()), ["state"]);
    }
}
