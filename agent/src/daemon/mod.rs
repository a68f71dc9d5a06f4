//! The daemon keeps time, answers signals and talks to systemd. Each run is a fresh execution of the binary, so no
//! state outlives a run, and an upgrade or a new setting takes effect at the next.

mod background;
mod launcher;
mod systemd;

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ragent_base::{log, process};
use ragent_config::{CommandLine, Config, Schedule, Section};
use ragent_store::PidLock;

pub use self::background::{detach, take_pid_file};
pub use self::launcher::Launcher;
use self::systemd::Heartbeat;
use crate::commands::{Role, load_config};
use crate::history::live;
use crate::logging::{self, DefaultLogTarget};
use crate::run::{self, Outcome};
use crate::signals::{ANSWERED, Signals, short_name};

/// A run that is younger than this has fresh logs, and perhaps no signal handlers yet.
const INFANCY: Duration = Duration::from_secs(1);

struct Running {
    child: Child,
    role: Role,
    /// When the child, which should have ended itself long before, is killed.
    deadline: Option<Instant>,
    was_killed: bool,
}

struct Daemon<'a> {
    config: Arc<Config>,
    line: &'a CommandLine,
    launcher: &'a Launcher,
    running: Option<Running>,
    last_start: Instant,
    /// The origin of the schedule's times.
    born: Instant,
    schedule: Schedule,
    uncertified_since: Option<Instant>,
    wants_restart: bool,
    last_result: &'static str,
}

/// Runs until told to stop.
pub fn serve(config: Arc<Config>, line: &CommandLine, launcher: &Launcher, _pid_file: PidLock) -> Result<u8> {
    let mut signals = Signals::catch(&[&ANSWERED[..], &[Signal::SIGCHLD]].concat())?;
    let edits = watch_for_edits(&config);
    let mut heartbeat = Heartbeat::new();
    log::notice!("Starting Puppet client version {} (ragent {})", config.puppet_version, env!("CARGO_PKG_VERSION"));
    launcher.within_directory(|| ());
    let mut daemon = Daemon {
        born: Instant::now(),
        schedule: Schedule::new(Duration::ZERO, run::splay(&config)),
        config,
        line,
        launcher,
        running: None,
        last_start: Instant::now(),
        uncertified_since: None,
        wants_restart: false,
        last_result: "No run yet",
    };
    systemd::ready();
    daemon.announce();
    loop {
        daemon.advance()?;
        heartbeat.iter_mut().for_each(Heartbeat::beat_if_due);
        let deadline = daemon.next_event().into_iter().chain(heartbeat.as_ref().map(|it| it.due)).min();
        for signal in signals.wait(deadline, edits.as_ref().map(AsFd::as_fd)) {
            if matches!(signal, Signal::SIGINT | Signal::SIGTERM) {
                // A run in progress goes on: it may be the one that is restarting this service.
                log::notice!("Caught {}; exiting", short_name(signal));
                systemd::stopping();
                return Ok(0);
            }
            daemon.answer(signal);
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

impl Daemon<'_> {
    fn next_run(&self) -> Instant {
        self.born + self.schedule.next_run(self.config.runinterval)
    }

    fn next_event(&self) -> Option<Instant> {
        self.running.as_ref().map_or(Some(self.next_run()), |running| running.deadline)
    }

    fn announce(&self) {
        if self.running.is_some() {
            live::Daemon::publish(&self.config, None);
            return systemd::status("Running");
        }
        let wait = self.next_run().saturating_duration_since(Instant::now());
        live::Daemon::publish(&self.config, Some(wait));
        let time = jiff::Zoned::now().saturating_add(wait).strftime("%Y-%m-%d %H:%M:%S").to_string();
        systemd::status(&format!("{}; next run at {time}", self.last_result));
    }

    fn answer(&mut self, signal: Signal) {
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
                self.schedule.appoint(self.born.elapsed());
            }
            Signal::SIGUSR2 => {
                logging::reopen();
                log::notice!("Caught USR2; storing reopen_logs");
                if let Some(running) = self.running.as_ref().filter(|_| self.last_start.elapsed() > INFANCY) {
                    let _ = kill(Pid::from_raw(running.child.id() as i32), signal);
                }
            }
            _ => {}
        }
    }

    /// Returns whether the settings are sound. If not, the old ones stay.
    fn reread_settings(&mut self) -> bool {
        let loaded = self.launcher.within_directory(|| load_config(self.line, Section::Agent));
        match loaded
            .and_then(|config| logging::configure(&config, self.line, DefaultLogTarget::SystemLog).map(|()| config))
        {
            Ok(config) => {
                self.config = config;
                true
            }
            Err(error) => {
                log::error!("Runs will fail until the settings are mended: {error:#}");
                false
            }
        }
    }

    /// Does whatever is due.
    fn advance(&mut self) -> Result<()> {
        if let Some(mut running) = self.running.take() {
            let Some(status) = running.child.try_wait()? else {
                if running.deadline.take_if(|deadline| Instant::now() >= *deadline).is_some() {
                    process::kill_tree(running.child.id());
                    running.was_killed = true;
                }
                self.running = Some(running);
                return Ok(());
            };
            self.conclude(&running, status)?;
            self.announce();
        }
        if self.running.is_none() && std::mem::take(&mut self.wants_restart) {
            if self.reread_settings() {
                log::notice!("Restarting");
                log::error!("{:#}", self.launcher.restart());
            }
            systemd::ready();
        }
        if self.running.is_none() && Instant::now() >= self.next_run() {
            self.last_start = Instant::now();
            self.schedule.run_started();
            self.start(Role::Run, run::longest_life(&self.config));
            self.announce();
        }
        Ok(())
    }

    fn start(&mut self, role: Role, limit: Option<Duration>) {
        match self.launcher.spawn(&role) {
            Ok(child) => {
                self.running = Some(Running {
                    child,
                    role,
                    deadline: limit.map(|limit| Instant::now() + limit),
                    was_killed: false,
                });
            }
            Err(error) => {
                log::error!("{error:#}");
                self.last_result = "The last run could not start";
                self.schedule.run_ended(self.born.elapsed());
            }
        }
    }

    fn conclude(&mut self, ended: &Running, status: ExitStatus) -> Result<()> {
        for lock in [&self.config.agent_catalog_run_lockfile, &self.config.ssl_lockfile] {
            PidLock::release(lock, ended.child.id());
        }
        if ended.role != Role::Run {
            return Ok(());
        }
        self.schedule.run_ended(self.born.elapsed());
        self.reread_settings();
        let outcome = status.code().and_then(Outcome::from_daemon_code);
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
            ensure!(!self.config.waitforcert.is_zero(), "Exiting now because the waitforcert setting is set to 0.");
            ensure!(
                !self.config.maxwaitforcert.exceeded_by(waited),
                "Exiting now because the maxwaitforcert timeout has been exceeded."
            );
            log::info!("Will try again in {} seconds.", self.config.waitforcert.as_secs());
            self.schedule.appoint(self.born.elapsed() + self.config.waitforcert);
        } else {
            self.uncertified_since = None;
        }
        if outcome.is_none() {
            let reason = match status.signal() {
                _ if ended.was_killed => run::timeout_message(&self.config),
                Some(signal) => format!("The run was ended by signal {signal}"),
                None => format!("The run crashed ({status})"),
            };
            self.start(Role::Mourn(reason), Some(run::LAST_WORDS * 2));
        }
        Ok(())
    }
}
