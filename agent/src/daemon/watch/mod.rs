//! The daemon's part in watching: it notices drift, and asks for repairs.
//!
//! It only listens between the daemon's runs. After each, it sets up new [`Sensors`] and then compares every watch with
//! what the run left, so that nothing is lost in between. The `ledger` holds what is found until it has been seen to.

pub mod bus;
mod damping;
mod ledger;
mod paths;
mod sensors;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::PollFd;
use ragent_api::Watched;
use ragent_base::log;
use ragent_config::{Config, WatchMode};
use ragent_engine::watch::{Observation, Scanner, Verdict, Watch};

use self::ledger::Ledger;
use self::sensors::{Difference, Sensors};
use crate::clock::monotonic;
use crate::run::repair::Obstacle;
use crate::state::drift::{DriftState, WatchStatus};
use crate::state::watch::{Answer, Request};
use crate::state::{State, prometheus};

/// How often everything is compared while some events can't be heard.
const FALLBACK_PERIOD: Duration = Duration::from_secs(5);
/// A look at everything takes at most one part in this many of the daemon's time.
const SCAN_SHARE: u32 = 5;
const FIRST_OBSTACLE_WAIT: Duration = Duration::from_millis(100);
const LONGEST_OBSTACLE_WAIT: Duration = Duration::from_secs(2);

pub enum Need {
    /// Its request has been written.
    Repair,
    FullRun,
}

pub struct Watcher {
    config: Arc<Config>,
    state: State,
    /// Tells when a run has replaced the list.
    list_file: Option<Watch>,
    /// The id of the full run that left `resources`.
    run: Option<String>,
    resources: Vec<Observation>,
    list_problem: Option<String>,
    sensors: Option<Sensors>,
    last_scan: Instant,
    scan_time: Duration,
    ledger: Ledger,
    /// Of the repair in progress.
    targets: BTreeSet<usize>,
    is_confirmed: bool,
    last_crash: Option<String>,
    postponed: Option<Postponed>,
    /// Why the catalog is no longer to be trusted.
    doubt: Option<String>,
    has_asked_for_full_run: bool,
    published: WatchStatus,
}

struct Postponed {
    reason: String,
    wait: Duration,
    until: Instant,
}

impl Watcher {
    pub fn new(config: &Arc<Config>) -> Self {
        let mut watcher = Watcher {
            config: Arc::clone(config),
            state: State::new(config),
            list_file: None,
            run: None,
            resources: Vec::new(),
            list_problem: None,
            sensors: None,
            last_scan: Instant::now(),
            scan_time: Duration::ZERO,
            ledger: Ledger::default(),
            targets: BTreeSet::new(),
            is_confirmed: false,
            last_crash: None,
            postponed: None,
            doubt: None,
            has_asked_for_full_run: false,
            published: WatchStatus::default(),
        };
        watcher.load_list_if_new();
        if let Some(earlier) = watcher.state.live.last_watch_status() {
            let is_same_run = earlier.run == watcher.run;
            watcher.ledger.restore(earlier, is_same_run);
        }
        watcher.publish();
        watcher
    }

    pub fn reconfigure(&mut self, config: &Arc<Config>) {
        if config.watch != self.config.watch || config.noop != self.config.noop {
            self.ledger.touch_all();
        }
        self.config = Arc::clone(config);
        self.state = State::new(config);
        self.pause();
    }

    /// Call this when a run or a repair has been started.
    pub fn pause(&mut self) {
        self.sensors = None;
    }

    pub fn sources(&self) -> Vec<PollFd<'_>> {
        self.sensors.as_ref().map(Sensors::sources).unwrap_or_default()
    }

    pub fn next_event(&self) -> Option<Instant> {
        let Some(sensors) = self.sensors.as_ref().filter(|_| !self.awaits_scan()) else {
            return Some(self.next_scan());
        };
        let fallback = (!sensors.problems.is_empty()).then(|| self.next_scan().max(self.last_scan + FALLBACK_PERIOD));
        let repair = self.next_repair().filter(|_| !sensors.is_settling());
        [sensors.next_event(), fallback, repair].into_iter().flatten().min()
    }

    fn awaits_scan(&self) -> bool {
        self.sensors.as_ref().is_none_or(|sensors| sensors.is_outdated() && sensors.has_settled())
    }

    fn next_scan(&self) -> Instant {
        self.last_scan + self.scan_time * (SCAN_SHARE - 1)
    }

    fn next_repair(&self) -> Option<Instant> {
        let due = Instant::now() + self.ledger.next_due()?.saturating_sub(monotonic());
        Some(self.postponed.as_ref().map_or(due, |postponed| due.max(postponed.until)))
    }

    /// Call this whenever the daemon wakes with no run in progress.
    pub fn advance(&mut self) -> Option<Need> {
        let has_looked = self.look();
        let is_current = self.sensors.as_ref().is_some_and(|sensors| !sensors.is_settling());
        if let Some(reason) = self.doubt.clone().filter(|_| self.may_ask_for_full_run()) {
            log::notice!("Starting a full run in place of a repair, because {reason}");
            self.has_asked_for_full_run = true;
            return Some(Need::FullRun);
        }
        let is_due = is_current && self.next_repair().is_some_and(|due| due <= Instant::now());
        let need = if is_due { self.begin_repair() } else { None };
        if need.is_none() && (has_looked || is_due) {
            self.publish();
        }
        need
    }

    /// Returns whether anything was compared.
    fn look(&mut self) -> bool {
        if let Some(sensors) = &mut self.sensors {
            sensors.listen();
            if sensors.has_settled() && !sensors.is_outdated() {
                let differences = sensors.compare_touched(&mut self.resources);
                self.note(differences);
                return true;
            }
        }
        let is_deaf = self.sensors.as_ref().is_some_and(|sensors| !sensors.problems.is_empty());
        let is_due = self.awaits_scan() || is_deaf && self.last_scan.elapsed() >= FALLBACK_PERIOD;
        if self.awaits_scan() {
            self.pause();
        }
        if !is_due || Instant::now() < self.next_scan() {
            return false;
        }
        self.scan();
        true
    }

    fn scan(&mut self) {
        self.pause();
        let started = Instant::now();
        self.load_list_if_new();
        let mut sensors = Sensors::new(&self.resources, &self.state.watch.list_path());
        // It may have been replaced before the sensors were there to hear it.
        while self.load_list_if_new() {
            drop(sensors);
            sensors = Sensors::new(&self.resources, &self.state.watch.list_path());
        }
        let differences = sensors.compare_all(&mut self.resources);
        self.note(differences);
        self.sensors = Some(sensors);
        self.ledger.forget_what_is_over();
        self.last_scan = Instant::now();
        self.scan_time = started.elapsed().min(FALLBACK_PERIOD);
    }

    fn note(&mut self, differences: Vec<Difference>) {
        for (index, path) in differences {
            self.ledger.touch(&self.resources[index], path.as_deref());
        }
    }

    fn load_list_if_new(&mut self) -> bool {
        let scanner = Scanner::default();
        let current = scanner.take(Watched::Content(self.state.watch.list_path()));
        if self.list_file.replace(current.clone()).is_some_and(|known| known.fingerprint == current.fingerprint) {
            return false;
        }
        self.resources = Vec::new();
        let list = self.state.watch.list();
        self.list_problem = list.as_ref().err().map(|error| format!("Nothing is watched. {error:#}"));
        (self.run, self.resources) =
            list.ok().flatten().map(|list| (Some(list.run), list.resources)).unwrap_or_default();
        if self.run.is_some() {
            self.ledger.start_over(&self.resources);
        }
        self.postponed = None;
        self.is_confirmed = false;
        self.doubt = None;
        self.has_asked_for_full_run = false;
        true
    }

    /// Once for each catalog, so that a server that is away is not asked over and over.
    fn may_ask_for_full_run(&self) -> bool {
        self.config.watch == WatchMode::Repair && !self.has_asked_for_full_run && self.postponed.is_none()
    }

    fn begin_repair(&mut self) -> Option<Need> {
        if let Some(obstacle) = Obstacle::find(&self.config, &self.state) {
            if obstacle == Obstacle::Disabled {
                // Whoever disabled the agent to edit a file may since have put the edit into the code.
                self.doubt = Some("the host drifted while the agent was disabled".to_owned());
            }
            self.postpone(obstacle.to_string(), FIRST_OBSTACLE_WAIT);
            return None;
        }
        let Some(run) = self.run.clone() else {
            self.ledger.start_over(&[]);
            self.postponed = None;
            return None;
        };
        if self.postponed.take().is_some() && self.doubt.is_some() && self.may_ask_for_full_run() {
            return self.advance();
        }
        let (targets, suspects) = self.ledger.targets_and_suspects();
        let request =
            Request { run, targets, suspects, is_confirmed: self.is_confirmed, last_crash: self.last_crash.clone() };
        let asked = self.state.watch.ask(&request);
        self.targets = request.targets;
        if let Err(error) = asked {
            log::error!("Could not start a repair: {error:#}");
            self.ledger.give_up(&self.targets, DriftState::Failed);
            return None;
        }
        Some(Need::Repair)
    }

    fn postpone(&mut self, reason: String, first_wait: Duration) {
        let earlier = self.postponed.take();
        if earlier.as_ref().is_none_or(|earlier| earlier.reason != reason) {
            log::info!("A repair has to wait, because {reason}");
        }
        let wait = earlier.map_or(first_wait, |earlier| LONGEST_OBSTACLE_WAIT.min(2 * earlier.wait));
        self.postponed = Some(Postponed { reason, wait, until: Instant::now() + wait });
    }

    /// `ending` says how the process ended, in case it has left no answer.
    pub fn repair_ended(&mut self, ending: &str) {
        let mut targets = std::mem::take(&mut self.targets);
        let answer = self.state.watch.answer().inspect_err(|error| log::error!("{error:#}")).ok().flatten();
        self.is_confirmed = matches!(answer, Some(Answer::Confirmed));
        match answer {
            Some(Answer::Checked { observations, has_lost_source }) => {
                for seen in observations {
                    targets.remove(&seen.position);
                    self.ledger.settle(&seen);
                    self.renew_watches(seen);
                }
                self.ledger.give_up(&targets, DriftState::Skipped);
                self.last_crash = None;
                if has_lost_source {
                    self.doubt = Some("a source has changed since the last full run".to_owned());
                }
            }
            Some(Answer::Confirmed) => {}
            Some(Answer::Postponed { reason }) => self.postpone(reason, LONGEST_OBSTACLE_WAIT / 2),
            Some(Answer::NeedsFullRun { reason }) => {
                log::warning!("Drift is left to a full run, because {reason}");
                self.ledger.give_up(&targets, DriftState::Skipped);
                self.doubt = Some(reason);
            }
            Some(Answer::Aborted) => self.ledger.give_up(&targets, DriftState::Failed),
            None => {
                log::error!("The repair {ending}");
                self.last_crash = Some(format!("An earlier repair {ending}"));
                self.ledger.give_up(&targets, DriftState::Failed);
            }
        }
    }

    /// A resource that did not get through its turn may not have come to all its children.
    fn renew_watches(&mut self, mut seen: Observation) {
        let Ok(index) = self.resources.binary_search_by_key(&seen.position, |known| known.position) else { return };
        if seen.verdict > Verdict::Changed {
            return;
        }
        let known = &mut self.resources[index];
        // A unit that was left as it is must not count as news.
        for watch in
            seen.watches.iter_mut().filter(|watch| seen.verdict != Verdict::Changed && watch.target.path().is_none())
        {
            watch.fingerprint =
                known.watches.iter().find(|it| it.target == watch.target).map_or(0, |it| it.fingerprint);
        }
        *known = seen;
    }

    fn publish(&mut self) {
        let mut problems = Vec::from_iter(self.list_problem.clone());
        for problem in self.sensors.iter().flat_map(|sensors| &sensors.problems) {
            let period = FALLBACK_PERIOD.as_secs();
            problems.push(format!("{problem}. Until then, all that is watched is checked every {period} seconds"));
        }
        problems.dedup();
        for problem in problems.iter().filter(|problem| !self.published.problems.contains(problem)) {
            log::warning!("{problem}");
        }
        let status = WatchStatus {
            mode: self.config.watch.name().to_owned(),
            run: self.run.clone(),
            resources: self.resources.len(),
            problems,
            waiting: self.postponed.as_ref().map(|postponed| postponed.reason.clone()),
            drift: self.ledger.drift(),
            fights: self.ledger.fights(),
        };
        if status != self.published {
            self.state.live.publish_watch(&status);
            prometheus::refresh(&self.state);
            self.published = status;
        }
    }

    /// For when `watch` is turned off.
    pub fn withdraw(self) {
        self.state.live.withdraw_watch();
        prometheus::refresh(&self.state);
    }
}
