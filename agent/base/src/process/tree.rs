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
    let mut tree = HashSet::from([root]);
    let is_target = |pid: &i32| with_root || *pid != root;
    for signals in [&[Signal::SIGTERM, Signal::SIGCONT][..], &[Signal::SIGKILL]] {
        // Frozen first, so that none can fork out of sight while the rest are found.
        let mut frozen = HashSet::new();
        loop {
            let found: Vec<_> =
                living(&mut tree).into_iter().filter(is_target).filter(|pid| frozen.insert(*pid)).collect();
            if found.is_empty() {
                break;
            }
            send(&found, Signal::SIGSTOP);
        }
        if with_root {
            // Covers a system without /proc.
            frozen.extend([root, -root]);
        }
        let targets: Vec<_> = frozen.into_iter().collect();
        for signal in signals {
            send(&targets, *signal);
        }
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline && living(&mut tree).iter().any(is_target) {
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

/// Adds new descendants to `tree`, and returns those members that still run.
fn living(tree: &mut HashSet<i32>) -> Vec<i32> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let all: Vec<_> = pids.filter_map(|pid| Some((pid, Status::of(pid)?))).collect();
    loop {
        let known = tree.len();
        for (pid, process) in &all {
            if tree.contains(&process.parent) || tree.contains(&process.session) {
                tree.insert(*pid);
            }
        }
        if tree.len() == known {
            return all.iter().filter(|(pid, it)| it.runs && tree.contains(pid)).map(|(pid, _)| *pid).collect();
        }
    }
}
