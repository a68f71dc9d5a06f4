//! Single steps of a run, made on request: sending the facts, and fetching the catalog.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ragent_base::log;
use ragent_config::Config;
use ragent_engine::Transaction;
use ragent_net::{Client, Files};
use ragent_store::{PidLock, Store};

use super::bridge::{Plugins, Providers};
use super::cache::Cache;
use super::environment::Choice;
use super::fetch::{self, Source};
use super::record::{self, Heading, Mode, Run};
use super::{apply, certificate, facts};

/// The document that a server would be sent, and the name of its node.
pub fn facts_document(config: &Arc<Config>) -> Result<(String, String)> {
    let environment = Choice::offline(config).name;
    let providers = Providers::new(config, Plugins::Synced { environment: &environment, server: None });
    let node = facts::node_name(config)?;
    let found = facts::for_server(config, &providers.bridge)?;
    Ok((facts::document(config, &node, &found), node))
}

pub fn upload_facts(config: &Arc<Config>) -> Result<()> {
    let client = Client::new(Arc::clone(config));
    let (document, node) = facts_document(config)?;
    let server = client.choose_server()?;
    log::notice!("Uploading facts for '{node}' to '{server}'");
    Ok(client.put_facts(&node, &Choice::offline(config).name, document)?)
}

/// Gets a catalog as a run would, and caches it without applying it. Gives the node's name and the file.
pub fn download_catalog(config: &Arc<Config>) -> Result<(String, PathBuf)> {
    ragent_store::take_puppet_like_name()?;
    record::prepare_directories(config)?;
    let lock = certificate::patiently(config, || PidLock::acquire(&config.agent_catalog_run_lockfile))?;
    let _lock = lock.context("A run is in progress, and is using the plugins")?;
    let client = Rc::new(Client::new(Arc::clone(config)));
    certificate::ask_once(config, &client)?;

    // The run is never finished, so it is neither recorded nor reported.
    let mut run = Run::begin(config, Heading::new(config, Mode::Agent, None))?;
    run.set_host(facts::node_name(config)?);
    let Some((catalog, Source::Server { document, server, providers })) = fetch::catalog(&mut run, &client)? else {
        bail!("The server gave no catalog");
    };
    let transaction = Transaction::prepare(catalog, &providers.registry).context("The catalog is not valid")?;
    let files = Files::new(client, &run.report.environment);
    transaction.ensure_sound(&apply::host(config, files)).context("The catalog is not valid")?;
    let cache = Cache::new(config, &run.report.host);
    cache.save(&run.report.environment, &server, transaction.catalog().version_text(), &document)?;
    Store(config).write(&config.classfile, transaction.class_list().as_bytes())?;
    Ok((run.report.host.clone(), cache.puppets_path()))
}
