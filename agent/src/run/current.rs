//! The run in progress.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ragent_base::log;
use ragent_config::{Config, Priority, Settings};
use ragent_engine::{Forecasting, Progress, Report};
use ragent_net::Client;
use ragent_store::FileStore;

use super::identity::{RunIdentity, RunKind};
use super::outcome::Outcome;
use super::progress::ProgressReporter;
use super::report::{self, Ending, FinishedRun};
use super::sources::SourceRecord;
use super::watchdog::{Watchdog, WatchdogSettings};
use crate::state::State;
use crate::state::plans::Plan;

/// How a command starts a run.
#[derive(Clone, Default)]
pub struct Invocation {
    pub job_id: Option<String>,
    /// A daemon sees to splay and to the wait for a certificate itself.
    pub has_daemon: bool,
    /// Someone has asked for this very run, so `catalog_reuse` does not hold.
    pub must_compile: bool,
    /// A stuck run can't return, so the watchdog hands its record to this before it ends the process.
    pub on_stuck: Option<Arc<dyn Fn(FinishedRun) + Send + Sync>>,
    pub plan: Option<PlanRequest>,
}

#[derive(Clone)]
pub enum PlanRequest {
    SaveTo(PathBuf),
    Apply(Arc<Plan>),
}

pub fn prepare_directories(settings: &Settings, store: &FileStore) -> Result<()> {
    for directory in [&settings.vardir, &settings.statedir, &settings.publicdir] {
        store.directory(directory)?;
    }
    ragent_base::atomic::leftovers::take_over(&settings.statedir);
    Ok(())
}

/// One that is dropped without [`Run::finish`] is neither recorded nor reported.
pub struct Run {
    span: tracing::span::EnteredSpan,
    pub config: Arc<Config>,
    pub state: Arc<State>,
    pub report: Report,
    pub(super) kind: RunKind,
    pub(super) has_daemon: bool,
    pub(super) must_compile: bool,
    /// What the servers say of the sources. Only a run whose resources are to be watched has it.
    pub(super) sources: Option<Rc<SourceRecord>>,
    pub(super) ending: Ending,
    pub(super) plan: Option<PlanRequest>,
    pub(super) forecasting: Forecasting,
    pub(super) watchdog: Watchdog,
    started: Instant,
    _progress: ProgressReporter,
}

impl Run {
    /// From here on, messages go into the report too, and `runtimeout` counts.
    pub fn begin(config: &Arc<Config>, state: &Arc<State>, kind: RunKind, invocation: &Invocation) -> Result<Self> {
        let identity = RunIdentity::new(config, kind, invocation.job_id.clone());
        let span = log::run_span(&identity.id).entered();
        log::start_capture();
        if let Some(priority) = config.priority {
            set_priority(priority);
        }
        Ok(Run {
            span,
            config: Arc::clone(config),
            state: Arc::clone(state),
            report: identity.empty_report(),
            kind,
            has_daemon: invocation.has_daemon,
            must_compile: invocation.must_compile,
            sources: None,
            ending: Ending::default(),
            plan: invocation.plan.clone(),
            forecasting: Forecasting::Off,
            started: identity.started,
            watchdog: start_watchdog(config, state, identity, invocation)?,
            _progress: ProgressReporter::start(state.live.clone(), kind.command(), config.noop),
        })
    }

    pub fn set_host(&mut self, host: String) {
        self.watchdog.update(|identity| identity.host.clone_from(&host));
        self.report.host = host;
    }

    pub(super) fn set_environment(&mut self, environment: &str) {
        self.watchdog.update(|identity| identity.environment = environment.to_owned());
        self.report.environment = environment.to_owned();
    }

    pub(super) fn finish(self, outcome: Outcome, client: Option<&Client>) -> FinishedRun {
        self.watchdog.claim_recording();
        let mut finished = report::record_and_send(&self.state, self.report, self.started, self.ending, client);
        finished.outcome = outcome;
        finished.span = Some(self.span.exit());
        finished
    }
}

fn set_priority(Priority(nice): Priority) {
    // SAFETY: the call takes only integers.
    if unsafe { nix::libc::setpriority(nix::libc::PRIO_PROCESS, 0, nice) } != 0 {
        log::warning!("Failed to set process priority to '{nice}': {}", std::io::Error::last_os_error());
    }
}

fn start_watchdog(
    config: &Arc<Config>,
    state: &Arc<State>,
    identity: RunIdentity,
    invocation: &Invocation,
) -> Result<Watchdog> {
    // Puppet's `apply` has no timeout, so it gets one only by name.
    let has_timeout = !config.runtimeout.is_zero() && (identity.kind != RunKind::Apply || config.is_set("runtimeout"));
    let settings = WatchdogSettings {
        timeout: has_timeout.then_some(config.runtimeout),
        locks: [config.agent_catalog_run_lockfile.path.clone(), config.pidfile.path.clone()],
    };
    let config = Arc::clone(config);
    let state = Arc::clone(state);
    let on_stuck = invocation.on_stuck.clone();
    Watchdog::start(settings, identity, move |identity| {
        let client = (identity.kind == RunKind::Agent).then(|| Client::new(config));
        let ending = Ending { outcome_is_unknown: Progress::now().is_some(), ..Ending::default() };
        let finished =
            report::record_and_send(&state, identity.empty_report(), identity.started, ending, client.as_ref());
        if let Some(on_stuck) = on_stuck {
            on_stuck(finished);
        }
    })
}
