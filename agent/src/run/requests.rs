//! Single steps of a run, made on request.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use ragent_base::log;
use ragent_config::Config;
use ragent_engine::Transaction;
use ragent_net::{Client, Files};
use ragent_store::{FileStore, PidLock};

use super::current::{self, Invocation, Run};
use super::environment::EnvironmentChoice;
use super::fetch::{self, Compiled};
use super::identity::RunKind;
use super::outcome::Outcome;
use super::report::FinishedRun;
use super::{apply, enrol, facts, lock, native_facts, pluginsync};
use crate::state::State;

/// The document that a server would be sent.
pub fn facts_document(config: &Arc<Config>) -> Result<String> {
    facts::fresh_document(config, &native_facts::node_name(config)?, &EnvironmentChoice::offline(config).name)
}

pub fn upload_facts(config: &Arc<Config>) -> Result<()> {
    let client = Client::new(Arc::clone(config));
    let node = native_facts::node_name(config)?;
    let announce = |server| log::notice!("Uploading facts for '{node}' to '{server}'");
    facts::upload(config, &client, &node, &EnvironmentChoice::offline(config).name, announce)
}

fn lock_and_enrol(config: &Arc<Config>, store: &FileStore) -> Result<(PidLock, Rc<Client>)> {
    ragent_store::take_puppet_like_name()?;
    current::prepare_directories(config, store)?;
    let lock = lock::take_run_lock(config)?.context("A run is in progress, and is using the plugins")?;
    Ok((lock, Rc::new(enrol::once(config)?)))
}

/// Syncs the plugins of the environment that a run would ask for, and gives the paths that changed.
pub fn download_plugins(config: &Arc<Config>) -> Result<Vec<PathBuf>> {
    let store = FileStore::new(config);
    let (_lock, client) = lock_and_enrol(config, &store)?;
    let environment = EnvironmentChoice::offline(config).name;
    client.choose_server()?;
    let changed = pluginsync::sync(config, &store, &Files::new(client, &environment))?;
    changed.with_context(|| format!("Environment '{environment}' not found on server"))
}

/// Gets a catalog as a run would, and caches it without applying it. Gives the node's name and the file.
pub fn download_catalog(config: &Arc<Config>) -> Result<(String, PathBuf)> {
    let state = Arc::new(State::new(config));
    let (_lock, client) = lock_and_enrol(config, &state.store)?;
    let mut run = Run::begin(config, &state, RunKind::Agent, &Invocation::default())?;
    let node = native_facts::node_name(config)?;
    run.set_host(node.clone());
    let Compiled { catalog, document, server, providers } = fetch::from_server(&mut run, &client)?;

    let environment = &run.report.environment;
    let transaction = Transaction::prepare(catalog, &providers.registry).context("The catalog is not valid")?;
    let host = apply::host(config, Files::new(client, environment));
    transaction.ensure_sound(&host).context("The catalog is not valid")?;
    state.cache.save(&node, environment, server, transaction.catalog().version_text(), &document)?;
    state.store.write(&config.classfile, transaction.class_list().as_bytes())?;
    let path = state.cache.puppets_path(&node);
    Ok((node, path))
}

/// Records as failed a run that died before it could do so itself.
pub fn record_crashed_run(config: &Arc<Config>, reason: &str, invocation: &Invocation) -> Result<FinishedRun> {
    let state = Arc::new(State::new(config));
    ragent_store::take_puppet_like_name()?;
    state.store.directory(&config.statedir)?;
    let lock = PidLock::acquire(&config.agent_catalog_run_lockfile)?;
    let _lock = lock.with_context(|| format!("{reason}, and another run has begun"))?;
    let last_seen = state.live.last_seen_resource();
    let mut run = Run::begin(config, &state, RunKind::Agent, invocation)?;
    run.set_host(native_facts::node_name(config)?);
    run.set_environment(&EnvironmentChoice::offline(config).name);
    run.ending.outcome_is_unknown = true;
    log::error!("{reason}");
    if let Some(resource) = last_seen {
        log::error!("The run was last seen on {resource}");
    }
    Ok(run.finish(Outcome::Failed, Some(&Client::new(Arc::clone(config)))))
}
