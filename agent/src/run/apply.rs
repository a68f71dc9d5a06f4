//! Hands a catalog to the engine.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use ragent_api::{Command, Host, HostSettings};
use ragent_base::{log, process, stop};
use ragent_config::{Config, ManagedPath, Settings};
use ragent_engine::{Catalog, Focus, Options, Transaction};
use ragent_net::{Client, Files};
use ragent_release::Behaviour;
use ragent_store::FileStore;

use super::current::Run;
use super::fetch::{Compiled, Fetched};
use super::identity::RunKind;
use super::modules;
use super::outcome::Outcome;
use super::providers::{self, Plugins, Providers, digest};

pub(super) fn fetched(run: &mut Run, client: &Rc<Client>, fetched: Fetched) -> Result<Outcome> {
    let mut files = Files::new(Rc::clone(client), &run.report.environment);
    match fetched {
        Fetched::FromServer(Compiled { catalog, document, server, providers }) => {
            files.code_id = catalog.code_id.clone();
            let mut transaction = prepare(run, catalog, &providers)?;
            if !run.config.noop {
                cache_when_sound(run, &mut transaction, server, document);
            }
            self::transaction(run, transaction, files, &providers)
        }
        Fetched::FromCache { catalog, description } => {
            files.code_id = catalog.code_id.clone();
            files.caveat = Some(description.clone());
            run.ending.cached = Some(description);
            let plugins = Plugins::Synced { environment: &run.report.environment, server: None };
            let providers = Providers::new(&run.config, plugins);
            let transaction = prepare(run, catalog, &providers)?;
            self::transaction(run, transaction, files, &providers)
        }
    }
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
    outcome
}

fn run_engine(run: &mut Run, transaction: Transaction, files: Files) -> Result<Outcome> {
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
    let options = options_with_state(run);
    let started = Instant::now();
    transaction.apply(host(config, files), &options, &mut run.report)?;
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
    log::event(log::Level::Notice, log::Kind::Detail, None, &message);
    Ok(Outcome::Applied(run.report.detailed_exit_code()))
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
    let settings = HostSettings {
        show_diff: settings.show_diff,
        environment: files.environment.clone(),
        digest: digest(settings),
        bucket_directory: settings.clientbucketdir.path.clone(),
        vardir: settings.vardir.path.clone(),
        takes_content_literally: settings.followed.release.has(Behaviour::TakesContentLiterally),
    };
    Host::new(settings, Some(Rc::new(files)))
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

fn options_with_state(run: &Run) -> Options {
    let config = &*run.config;
    Options {
        state_file: Some(config.statefile.path.clone()),
        state_ttl: config.statettl.0.filter(|ttl| !ttl.is_zero()),
        transaction_store: (run.kind == RunKind::Agent).then(|| config.transactionstorefile.path.clone()),
        // `apply` takes no lock, and may even run inside a run of the agent.
        pending_refreshes: Some(config.statedir.join(match run.kind {
            RunKind::Agent => "ragent_owed_refreshes.jsonl",
            RunKind::Apply => "ragent_owed_refreshes_of_apply.jsonl",
        })),
        secret_places: Some(config.statedir.join("ragent_secret_places.json")),
        outline_directory: run.state.history.prepare_outline_directory(),
        ..options(config)
    }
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
