//! Puppet's lock files, which hold a bare process id.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::files::{make_parents, read, remove};

/// Puppet deletes a live lock unless its holder's name matches `puppet(-.*)?$`. Call this on the main thread.
pub fn take_puppet_like_name() -> Result<()> {
    nix::sys::prctl::set_name(c"ragent-puppet").context("Could not set the process name")
}

/// A lock that this process holds until it is dropped.
#[derive(Debug)]
pub struct PidLock(PathBuf);

impl PidLock {
    /// `None` if a live agent holds the lock. One that a dead or unrelated process left is taken over.
    pub fn acquire(path: &Path) -> Result<Option<Self>> {
        Self::try_acquire(path).with_context(|| format!("Could not lock {}", path.display()))
    }

    fn try_acquire(path: &Path) -> Result<Option<Self>> {
        make_parents(path)?;
        // Two agents that both found the lock stale must not remove each other's new one.
        let _turn = path.parent().and_then(|folder| File::open(folder).ok()).filter(take_turn);
        match holder(path)? {
            Some(pid) if pid == std::process::id() => return Ok(Some(PidLock(path.to_owned()))),
            Some(pid) if is_live_agent(pid) => return Ok(None),
            _ => remove(path)?,
        };
        let mut file = match File::options().write(true).create_new(true).mode(0o644).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            other => other?,
        };
        file.write_all(std::process::id().to_string().as_bytes())?;
        Ok(Some(PidLock(path.to_owned())))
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
        Self::release(&self.0, std::process::id());
    }
}

/// Any user can lock a readable folder, so the wait is short and then the agent goes on without its turn.
fn take_turn(folder: &File) -> bool {
    (0..100).any(|_| {
        let busy = matches!(folder.try_lock(), Err(fs::TryLockError::WouldBlock));
        if busy {
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
        !busy
    })
}

fn holder(path: &Path) -> Result<Option<u32>> {
    let pid = read(path)?.and_then(|bytes| String::from_utf8(bytes).ok()?.trim().parse::<i32>().ok());
    Ok(pid.filter(|&pid| pid > 0).map(i32::unsigned_abs))
}

fn is_live_agent(pid: u32) -> bool {
    if kill(Pid::from_raw(pid as i32), None) == Err(Errno::ESRCH) {
        return false;
    }
    let text = |name| fs::read(format!("/proc/{pid}/{name}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    // Where /proc hides the process, it counts as an agent.
    let Ok(stat) = text("stat") else { return true };
    let Some((name, rest)) = stat.split_once('(').and_then(|(_, rest)| rest.rsplit_once(") ")) else { return true };
    let is_ruby_puppet = || name.contains("ruby") && text("cmdline").is_ok_and(|line| line.contains("puppet"));
    !rest.starts_with('Z') && (name.contains("puppet") || is_ruby_puppet())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn only_a_live_agent_keeps_its_lock() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        for (name, keeps) in [("puppet", true), ("ragent-puppet", true), ("nap", false)] {
            let program = folder.path().join(name);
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
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        for content in ["", "-1", "0", "x"] {
            fs::write(&path, content).unwrap();
            let _lock = PidLock::acquire(&path).unwrap().unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), std::process::id().to_string());
        }
    }
}
