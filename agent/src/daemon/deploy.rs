//! Asks for the deploy stamp between runs. Each poll is a process, so a slow server holds up nothing here.

use std::io::Read;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ragent_base::log;
use ragent_config::Config;

use super::launcher::{Launcher, Role};
use crate::display::rough_duration;
use crate::run;
use crate::state::State;

/// A deploy that does not compile must not cost the server a compile for each poll.
const MAX_RUNS_FOR_ONE_STAMP: u32 = 2;
/// The wait doubles with each failure, up to this many times.
const MAX_DOUBLINGS: u32 = 6;

pub struct Poller {
    child: Option<Child>,
    /// When the last poll or run ended.
    last_contact: Instant,
    failures: u32,
    /// The stamp that has started runs, and how many.
    acted_on: Option<(String, u32)>,
    /// A run has been asked for, and has not ended yet.
    awaits_run: bool,
    has_seen_run: bool,
}

impl Poller {
    pub fn new() -> Self {
        Poller {
            child: None,
            last_contact: Instant::now(),
            failures: 0,
            acted_on: None,
            awaits_run: false,
            has_seen_run: false,
        }
    }

    pub fn next_event(&self, config: &Config) -> Option<Instant> {
        let is_idle = self.child.is_none() && !self.awaits_run && !config.deploy_poll.is_zero();
        is_idle.then(|| self.last_contact + wait_after(self.failures, config))
    }

    /// Gives the wait before a run, once a poll has found a new stamp.
    pub fn advance(&mut self, config: &Config, state: &State, launcher: &Launcher) -> Option<Duration> {
        if let Some(mut child) = self.child.take() {
            if matches!(child.try_wait(), Ok(None)) {
                self.child = Some(child);
                return None;
            }
            self.last_contact = Instant::now();
            return self.conclude(answer_of(child), config, state);
        }
        if self.next_event(config).is_some_and(|due| Instant::now() >= due) {
            self.last_contact = Instant::now();
            if state.disable_lock.find().is_none() {
                match launcher.spawn(&Role::Poll) {
                    Ok(child) => self.child = Some(child),
                    Err(error) => self.back_off(&error, config),
                }
            }
        }
        None
    }

    fn conclude(&mut self, answer: Result<(String, String)>, config: &Config, state: &State) -> Option<Duration> {
        let (environment, stamp) = answer.inspect_err(|error| self.back_off(error, config)).ok()?;
        if std::mem::take(&mut self.failures) > 0 {
            log::notice!("The deploy stamp can be read again");
        }
        match state.deploys.of(&environment) {
            Some(inputs) if inputs.stamp == stamp => {
                self.acted_on = None;
                return None;
            }
            // The first run keeps its splay.
            None if !self.has_seen_run => return None,
            _ => {}
        }
        let runs = self.acted_on.take().filter(|(known, _)| *known == stamp).map_or(0, |(_, runs)| runs);
        self.acted_on = Some((stamp, MAX_RUNS_FOR_ONE_STAMP.min(runs + 1)));
        if runs == MAX_RUNS_FOR_ONE_STAMP {
            return None;
        }
        let wait = run::delay_of(&config.certname, config.deploy_splay);
        let time = rough_duration(wait.as_secs() as i64);
        log::notice!("Environment '{environment}' has a new deploy stamp; running in {time}");
        self.awaits_run = true;
        Some(wait)
    }

    fn back_off(&mut self, error: &anyhow::Error, config: &Config) {
        self.failures = self.failures.saturating_add(1);
        let wait = rough_duration(wait_after(self.failures, config).as_secs() as i64);
        if self.failures == 1 {
            log::warning!("{error:#}; asking again in {wait}, and then less and less often");
        } else {
            log::info!("{error:#}; asking again in {wait}");
        }
    }

    /// A run reads the stamp itself.
    pub fn cancel(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn run_ended(&mut self, was_skipped: bool) {
        self.last_contact = Instant::now();
        self.awaits_run = false;
        self.has_seen_run = true;
        if was_skipped {
            self.acted_on = None;
        }
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.cancel();
    }
}

/// Each host adds its own share of a backoff, so that a fleet doesn't come back at once.
fn wait_after(failures: u32, config: &Config) -> Duration {
    if failures == 0 {
        return config.deploy_poll;
    }
    let wait = config.deploy_poll * (1 << failures.min(MAX_DOUBLINGS));
    wait + run::delay_of(&config.certname, wait / 2)
}

/// A poll prints the environment and its stamp, or else its error.
fn answer_of(mut child: Child) -> Result<(String, String)> {
    let status = child.wait()?;
    let mut text = String::new();
    child.stdout.take().context("The poll has no output")?.read_to_string(&mut text)?;
    ensure!(!text.is_empty(), "The poll for the deploy stamp failed ({status})");
    ensure!(status.success(), "{}", text.trim());
    let (environment, stamp) = text.trim().split_once(' ').context("The poll gave no deploy stamp")?;
    Ok((environment.to_owned(), stamp.to_owned()))
}
