//! Has a run that changed something prove that the host is still within reach, and takes it back otherwise.
//!
//! The checks that passed before the first change are in the run's record. That stays on probation until the verdict,
//! so the next run can give one if this run does not live to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ragent_api::Command;
use ragent_base::log::{self, Kind, Level};
use ragent_base::{process, stop};
use ragent_config::Config;
use ragent_net::Client;
use ragent_undo::{Listed, Probation, Record, Stage};

use super::current::Run;
use super::identity::RunKind;
use super::outcome::Outcome;
use super::undo::{self, UndoOptions, Verdict};
use crate::state::State;
use crate::state::hold::run_name;

const BETWEEN_CHECKS: Duration = Duration::from_secs(1);
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);

/// Makes the checks before the run's first change. One that fails now is left out of the verdict.
pub(super) fn baseline(config: &Arc<Config>, kind: RunKind) -> Option<Probation> {
    if !config.rollback {
        return None;
    }
    let timeout = config.rollback_timeout;
    let passes = |checked: Result<()>| {
        let checked = checked.inspect_err(|error| log::warning!("This run can't be blamed for: {error:#}"));
        checked.is_ok()
    };
    let probation = Probation {
        reaches_server: kind != RunKind::Apply && passes(retry_once(|| reach_server(config, timeout))),
        health_command: config.health_command.clone().filter(|line| passes(run_health_command(line, timeout))),
        timeout_seconds: timeout.as_secs(),
    };
    (probation.reaches_server || probation.health_command.is_some()).then_some(probation)
}

fn retry_once(check: impl Fn() -> Result<()>) -> Result<()> {
    check().or_else(|_| check())
}

/// With the settings and keys that the next run would read, since the run may have changed them.
fn reach_server(config: &Config, time_left: Duration) -> Result<()> {
    let seconds = time_left.min(LONGEST_CONNECTION).as_secs().max(1).to_string();
    let mut overrides = config.overrides().clone();
    overrides.set("server_retries", "0");
    overrides.set("http_connect_timeout", &seconds);
    overrides.set("http_read_timeout", &seconds);
    let attempt = || anyhow::Ok(Client::new(Arc::new(config.reload(&overrides)?)).reach_server()?);
    attempt().context("the server can't be reached")
}

fn run_health_command(line: &str, time_left: Duration) -> Result<()> {
    let command = Command::line(line).combined().timeout(time_left.max(BETWEEN_CHECKS));
    process::run(&command).and_then(|output| output.checked()).map(drop).context("health_command fails")
}

fn check(config: &Config, probation: &Probation, deadline: Instant) -> Result<()> {
    let time_left = || deadline.saturating_duration_since(Instant::now());
    if probation.reaches_server {
        reach_server(config, time_left())?;
    }
    probation.health_command.as_ref().map_or(Ok(()), |line| run_health_command(line, time_left()))
}

fn check_until_timeout(config: &Config, probation: &Probation) -> Result<()> {
    const LONGEST: u64 = 86_400;
    let deadline = Instant::now() + Duration::from_secs(probation.timeout_seconds.min(LONGEST));
    loop {
        let checked = check(config, probation, deadline);
        if checked.is_ok() || stop::requested() || Instant::now() + BETWEEN_CHECKS >= deadline {
            return checked;
        }
        stop::sleep(BETWEEN_CHECKS);
    }
}

/// The records that wait for a verdict, and whose runs are over. The newest come first.
fn waiting(state: &State) -> Vec<Listed> {
    let mut records = state.undo.list().inspect_err(|error| log::warning!("{error:#}")).unwrap_or_default();
    records.retain(|listed| listed.stage == Stage::OnProbation && listed.is_unattended());
    records
}

/// Whether a run of the agent has died before its verdict.
pub fn is_pending(state: &State) -> bool {
    let is_agents = |record: Record| record.header.command == RunKind::Agent.command();
    waiting(state).into_iter().any(|listed| Record::open(listed).is_ok_and(|record| record.is_some_and(is_agents)))
}

/// Gives each waiting record its verdict. Returns whether one was taken back, which fails the run.
pub(super) fn judge(run: &mut Run) -> Result<bool> {
    let mut has_rolled_back = false;
    for listed in waiting(&run.state) {
        match Record::open(listed.clone()) {
            Ok(None) => listed.remove(),
            Ok(Some(record)) if record.header.command == run.kind.command() => {
                has_rolled_back |= judge_record(run, record)?;
            }
            Ok(Some(_)) => {}
            Err(_) if !listed.is_unattended() => {}
            // It must not keep the host from getting a mended catalog.
            Err(error) => {
                log::error!("Run {} can't be checked or rolled back: {error:#}", run_name(None, &listed.id));
                listed.close()?;
            }
        }
    }
    Ok(has_rolled_back)
}

/// For the start of a run. An outcome ends it.
pub(super) fn resume(run: &mut Run) -> Result<Option<Outcome>> {
    if super::providers::mode(&run.config) == ragent_api::Mode::StrictNoop || !judge(run)? {
        return Ok(None);
    }
    run.report.transaction_completed = true;
    Ok(Some(Outcome::Applied(run.report.detailed_exit_code())))
}

fn judge_record(run: &mut Run, record: Record) -> Result<bool> {
    let name = run_name(None, &record.header.id);
    let reason = match &record.header.probation {
        _ if record.undo_has_begun => Some("its undo had begun".to_owned()),
        Some(probation) if record.has_changes() => {
            log::info!("Checking that the host is sound after run {name}");
            check_until_timeout(&run.config, probation).err().map(|error| format!("{error:#}"))
        }
        _ => None,
    };
    let Some(reason) = reason else { return record.close().map(|()| false) };
    anyhow::ensure!(!stop::requested(), "The run was stopped, so the next one will finish its checks");

    log::error!("Rolling back run {name}: {reason}");
    run.set_environment(&record.header.environment);
    run.report.add_failure(&format!("Rollback[{name}]"), format!("The run was rolled back: {reason}"));
    let first_line = reason.lines().next().unwrap_or_default().to_owned();
    take_back(run, &record, &first_line)?;
    let probation = record.header.probation.clone();
    let still_fails = |config: &Config| check(config, probation.as_ref()?, Instant::now() + LONGEST_CONNECTION).err();
    let owing = undo::runs_that_owed_refreshes(&run.state, &record)?;
    record.close()?;
    let mut failure = still_fails(&run.config);
    // The harm may be in a file that an earlier run wrote, and only this one had a service read.
    for listed in owing {
        if failure.is_some()
            && let Some(earlier) = Record::open(listed)?
        {
            log::error!("Also rolling back run {}, which left a refresh to it", run_name(None, &earlier.header.id));
            take_back(run, &earlier, &first_line)?;
            failure = still_fails(&run.config);
        }
    }
    if let Some(error) = failure {
        log::warning!("Even after the rollback, {error:#}");
    }
    Ok(true)
}

fn take_back(run: &Run, record: &Record, reason: &str) -> Result<()> {
    for item in
        undo::hold_and_take_back(&run.config, &run.state, record, UndoOptions::default(), Some(reason.to_owned()))?
    {
        match item.result {
            Verdict::Undone | Verdict::Pending => {
                log::event(Level::Notice, Kind::Detail, None, &format!("Undone: {item}"))
            }
            Verdict::Spared | Verdict::Irreversible => log::warning!("Not undone: {item}"),
            Verdict::Failed => log::error!("Failed in the rollback: {item}"),
        }
    }
    Ok(())
}
