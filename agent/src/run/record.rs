//! Opens a run's report, and at the end writes and sends it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;
use ragent_base::log::{self, Entry, Level};
use ragent_config::{Config, Priority, Settings};
use ragent_engine::{Focus, Progress, Report};
use ragent_net::Client;
use ragent_store::Store;

use super::beacon::Beacon;
use super::closing;
use super::watch::Watch;
use crate::history::{History, RunRecord, RunResult, prometheus};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Agent,
    Apply,
}

/// What identifies a run. It is enough to record one as failed.
#[derive(Clone)]
pub(super) struct Heading {
    pub mode: Mode,
    pub host: String,
    pub environment: String,
    pub started: Instant,
    time: Timestamp,
    id: String,
    job_id: Option<String>,
}

impl Heading {
    pub fn new(settings: &Settings, mode: Mode, job_id: Option<String>) -> Self {
        let host = settings.node_name_value.clone();
        let environment = settings.environment.clone();
        Heading {
            mode,
            host,
            environment,
            started: Instant::now(),
            time: Timestamp::now(),
            id: uuid::Uuid::new_v4().to_string(),
            job_id,
        }
    }

    pub fn report(&self, settings: &Settings) -> Report {
        Report {
            host: self.host.clone(),
            time: self.time,
            puppet_version: settings.puppet_version.clone(),
            transaction_uuid: Some(self.id.clone()),
            job_id: self.job_id.clone(),
            initial_environment: Some(settings.environment.clone()),
            environment: self.environment.clone(),
            cached_catalog_status: Some("not_used"),
            run_mode: if self.mode == Mode::Agent { "agent" } else { "user" },
            noop: settings.noop,
            exclude_unchanged_resources: settings.exclude_unchanged_resources,
            ..Report::default()
        }
    }
}

pub(super) fn prepare_directories(settings: &Settings) -> Result<()> {
    [&settings.vardir, &settings.statedir, &settings.publicdir]
        .into_iter()
        .try_for_each(|directory| Store(settings).directory(directory))?;
    ragent_base::atomic::leftovers::take_over(&settings.statedir);
    Ok(())
}

/// A run in progress.
pub(super) struct Run {
    _span: tracing::span::EnteredSpan,
    pub config: Arc<Config>,
    pub report: Report,
    pub mode: Mode,
    started: Instant,
    pub watch: Watch,
    /// Which cached catalog is applied, and why.
    pub cached: Option<String>,
    /// Whether that is because the server gave none.
    pub fell_back: bool,
    /// It stands in for a run that died.
    pub outcome_is_unknown: bool,
    beacon: Beacon,
}

impl Run {
    /// From here on, messages go into the report too, and `runtimeout` counts.
    pub fn begin(config: &Arc<Config>, heading: Heading) -> Result<Self> {
        let span = log::run_span(&heading.id).entered();
        log::start_capture();
        if let Some(Priority(nice)) = config.priority {
            // SAFETY: the call takes only integers.
            if unsafe { nix::libc::setpriority(nix::libc::PRIO_PROCESS, 0, nice) } != 0 {
                log::warning!("Failed to set process priority to '{nice}': {}", std::io::Error::last_os_error());
            }
        }
        let report = heading.report(config);
        let mode = heading.mode;
        let started = heading.started;
        let watch = Watch::start(config, heading)?;
        let beacon = Beacon::start(config, if mode == Mode::Agent { "agent" } else { "apply" });
        Ok(Run {
            _span: span,
            config: Arc::clone(config),
            report,
            mode,
            started,
            watch,
            cached: None,
            fell_back: false,
            outcome_is_unknown: false,
            beacon,
        })
    }

    pub fn set_host(&mut self, host: String) {
        self.watch.amend(|heading| heading.host.clone_from(&host));
        self.report.host = host;
    }

    pub fn set_environment(&mut self, environment: &str) {
        self.watch.amend(|heading| environment.clone_into(&mut heading.environment));
        environment.clone_into(&mut self.report.environment);
    }

    pub fn finish(self, client: Option<&Client>) {
        self.watch.claim_record();
        let ending = Ending {
            cached: self.cached,
            fell_back: self.fell_back,
            outcome_is_unknown: self.outcome_is_unknown,
            beacon: Some(self.beacon),
        };
        close(&self.config, self.report, self.started, client, ending);
    }
}

/// What a run that ends by itself has to hand over.
pub(super) struct Ending {
    cached: Option<String>,
    fell_back: bool,
    outcome_is_unknown: bool,
    beacon: Option<Beacon>,
}

impl Ending {
    /// For a run that is stuck, and hands over nothing.
    pub fn abandoned() -> Self {
        Ending { cached: None, fell_back: false, outcome_is_unknown: Progress::now().is_some(), beacon: None }
    }
}

/// The files come first, since monitoring needs them most when the server is away.
pub(super) fn close(
    settings: &Settings,
    mut report: Report,
    started: Instant,
    client: Option<&Client>,
    ending: Ending,
) {
    let Ending { cached, fell_back, outcome_is_unknown, beacon } = ending;
    let reporting = Instant::now();
    report.add_time("total", started.elapsed());
    report.logs = log::finish_capture();
    report.unlogged = log::take_unlogged();
    // The last word, both in the report and on the console, is that the catalog was a cached one.
    let fallback = cached.as_ref().filter(|_| fell_back);
    let last_word = fallback
        .map(|it| Entry::new(Level::Warning, log::Kind::Detail, format!("This run did not get a new catalog. {it}")));
    for entry in last_word.iter().filter(|_| log::enabled(Level::Warning)) {
        report.logs.push(entry.clone());
    }

    log::start_capture();
    let mut record = RunRecord::of(&report, settings, cached, false);
    record.outcome_is_unknown = outcome_is_unknown;
    keep(settings, &mut record, &report);
    write_and_send(settings, &report, client);
    if record.take_messages(&log::finish_capture()) && record.number > 0 {
        History::amend(settings, &record).unwrap_or_else(|error| log::warning!("{error:#}"));
    }
    drop(beacon);

    if settings.summarize {
        let text = crate::wording::printable(&(report.summary_text() + &report.timing_text(reporting.elapsed())));
        match AS_JSON.load(Ordering::Relaxed) {
            true => drop(std::io::stderr().write_all(text.as_bytes())),
            false => check("Could not print the summary", crate::commands::print(&text).map(drop)),
        }
    }
    closing::tell(&record);
    last_word.into_iter().for_each(log::deliver);
    print_if_asked(settings, &report, record);
}

fn check(what: &str, outcome: Result<()>) {
    outcome.unwrap_or_else(|error| log::error!("{what}: {error:#}"));
}

fn keep(settings: &Settings, record: &mut RunRecord, report: &Report) {
    if let Err(error) = History::add(settings, record, report) {
        record.number = 0;
        log::warning!("Could not add the run to the history: {error:#}");
    }
    prometheus::refresh(settings);
}

fn write_and_send(settings: &Settings, report: &Report, client: Option<&Client>) {
    let store = Store(settings);
    check(
        "Could not save last run local report",
        store.write_with(&settings.lastrunfile, |out| report.write_summary_yaml(out)),
    );
    if settings.report {
        check("Could not save the report", store.write_with(&settings.lastrunreport, |out| report.write_yaml(out)));
        if let Some(client) = client {
            check("Could not send report", super::spool::deliver(settings, client, report));
        }
    }
}

/// For a run that was skipped, or failed before it could begin. As in Puppet, it has no report.
pub(super) fn close_unbegun(settings: &Settings, logs: log::Logs, was_skipped: bool) {
    let report =
        Report { logs, unlogged: log::take_unlogged(), ..Heading::new(settings, Mode::Agent, None).report(settings) };
    let mut record = RunRecord::of(&report, settings, None, false);
    if was_skipped {
        record.result = RunResult::Skipped;
        prometheus::refresh(settings);
    } else {
        keep(settings, &mut record, &report);
    }
    print_if_asked(settings, &report, record);
}

static AS_JSON: AtomicBool = AtomicBool::new(false);

/// Has the run print its record on standard output, and nothing else there.
pub fn print_as_json() {
    AS_JSON.store(true, Ordering::Relaxed);
    crate::logging::keep_off_stdout();
}

fn print_if_asked(settings: &Settings, report: &Report, record: RunRecord) {
    if AS_JSON.load(Ordering::Relaxed) {
        let RunRecord { failures, mut changes, skipped, .. } = RunRecord::of(report, settings, None, true);
        // It only serves to compare stored runs.
        for change in changes.iter_mut() {
            change.background.declaration = None;
        }
        let whole = RunRecord { failures, changes, skipped, is_abridged: false, ..record };
        check("Could not print the run", crate::commands::print_json(&whole).map(drop));
    }
}

/// Which part of the graphs to write, if any.
pub(super) fn graph_focus(settings: &Settings) -> Option<Focus> {
    match &settings.graph_around {
        Some(reference) => Some(Focus::Around { reference: reference.clone(), depth: settings.graph_depth }),
        None if settings.graph_cycles => Some(Focus::Cycles),
        None => settings.graph.then_some(Focus::Everything),
    }
}
