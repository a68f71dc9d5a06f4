//! One run, from the locks to the report.

pub mod apply;
mod beacon;
pub mod bridge;
pub(crate) mod cache;
pub mod certificate;
pub mod check;
mod closing;
pub mod disable;
mod environment;
pub mod facts;
mod fetch;
mod lasting_errors;
pub mod manifest;
mod modules;
mod plugins;
mod record;
pub mod requests;
pub(crate) mod spool;
mod watch;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;
use ragent_base::log;
use ragent_config::{Config, Origin, Settings};
use ragent_engine::Transaction;
use ragent_net::{Client, Files, pause};
use ragent_store::{PidLock, Store};

use self::bridge::{Plugins, Providers};
use self::fetch::Source;
pub use self::record::print_as_json;
use self::record::{Heading, Mode, Run};
pub use self::watch::{LAST_WORDS, timeout_message};
use crate::history::live::Running;
use crate::signals::Signals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// With the detailed exit code.
    Applied(u8),
    /// No catalog was applied, or not to its end.
    Failed,
    /// The agent is disabled, or another run holds the lock.
    Skipped,
    Uncertified,
}

impl Outcome {
    pub fn exit_code(self, detailed: bool) -> u8 {
        match self {
            Outcome::Applied(code) if detailed => code,
            Outcome::Applied(_) => 0,
            _ => 1,
        }
    }

    /// The exit code of a run that a daemon started.
    pub fn for_daemon(self) -> u8 {
        match self {
            Outcome::Skipped => 75,
            Outcome::Uncertified => 77,
            other => other.exit_code(true),
        }
    }

    pub fn from_daemon_code(code: i32) -> Option<Self> {
        let all = [0, 2, 4, 6].map(Outcome::Applied).into_iter().chain([
            Outcome::Failed,
            Outcome::Skipped,
            Outcome::Uncertified,
        ]);
        all.into_iter().find(|outcome| i32::from(outcome.for_daemon()) == code)
    }
}

/// How long to wait before the first run, which it announces.
pub fn splay(settings: &Settings) -> Duration {
    if !settings.splay {
        return Duration::ZERO;
    }
    let seconds = ragent_config::splay(&settings.certname, settings.splaylimit).as_secs();
    log::info!("Sleeping for {seconds} seconds (splay is enabled)");
    Duration::from_secs(seconds)
}

/// A run that lives longer than this has failed to end itself at `runtimeout`.
pub fn longest_life(settings: &Settings) -> Option<Duration> {
    let for_a_lock =
        if settings.waitforlock.is_zero() { Duration::ZERO } else { settings.maxwaitforlock.0? + settings.waitforlock };
    (!settings.runtimeout.is_zero()).then(|| settings.runtimeout + 2 * for_a_lock + watch::LONGEST_ENDING)
}

/// A run of the agent. One that a daemon started leaves splay and the wait for a certificate to it.
pub fn agent(config: &Arc<Config>, job_id: Option<String>, has_daemon: bool) -> Outcome {
    log::start_capture();
    let outcome = admit_and_run(config, job_id, has_daemon).unwrap_or_else(|error| {
        log::error!("Could not run Puppet configuration client: {error:#}");
        Outcome::Failed
    });
    // A run that began has taken its messages along.
    let logs = log::finish_capture();
    if outcome == Outcome::Skipped || !logs.is_empty() {
        record::close_unbegun(config, logs, outcome == Outcome::Skipped);
    }
    outcome
}

fn admit_and_run(config: &Arc<Config>, job_id: Option<String>, has_daemon: bool) -> Result<Outcome> {
    let started = Instant::now();
    // These are meant for a daemon, and would end a process that doesn't catch them.
    let _harmless = Signals::catch(&[Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGUSR2])?;
    if disable::is_disabled(config) {
        return Ok(Outcome::Skipped);
    }
    if !has_daemon {
        pause(splay(config));
    }
    record::prepare_directories(config)?;

    let new_client = || Client::new(Arc::clone(config));
    let enrolled = if has_daemon {
        let client = new_client();
        certificate::ask_once(config, &client).map(|()| client)
    } else {
        let waits = config.origin("waitforcert") == Origin::CommandLine;
        certificate::obtain(config, if waits { config.waitforcert } else { Duration::ZERO }, new_client)
    };
    let client = match enrolled {
        Ok(client) => client,
        Err(error) => {
            log::error!("{error:#}");
            return Ok(if config.hostcert.exists() { Outcome::Failed } else { Outcome::Uncertified });
        }
    };

    let lock_file = &config.agent_catalog_run_lockfile;
    let Some(_lock) = certificate::patiently(config, || PidLock::acquire(lock_file))? else {
        let path = lock_file.display();
        log::notice!("Run of Puppet configuration client already in progress; skipping  ({path} exists)");
        return Ok(Outcome::Skipped);
    };
    if disable::is_disabled(config) {
        return Ok(Outcome::Skipped);
    }
    let known_errors = lasting_errors::load(config);
    let client = Rc::new(client.knowing(known_errors.clone()));
    let mut run = Run::begin(config, Heading::new(config, Mode::Agent, job_id))?;
    run.report.add_time("startup_time", started.elapsed());
    let outcome = converge_and_report(run, &client);
    if client.lasting_errors() != known_errors {
        lasting_errors::save(config, client.lasting_errors());
    }
    Ok(outcome)
}

fn converge_and_report(mut run: Run, client: &Rc<Client>) -> Outcome {
    let outcome = converge(&mut run, client);
    let outcome = apply::conclude(&run, outcome);
    if run.config.resubmit_facts && !ragent_base::stop::requested() {
        let started = Instant::now();
        if let Err(error) = resubmit_facts(&run, client) {
            log::error!("Failed to submit facts: {error:#}");
        }
        run.report.add_time("resubmit_facts", started.elapsed());
    }
    run.finish(Some(client));
    outcome
}

fn converge(run: &mut Run, client: &Rc<Client>) -> Result<Outcome> {
    let config = Arc::clone(&run.config);
    run.set_host(facts::node_name(&config)?);
    let Some((catalog, source)) = fetch::catalog(run, client)? else {
        log::event(log::Level::Err, log::Kind::Detail, None, "Could not retrieve catalog; skipping run");
        return Ok(Outcome::Failed);
    };
    // The Ruby that gave the facts goes on to serve the catalog.
    let providers = match &source {
        Source::Server { providers, .. } => Rc::clone(providers),
        Source::Cache { .. } => {
            Rc::new(Providers::new(&config, Plugins::Synced { environment: &run.report.environment, server: None }))
        }
    };
    let started = Instant::now();
    let mut files =
        Files { code_id: catalog.code_id.clone(), ..Files::new(Rc::clone(client), &run.report.environment) };
    if let Source::Cache { description, on_failure } = &source {
        files.caveat = Some(description.clone());
        run.cached = Some(description.clone());
        run.fell_back = *on_failure;
    }
    let mut transaction = Transaction::prepare(catalog, &providers.registry)?;
    run.report.add_time("convert_catalog", started.elapsed());
    if let Source::Server { document, server, .. } = source
        && !config.noop
    {
        let node = run.report.host.clone();
        let environment = run.report.environment.clone();
        let version = transaction.catalog().version_text();
        transaction.when_sound(move || {
            let saved = cache::Cache::new(&config, &node).save(&environment, &server, version, &document);
            saved.unwrap_or_else(|error| log::error!("Could not cache the catalog: {error:#}"));
        });
    }
    let outcome = apply::apply(run, transaction, files);
    providers.bridge.finish();
    outcome
}

fn resubmit_facts(run: &Run, client: &Client) -> Result<()> {
    let providers = Providers::new(&run.config, Plugins::Synced { environment: &run.report.environment, server: None });
    let node = &run.report.host;
    let facts = facts::for_server(&run.config, &providers.bridge)?;
    log::info!("Uploading facts for {node} to {}", client.choose_server()?);
    Ok(client.put_facts(node, &run.report.environment, facts::document(&run.config, node, &facts))?)
}

/// Syncs the plugins of the environment that a run would ask for, and gives the paths that changed.
pub fn download_plugins(config: &Arc<Config>) -> Result<Vec<String>> {
    ragent_store::take_puppet_like_name()?;
    record::prepare_directories(config)?;
    let lock = certificate::patiently(config, || PidLock::acquire(&config.agent_catalog_run_lockfile))?;
    let _lock = lock.context("A run is in progress, and is using the plugins")?;
    let client = Rc::new(Client::new(Arc::clone(config)));
    let environment = environment::Choice::offline(config).name;
    certificate::ask_once(config, &client)?;
    client.choose_server()?;
    let changed = plugins::sync(config, &Files::new(client, &environment))?;
    let changed = changed.with_context(|| format!("Environment '{environment}' not found on server"))?;
    Ok(changed.iter().map(|path| path.display().to_string()).collect())
}

/// Records as failed a run that died before it could do so itself.
pub fn mourn(config: &Arc<Config>, job_id: Option<String>, reason: &str) -> Result<()> {
    ragent_store::take_puppet_like_name()?;
    Store(config).directory(&config.statedir)?;
    let lock = PidLock::acquire(&config.agent_catalog_run_lockfile)?;
    let _lock = lock.with_context(|| format!("{reason}, and another run has begun"))?;
    let last_seen = Running::last_words(config);
    let mut run = Run::begin(config, Heading::new(config, Mode::Agent, job_id))?;
    run.set_host(facts::node_name(config)?);
    run.set_environment(&environment::Choice::offline(config).name);
    run.outcome_is_unknown = true;
    log::error!("{reason}");
    if let Some(resource) = last_seen {
        log::error!("The run was last seen on {resource}");
    }
    run.finish(Some(&Client::new(Arc::clone(config))));
    Ok(())
}
