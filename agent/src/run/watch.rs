//! A thread that ends the run at `runtimeout` or on a signal, whatever the run is stuck in.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ragent_base::{log, process, stop};
use ragent_config::{Config, Settings};
use ragent_engine::Progress;
use ragent_net::Client;
use ragent_store::PidLock;

use super::record::{self, Ending, Heading, Mode};
use crate::signals::{ANSWERED, Signals, short_name};

/// After a signal, how long the resource at hand has before its commands are killed.
const TO_FINISH: Duration = Duration::from_secs(10);
/// After its commands were killed, how long the run has to record itself; and then this thread, in its place.
pub const LAST_WORDS: Duration = Duration::from_secs(10);
/// More than all that can follow `runtimeout`.
pub(super) const LONGEST_ENDING: Duration = Duration::from_secs(30);

pub fn timeout_message(settings: &Settings) -> String {
    let seconds = settings.runtimeout.as_secs();
    format!("Execution of Puppet configuration client did not complete within {seconds} seconds and was terminated.")
}

/// Whoever takes the heading records the run, so that it is recorded once.
#[derive(Clone)]
pub(super) struct Watch(Arc<Mutex<Option<Heading>>>);

impl Watch {
    pub fn start(config: &Arc<Config>, heading: Heading) -> Result<Self> {
        // Puppet's `apply` has no time limit, so it gets one only by name.
        let is_limited = !config.runtimeout.is_zero() && (heading.mode == Mode::Agent || config.is_set("runtimeout"));
        let deadline = is_limited.then(|| heading.started + config.runtimeout);
        let watch = Watch(Arc::new(Mutex::new(Some(heading))));
        let signals = Signals::catch(&ANSWERED)?;
        let shared = watch.clone();
        let config = Arc::clone(config);
        let thread = std::thread::Builder::new().spawn(move || shared.keep(config, signals, deadline));
        thread.map(|_| watch).context("Could not start the thread that watches the run")
    }

    fn heading(&self) -> MutexGuard<'_, Option<Heading>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn amend(&self, change: impl FnOnce(&mut Heading)) {
        self.heading().as_mut().map(change);
    }

    /// Waits while commands are being killed. The first one's death wakes the run, which must not then start
    /// another, or exit before the rest are dead.
    pub fn settle(&self) {
        drop(self.heading());
    }

    /// Never returns if the watching thread has given up on the run, since that thread then ends the process.
    pub fn claim_record(&self) {
        let heading = self.heading().take();
        if heading.is_none() {
            loop {
                std::thread::park();
            }
        }
    }

    fn kill_commands(&self) -> MutexGuard<'_, Option<Heading>> {
        let heading = self.heading();
        process::kill_descendants(std::process::id());
        heading
    }

    fn keep(self, config: Arc<Config>, mut signals: Signals, deadline: Option<Instant>) {
        // A signal that comes late is the daemon's, ending a run that was frozen past its limit.
        match wait_for_stop(&mut signals, deadline).filter(|_| deadline.is_none_or(|end| Instant::now() < end)) {
            Some(signal) => {
                log::notice!("Caught {}; exiting after the current resource", short_name(signal));
                stop::request();
                wait_for_stop(&mut signals, Some(Instant::now() + TO_FINISH));
            }
            None => {
                log::error!("{}", timeout_message(&config));
                if let Some(progress) = Progress::now().filter(|progress| !progress.is_over) {
                    log::error!("The run was on {}", progress.resource);
                }
                stop::request();
            }
        }
        drop(self.kill_commands());
        wait_for_stop(&mut signals, Some(Instant::now() + LAST_WORDS));

        // The run is stuck in a system call, or in sending its report.
        let heading = self.kill_commands().take();
        if let Some(heading) = heading {
            let (done, awaited) = mpsc::channel::<()>();
            let config = Arc::clone(&config);
            let record = move || {
                let client = (heading.mode == Mode::Agent).then(|| Client::new(Arc::clone(&config)));
                record::close(&config, heading.report(&config), heading.started, client.as_ref(), Ending::abandoned());
                drop(done);
            };
            if std::thread::Builder::new().spawn(record).is_ok() {
                let _ = awaited.recv_timeout(LAST_WORDS);
            }
        }
        for lock in [&config.agent_catalog_run_lockfile, &config.pidfile].iter() {
            PidLock::release(lock, std::process::id());
        }
        signal_hook::low_level::exit(1);
    }
}

/// Gives INT or TERM, or `None` at the deadline.
fn wait_for_stop(signals: &mut Signals, deadline: Option<Instant>) -> Option<Signal> {
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        for signal in signals.wait(deadline, None) {
            match signal {
                Signal::SIGINT | Signal::SIGTERM => return Some(signal),
                Signal::SIGUSR2 => crate::logging::reopen(),
                _ => {}
            }
        }
    }
    None
}
