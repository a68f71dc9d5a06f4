//! Hands a catalog to the engine.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use ragent_api::{Command, Host, HostSettings};
use ragent_base::checksum::Algorithm;
use ragent_base::{log, process, stop};
use ragent_config::{Config, Settings};
use ragent_engine::{Catalog, Options, Registry, Transaction};
use ragent_net::{Client, Files};
use ragent_release::Behaviour;
use ragent_store::Store;

use super::Outcome;
use super::bridge::{self, Plugins, Providers};
use super::record::{self, Heading, Mode, Run};

/// The built-in types alone.
pub fn registry() -> Registry {
    bridge::registry(bridge::built_in(), None)
}

pub(super) fn digest(settings: &Settings) -> Algorithm {
    Algorithm::from_name(settings.digest_algorithm.name()).unwrap_or_default()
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
    let local_modules = Some(super::modules::path(config));
    Files { local_modules, ..Files::new(Rc::new(Client::new(Arc::clone(config))), &config.environment) }
}

/// The engine's options, without the files in which runs remember each other.
pub fn options(config: &Config) -> Options {
    Options {
        mode: bridge::mode(config),
        words_noop_as_change: config.followed.release.has(Behaviour::WordsNoopAsChange),
        tags: config.tags.clone(),
        skip_tags: config.skip_tags.clone(),
        ignore_schedules: config.ignoreschedules,
        implicit_resources: ragent_core::implicit_resources(config.default_schedules),
        never_batch: !config.batch_changes,
        evaltrace: config.evaltrace,
        graph_directory: record::graph_focus(config).map(|_| config.graphdir.path.clone()),
        graph_focus: record::graph_focus(config).unwrap_or_default(),
        ..Options::default()
    }
}

/// A whole run of a catalog that needs no server.
pub fn standalone(config: &Arc<Config>, catalog: Catalog) -> Result<Outcome> {
    record::prepare_directories(config)?;
    let mut run = Run::begin(config, Heading::new(config, Mode::Apply, None))?;
    let providers = Providers::new(config, Plugins::Local);
    let started = Instant::now();
    let files = Files { code_id: catalog.code_id.clone(), ..local_files(config) };
    let outcome = Transaction::prepare(catalog, &providers.registry).and_then(|transaction| {
        run.report.add_time("convert_catalog", started.elapsed());
        apply(&mut run, transaction, files)
    });
    providers.bridge.finish();
    let outcome = conclude(&run, outcome);
    run.finish(None);
    Ok(outcome)
}

pub(super) fn apply(run: &mut Run, transaction: Transaction, files: Files) -> Result<Outcome> {
    let config = &*run.config;
    if config.write_catalog_summary {
        for (place, text) in
            [(&config.classfile, transaction.class_list()), (&config.resourcefile, transaction.resource_list())]
        {
            let is_current = std::fs::read(place).is_ok_and(|present| present == text.as_bytes());
            let written =
                if is_current { Store(config).tend(place) } else { Store(config).write(place, text.as_bytes()) };
            written.unwrap_or_else(|error| log::error!("{error:#}"));
        }
    }
    if !hook("prerun_command", &config.prerun_command) {
        return Ok(Outcome::Failed);
    }
    if record::graph_focus(config).is_some() {
        Store(config).directory(&config.graphdir)?;
    }
    let options = Options {
        state_file: Some(config.statefile.path.clone()),
        state_ttl: config.statettl.0.filter(|ttl| !ttl.is_zero()),
        transaction_store: (run.mode == Mode::Agent).then(|| config.transactionstorefile.path.clone()),
        // `apply` takes no lock, and may even run inside a run of the agent.
        pending_refreshes: Some(config.statedir.join(match run.mode {
            Mode::Agent => "ragent_owed_refreshes.jsonl",
            Mode::Apply => "ragent_owed_refreshes_of_apply.jsonl",
        })),
        secret_places: Some(config.statedir.join("ragent_secret_places.json")),
        outline_directory: crate::history::directory_for_outlines(config),
        ..options(config)
    };
    let started = Instant::now();
    transaction.apply(host(config, files), &options, &mut run.report)?;
    for place in [&config.statefile, &config.transactionstorefile] {
        Store(config).tend(place).unwrap_or_else(|error| log::error!("{error:#}"));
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
    run.watch.settle();
    let outcome = outcome.unwrap_or_else(|error| {
        log::error!("Failed to apply catalog: {error:#}");
        Outcome::Failed
    });
    if hook("postrun_command", &run.config.postrun_command) { outcome } else { Outcome::Failed }
}

/// Whether the command, if there is one, succeeded.
fn hook(setting: &str, command: &Option<String>) -> bool {
    let Some(line) = command else { return true };
    let outcome = process::run(&Command::line(line).combined()).and_then(|output| output.checked());
    outcome
        .with_context(|| format!("Could not run command from {setting}"))
        .inspect_err(|error| log::error!("{error:#}"))
        .is_ok()
}
