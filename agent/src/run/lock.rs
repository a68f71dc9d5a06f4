//! Waits for locks, as `waitforlock` and `maxwaitforlock` allow.

use std::time::Instant;

use anyhow::{Result, ensure};
use ragent_base::log;
use ragent_config::Settings;
use ragent_net::pause;
use ragent_store::PidLock;

/// `None` if another run holds it.
pub fn take_run_lock(settings: &Settings) -> Result<Option<PidLock>> {
    retry_while_locked(settings, || PidLock::acquire(&settings.agent_catalog_run_lockfile))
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
        ensure!(pause(settings.waitforlock), "Stopped while waiting for a lock");
    }
}
