//! The daemon keeps time, answers signals and talks to systemd. Each run is a fresh execution of the binary, so no
//! state outlives a run, and an upgrade or a new setting takes effect at the next. So is each repair that `watch`
//! asks for, and each poll for a `deploy`.

mod background;
mod child;
mod deploy;
mod launcher;
mod schedule;
mod systemd;
pub mod watch;

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ragent_base::log;
use ragent_config::{Config, WatchMode};
use ragent_store::PidLock;

pub use self::background::{detach, take_pid_file};
use self::child::{RunProcess, max_run_time};
use self::deploy::Poller;
pub use self::launcher::{COMMAND_LINE_MARKER, Launcher, Role};
use self::schedule::Schedule;
use self::systemd::Heartbeat;
use self::watch::{Need, Watcher};
use crate::logging::{self, DefaultLogTarget, LogSettings, Verbosity};
use crate::run::{self, Outcome, enrol, rollback, watchdog};
use crate::signals::{HANDLED_SIGNALS, Signals, short_name};
use crate::state::State;

/// A run that is younger than this has fresh logs, and perhaps no signal handlers yet.
const RUN_STARTUP_TIME: Duration = Duration::from_secs(1);

struct Daemon {
    config: Arc<Config>,
    state: State,
    verbosity: Verbosity,
    launcher: Launcher,
    running: Option<RunProcess>,
    last_start: Instant,
    /// The origin of the schedule's times.
    started: Instant,
    schedule: Schedule,
    uncertified_since: Option<Instant>,
    wants_restart: bool,
    /// The next run was asked for by a signal.
    wants_compile: bool,
    /// A run has died before the verdict of `rollback`.
    awaits_verdict: bool,
    /// `None` while `watch` is off.
    watcher: Option<Watcher>,
    poller: Poller,
    last_result: &'static str,
}

/// Runs until told to stop. The caller holds the pid file.
pub fn serve(config: Arc<Config>, verbosity: Verbosity, launcher: Launcher) -> Result<()> {
    let mut signals = Signals::catch(&[&HANDLED_SIGNALS[..], &[Signal::SIGCHLD]].concat())?;
    let edits = watch_for_edits(&config);
    let mut heartbeat = Heartbeat::new();
    log::notice!("Starting Puppet client version {} (ragent {})", config.puppet_version, env!("CARGO_PKG_VERSION"));
    launcher::leave_directory();
    let mut daemon = Daemon {
        started: Instant::now(),
        schedule: Schedule::new(Duration::ZERO, run::splay(&config)),
        state: State::new(&config),
        watcher: (config.watch != WatchMode::Off).then(|| Watcher::new(&config)),
        poller: Poller::new(),
        config,
        verbosity,
        launcher,
        running: None,
        last_start: Instant::now(),
        uncertified_since: None,
        wants_restart: false,
        wants_compile: false,
        awaits_verdict: false,
        last_result: "No run yet",
    };
    daemon.hasten_verdict();
    systemd::ready();
    daemon.announce();
    loop {
        daemon.do_what_is_due()?;
        let mut deadline = daemon.next_event();
        if let Some(heartbeat) = &mut heartbeat {
            heartbeat.beat_if_due();
            deadline = Some(deadline.map_or(heartbeat.due, |deadline| deadline.min(heartbeat.due)));
        }
        let mut sources = daemon.watcher.as_ref().map(Watcher::sources).unwrap_or_default();
        sources.extend(edits.as_ref().map(|edits| PollFd::new(edits.as_fd(), PollFlags::POLLIN)));
        for signal in signals.wait(deadline, &sources) {
            if matches!(signal, Signal::SIGINT | Signal::SIGTERM) {
                // A run in progress goes on: it may be the one that is restarting this service.
                log::notice!("Caught {}; exiting", short_name(signal));
                systemd::stopping();
                return Ok(());
            }
            daemon.handle_signal(signal);
        }
        let events = edits.as_ref().and_then(|edits| edits.read_events().ok()).unwrap_or_default();
        if events.iter().any(|event| event.name.as_deref() == daemon.config.config.file_name()) {
            daemon.reread_settings();
            daemon.announce();
        }
    }
}

/// Where this fails, the settings are still read again after each run.
fn watch_for_edits(config: &Config) -> Option<Inotify> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).ok()?;
    inotify.add_watch(config.config.parent()?, AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVED_TO).ok()?;
    Some(inotify)
}

impl Daemon {
    fn next_run(&self) -> Instant {
        self.started + self.schedule.next_run(self.config.runinterval)
    }

    fn next_event(&self) -> Option<Instant> {
        let poll = self.poller.next_event(&self.config).filter(|_| !self.is_in_full_run());
        let events = match &self.running {
            Some(running) => [running.deadline, None, poll],
            None => [Some(self.next_run()), self.watcher.as_ref().and_then(Watcher::next_event), poll],
        };
        events.into_iter().flatten().min()
    }

    fn is_in_full_run(&self) -> bool {
        self.running.as_ref().is_some_and(|running| running.role != Role::Repair)
    }

    fn announce(&self) {
        if self.is_in_full_run() {
            self.state.live.publish_daemon(None);
            return systemd::status("Running");
        }
        let wait = self.next_run().saturating_duration_since(Instant::now());
        self.state.live.publish_daemon(Some(wait));
        let time = jiff::Zoned::now().saturating_add(wait).strftime("%Y-%m-%d %H:%M:%S").to_string();
        systemd::status(&format!("{}; next run at {time}", self.last_result));
    }

    fn handle_signal(&mut self, signal: Signal) {
        match signal {
            Signal::SIGHUP => {
                log::notice!("Caught HUP; storing restart");
                systemd::reloading();
                self.wants_restart = true;
                // The run may be waiting for this very reload, so systemd is not kept waiting for the run.
                if self.running.is_some() {
                    self.reread_settings();
                    systemd::ready();
                }
            }
            Signal::SIGUSR1 => {
                log::notice!("Caught USR1; storing reload");
                self.wants_compile = true;
                self.schedule.add_extra_run(self.started.elapsed());
            }
            Signal::SIGUSR2 => {
                logging::reopen();
                log::notice!("Caught USR2; storing reopen_logs");
                if let Some(running) = &self.running
                    && self.last_start.elapsed() > RUN_STARTUP_TIME
                {
                    let _ = kill(Pid::from_raw(running.child.id() as i32), signal);
                }
            }
            _ => {}
        }
    }

    /// Returns whether the settings are sound. If not, the old ones stay.
    fn reread_settings(&mut self) -> bool {
        let outcome = self.try_reread_settings();
        if let Err(error) = &outcome {
            log::error!("Runs will fail until the settings are mended: {error:#}");
        }
        outcome.is_ok()
    }

    fn try_reread_settings(&mut self) -> Result<()> {
        let config = self.launcher.within_directory(|| self.config.reload(self.config.overrides()))?;
        logging::configure(&LogSettings::new(&config, self.verbosity, DefaultLogTarget::SystemLog))?;
        self.state = State::new(&config);
        self.config = Arc::new(config);
        // A repair in progress must still find the watcher that asked for it.
        if self.running.is_none() {
            self.reconfigure_watcher();
        }
        Ok(())
    }

    fn reconfigure_watcher(&mut self) {
        match (self.watcher.take(), self.config.watch) {
            (None, WatchMode::Off) => {}
            (None, _) => self.watcher = Some(Watcher::new(&self.config)),
            (Some(watcher), WatchMode::Off) => watcher.withdraw(),
            (Some(watcher), _) => self.watcher.insert(watcher).reconfigure(&self.config),
        }
    }

    fn do_what_is_due(&mut self) -> Result<()> {
        if !self.is_in_full_run()
            && let Some(wait) = self.poller.advance(&self.config, &self.state, &self.launcher)
        {
            self.schedule.add_extra_run(self.started.elapsed() + wait);
            self.announce();
        }
        if let Some(mut running) = self.running.take() {
            let Some(status) = running.child.try_wait()? else {
                running.kill_if_overdue();
                self.running = Some(running);
                return Ok(());
            };
            self.conclude(&running, status)?;
            self.hasten_verdict();
            self.reconfigure_watcher();
            self.announce();
        }
        if self.running.is_some() {
            return Ok(());
        }
        if self.wants_restart {
            self.wants_restart = false;
            if self.reread_settings() {
                log::notice!("Restarting");
                self.poller.cancel();
                let error = self.launcher.restart();
                log::error!("{error:#}");
            }
            systemd::ready();
        }
        if Instant::now() < self.next_run() {
            match self.watcher.as_mut().and_then(Watcher::advance) {
                Some(Need::Repair) => self.start(Role::Repair, max_run_time(&self.config)),
                Some(Need::FullRun) => self.start_full_run(),
                None => {}
            }
        } else {
            self.start_full_run();
        }
        Ok(())
    }

    /// The host may be cut off, so the run that gives the verdict starts now. If that one dies too, no other is added.
    fn hasten_verdict(&mut self) {
        let is_pending = rollback::is_pending(&self.state);
        if is_pending && !self.awaits_verdict {
            self.schedule.add_extra_run(self.started.elapsed());
        }
        self.awaits_verdict = is_pending;
    }

    fn start_full_run(&mut self) {
        self.poller.cancel();
        self.schedule.run_started();
        let must_compile = std::mem::take(&mut self.wants_compile) && !self.config.catalog_reuse.is_zero();
        self.start(if must_compile { Role::FreshRun } else { Role::Run }, max_run_time(&self.config));
        self.announce();
    }

    fn start(&mut self, role: Role, limit: Option<Duration>) {
        self.last_start = Instant::now();
        match self.launcher.spawn(&role) {
            Ok(child) => {
                if let Some(watcher) = &mut self.watcher {
                    watcher.pause();
                }
                self.running = Some(RunProcess {
                    child,
                    role,
                    deadline: limit.map(|limit| Instant::now() + limit),
                    was_killed: false,
                });
            }
            Err(error) if role == Role::Repair => self.repair_ended(&format!("could not start: {error:#}")),
            Err(error) => {
                log::error!("{error:#}");
                self.last_result = "The last run could not start";
                self.poller.run_ended(false);
                self.schedule.run_ended(self.started.elapsed());
            }
        }
    }

    fn repair_ended(&mut self, ending: &str) {
        if let Some(watcher) = &mut self.watcher {
            watcher.repair_ended(ending);
        }
    }

    fn conclude(&mut self, ended: &RunProcess, status: ExitStatus) -> Result<()> {
        for lock in [&self.config.agent_catalog_run_lockfile, &self.config.ssl_lockfile] {
            PidLock::release(lock, ended.child.id());
        }
        if ended.role == Role::Repair {
            self.repair_ended(&ended.ending(status));
        }
        if !ended.role.is_full_run() {
            return Ok(());
        }
        self.schedule.run_ended(self.started.elapsed());
        self.reread_settings();
        let outcome = status.code().and_then(Outcome::from_daemon_code);
        self.poller.run_ended(outcome == Some(Outcome::Skipped));
        self.last_result = match outcome {
            Some(Outcome::Applied(0)) => "The last run changed nothing",
            Some(Outcome::Applied(2)) => "The last run made changes",
            Some(Outcome::Applied(_)) => "The last run had failures",
            Some(Outcome::Skipped) => "The last run was skipped: the agent is disabled or locked",
            Some(Outcome::Uncertified) => "Waiting for a certificate",
            Some(Outcome::Failed) | None => "The last run failed",
        };
        if outcome == Some(Outcome::Uncertified) {
            let waited = self.uncertified_since.get_or_insert(self.last_start).elapsed();
            enrol::announce_retry(self.config.waitforcert, self.config.maxwaitforcert.exceeded_by(waited))?;
            self.schedule.add_extra_run(self.started.elapsed() + self.config.waitforcert);
        } else {
            self.uncertified_since = None;
        }
        if outcome.is_none() {
            let reason = if ended.was_killed {
                watchdog::timeout_message(self.config.runtimeout)
            } else {
                format!("The run {}", ended.ending(status))
            };
            self.start(Role::RecordCrash(reason), Some(watchdog::SHUTDOWN_GRACE * 2));
        }
        Ok(())
    }
}
