//! The daemon's run or repair in progress.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use ragent_base::process;
use ragent_config::Settings;

use super::launcher::Role;
use crate::run::watchdog;

pub struct RunProcess {
    pub child: Child,
    pub role: Role,
    /// When the child, which should have ended itself long before, is killed.
    pub deadline: Option<Instant>,
    pub was_killed: bool,
}

impl RunProcess {
    /// For one that did not end as it should.
    pub fn ending(&self, status: ExitStatus) -> String {
        match status.signal() {
            Some(_) if self.was_killed => "outlasted runtimeout".to_owned(),
            Some(signal) => format!("was ended by signal {signal}"),
            None => format!("crashed ({status})"),
        }
    }

    pub fn kill_if_overdue(&mut self) {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            process::kill_tree(self.child.id());
            self.deadline = None;
            self.was_killed = true;
        }
    }
}

/// A run that lives longer than this has failed to end itself at `runtimeout`.
pub fn max_run_time(settings: &Settings) -> Option<Duration> {
    if settings.runtimeout.is_zero() {
        return None;
    }
    let lock_wait =
        if settings.waitforlock.is_zero() { Duration::ZERO } else { settings.maxwaitforlock.0? + settings.waitforlock };
    // It may wait for the SSL lock, and then for the run lock.
    Some(settings.runtimeout + 2 * lock_wait + watchdog::MAX_SHUTDOWN_TIME)
}
