//! Clears away the temporary files of a run that was killed, even where the next run has nothing to write.
//!
//! Each process lists the directories in which it makes temporary files, and holds a lock on its list for as long as it
//! lives. A list that nobody holds was left by a dead process.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use nix::dir::Dir;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;

use crate::atomic::{SUFFIX, remove_if_abandoned};
use crate::log;

/// The number is that of the format: paths, each ended by a zero byte.
const PREFIX: &str = "ragent_staging_1.";

struct List {
    path: PathBuf,
    file: File,
    directories: HashSet<PathBuf>,
}

static OWN: Mutex<Option<List>> = Mutex::new(None);

fn own() -> MutexGuard<'static, Option<List>> {
    OWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Clears up after the dead processes whose lists are in `home`, and starts the list of this one there.
/// Without room for a list, a leftover still goes when its file is next written.
pub fn take_over(home: &Path) {
    let entries = fs::read_dir(home).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_bytes().starts_with(PREFIX.as_bytes())) {
        if let Err(error) = clear_up_after(&entry.path()) {
            log::debug!("Could not clear up after {}: {error}", entry.path().display());
        }
    }
    finish();
    let path = home.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
    if let Ok(file) = File::options().append(true).create_new(true).mode(0o600).open(&path) {
        let _ = file.try_lock();
        *own() = Some(List { path, file, directories: HashSet::new() });
    }
}

/// For a process that is about to exit, and has no temporary file left.
pub fn finish() {
    if let Some(list) = own().take() {
        let _ = fs::remove_file(list.path);
    }
}

/// Call this before making a temporary file in `directory`.
pub fn expect_in(directory: &Path) {
    if let Some(list) = own().as_mut().filter(|list| !list.directories.contains(directory)) {
        let _ = list.file.write_all(&[directory.as_os_str().as_bytes(), b"\0"].concat());
        list.directories.insert(directory.to_owned());
    }
}

fn clear_up_after(list: &Path) -> std::io::Result<()> {
    let mut file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(list)?;
    if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
        return Ok(());
    }
    let mut paths = Vec::new();
    file.read_to_end(&mut paths)?;
    for path in paths.split(|byte| *byte == 0).map(|path| Path::new(OsStr::from_bytes(path))) {
        // A directory that is gone has taken its leftovers along.
        let _ = sweep(path);
    }
    fs::remove_file(list)
}

fn sweep(path: &Path) -> nix::Result<()> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    // One name at a time, since the whole path may be longer than the kernel takes.
    let step = |above: OwnedFd, name: &OsStr| openat(&above, name, flags | OFlag::O_PATH, Mode::empty());
    let Ok(below_root) = path.strip_prefix("/") else { return Ok(()) };
    let directory = below_root.iter().try_fold(open("/", flags | OFlag::O_PATH, Mode::empty())?, step)?;
    for entry in Dir::openat(&directory, ".", flags, Mode::empty())?.iter().flatten() {
        let name = entry.file_name().to_bytes();
        let is_temporary = name.starts_with(b".") && name.ends_with(SUFFIX.as_bytes());
        let name = OsStr::from_bytes(name);
        if is_temporary && remove_if_abandoned(&directory, name) {
            log::info!("Removed {}, which an earlier run left", path.join(name).display());
        }
    }
    Ok(())
}
