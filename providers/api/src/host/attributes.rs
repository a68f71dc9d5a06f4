//! Changing the owner, mode and label of what exists.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{Mode, fstat, fstatat};
use nix::unistd::{Gid, Uid, fchownat};

use super::{Attributes, FileKind, SafePath, Writer};

impl Writer<'_> {
    /// Changes owner, label and mode of `place` itself. A symlink has no mode.
    pub fn set_attributes(&mut self, place: &SafePath, wanted: &Attributes) -> Result<()> {
        self.record_attributes(place, wanted)?;
        self.set_attributes_of_new(place, wanted)
    }

    /// For what this step has made, and an undo removes whole.
    pub(super) fn set_attributes_of_new(&mut self, place: &SafePath, wanted: &Attributes) -> Result<()> {
        let stat = self.lstat(place)?.with_context(|| format!("{place} is gone"))?;
        let owner = wanted.owner.filter(|uid| *uid != stat.uid).map(Uid::from_raw);
        let group = wanted.group.filter(|gid| *gid != stat.gid).map(Gid::from_raw);
        let mode = wanted.mode.filter(|_| stat.kind != FileKind::Link);
        if stat.kind != FileKind::Directory {
            ensure!(
                !self.may_be_planted(place)?,
                "Not changing {place}: it has other hard links, another user can write to its directory, and \
                 fs.protected_hardlinks is off"
            );
        }
        if owner.is_some() || group.is_some() {
            // Narrowed first, so that the new group never has what only the old one had.
            if let Some(narrow) = mode.map(|mode| mode & stat.mode).filter(|narrow| *narrow != stat.mode) {
                self.set_mode(place, narrow)?;
            }
            self.at(place, |directory, name| fchownat(directory, name, owner, group, AtFlags::AT_SYMLINK_NOFOLLOW))
                .with_context(|| format!("Could not set the owner and group of {place}"))?;
        }
        if let Some(label) = &wanted.label {
            self.through_proc(place, |path| xattr::set(path, "security.selinux", &[label.as_bytes(), b"\0"].concat()))
                .with_context(|| format!("Could not set the SELinux context of {place} to {label}"))?;
        }
        mode.map_or(Ok(()), |mode| self.set_mode(place, mode))
    }

    /// Whether `place` could be a hard link that a user has made to somebody else's file.
    fn may_be_planted(&self, place: &SafePath) -> Result<bool> {
        let (file, parent) = self
            .at(place, |directory, name| {
                Ok((fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW)?, fstat(directory)?))
            })
            .with_context(|| format!("Could not examine {place}"))?;
        let is_open = parent.st_mode & 0o022 != 0 || ![0, file.st_uid].contains(&parent.st_uid);
        Ok(file.st_nlink > 1 && is_open && self.read("/proc/sys/fs/protected_hardlinks")?.as_deref() == Some(b"0\n"))
    }

    /// chmod follows symlinks, so it goes through a handle that was opened without following one.
    fn set_mode(&self, place: &SafePath, mode: u32) -> Result<()> {
        let open = |flags| {
            let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            self.at(place, |directory, name| openat(directory, name, flags, Mode::empty())).map(File::from)
        };
        let attempt = || {
            let handle = open(OFlag::O_PATH)?;
            let permissions = PermissionsExt::from_mode(mode);
            let kind = handle.metadata()?.file_type();
            if kind.is_symlink() {
                return Err(io::Error::other("it has become a symlink"));
            }
            if (kind.is_file() || kind.is_dir())
                && let Ok(opened) = open(OFlag::O_NONBLOCK)
            {
                return opened.set_permissions(permissions);
            }
            std::fs::set_permissions(format!("/proc/self/fd/{}", handle.as_raw_fd()), permissions)
        };
        attempt().with_context(|| format!("Could not set the mode of {place}"))
    }
}
