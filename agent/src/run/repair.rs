//! A partial run, which the daemon asks for when something that it watches has changed.
//!
//! It takes the catalog of the last full run, and asks the server for nothing but the content of a file.

use std::cell::RefCell;
use std::mem::take;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ragent_base::log;
use ragent_config::{Config, WatchMode};
use ragent_engine::watch::{Repair, Verdict};
use ragent_engine::{Catalog, Transaction};
use ragent_net::{Client, Files};
use ragent_store::PidLock;

use super::apply;
use super::current::{self, Invocation, Run};
use super::identity::RunKind;
use super::outcome::Outcome;
use super::providers::{Plugins, Providers};
use super::sources::SourceRecord;
use crate::clock;
use crate::display::rough_duration;
use crate::signals::Signals;
use crate::state::State;
use crate::state::watch::{Answer, FullRun, Request};

/// However short `runinterval` is, a catalog may be this old.
const SHORTEST_LIFE: Duration = Duration::from_secs(600);

/// Why no repair may start now.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the agent is disabled")]
    Disabled,
    #[error("another run is in progress")]
    Locked,
    #[error("{0} holds the package database")]
    PackageManager(String),
    #[error("the host is shutting down")]
    Shutdown,
}

impl Obstacle {
    /// Those that can be told without starting a process.
    pub fn find(config: &Config, state: &State) -> Option<Self> {
        if state.disable_lock.find().is_some() {
            return Some(Obstacle::Disabled);
        }
        if PidLock::live_holder(&config.agent_catalog_run_lockfile).is_some_and(|pid| pid != std::process::id()) {
            return Some(Obstacle::Locked);
        }
        ragent_system::package_manager_at_work().map(Obstacle::PackageManager)
    }
}

/// Does what the daemon has asked for, and leaves it the answer.
pub fn for_daemon(config: &Arc<Config>, invocation: &Invocation) -> Result<()> {
    let _ignored = Signals::catch(&[Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2])?;
    let state = Arc::new(State::new(config));
    let request = state.watch.request()?.context("The daemon has asked for no repair")?;
    let lock = PidLock::acquire(&config.agent_catalog_run_lockfile)?;
    let obstacle = match lock {
        Some(_) => Obstacle::find(config, &state),
        None => Some(Obstacle::Locked),
    };
    let answer = match obstacle.or_else(|| ragent_system::is_shutting_down().then_some(Obstacle::Shutdown)) {
        Some(obstacle) => Answer::Postponed { reason: obstacle.to_string() },
        None => answer(config, &state, request, invocation)?,
    };
    state.watch.reply(&answer)
}

fn answer(config: &Arc<Config>, state: &Arc<State>, request: Request, invocation: &Invocation) -> Result<Answer> {
    let (full_run, catalog) = match load(config, state) {
        Ok(Some((full_run, catalog))) if full_run.id == request.run && config.watch != WatchMode::Off => {
            (full_run, catalog)
        }
        Ok(_) => return Ok(Answer::Postponed { reason: "the catalog or the settings have changed".to_owned() }),
        Err(error) => return Ok(Answer::NeedsFullRun { reason: format!("{error:#}") }),
    };
    // What a noop run left undone is no drift, and what depends on it may not be ready.
    let may_change = config.watch == WatchMode::Repair && (config.noop || !full_run.noop);
    let has_hooks = config.prerun_command.is_some() || config.postrun_command.is_some();
    let looks_first = may_change && has_hooks && !request.is_confirmed;
    let config = settings_for_repair(config, may_change && !looks_first)?;
    Ok(match check_or_repair(&config, state, full_run, catalog, request, invocation)? {
        Answer::Checked { observations, .. }
            if looks_first && observations.iter().any(|resource| resource.verdict != Verdict::InSync) =>
        {
            Answer::Confirmed
        }
        // Only a real run makes a refresh that a killed one has left pending.
        Answer::Checked { .. } if looks_first && config.statedir.join(apply::PENDING_REFRESHES).exists() => {
            Answer::Confirmed
        }
        answer => answer,
    })
}

/// An error says why only a full run will do.
fn load(config: &Config, state: &State) -> Result<Option<(FullRun, Catalog)>> {
    let Some(full_run) = state.watch.full_run()? else { return Ok(None) };
    let age = clock::age(full_run.time).context("the last full run is dated in the future")?;
    let life = SHORTEST_LIFE.max(2 * config.runinterval);
    anyhow::ensure!(age.unsigned_abs() <= life.as_secs(), "the last full run was {} ago", rough_duration(age));
    let catalog = Catalog::parse(&state.watch.catalog()?).context("the catalog of the last full run is damaged")?;
    Ok(Some((full_run, catalog)))
}

/// The daemon tries again, so a request need not.
fn settings_for_repair(config: &Config, may_change: bool) -> Result<Arc<Config>> {
    let mut overrides = config.overrides().clone();
    overrides.set("server_retries", "0");
    overrides.set("write_catalog_summary", "false");
    if !may_change {
        overrides.set("noop", "true");
        overrides.set("prerun_command", "");
        overrides.set("postrun_command", "");
    }
    config.reload(&overrides).map(Arc::new)
}

fn check_or_repair(
    config: &Arc<Config>,
    state: &Arc<State>,
    full_run: FullRun,
    catalog: Catalog,
    request: Request,
    invocation: &Invocation,
) -> Result<Answer> {
    current::prepare_directories(config, &state.store)?;
    let mut run = Run::begin(config, state, RunKind::Repair, invocation)?;
    run.set_host(full_run.node);
    run.set_environment(&full_run.environment);
    if let Some(crash) = &request.last_crash {
        log::warning!("{crash}, and what it changed is not on record");
    }
    let sources =
        Rc::new(SourceRecord { answers: RefCell::new(full_run.sources), is_replayed: true, ..Default::default() });
    run.sources = Some(Rc::clone(&sources));

    let mut files = Files::new(Rc::new(Client::new(Arc::clone(config))), &full_run.environment);
    files.code_id = catalog.code_id.clone();
    files.caveat = Some("a repair takes only the content that the last full run saw".to_owned());
    let providers = Providers::new(config, Plugins::Synced { environment: &full_run.environment, server: None });
    let repair = Repair { baseline: full_run.baseline, targets: request.targets, suspects: request.suspects };
    let applied = Transaction::prepare_repair(catalog, &providers.registry, repair)
        .and_then(|transaction| apply::transaction(&mut run, transaction, files, &providers));

    let answer = if matches!(applied, Ok(Outcome::Applied(_))) {
        let observations = take(&mut run.report.observations);
        Answer::Checked { observations, has_lost_source: sources.has_lost_source.get() }
    } else {
        Answer::Aborted
    };
    let outcome = apply::conclude(&run, applied);
    let finished = run.finish(outcome, None);
    if finished.record.number > 0 {
        log::notice!("Repair {}: {}", finished.record.number, finished.record.result_text());
    }
    Ok(answer)
}
