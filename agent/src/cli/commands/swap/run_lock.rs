//! Waits until no run is in progress.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ragent_base::log;
use ragent_base::process::Status;
use ragent_config::Settings;
use ragent_store::PidLock;

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The run lock, which keeps both agents from starting a run. `None` if a run started this very command.
pub fn wait_for(settings: &Settings) -> Result<Option<PidLock>> {
    ragent_store::take_puppet_like_name()?;
    let path = &settings.agent_catalog_run_lockfile;
    let started = Instant::now();
    let mut has_told = false;
    loop {
        if let Some(lock) = PidLock::acquire(path)? {
            return Ok(Some(lock));
        }
        let holder = std::fs::read_to_string(path).ok().and_then(|text| text.trim().parse::<u32>().ok());
        if holder.is_some_and(|holder| ancestors().any(|pid| pid == holder)) {
            return Ok(None);
        }
        if !has_told {
            has_told = true;
            log::notice!("Waiting for the run in progress to end");
        }
        let is_in_time = settings.runtimeout.is_zero() || started.elapsed() < settings.runtimeout;
        ensure!(is_in_time, "A run has held {} for longer than runtimeout; nothing was changed", path.display());
        std::thread::sleep(RETRY_PAUSE);
    }
}

fn ancestors() -> impl Iterator<Item = u32> {
    let parent = |pid: &u32| Some(Status::of(*pid as i32)?.parent.unsigned_abs());
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent)
}
