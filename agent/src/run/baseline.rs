//! A full run's part in watching: it leaves its catalog, its failures and what to watch.

use std::mem::take;
use std::rc::Rc;

use ragent_api::Mode;
use ragent_base::log;
use ragent_config::WatchMode;
use ragent_engine::watch::Verdict;

use super::current::Run;
use super::identity::RunKind;
use super::outcome::Outcome;
use super::providers;
use crate::clock::now;
use crate::state::watch::FullRun;

/// Whether the host is to follow this run's catalog from now on. Someone's `--noop` is only a look ahead.
pub(super) fn is_binding(run: &Run) -> bool {
    run.kind == RunKind::Agent && (run.has_daemon || providers::mode(&run.config) != Mode::StrictNoop)
}

/// Call this before the catalog is applied.
pub(super) fn begin(run: &mut Run, document: &[u8]) {
    if run.config.watch == WatchMode::Off || !is_binding(run) {
        return;
    }
    match run.state.watch.begin(document) {
        Ok(()) => run.sources = Some(Rc::default()),
        Err(error) => log::error!("Nothing will be watched until the next run: {error:#}"),
    }
}

/// For a run that has not begun a baseline: what an earlier one left is out of date.
pub(super) fn discard_unless_begun(run: &Run) {
    if is_binding(run)
        && run.sources.is_none()
        && let Err(error) = run.state.watch.discard()
    {
        log::error!("{error:#}");
    }
}

/// What failed, was held back or was skipped is not watched.
pub(super) fn complete(run: &mut Run, outcome: Outcome) {
    let Some(sources) = run.sources.take().filter(|_| matches!(outcome, Outcome::Applied(_))) else { return };
    let report = &mut run.report;
    let full_run = FullRun {
        id: report.transaction_uuid.clone().unwrap_or_default(),
        time: now(),
        node: report.host.clone(),
        environment: report.environment.clone(),
        noop: report.noop,
        baseline: take(&mut report.baseline),
        sources: sources.answers.take(),
    };
    let mut resources = take(&mut report.observations);
    resources.retain(|resource| resource.verdict <= Verdict::Changed && !resource.watches.is_empty());
    if let Err(error) = run.state.watch.complete(&full_run, &resources) {
        log::error!("Nothing will be watched until the next run: {error:#}");
    }
}
