//! Gets the run's catalog: from the server, following it from one environment to another, or else from the cache.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ragent_base::log::{self, Kind, Level};
use ragent_base::stop;
use ragent_config::{Origin, is_environment_name};
use ragent_engine::Catalog;
use ragent_net::{CatalogRequest, Client, Files};
use serde_json::{Map, Value};

use super::current::Run;
use super::environment::EnvironmentChoice;
use super::providers::{Plugins, Providers};
use super::{facts, pluginsync, reuse};
use crate::state::cache::{self, Cached};
use crate::state::deploys::CompileInputs;

/// As often as Puppet asks before it gives up on a server that keeps changing its mind.
const MAX_FETCHES: usize = 5;

pub(super) enum Fetched {
    FromServer(Compiled),
    FromCache {
        catalog: Catalog,
        document: Vec<u8>,
        description: String,
        /// Those that gave the facts, if any were gathered.
        providers: Option<Box<Providers>>,
    },
}

impl Fetched {
    fn from_cache(cached: Cached, description: String, providers: Option<Box<Providers>>) -> Self {
        Fetched::FromCache { catalog: cached.catalog, document: cached.document, description, providers }
    }
}

pub struct Compiled {
    pub catalog: Catalog,
    /// The catalog as the server sent it.
    pub document: Vec<u8>,
    pub server: String,
    /// The Ruby that gave the facts goes on to serve the catalog.
    pub providers: Box<Providers>,
}

/// A failure that the cache may make up for.
#[derive(Debug)]
struct NoCatalog {
    message: String,
    /// The server was not asked, because a fact was missing.
    lost_facts: bool,
}

impl NoCatalog {
    fn new(cause: impl fmt::Display) -> Self {
        NoCatalog { message: format!("{cause:#}"), lost_facts: false }
    }
}

impl fmt::Display for NoCatalog {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for NoCatalog {}

/// `None` once the reason for having no catalog has been logged.
pub(super) fn from_server_or_cache(run: &mut Run, client: &Rc<Client>) -> Result<Option<Fetched>> {
    let mut fetch = Fetch::new(run, client);
    if fetch.run.config.use_cached_catalog
        && let Some(fetched) = requested_from_cache(fetch.run)
    {
        return Ok(Some(fetched));
    }
    if !fetch.run.config.catalog_reuse.is_zero() && !fetch.run.must_compile {
        match fetch.reuse() {
            Ok(fetched) => return Ok(Some(fetched)),
            Err(doubt) => log::info!("Asking for a new catalog, because {doubt:#}"),
        }
    }
    fetch.reads_stamp = reuse::records_inputs(fetch.run);
    let failure: NoCatalog = match fetch.compile() {
        Ok(compiled) => {
            fetch.save_inputs();
            return Ok(Some(Fetched::FromServer(compiled)));
        }
        Err(error) => error.downcast()?,
    };
    log::error!("{failure}");
    if !failure.lost_facts {
        let EnvironmentChoice { name, reason, .. } = &fetch.choice;
        log::notice!("Asked for environment '{name}' ({reason}); the server gave no catalog");
    }
    Ok(fall_back(run, &failure))
}

pub fn from_server(run: &mut Run, client: &Rc<Client>) -> Result<Compiled> {
    Fetch::new(run, client).compile()
}

struct Fetch<'a> {
    run: &'a mut Run,
    client: &'a Rc<Client>,
    choice: EnvironmentChoice,
    reads_stamp: bool,
    /// Of the catalog that was compiled last, if its environment has a deploy stamp.
    inputs: Option<CompileInputs>,
}

impl<'a> Fetch<'a> {
    fn new(run: &'a mut Run, client: &'a Rc<Client>) -> Self {
        let choice = EnvironmentChoice::offline(&run.config);
        run.set_environment(&choice.name);
        Fetch { run, client, choice, reads_stamp: false, inputs: None }
    }

    fn request(&self) -> CatalogRequest<'_> {
        let report = &self.run.report;
        CatalogRequest {
            node: &report.host,
            environment: &self.choice.name,
            reason: &self.choice.reason,
            transaction_uuid: report.transaction_uuid.as_deref().unwrap_or_default(),
            job_id: report.job_id.as_deref(),
        }
    }

    /// The cached catalog, if nothing that it was compiled from is known to have changed. An error says what has.
    fn reuse(&mut self) -> Result<Fetched> {
        let config = Arc::clone(&self.run.config);
        let (cached, inputs) = reuse::candidate(self.run)?;
        let server = self.client.choose_server()?;
        let environment = self.choice.name.clone();
        if !self.choice.is_settled {
            let request = CatalogRequest { environment: &config.environment, ..self.request() };
            ensure!(
                self.client.node_environment(&request)? == environment,
                "the server has chosen another environment"
            );
        }
        let stamp = reuse::read_stamp(config.deploy_stamp.as_deref().unwrap_or_default(), self.client, &environment)?;
        ensure!(stamp == inputs.stamp, "the deploy stamp has changed");

        let plugins = Plugins::Synced { environment: &environment, server: Some(&server) };
        let providers = Box::new(Providers::new(&config, plugins));
        providers.bridge.warm_up(facts::expects_ruby(&config, &providers));
        reuse::ensure_same_facts(&config, &self.gather_facts(&providers)?, &inputs)?;

        let description = format!("Reusing {cached}, because the deploy stamp and the facts have not changed");
        log::event(Level::Notice, Kind::Detail, None, &description);
        self.run.report.server_used = (!config.server_list.is_empty()).then_some(server);
        self.run.report.cached_catalog_status = Some("explicitly_requested");
        self.run.ending.is_reused = true;
        Ok(Fetched::from_cache(cached, description, Some(providers)))
    }

    /// Without it, the run goes on, and so will every next one compile.
    fn read_stamp(&self) -> Option<String> {
        let source = self.run.config.deploy_stamp.as_deref().filter(|_| self.reads_stamp)?;
        reuse::read_stamp(source, self.client, &self.choice.name).inspect_err(|error| log::warning!("{error:#}")).ok()
    }

    fn save_inputs(&mut self) {
        if let Some(inputs) = self.inputs.take()
            && let Err(error) = self.run.state.deploys.save(&self.choice.name, inputs)
        {
            log::warning!("{error:#}");
        }
    }

    fn compile(&mut self) -> Result<Compiled> {
        let config = Arc::clone(&self.run.config);
        let server = self.client.choose_server().map_err(NoCatalog::new)?;
        self.run.report.server_used = (!config.server_list.is_empty()).then(|| server.clone());
        let first_choice = format!("'{}' ({})", self.choice.name, self.choice.reason);
        let has_stayed = self.ask_classifier();
        log::info!("Using environment '{}'", self.choice.name);

        for fetches in 1..=MAX_FETCHES {
            // Made anew for each environment, since Ruby can't unload the plugins of the last.
            let plugins = Plugins::Synced { environment: &self.choice.name, server: Some(&server) };
            let providers = Box::new(Providers::new(&config, plugins));
            let stamp = self.read_stamp();
            self.sync_plugins(&providers)?;
            let facts = self.gather_facts(&providers)?;
            let (catalog, document) = self.request_catalog(&facts::document(&config, &self.run.report.host, &facts))?;
            self.inputs = stamp.map(|stamp| reuse::inputs(self.run, stamp, &facts, &document));

            let asked = &self.choice.name;
            let given = catalog.environment.as_deref().unwrap_or_default();
            if given.is_empty() || given == asked {
                let is_routine = has_stayed && fetches == 1 && self.client.retry_count() == 0;
                let level = if is_routine { Level::Info } else { Level::Notice };
                let message = format!("Asked for environment {first_choice}; the server used '{asked}'");
                log::event(level, Kind::Run, None, &message);
                return Ok(Compiled { catalog, document, server, providers });
            }
            ensure!(
                !config.strict_environment_mode,
                "Not using catalog because its environment '{given}' does not match agent specified environment \
                 '{asked}' and strict_environment_mode is set"
            );
            log::notice!(
                "Local environment: '{asked}' doesn't match server specified environment '{given}', \
                 restarting agent run with environment '{given}'"
            );
            self.move_to(given, format!("the server chose it in place of '{asked}'"));
        }
        bail!("Catalog environment didn't stabilize after {MAX_FETCHES} fetches, aborting run")
    }

    fn move_to(&mut self, environment: &str, reason: String) {
        // Or a later outage could bring back a catalog that the server no longer wants on this node.
        if !self.run.config.noop {
            self.run.state.cache.forget(&self.run.report.host, &self.choice.name);
        }
        self.run.set_environment(environment);
        self.choice = EnvironmentChoice { name: environment.to_owned(), reason, is_settled: true };
    }

    /// Returns whether the environment stays.
    fn ask_classifier(&mut self) -> bool {
        if self.choice.is_settled {
            return true;
        }
        let started = Instant::now();
        // The server echoes the environment of a node that it has no opinion on, so it is told the configured one.
        let request = CatalogRequest { environment: &self.run.config.environment, ..self.request() };
        let answer = self.client.node_environment(&request);
        self.run.report.add_time("node_retrieval", started.elapsed());
        match answer {
            Ok(given) if given != self.choice.name && is_environment_name(&given) => {
                log::notice!(
                    "Local environment: '{}' doesn't match server specified node environment '{given}', switching agent to '{given}'.",
                    self.choice.name
                );
                self.move_to(&given, "the server's node definition names it".to_owned());
                return false;
            }
            Ok(_) => {}
            Err(failure) => {
                log::warning!("Unable to fetch my node definition, but the agent run will continue:");
                log::warning!("{failure}");
            }
        }
        true
    }

    fn sync_plugins(&mut self, providers: &Providers) -> Result<()> {
        let config = &self.run.config;
        let name = &self.choice.name;
        let started = Instant::now();
        providers.bridge.warm_up(facts::expects_ruby(config, providers));
        let synced = pluginsync::sync(config, &self.run.state.store, &Files::new(Rc::clone(self.client), name));
        self.run.report.add_time("plugin_sync", started.elapsed());
        match synced {
            Ok(Some(_)) => {}
            Ok(None) if config.strict_environment_mode => {
                bail!("Environment '{name}' not found on server, aborting run.")
            }
            Ok(None) => log::notice!("Environment '{name}' not found on server, skipping initial pluginsync."),
            Err(error) if config.ignore_plugin_errors => log::error!("{error:#}"),
            Err(error) => bail!(NoCatalog::new(error)),
        }
        Ok(())
    }

    fn gather_facts(&mut self, providers: &Providers) -> Result<Map<String, Value>, NoCatalog> {
        let Run { config, report, .. } = self.run;
        let started = Instant::now();
        let found = facts::for_server(config, providers)
            .map_err(|error| NoCatalog { lost_facts: true, ..NoCatalog::new(error) })?;
        report.fact_times = found.timings.into_iter().map(|timing| (timing.fact, timing.elapsed)).collect();
        report.add_time("fact_generation", started.elapsed());
        Ok(found.values)
    }

    fn request_catalog(&mut self, facts: &str) -> Result<(Catalog, Vec<u8>), NoCatalog> {
        let started = Instant::now();
        let compiled = self.client.catalog(&self.request(), facts, |document| {
            let catalog = Catalog::parse(&document)?;
            cache::ensure_is_for(&catalog, &self.run.report.host, &self.run.config.certname)?;
            let elsewhere =
                catalog.environment.as_deref().filter(|given| !given.is_empty() && *given != self.choice.name);
            ensure!(elsewhere.is_none_or(is_environment_name), "its environment has no valid name");
            ensure!(elsewhere.is_some() || !catalog.is_empty(), "it holds no resources, not even a stage");
            Ok((catalog, document))
        });
        self.run.report.add_time("config_retrieval", started.elapsed());
        compiled.map_err(|failure| NoCatalog::new(format!("Could not retrieve catalog from remote server: {failure}")))
    }
}

fn fall_back(run: &mut Run, error: &NoCatalog) -> Option<Fetched> {
    let config = &run.config;
    let wanted = &run.report.environment;
    if !config.usecacheonfailure || stop::requested() {
        log::warning!("Not using cache on failed catalog");
        return None;
    }
    let node = &run.report.host;
    let Some(cached) = run.state.cache.of(node, wanted) else {
        match run.state.cache.latest(node) {
            Some(Cached { environment, .. }) => log::error!(
                "Not using cached catalog because its environment '{environment}' does not match '{wanted}'"
            ),
            None => log::warning!("There is no cached catalog for environment '{wanted}'"),
        }
        return None;
    };
    if config.cached_catalog_max_age.exceeded_by(cached.age().unwrap_or(Duration::MAX)) {
        log::error!("Not using {cached}: it is not within cached_catalog_max_age");
        return None;
    }
    let description = format!("Using {cached}, because of this error: {error}");
    log::event(Level::Warning, Kind::Detail, None, &description);
    run.report.cached_catalog_status = Some("on_failure");
    Some(Fetched::from_cache(cached, description, None))
}

/// For `use_cached_catalog`. Only when no environment is configured does the latest catalog choose one.
fn requested_from_cache(run: &mut Run) -> Option<Fetched> {
    let node = &run.report.host;
    let mut wanted = run.report.environment.clone();
    let may_switch = run.config.origin("environment") == Origin::Default && !run.config.strict_environment_mode;
    if may_switch && let Some(latest) = run.state.cache.latest(node) {
        wanted = latest.environment;
    }
    let Some(cached) = run.state.cache.of(node, &wanted) else {
        log::notice!("There is no cached catalog for environment '{}', so the server is asked", run.report.environment);
        return None;
    };
    if cached.environment != run.report.environment {
        log::notice!(
            "Local environment: '{}' doesn't match the environment of the cached catalog '{1}', switching agent to '{1}'.",
            run.report.environment,
            cached.environment
        );
        run.set_environment(&cached.environment);
    }
    let description = format!("Using {cached}, because use_cached_catalog is set");
    log::event(Level::Notice, Kind::Detail, None, &description);
    run.report.cached_catalog_status = Some("explicitly_requested");
    Some(Fetched::from_cache(cached, description, None))
}
