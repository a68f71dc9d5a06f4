//! How the agent is doing, and whether that should wake someone.

use std::time::Duration;

use anyhow::Result;
use ragent_config::Settings;
use serde::Serialize;

use super::live::{Daemon, Running};
use super::{FORMAT, Flapper, History, RunRecord, RunResult};
use crate::run::disable::Disabled;
use crate::wording::{self, counted, now, span};

/// Renewal begins 30 days before expiry, so by now it has failed for a while.
const EXPIRY_WARNING: i64 = 14 * 86_400;
/// However short `runinterval` is, runs take time.
const SHORTEST_INTERVAL: i64 = 300;

pub(super) const DATED_AHEAD: &str = "the last run is dated in the future, so it may be of any age";

/// In the order of Nagios's exit codes.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Ok,
    Warning,
    Critical,
    Unknown,
}

/// How old the last run may be. Unless given, that is two intervals for a warning and four to be critical.
#[derive(Clone, Copy, Default)]
pub struct Thresholds {
    pub warning: Option<Duration>,
    pub critical: Option<Duration>,
}

impl Thresholds {
    /// How bad it is that the last run ended `age` seconds ago, if it is bad at all.
    pub fn lateness(self, age: i64, runinterval: u64) -> Option<State> {
        let interval = i64::try_from(runinterval).unwrap_or(i64::MAX).max(SHORTEST_INTERVAL);
        let limit = |given: Option<Duration>, intervals| {
            given.map_or(interval.saturating_mul(intervals), |given| given.as_secs() as i64)
        };
        if age > limit(self.critical, 4) {
            return Some(State::Critical);
        }
        (age > limit(self.warning, 2)).then_some(State::Warning)
    }
}

#[derive(Serialize)]
pub struct Health {
    format: u32,
    pub state: State,
    /// Why the state is not OK, the worst first.
    pub problems: Vec<String>,
    pub last_run: Option<RunRecord>,
    pub last_noop_run: Option<RunRecord>,
    pub running: Option<Running>,
    pub daemon: Option<Daemon>,
    pub disabled: Option<Disabled>,
    pub certificate_expires: Option<i64>,
    /// Of the CA certificate that expires first.
    pub authority_expires: Option<i64>,
    pub flapping: Vec<Flapper>,
}

impl Health {
    pub fn gather(settings: &Settings, thresholds: Thresholds) -> Result<Self> {
        let history = History::open(settings)?;
        let mut problems = Vec::new();
        let mut expiry = |file: &ragent_config::Place, name: &str| {
            let found = ragent_net::first_expiry(file);
            let time = found.inspect_err(|error| problems.push((State::Critical, format!("{error:#}")))).ok()??;
            match time.saturating_sub(now()) {
                left @ ..0 => problems.push((State::Critical, format!("{name} expired {} ago", span(-left)))),
                left @ 0..EXPIRY_WARNING => {
                    problems.push((State::Warning, format!("{name} expires in {}", span(left))))
                }
                _ => {}
            }
            Some(time)
        };
        let mut health = Health {
            format: FORMAT,
            state: State::Ok,
            problems: Vec::new(),
            certificate_expires: expiry(&settings.hostcert, "the certificate"),
            authority_expires: expiry(&settings.localcacert, "the CA's certificate"),
            last_run: history.runs(false).next(),
            last_noop_run: history.runs(true).next(),
            running: Running::find(settings),
            daemon: Daemon::find(settings),
            disabled: Disabled::find(settings),
            flapping: history.flapping(),
        };
        problems.extend(health.disabled.iter().map(|it| (State::Warning, format!("disabled: {}", it.message))));
        problems.extend(health.problems_of_run(settings, thresholds));
        let latest = health.judged_run(settings).map(|run| run.number);
        if let Some(number) = history.latest_unknown().filter(|number| Some(*number) > latest) {
            problems.push((State::Unknown, format!("run {number} is on record in an unknown format")));
        }
        let rank = |state| [State::Critical, State::Warning, State::Unknown].iter().position(|it| *it == state);
        problems.sort_by_key(|(state, _)| rank(*state));
        health.state = problems.first().map_or(State::Ok, |(state, _)| *state);
        health.problems = problems.into_iter().map(|(_, problem)| problem).collect();
        Ok(health)
    }

    /// A noop run hides no real one, but on a host that is set to noop there are no others.
    pub fn judged_run(&self, settings: &Settings) -> Option<&RunRecord> {
        let noop = self.last_noop_run.as_ref().filter(|_| settings.noop);
        self.last_run.iter().chain(noop).max_by_key(|run| run.number)
    }

    fn problems_of_run(&self, settings: &Settings, thresholds: Thresholds) -> Vec<(State, String)> {
        let Some(run) = self.judged_run(settings) else {
            let which = if self.last_noop_run.is_some() { "no real run" } else { "no run" };
            return vec![(State::Unknown, format!("{which} is on record"))];
        };
        let mut problems = Vec::new();
        match run.result {
            RunResult::Aborted => problems.push((State::Critical, format!("the last run failed: {}", run.tally()))),
            RunResult::Failed => {
                problems.push((State::Critical, format!("{} failed", counted(run.counts.failed, "resource"))));
            }
            _ if run.other_errors().next().is_some() => {
                problems.push((State::Warning, "the last run had errors".into()))
            }
            _ => {}
        }
        // Tags in puppet.conf say what this host is meant to apply.
        let has_tags = !run.tags.is_empty() || !run.skip_tags.is_empty();
        let is_as_configured = has_tags && run.tags == settings.tags && run.skip_tags == settings.skip_tags;
        if let Some(failure) = run.unresolved.first().filter(|_| !run.has_failed() && !is_as_configured) {
            problems
                .push((State::Critical, format!("run {} failed, and no run since has made up for it", failure.run)));
        }
        if run.cached_on_failure {
            problems.push((State::Warning, "a cached catalog is in use".into()));
        }
        // A run for a few tags does not show that the agent runs.
        let whole = run.last_whole_run.filter(|_| !run.tags.is_empty() && !is_as_configured);
        let Some(age) = wording::age(whole.unwrap_or(run.time.saturating_add(run.seconds as i64))) else {
            problems.push((State::Warning, DATED_AHEAD.to_owned()));
            return problems;
        };
        if let Some(state) = thresholds.lateness(age, run.runinterval) {
            // Whoever disabled the agent knows that it doesn't run.
            let state = if self.disabled.is_some() { State::Warning } else { state };
            problems.push((state, format!("no run for {}", span(age))));
        }
        problems
    }
}
