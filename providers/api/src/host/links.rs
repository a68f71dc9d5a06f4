//! Which symlinks may be followed on the way to a managed path.
//!
//! A link is followed if it belongs to root or to the agent's user, or if its owner also owns what it leads to.
//! Any other could send a change to a file that its owner may not touch.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat, openat2, readlinkat};
use nix::sys::stat::{Mode, fstat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};
use nix::unistd::Uid;

use super::{FileKind, Stat};

/// As in the kernel.
pub(super) const MOST_LINKS: usize = 40;
const DIRECTORY: OFlag = OFlag::O_PATH.union(OFlag::O_DIRECTORY).union(OFlag::O_CLOEXEC);

pub(super) fn check_owner(link: &Path, link_owner: u32, destination_owner: u32) -> io::Result<()> {
    if [0, destination_owner].contains(&link_owner) || link_owner == Uid::current().as_raw() {
        return Ok(());
    }
    let message = format!(
        "not following the symlink {}: it belongs to user {link_owner}, and what it leads to belongs to user \
         {destination_owner}",
        link.display()
    );
    Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
}

/// Each link is judged and read through one handle, so it can't be swapped in between.
pub(super) fn open_directory(path: &Path) -> io::Result<OwnedFd> {
    let without_links = OpenHow::new().flags(DIRECTORY).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
    match openat2(AT_FDCWD, path, without_links) {
        Ok(directory) => Ok(directory),
        Err(error @ (Errno::ENOENT | Errno::ENOTDIR | Errno::EACCES)) => Err(error.into()),
        Err(_) => {
            let start = open(if path.is_absolute() { "/" } else { "." }, DIRECTORY, Mode::empty())?;
            descend(start, Path::new(""), path, &mut 0)
        }
    }
}

/// `start_path` is only for messages.
fn descend(start: OwnedFd, start_path: &Path, path: &Path, links_seen: &mut usize) -> io::Result<OwnedFd> {
    let mut directory = start;
    let mut reached = PathBuf::from(start_path);
    for name in path {
        reached.push(name);
        directory = match openat(&directory, name, DIRECTORY | OFlag::O_NOFOLLOW, Mode::empty()) {
            Err(Errno::ENOTDIR | Errno::ELOOP) => through_link(directory, name, &reached, links_seen)?,
            opened => opened?,
        };
    }
    Ok(directory)
}

fn through_link(parent: OwnedFd, name: &OsStr, path: &Path, links_seen: &mut usize) -> io::Result<OwnedFd> {
    let link = openat(&parent, name, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?;
    let stat = Stat::from(fstat(&link)?);
    *links_seen += 1;
    if stat.kind != FileKind::Link {
        return Err(Errno::ENOTDIR.into());
    }
    if *links_seen > MOST_LINKS {
        return Err(Errno::ELOOP.into());
    }
    // A link such as /proc/PID/root does not lead where its text says.
    let destination = if fstatfs(&parent)?.filesystem_type() == PROC_SUPER_MAGIC {
        openat(&parent, name, DIRECTORY, Mode::empty())?
    } else {
        let target = readlinkat(&link, "")?;
        drop(link);
        descend(parent, path.parent().unwrap_or(path), Path::new(&target), links_seen)?
    };
    check_owner(path, stat.uid, fstat(&destination)?.st_uid)?;
    Ok(destination)
}
