//! A thread that ends the run at `runtimeout` or on a signal, whatever the run is stuck in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ragent_base::{log, process, stop};
use ragent_engine::Progress;
use ragent_store::PidLock;

use super::identity::RunIdentity;
use crate::signals::{HANDLED_SIGNALS, Signals, short_name};

/// After a signal, how long the resource at hand has before its commands are killed.
const RESOURCE_GRACE: Duration = Duration::from_secs(10);
/// After its commands were killed, how long the run has to record itself; and then the watchdog, in its place.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);
/// More than all that can follow `runtimeout`.
pub const MAX_SHUTDOWN_TIME: Duration = Duration::from_secs(30);

pub fn timeout_message(timeout: Duration) -> String {
    let seconds = timeout.as_secs();
    format!("Execution of Puppet configuration client did not complete within {seconds} seconds and was terminated.")
}

pub(super) struct WatchdogSettings {
    pub timeout: Option<Duration>,
    /// To be released if the watchdog ends the process.
    pub locks: [PathBuf; 2],
}

/// Whoever takes the identity records the run, so that it is recorded once.
#[derive(Clone)]
pub(super) struct Watchdog(Arc<Mutex<Option<RunIdentity>>>);

impl Watchdog {
    pub fn start(
        settings: WatchdogSettings,
        identity: RunIdentity,
        record_stuck_run: impl FnOnce(RunIdentity) + Send + 'static,
    ) -> Result<Self> {
        let started = identity.started;
        let mut signals = Signals::catch(&HANDLED_SIGNALS)?;
        let watchdog = Watchdog(Arc::new(Mutex::new(Some(identity))));
        let shared = watchdog.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            request_stop_when_due(&mut signals, started, settings.timeout);
            shared.force_stop(&mut signals, record_stuck_run);
            for lock in &settings.locks {
                PidLock::release(lock, std::process::id());
            }
            signal_hook::low_level::exit(1);
        });
        thread.context("Could not start the thread that watches the run")?;
        Ok(watchdog)
    }

    fn identity(&self) -> MutexGuard<'_, Option<RunIdentity>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, change: impl FnOnce(&mut RunIdentity)) {
        if let Some(identity) = self.identity().as_mut() {
            change(identity);
        }
    }

    /// The first command's death wakes the run, which must not then start another, or exit before the rest are dead.
    pub fn wait_while_killing(&self) {
        drop(self.identity());
    }

    /// Never returns if the watchdog has given up on the run, since it then ends the process.
    pub fn claim_recording(&self) {
        let identity = self.identity().take();
        if identity.is_none() {
            loop {
                std::thread::park();
            }
        }
    }

    fn kill_commands(&self) -> MutexGuard<'_, Option<RunIdentity>> {
        let identity = self.identity();
        process::kill_descendants(std::process::id());
        identity
    }

    fn force_stop(&self, signals: &mut Signals, record_stuck_run: impl FnOnce(RunIdentity) + Send + 'static) {
        drop(self.kill_commands());
        wait_for_stop(signals, Some(Instant::now() + SHUTDOWN_GRACE));

        // The run is stuck in a system call, or in sending its report.
        let Some(identity) = self.kill_commands().take() else { return };
        // Recording it may get stuck in the same way.
        let (done, awaited) = mpsc::channel::<()>();
        let recorder = std::thread::Builder::new().spawn(move || {
            record_stuck_run(identity);
            drop(done);
        });
        if recorder.is_ok() {
            let _ = awaited.recv_timeout(SHUTDOWN_GRACE);
        }
    }
}

fn request_stop_when_due(signals: &mut Signals, started: Instant, timeout: Option<Duration>) {
    let deadline = timeout.map(|timeout| started + timeout);
    let signal = wait_for_stop(signals, deadline);
    // A signal that comes late is the daemon's, ending a run that was frozen past its timeout.
    if let Some(timeout) = timeout
        && started.elapsed() >= timeout
    {
        log::error!("{}", timeout_message(timeout));
        if let Some(progress) = Progress::now().filter(|progress| !progress.is_over) {
            log::error!("The run was on {}", progress.resource);
        }
        stop::request();
    } else if let Some(signal) = signal {
        log::notice!("Caught {}; exiting after the current resource", short_name(signal));
        stop::request();
        wait_for_stop(signals, Some(Instant::now() + RESOURCE_GRACE));
    }
}

/// Gives INT or TERM, or `None` at the deadline.
fn wait_for_stop(signals: &mut Signals, deadline: Option<Instant>) -> Option<Signal> {
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        for signal in signals.wait(deadline, &[]) {
            match signal {
                Signal::SIGINT | Signal::SIGTERM => return Some(signal),
                Signal::SIGUSR2 => crate::logging::reopen(),
                _ => {}
            }
        }
    }
    None
}
