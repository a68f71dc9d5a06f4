//! Records a run, and writes and sends its report.

use std::time::{Duration, Instant};

use ragent_base::log::{self, Entry, Level};
use ragent_bridge::RubyUsage;
use ragent_engine::Report;
use ragent_net::Client;

use super::identity::{RunIdentity, RunKind};
use super::outcome::Outcome;
use crate::state::history::{RunRecord, RunResult, repairs};
use crate::state::{State, prometheus};

/// What the record needs, and the report does not say.
#[derive(Default)]
pub(super) struct Ending {
    /// Which cached catalog was applied, and why.
    pub cached: Option<String>,
    /// The deploy stamp showed that catalog to be current.
    pub is_reused: bool,
    /// The run died or got stuck.
    pub outcome_is_unknown: bool,
    pub ruby_usage: Option<RubyUsage>,
}

/// What a command needs to tell of a run.
pub struct FinishedRun {
    pub outcome: Outcome,
    pub record: RunRecord,
    pub report: Report,
    /// `None` for a run that never began.
    pub reporting_time: Option<Duration>,
    /// Says that the server gave no catalog. It is in the report, and is to be logged last of all.
    pub fallback_warning: Option<Entry>,
    pub ruby_usage: Option<RubyUsage>,
    /// While it is open, messages carry the run's id.
    pub(super) span: Option<tracing::Span>,
}

/// The files come first, since monitoring needs them most when the server is away.
pub(super) fn record_and_send(
    state: &State,
    mut report: Report,
    started: Instant,
    ending: Ending,
    client: Option<&Client>,
) -> FinishedRun {
    let reporting = Instant::now();
    report.add_time("total", started.elapsed());
    report.logs = log::finish_capture();
    report.unlogged = log::take_unlogged();
    let mut fallback_warning = None;
    if let Some(cached) = &ending.cached
        && report.cached_catalog_status == Some("on_failure")
    {
        let entry =
            Entry::new(Level::Warning, log::Kind::Detail, format!("This run did not get a new catalog. {cached}"));
        if log::enabled(Level::Warning) {
            report.logs.push(entry.clone());
        }
        fallback_warning = Some(entry);
    }

    log::start_capture();
    let mut record = RunRecord::new(&report, &state.scope, ending.cached);
    record.is_reused = ending.is_reused;
    record.outcome_is_unknown = ending.outcome_is_unknown;
    if report.run_mode == RunKind::Agent.run_mode() {
        add_repairs(state, &mut report);
    }
    if !record.is_repair() {
        add_to_history(state, &mut record, &report);
        write_and_send(state, &report, client);
    } else if has_news(&record) {
        add_to_history(state, &mut record, &report);
    }
    let has_new_messages = record.take_messages(&log::finish_capture());
    if has_new_messages
        && record.number > 0
        && let Err(error) = state.history.write(&record)
    {
        log::warning!("{error:#}");
    }
    let reporting_time = Some(reporting.elapsed());
    let ruby_usage = ending.ruby_usage;
    FinishedRun { outcome: Outcome::Failed, record, report, reporting_time, fallback_warning, ruby_usage, span: None }
}

/// For a run that was skipped, or failed before it could begin. As in Puppet, no report is written or sent.
pub(super) fn without_a_run(state: &State, identity: RunIdentity, outcome: Outcome) -> FinishedRun {
    let report = Report { logs: log::finish_capture(), unlogged: log::take_unlogged(), ..identity.empty_report() };
    let mut record = RunRecord::new(&report, &state.scope, None);
    if outcome == Outcome::Skipped {
        record.result = RunResult::Skipped;
        prometheus::refresh(state);
    } else {
        add_to_history(state, &mut record, &report);
    }
    FinishedRun { outcome, record, report, reporting_time: None, fallback_warning: None, ruby_usage: None, span: None }
}

/// Most repairs only find that all is well, and a check under noop tells the daemon what it has found.
fn has_news(repair: &RunRecord) -> bool {
    let has_trouble = repair.has_failed() || !repair.errors.is_empty() || !repair.notes.is_empty();
    repair.counts.changed > 0 || has_trouble && !repair.noop
}

fn add_repairs(state: &State, report: &mut Report) {
    let Ok(history) = state.history.open() else { return };
    for entry in repairs::log_entries(&history.unreported_repairs()) {
        report.logs.push(entry);
    }
}

fn add_to_history(state: &State, record: &mut RunRecord, report: &Report) {
    if let Err(error) = state.history.add(record, report) {
        record.number = 0;
        log::warning!("Could not add the run to the history: {error:#}");
    }
    prometheus::refresh(state);
}

fn write_and_send(state: &State, report: &Report, client: Option<&Client>) {
    if let Err(error) = state.store.write_with(&state.last_run_summary, |out| report.write_summary_yaml(out)) {
        log::error!("Could not save last run local report: {error:#}");
    }
    let Some(report_file) = &state.last_run_report else { return };
    if let Err(error) = state.store.write_with(report_file, |out| report.write_yaml(out)) {
        log::error!("Could not save the report: {error:#}");
    }
    if let Some(client) = client
        && let Err(error) = state.spool.deliver(client, report)
    {
        log::error!("Could not send report: {error:#}");
    }
}
