//! Ends a process with everything that it started.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Status;

/// How long processes get to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// Ends `root`, its descendants, and the members of any session that one of them leads. A daemon that has
/// both left its session and lost its parent can't be told from any other, and stays.
pub fn kill_tree(root: u32) {
    end(root as i32, true);
}

/// Like [`kill_tree`], but spares `root` itself.
pub fn kill_descendants(root: u32) {
    end(root as i32, false);
}

fn end(root: i32, with_root: bool) {
    let mut family = HashSet::from([root]);
    let doomed = |pid: &i32| with_root || *pid != root;
    for signals in [&[Signal::SIGTERM, Signal::SIGCONT][..], &[Signal::SIGKILL]] {
        // Frozen first, so that none can fork out of sight while the rest are found.
        let mut frozen = HashSet::new();
        loop {
            let found: Vec<_> =
                living(&mut family).into_iter().filter(doomed).filter(|pid| frozen.insert(*pid)).collect();
            if found.is_empty() {
                break;
            }
            send(&found, Signal::SIGSTOP);
        }
        if with_root {
            // Covers a system without /proc.
            frozen.extend([root, -root]);
        }
        let targets = Vec::from_iter(frozen);
        for signal in signals.iter() {
            send(&targets, *signal);
        }
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline && living(&mut family).iter().any(doomed) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn send(pids: &[i32], signal: Signal) {
    for pid in pids {
        // A process that is already gone needs no signal.
        let _ = kill(Pid::from_raw(*pid), signal);
    }
}

/// Adds new relatives to `family`, and returns those members that still run.
fn living(family: &mut HashSet<i32>) -> Vec<i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all: Vec<_> = pids.filter_map(|pid| Some((pid, Status::of(pid)?))).collect();
    loop {
        let known = family.len();
        for (pid, process) in &all {
            if family.contains(&process.parent) || family.contains(&process.session) {
                family.insert(*pid);
            }
        }
        if family.len() == known {
            return all.iter().filter(|(pid, it)| it.runs && family.contains(pid)).map(|(pid, _)| *pid).collect();
        }
    }
}
