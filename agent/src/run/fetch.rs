//! Gets the run's catalog: from the server, following it from one environment to another, or else from the cache.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use ragent_base::log::{self, Kind, Level};
use ragent_base::stop;
use ragent_config::{Origin, is_environment_name};
use ragent_engine::Catalog;
use ragent_net::{CatalogRequest, Client, Files};

use super::bridge::{Plugins, Providers};
use super::cache::{self, Cache, Cached};
use super::environment::Choice;
use super::record::Run;
use super::{facts, plugins};

/// As often as Puppet asks before it gives up on a server that keeps changing its mind.
const MOST_FETCHES: usize = 5;

pub(super) enum Source {
    Server { document: Vec<u8>, server: String, providers: Rc<Providers> },
    Cache { description: String, on_failure: bool },
}

type Fetched = (Catalog, Source);

/// `None` once the reason for having no catalog has been logged.
pub(super) fn catalog(run: &mut Run, client: &Rc<Client>) -> Result<Option<Fetched>> {
    let choice = Choice::offline(&run.config);
    run.set_environment(&choice.name);
    if run.config.use_cached_catalog
        && let Some(fetched) = requested_from_cache(run)
    {
        return Ok(Some(fetched));
    }
    let mut fetch = Fetch { run, client, choice, lost_facts: false };
    match fetch.compiled()? {
        Ok(fetched) => Ok(Some(fetched)),
        Err(NoCatalog(error)) => {
            log::error!("{error}");
            let Choice { name, reason, .. } = &fetch.choice;
            if !fetch.lost_facts {
                log::notice!("Asked for environment '{name}' ({reason}); the server gave no catalog");
            }
            Ok(fall_back(fetch.run, &error))
        }
    }
}

/// A failure that the cache may make up for.
struct NoCatalog(String);

struct Fetch<'a> {
    run: &'a mut Run,
    client: &'a Rc<Client>,
    choice: Choice,
    /// The server was not asked, because a fact was missing.
    lost_facts: bool,
}

impl Fetch<'_> {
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

    fn compiled(&mut self) -> Result<Result<Fetched, NoCatalog>> {
        let config = Arc::clone(&self.run.config);
        let server = match self.client.choose_server() {
            Ok(server) => server,
            Err(error) => return Ok(Err(NoCatalog(format!("{error:#}")))),
        };
        self.run.report.server_used = (!config.server_list.is_empty()).then(|| server.clone());
        let first = format!("'{}' ({})", self.choice.name, self.choice.reason);
        let is_usual = self.ask_classifier();
        log::info!("Using environment '{}'", self.choice.name);

        for fetches in 1..=MOST_FETCHES {
            // Made anew for each environment, since Ruby can't unload the plugins of the last.
            let plugins = Plugins::Synced { environment: &self.choice.name, server: Some(&server) };
            let providers = Rc::new(Providers::new(&config, plugins));
            let (catalog, document) = match self.sync_and_compile(&providers)? {
                Ok(compiled) => compiled,
                Err(fault) => return Ok(Err(fault)),
            };
            let asked = &self.choice.name;
            let given = catalog.environment.as_deref().unwrap_or_default();
            if given.is_empty() || given == asked {
                let level = if is_usual && fetches == 1 && self.client.retry_count() == 0 {
                    Level::Info
                } else {
                    Level::Notice
                };
                log::event(
                    level,
                    Kind::Run,
                    None,
                    &format!("Asked for environment {first}; the server used '{asked}'"),
                );
                return Ok(Ok((catalog, Source::Server { document, server, providers })));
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
        bail!("Catalog environment didn't stabilize after {MOST_FETCHES} fetches, aborting run")
    }

    fn move_to(&mut self, environment: &str, reason: String) {
        // Or a later outage could bring back a catalog that the server no longer wants on this node.
        if !self.run.config.noop {
            Cache::new(&self.run.config, &self.run.report.host).forget(&self.choice.name);
        }
        self.run.set_environment(environment);
        self.choice = Choice { name: environment.to_owned(), reason, is_settled: true };
    }

    /// Returns whether the environment stays.
    fn ask_classifier(&mut self) -> bool {
        if self.choice.is_settled {
            return true;
        }
        let started = Instant::now();
        // The server echoes the environment of a node that it has no opinion on, so it is told the configured one.
        let answer = self
            .client
            .node_environment(&CatalogRequest { environment: &self.run.config.environment, ..self.request() });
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

    fn sync_and_compile(&mut self, providers: &Providers) -> Result<Result<(Catalog, Vec<u8>), NoCatalog>> {
        let config = Arc::clone(&self.run.config);
        let name = self.choice.name.clone();
        let started = Instant::now();
        providers.bridge.warm_up(facts::expects_ruby(&config));
        let synced = plugins::sync(&config, &Files::new(Rc::clone(self.client), &name));
        self.run.report.add_time("plugin_sync", started.elapsed());
        match synced {
            Ok(Some(_)) => {}
            Ok(None) if config.strict_environment_mode => {
                bail!("Environment '{name}' not found on server, aborting run.")
            }
            Ok(None) => {
                log::notice!("Environment '{name}' not found on server, skipping initial pluginsync.")
            }
            Err(error) if config.ignore_plugin_errors => log::error!("{error:#}"),
            Err(error) => return Ok(Err(NoCatalog(format!("{error:#}")))),
        }

        let started = Instant::now();
        let found = match facts::for_server(&config, &providers.bridge) {
            Ok(found) => found,
            Err(error) => {
                self.lost_facts = true;
                return Ok(Err(NoCatalog(format!("{error:#}"))));
            }
        };
        let facts = facts::document(&config, &self.run.report.host, &found);
        self.run.report.fact_times = found.timings.into_iter().map(|timing| (timing.fact, timing.elapsed)).collect();
        self.run.report.add_time("fact_generation", started.elapsed());

        let started = Instant::now();
        let compiled = self.client.catalog(&self.request(), &facts, |document| {
            let catalog = Catalog::parse(&document)?;
            cache::ensure_is_for(&catalog, &self.run.report.host, &config)?;
            let elsewhere = catalog.environment.as_deref().filter(|given| !given.is_empty() && *given != name);
            ensure!(elsewhere.is_none_or(is_environment_name), "its environment has no valid name");
            ensure!(elsewhere.is_some() || !catalog.is_empty(), "it holds no resources, not even a stage");
            Ok((catalog, document))
        });
        self.run.report.add_time("config_retrieval", started.elapsed());
        Ok(compiled.map_err(|failure| NoCatalog(format!("Could not retrieve catalog from remote server: {failure}"))))
    }
}

fn fall_back(run: &mut Run, error: &str) -> Option<Fetched> {
    let config = &run.config;
    let wanted = &run.report.environment;
    if !config.usecacheonfailure || stop::requested() {
        log::warning!("Not using cache on failed catalog");
        return None;
    }
    let cache = Cache::new(config, &run.report.host);
    let Some(cached) = cache.of(wanted) else {
        match cache.latest() {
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
    Some((cached.catalog, Source::Cache { description, on_failure: true }))
}

/// For `use_cached_catalog`. Only when no environment is configured does the latest catalog choose one.
fn requested_from_cache(run: &mut Run) -> Option<Fetched> {
    let config = Arc::clone(&run.config);
    let node = run.report.host.clone();
    let cache = Cache::new(&config, &node);
    let may_switch = config.origin("environment") == Origin::Default && !config.strict_environment_mode;
    let latest = may_switch.then(|| cache.latest()).flatten().map(|latest| latest.environment);
    let Some(cached) = cache.of(latest.as_ref().unwrap_or(&run.report.environment)) else {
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
    Some((cached.catalog, Source::Cache { description, on_failure: false }))
}
