//! How the agent is doing, and whether that should wake someone.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::State;
use super::disable::Disabled;
use super::drift::{DriftState, Fight, WatchStatus};
use super::history::{FlappingResource, RunRecord, RunResult, RunScope};
use super::hold::HoldSummary;
use super::live::{DaemonStatus, RunStatus};
use super::versioned::FORMAT;
use crate::clock::{self, now};
use crate::display::{counted, printable_name, rough_duration};

/// Renewal begins 30 days before expiry, so by now it has failed for a while.
const EXPIRY_WARNING: i64 = 14 * 86_400;
/// However short `runinterval` is, runs take time.
const SHORTEST_INTERVAL: i64 = 300;

/// In the order of Nagios's exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum HealthState {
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
    /// Judges the age of a run that ended at `time`.
    pub(super) fn lateness(self, time: i64, runinterval: u64) -> Option<Problem> {
        let Some(age) = clock::age(time) else {
            return Some(Problem::warning("the last run is dated in the future, so it may be of any age"));
        };
        let interval = i64::try_from(runinterval).unwrap_or(i64::MAX).max(SHORTEST_INTERVAL);
        let critical = self.critical.map_or(interval.saturating_mul(4), |given| given.as_secs() as i64);
        let warning = self.warning.map_or(interval.saturating_mul(2), |given| given.as_secs() as i64);
        let text = format!("no run for {}", rough_duration(age));
        if age > critical {
            Some(Problem::critical(text))
        } else if age > warning {
            Some(Problem::warning(text))
        } else {
            None
        }
    }
}

pub(super) struct Problem {
    pub state: HealthState,
    pub text: String,
}

impl Problem {
    pub fn critical(text: impl Into<String>) -> Self {
        Problem { state: HealthState::Critical, text: text.into() }
    }

    pub fn warning(text: impl Into<String>) -> Self {
        Problem { state: HealthState::Warning, text: text.into() }
    }

    fn unknown(text: impl Into<String>) -> Self {
        Problem { state: HealthState::Unknown, text: text.into() }
    }
}

/// The worst state, and the texts with the worst first.
pub(super) fn rank(mut problems: Vec<Problem>) -> (HealthState, Vec<String>) {
    const WORST_FIRST: [HealthState; 3] = [HealthState::Critical, HealthState::Warning, HealthState::Unknown];
    problems.sort_by_key(|problem| WORST_FIRST.iter().position(|state| *state == problem.state));
    let worst = problems.first().map_or(HealthState::Ok, |problem| problem.state);
    (worst, problems.into_iter().map(|problem| problem.text).collect())
}

#[derive(Serialize)]
pub struct Health {
    format: u32,
    pub state: HealthState,
    /// Why the state is not OK, the worst first.
    pub problems: Vec<String>,
    pub last_run: Option<RunRecord>,
    pub last_noop_run: Option<RunRecord>,
    pub running: Option<RunStatus>,
    pub daemon: Option<DaemonStatus>,
    pub disabled: Option<Disabled>,
    pub certificate_expires: Option<i64>,
    /// Of the CA certificate that expires first.
    pub authority_expires: Option<i64>,
    pub flapping: Vec<FlappingResource>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holds: Vec<HoldSummary>,
    /// `None` unless a daemon is watching.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watch: Option<WatchStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_repair: Option<RunRecord>,
    /// Since the last real run.
    #[serde(skip)]
    pub repairs: usize,
}

impl Health {
    pub fn gather(state: &State, thresholds: Thresholds) -> Result<Self> {
        let history = state.history.open()?;
        let mut problems = Vec::new();
        let mut health = Health {
            format: FORMAT,
            state: HealthState::Ok,
            problems: Vec::new(),
            certificate_expires: check_expiry(&state.host_certificate, "the certificate", &mut problems),
            authority_expires: check_expiry(&state.ca_bundle, "the CA's certificate", &mut problems),
            last_run: history.runs(false).next(),
            last_noop_run: history.runs(true).next(),
            running: state.live.current_run(),
            daemon: state.live.daemon(),
            disabled: state.disable_lock.find(),
            flapping: history.flapping(),
            holds: check_holds(state, &mut problems),
            watch: state.live.watch(),
            last_repair: history.repairs().next(),
            repairs: 0,
        };
        health.repairs = history.repairs_since(health.last_run.as_ref().map_or(0, |run| run.number));
        if let Some(disabled) = &health.disabled {
            problems.push(Problem::warning(format!("disabled: {}", disabled.message)));
        }
        let judged = health.judged_run(&state.scope);
        match judged {
            Some(run) => problems.extend(health.problems_of(run, &state.scope, thresholds)),
            None if health.last_noop_run.is_some() => problems.push(Problem::unknown("no real run is on record")),
            None => problems.push(Problem::unknown("no run is on record")),
        }
        if let Some(number) = history.latest_unknown()
            && judged.is_none_or(|run| number > run.number)
        {
            problems.push(Problem::unknown(format!("run {number} is on record in an unknown format")));
        }
        match &mut health.watch {
            Some(watch) => {
                watch.fights.retain(|fight| fight.until > now());
                problems.extend(problems_of_watching(watch));
            }
            None if state.wants_watching => problems.push(Problem::warning("watch is set, but no daemon is watching")),
            None => {}
        }
        (health.state, health.problems) = rank(problems);
        Ok(health)
    }

    /// A noop run hides no real one, but on a host that is set to noop there are no others.
    pub fn judged_run(&self, scope: &RunScope) -> Option<&RunRecord> {
        if !scope.noop {
            return self.last_run.as_ref();
        }
        self.last_runs().max_by_key(|run| run.number)
    }

    /// The real one and the noop one, as far as there are any.
    pub(super) fn last_runs(&self) -> impl Iterator<Item = &RunRecord> {
        [&self.last_run, &self.last_noop_run].into_iter().flatten()
    }

    fn problems_of(&self, run: &RunRecord, scope: &RunScope, thresholds: Thresholds) -> Vec<Problem> {
        let mut problems = Vec::new();
        if run.result == RunResult::Aborted {
            problems.push(Problem::critical(format!("the last run failed: {}", run.result_text())));
        } else if run.result == RunResult::Failed {
            problems.push(Problem::critical(format!("{} failed", counted(run.counts.failed, "resource"))));
        } else if run.other_errors().next().is_some() {
            problems.push(Problem::warning("the last run had errors"));
        }
        // Tags in puppet.conf say what this host is meant to apply.
        let has_tags = !run.tags.is_empty() || !run.skip_tags.is_empty();
        let is_as_configured = has_tags && run.tags == scope.tags && run.skip_tags == scope.skip_tags;
        if !run.has_failed()
            && !is_as_configured
            && let Some(failure) = run.unresolved.first()
        {
            problems
                .push(Problem::critical(format!("run {} failed, and no run since has made up for it", failure.run)));
        }
        if run.cached_on_failure {
            problems.push(Problem::warning("a cached catalog is in use"));
        }
        // A run for a few tags does not show that the agent runs.
        let time = match run.last_whole_run {
            Some(time) if !run.tags.is_empty() && !is_as_configured => time,
            _ => run.time.saturating_add(run.seconds as i64),
        };
        if let Some(mut late) = thresholds.lateness(time, run.runinterval) {
            // Whoever disabled the agent knows that it doesn't run.
            if self.disabled.is_some() {
                late.state = HealthState::Warning;
            }
            problems.push(late);
        }
        problems
    }
}

fn check_holds(state: &State, problems: &mut Vec<Problem>) -> Vec<HoldSummary> {
    let holds = state.holds.load().unwrap_or_else(|error| {
        problems.push(Problem::critical(format!("{error:#}")));
        Vec::new()
    });
    let holds: Vec<_> = holds.into_iter().filter(|hold| !hold.is_dormant).map(|hold| hold.summary).collect();
    for hold in &holds {
        let state = if hold.rollback.is_some() { HealthState::Critical } else { HealthState::Warning };
        problems.push(Problem { state, text: hold.describe() });
    }
    holds
}

/// They only ever add to those of the last full run.
fn problems_of_watching(watch: &WatchStatus) -> Vec<Problem> {
    let mut problems = Vec::new();
    let failed = watch.in_state(DriftState::Failed).count();
    if failed > 0 && watch.mode == "repair" {
        problems.push(Problem::critical(format!("{} could not be repaired", counted(failed, "resource"))));
    }
    let drifted = watch.drifted().count();
    if drifted > failed || drifted > 0 && problems.is_empty() {
        problems.push(Problem::warning(format!("{} drifted", counted(drifted, "resource"))));
    }
    if let Some(Fight { resource, .. }) = watch.fights.first() {
        let others = watch.fights.len() - 1;
        let more = if others > 0 { format!(" and {}", counted(others, "other")) } else { String::new() };
        problems.push(Problem::warning(format!("another writer keeps changing {}{more}", printable_name(resource))));
    }
    if !watch.problems.is_empty() {
        problems.push(Problem::warning("watching is impaired"));
    }
    problems
}

/// Gives the time at which the file's first certificate expires.
fn check_expiry(file: &Path, name: &str, problems: &mut Vec<Problem>) -> Option<i64> {
    let time = match ragent_net::first_expiry(file) {
        Ok(time) => time?,
        Err(error) => {
            problems.push(Problem::critical(format!("{error:#}")));
            return None;
        }
    };
    let left = time.saturating_sub(now());
    if left < 0 {
        problems.push(Problem::critical(format!("{name} expired {} ago", rough_duration(-left))));
    } else if left < EXPIRY_WARNING {
        problems.push(Problem::warning(format!("{name} expires in {}", rough_duration(left))));
    }
    Some(time)
}
