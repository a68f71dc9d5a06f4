//! Hands a catalog to the engine.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ragent_api::{Command, Host, Mode};
use ragent_base::{log, process, stop};
use ragent_config::{Config, ManagedPath, Settings};
use ragent_engine::{Catalog, Focus, Forecasting, Options, Transaction};
use ragent_net::{Client, Files};
use ragent_release::Behaviour;
use ragent_store::FileStore;
use ragent_undo::{Header, Journal};

use super::current::{PlanRequest, Run};
use super::fetch::{Compiled, Fetched};
use super::identity::RunKind;
use super::outcome::Outcome;
use super::providers::{self, Plugins, Providers, host_settings};
use super::sources::RecordedFiles;
use super::{baseline, hold, modules, rollback, save_plan};

/// In `statedir`.
pub(super) const PENDING_REFRESHES: &str = "ragent_owed_refreshes.jsonl";

pub(super) fn fetched(run: &mut Run, client: &Rc<Client>, fetched: Fetched) -> Result<Outcome> {
    let mut files = Files::new(Rc::clone(client), &run.report.environment);
    let outcome = match fetched {
        Fetched::FromServer(Compiled { catalog, document, server, providers }) => {
            files.code_id = catalog.code_id.clone();
            let mut transaction = prepare(run, catalog, &providers)?;
            if let Some(PlanRequest::SaveTo(path)) = run.plan.clone() {
                let version = transaction.catalog().version_text();
                run.forecasting = Forecasting::Make;
                let outcome = self::transaction(run, transaction, files, &providers)?;
                return save_plan::save(run, &path, server, version, &document).map(|()| outcome);
            }
            baseline::begin(run, &document);
            if !run.config.noop {
                cache_when_sound(run, &mut transaction, server, document);
            }
            self::transaction(run, transaction, files, &providers)?
        }
        Fetched::FromCache { catalog, document, description, providers } => {
            files.code_id = catalog.code_id.clone();
            files.caveat = Some(description.clone());
            run.ending.cached = Some(description);
            let plugins = Plugins::Synced { environment: &run.report.environment, server: None };
            let providers = providers.unwrap_or_else(|| Box::new(Providers::new(&run.config, plugins)));
            let transaction = prepare(run, catalog, &providers)?;
            baseline::begin(run, &document);
            drop(document);
            self::transaction(run, transaction, files, &providers)?
        }
    };
    baseline::complete(run, outcome);
    Ok(outcome)
}

pub(super) fn prepare<'a>(run: &mut Run, catalog: Catalog, providers: &'a Providers) -> Result<Transaction<'a>> {
    let started = Instant::now();
    let transaction = Transaction::prepare(catalog, &providers.registry)?;
    run.report.add_time("convert_catalog", started.elapsed());
    Ok(transaction)
}

/// A catalog that is invalid or has a cycle must not replace the last good one.
fn cache_when_sound(run: &Run, transaction: &mut Transaction, server: String, document: Vec<u8>) {
    let state = Arc::clone(&run.state);
    let node = run.report.host.clone();
    let environment = run.report.environment.clone();
    let version = transaction.catalog().version_text();
    transaction.when_sound(move || {
        if let Err(error) = state.cache.save(&node, &environment, server, version, &document) {
            log::error!("Could not cache the catalog: {error:#}");
        }
    });
}

/// Applies it, and then lets the providers' processes end.
pub fn transaction(run: &mut Run, transaction: Transaction, files: Files, providers: &Providers) -> Result<Outcome> {
    let outcome = run_engine(run, transaction, files);
    providers.bridge.finish();
    run.ending.ruby_usage = providers.bridge.ruby_usage();
    if run.config.rollback && providers::mode(&run.config) != Mode::StrictNoop && rollback::judge(run)? {
        // The host is not as the run left it, so that is no baseline.
        run.sources = None;
        run.report.transaction_completed = true;
        return Ok(Outcome::Applied(run.report.detailed_exit_code()));
    }
    outcome
}

fn run_engine(run: &mut Run, transaction: Transaction, files: Files) -> Result<Outcome> {
    baseline::discard_unless_begun(run);
    let config = &*run.config;
    let store = &run.state.store;
    if config.write_catalog_summary {
        write_if_changed(store, &config.classfile, &transaction.class_list());
        write_if_changed(store, &config.resourcefile, &transaction.resource_list());
    }
    if !run_hook("prerun_command", &config.prerun_command) {
        return Ok(Outcome::Failed);
    }
    if graph_focus(config).is_some() {
        store.directory(&config.graphdir)?;
    }
    // After a plan, the server still offers its own catalog.
    let may_lift = !config.noop && run.plan.is_none();
    let options = Options {
        holds: hold::standing(&run.state, run.kind, &transaction, &files, may_lift)?,
        forecasting: run.forecasting.clone(),
        observes: run.sources.is_some(),
        outline_directory: run.state.history.prepare_outline_directory(),
        ..options_with_state(config, run.kind)
    };
    let mut host = match run.sources.clone() {
        Some(record) => {
            Host::new(host_settings(config, &files.environment), Some(Rc::new(RecordedFiles { files, record })))
        }
        None => host(config, files),
    };
    if let Forecasting::Follow(plan) = &options.forecasting {
        host.pin_sources(&plan.sources);
    }
    if let Some(journal) = journal(run, &transaction) {
        host.set_journal(journal);
    }
    let started = Instant::now();
    transaction.apply(host, &options, &mut run.report)?;
    if run.kind != RunKind::Repair {
        hold::fail_after_rollback(&options.holds, &mut run.report);
    }
    for file in [&config.statefile, &config.transactionstorefile] {
        if let Err(error) = store.correct_if_present(file) {
            log::error!("{error:#}");
        }
    }
    if stop::requested() || !run.report.transaction_completed {
        run.report.transaction_completed = false;
        return Ok(Outcome::Failed);
    }
    let message = format!("Applied catalog in {:.2} seconds", started.elapsed().as_secs_f64());
    let level = if run.kind == RunKind::Repair { log::Level::Debug } else { log::Level::Notice };
    log::event(level, log::Kind::Detail, None, &message);
    Ok(Outcome::Applied(run.report.detailed_exit_code()))
}

/// `None` if no run is to be undone, and then the earlier records go too.
fn journal(run: &Run, transaction: &Transaction) -> Option<Journal> {
    let config = Arc::clone(&run.config);
    let kind = run.kind;
    if config.undo_max_age.is_zero() && !config.rollback {
        if let Err(error) = run.state.undo.prune() {
            log::warning!("{error:#}");
        }
        return None;
    }
    let header = Header {
        id: run.report.transaction_uuid.clone().unwrap_or_default(),
        time: run.report.time.as_second(),
        command: kind.command().to_owned(),
        environment: run.report.environment.clone(),
        version: transaction.catalog().version_text(),
        ..Header::default()
    };
    Some(Journal::new(run.state.undo.clone(), header, move || rollback::baseline(&config, kind)))
}

/// Logs a run's error, and runs `postrun_command` however the run went.
pub(super) fn conclude(run: &Run, outcome: Result<Outcome>) -> Outcome {
    run.watchdog.wait_while_killing();
    let outcome = outcome.unwrap_or_else(|error| {
        let kind = if error.is::<ragent_engine::CyclesFound>() { log::Kind::Detail } else { log::Kind::Run };
        log::event(log::Level::Err, kind, None, &format!("Failed to apply catalog: {error:#}"));
        Outcome::Failed
    });
    if run_hook("postrun_command", &run.config.postrun_command) { outcome } else { Outcome::Failed }
}

/// Whether the command, if there is one, succeeded.
fn run_hook(setting: &str, command: &Option<String>) -> bool {
    let Some(line) = command else { return true };
    let outcome = process::run(&Command::line(line).combined()).and_then(|output| output.checked());
    if let Err(error) = &outcome {
        log::error!("Could not run command from {setting}: {error:#}");
    }
    outcome.is_ok()
}

fn write_if_changed(store: &FileStore, file: &ManagedPath, text: &str) {
    let is_current = std::fs::read(file).is_ok_and(|present| present == text.as_bytes());
    let written = if is_current { store.correct_if_present(file) } else { store.write(file, text.as_bytes()) };
    if let Err(error) = written {
        log::error!("{error:#}");
    }
}

pub fn host(settings: &Settings, files: Files) -> Host {
    Host::new(host_settings(settings, &files.environment), Some(Rc::new(files)))
}

/// File sources for a command that has no server: `puppet:///modules` means the local modules.
pub fn local_files(config: &Arc<Config>) -> Files {
    let local_modules = Some(modules::path(config));
    Files { local_modules, ..Files::new(Rc::new(Client::new(Arc::clone(config))), &config.environment) }
}

/// The engine's options, without the files in which runs remember each other.
pub fn options(config: &Config) -> Options {
    Options {
        mode: providers::mode(config),
        words_noop_as_change: config.followed.release.has(Behaviour::WordsNoopAsChange),
        tags: config.tags.clone(),
        skip_tags: config.skip_tags.clone(),
        ignore_schedules: config.ignoreschedules,
        implicit_resources: ragent_core::implicit_resources(config.default_schedules),
        never_batch: !config.batch_changes,
        evaltrace: config.evaltrace,
        graph_directory: graph_focus(config).map(|_| config.graphdir.path.clone()),
        graph_focus: graph_focus(config).unwrap_or_default(),
        ..Options::default()
    }
}

pub(super) fn options_with_state(config: &Config, kind: RunKind) -> Options {
    let mut options = Options {
        state_file: Some(config.statefile.path.clone()),
        state_ttl: config.statettl.0.filter(|ttl| !ttl.is_zero()),
        transaction_store: (kind == RunKind::Agent).then(|| config.transactionstorefile.path.clone()),
        // `apply` takes no lock, and may even run inside a run of the agent.
        pending_refreshes: Some(config.statedir.join(match kind {
            RunKind::Agent | RunKind::Repair => PENDING_REFRESHES,
            RunKind::Apply => "ragent_owed_refreshes_of_apply.jsonl",
        })),
        secret_places: Some(providers::secret_places(config)),
        ..options(config)
    };
    if kind == RunKind::Repair {
        options.graph_directory = None;
        // A mere check gives no subscriber a turn.
        options.pending_refreshes.take_if(|_| options.mode == Mode::StrictNoop);
    }
    options
}

/// Which part of the graphs to write, if any.
fn graph_focus(settings: &Settings) -> Option<Focus> {
    if let Some(reference) = &settings.graph_around {
        Some(Focus::Around { reference: reference.clone(), depth: settings.graph_depth })
    } else if settings.graph_cycles {
        Some(Focus::Cycles)
    } else {
        settings.graph.then_some(Focus::Everything)
    }
}
