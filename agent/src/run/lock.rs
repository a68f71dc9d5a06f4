//! Waits for locks, as `waitforlock` and `maxwaitforlock` allow.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ragent_base::{log, stop};
use ragent_config::Settings;
use ragent_store::PidLock;

/// Among the arguments of a repair.
const REPAIR_ARGUMENT: &[u8] = b"--for-daemon=repair";
const LONGEST_WAIT_FOR_REPAIR: Duration = Duration::from_secs(120);
const REPAIR_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// `None` if another run holds it.
pub fn take_run_lock(settings: &Settings) -> Result<Option<PidLock>> {
    retry_while_locked(settings, || acquire_after_repair(&settings.agent_catalog_run_lockfile))
}

/// A repair comes unannounced and is soon over, so it should not cost anyone a run.
fn acquire_after_repair(path: &Path) -> Result<Option<PidLock>> {
    let start = Instant::now();
    while PidLock::live_holder(path).is_some_and(is_repair) && start.elapsed() < LONGEST_WAIT_FOR_REPAIR {
        ensure!(stop::sleep(REPAIR_POLL_INTERVAL), "Stopped while waiting for a repair");
    }
    PidLock::acquire(path)
}

fn is_repair(pid: u32) -> bool {
    let arguments = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    arguments.split(|byte| *byte == 0).any(|argument| argument == REPAIR_ARGUMENT)
}

/// `attempt` gives `None` while the lock is held.
pub(super) fn retry_while_locked<T>(
    settings: &Settings,
    mut attempt: impl FnMut() -> Result<Option<T>>,
) -> Result<Option<T>> {
    let start = Instant::now();
    loop {
        let outcome = attempt()?;
        if outcome.is_some() || settings.waitforlock.is_zero() {
            return Ok(outcome);
        }
        if settings.maxwaitforlock.exceeded_by(start.elapsed()) {
            log::notice!("Exiting now because the maxwaitforlock timeout has been exceeded.");
            return Ok(None);
        }
        log::info!(
            "Another puppet instance is already running; --waitforlock flag used, waiting for running instance to finish."
        );
        log::info!("Will try again in {} seconds.", settings.waitforlock.as_secs());
        ensure!(stop::sleep(settings.waitforlock), "Stopped while waiting for a lock");
    }
}
