//! Puppet's lock files, which hold a bare process id.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::{Pid, Uid};
use ragent_base::log;
use ragent_base::process::Status;

use crate::files::{make_parents, read, remove};

/// Puppet deletes a live lock unless its holder's name matches `puppet(-.*)?$`. Call this on the main thread.
pub fn take_puppet_like_name() -> Result<()> {
    nix::sys::prctl::set_name(c"ragent-puppet").context("Could not set the process name")
}

/// A lock that this process holds until it is dropped.
#[derive(Debug)]
pub struct PidLock {
    path: PathBuf,
    /// Where the disk takes no lock file, a lock on its directory stands in.
    _directory: Option<File>,
}

impl PidLock {
    /// `None` if a live agent holds the lock. One that a dead or unrelated process left is taken over.
    pub fn acquire(path: &Path) -> Result<Option<Self>> {
        Self::try_acquire(path).with_context(|| format!("Could not lock {}", path.display()))
    }

    fn try_acquire(path: &Path) -> Result<Option<Self>> {
        make_parents(path)?;
        let directory = path.parent().and_then(|directory| File::open(directory).ok());
        // Two agents that both found the lock stale must not remove each other's new one.
        let is_directory_locked = directory.as_ref().is_some_and(lock_directory);
        if !is_directory_locked && directory.as_ref().is_some_and(is_held_by_agent) {
            return Ok(None);
        }
        let held = |directory| Ok(Some(PidLock { path: path.to_owned(), _directory: directory }));
        match holder(path)? {
            Some(pid) if pid == std::process::id() => return held(None),
            Some(pid) if is_live_agent(pid) => return Ok(None),
            _ => {}
        }
        match write_own_id(path) {
            Ok(()) => held(None),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            // The run must still report, and may be what frees the disk.
            Err(error) if is_directory_locked && is_disk_fault(&error) => {
                log::warning!("Could not write {}, so its directory is locked instead: {error}", path.display());
                held(directory)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The live agent that holds the lock, if any.
    pub fn live_holder(path: &Path) -> Option<u32> {
        holder(path).ok().flatten().filter(|&pid| is_live_agent(pid))
    }

    /// Removes the lock if `pid` holds it: for a process that was killed, or that exits without unwinding.
    pub fn release(path: &Path, pid: u32) {
        if holder(path).is_ok_and(|holder| holder == Some(pid)) {
            // A lock that stays behind is stale, and the next run takes it over.
            let _ = remove(path);
        }
    }
}

impl Drop for PidLock {
    fn drop(&mut self) {
        Self::release(&self.path, std::process::id());
    }
}

fn write_own_id(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut file = File::options().write(true).create_new(true).mode(0o644).open(path)?;
    file.write_all(std::process::id().to_string().as_bytes()).inspect_err(|_| drop(fs::remove_file(path)))
}

fn is_disk_fault(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::ENOSPC | Errno::EDQUOT | Errno::EROFS | Errno::EIO))
}

/// Whether another agent of this user holds the lock on `directory`.
fn is_held_by_agent(directory: &File) -> bool {
    let (Ok(found), Ok(locks)) = (directory.metadata(), fs::read_to_string("/proc/locks")) else { return false };
    let is_ours = |pid| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == Uid::effective().as_raw());
    holders_in(&locks, found.ino()).any(|pid| is_ours(pid) && pid != std::process::id() && is_live_agent(pid))
}

/// The processes that hold an flock(2) on this inode, by the `table` in /proc/locks.
pub(crate) fn holders_in(table: &str, inode: u64) -> impl Iterator<Item = u32> {
    table.lines().filter_map(move |line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        match fields[..] {
            [_, "FLOCK", _, _, pid, file, ..] if file.ends_with(&format!(":{inode}")) => pid.parse().ok(),
            _ => None,
        }
    })
}

/// Waits about a second for an flock(2). Any user can lock a readable directory, so a caller goes on without it.
pub fn lock_directory(directory: &File) -> bool {
    for _ in 0..200 {
        if !matches!(directory.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return true;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    false
}

fn holder(path: &Path) -> Result<Option<u32>> {
    let pid = read(path)?.and_then(|bytes| String::from_utf8(bytes).ok()?.trim().parse::<i32>().ok());
    Ok(pid.filter(|&pid| pid > 0).map(i32::unsigned_abs))
}

fn is_live_agent(pid: u32) -> bool {
    if kill(Pid::from_raw(pid as i32), None) == Err(Errno::ESRCH) {
        return false;
    }
    // Where /proc hides the process, it counts as an agent.
    let Some(Status { name, runs, .. }) = Status::of(pid as i32) else { return true };
    let arguments = || fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let is_ruby_puppet = || name.contains("ruby") && String::from_utf8_lossy(&arguments()).contains("puppet");
    runs && (name.contains("puppet") || is_ruby_puppet())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn only_a_live_agent_keeps_its_lock() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lock");
        for (name, keeps) in [("puppet", true), ("ragent-puppet", true), ("nap", false)] {
            let program = directory.path().join(name);
            std::os::unix::fs::symlink("/bin/sleep", &program).unwrap();
            let mut child = Command::new(program).arg("60").spawn().unwrap();
            while fs::read_to_string(format!("/proc/{}/comm", child.id())).unwrap().trim() != name {}
            fs::write(&path, child.id().to_string()).unwrap();
            assert_eq!(PidLock::acquire(&path).unwrap().is_none(), keeps, "{name}");
            child.kill().unwrap();
            child.wait().unwrap();
            assert!(PidLock::acquire(&path).unwrap().is_some());
            assert!(!path.exists());
        }
    }

    #[test]
    fn a_lock_without_a_process_id_is_stale() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("lock");
        for content in ["", "-1", "0", "x"] {
            fs::write(&path, content).unwrap();
            let _lock = PidLock::acquire(&path).unwrap().unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), std::process::id().to_string());
        }
    }
}
