//! `ragent check`: whether this host can swap Puppet for ragent.
//!
//! It goes through the first steps of a real run, with everything that a run writes sent to a scratch directory.

mod compare;
mod fact_impact;
mod findings;
mod inventory;
mod puppet;
mod scratch;
mod text;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Arg;
use ragent_base::log::{self, Level};
use ragent_config::{Config, Section};
use ragent_engine::{Catalog, Transaction};
use ragent_net::{Client, Files, ssl};
use ragent_store::PidLock;

use self::compare::NoopRun;
use self::findings::Findings;
pub use self::inventory::starts_puppet;
use self::scratch::Scratch;
use crate::cli::arguments::Arguments;
use crate::cli::definition::{Subcommand, switch};
use crate::cli::{output, setup};
use crate::logging::Verbosity;
use crate::run::current::{Invocation, Run};
use crate::run::fetch::{self, Compiled};
use crate::run::providers::{Plugins, Providers};
use crate::run::{RunKind, apply, lock, native_facts};
use crate::state::State;

pub const COMMAND: Subcommand = Subcommand {
    name: "check",
    summary: "Tell whether this host can swap Puppet for ragent",
    usage: &["ragent check [OPTIONS]"],
    description: "\
Fetches this host's catalog and tells whether ragent can take Puppet's place. It lists each type, fact and function
as native, Ruby or unsupported, and each line of puppet.conf that ragent does not honour. Where the installed agent
has other facts, it asks the server whether they give another catalog. It changes nothing on the host.
The exit code is 0 if the swap is safe, 2 if it is not, and 1 if that could not be found out.
Give it any flags that the agent is usually started with.",
    flags,
    takes_locks: true,
    ..Subcommand::DEFAULT
};

fn flags() -> Vec<Arg> {
    vec![
        switch("compare")
            .help("Also run both agents in noop, and print where their facts, catalogs and intended changes differ"),
        switch("json").help("Print the findings as JSON"),
    ]
}

pub fn run(line: Arguments) -> Result<u8> {
    line.refuse_words()?;
    let findings = examine(&line)?;
    output::print(&if line.has("json") { findings.json() } else { findings.to_string() })?;
    Ok(findings.verdict().exit_code())
}

/// An error means that the settings could not be read.
fn examine(line: &Arguments) -> Result<Findings> {
    let compares = line.has("compare");
    // So that a refused setting is one finding among the others, rather than the end of the check.
    let mut overrides = line.settings.clone();
    for (name, value) in ragent_config::accepted_values() {
        overrides.set_default(name, value);
    }
    let real = setup::load_config(&overrides, Section::Agent)?;
    let scratch = Scratch::new(&real)?;
    scratch.divert(&mut overrides, compares);
    let config = setup::configure_with(&overrides, Section::Agent, line.verbosity())?;
    if line.has("json") || line.verbosity() == Verbosity::Normal {
        log::set_level(Level::Warning);
    }

    let mut findings = Findings::new(&real.followed, inventory::settings(&real)?);
    if real.agent_disabled_lockfile.exists() {
        findings.notes.push("The agent is disabled, and stays so after a swap.".to_owned());
    }
    let mut check = Check { config, scratch: &scratch, findings: &mut findings };
    if let Err(error) = check.carry_out(compares) {
        findings.error = Some(scratch.as_if_real(&format!("{error:#}")));
    }
    Ok(findings)
}

struct Check<'a> {
    config: Arc<Config>,
    scratch: &'a Scratch<'a>,
    findings: &'a mut Findings,
}

impl Check<'_> {
    fn carry_out(&mut self, compares: bool) -> Result<()> {
        let config = Arc::clone(&self.config);
        ssl::verify(&config).context("The check needs this host's certificate, and never asks for one")?;
        let _lock = if compares { self.keep_runs_out()? } else { None };
        self.scratch.copy_plugins()?;
        self.scratch.copy_state()?;

        // The run is never finished, so it is neither recorded nor reported.
        let mut run = Run::begin(&config, &Arc::new(State::new(&config)), RunKind::Agent, &Invocation::default())?;
        let client = Rc::new(Client::new(Arc::clone(&config)));
        run.set_host(native_facts::node_name(&config)?);
        self.findings.node = Some(run.report.host.clone());
        let fetched = fetch::from_server(&mut run, &client);
        let environment = run.report.environment.clone();
        self.findings.environment = Some(environment.clone());
        if fetched.is_err() {
            // Facts that can't be run are the likeliest cause, and the check is there to name them.
            self.list_facts(&Providers::new(&config, Plugins::Synced { environment: &environment, server: None }));
        }
        let Compiled { catalog, document, providers, .. } = fetched?;
        let our_facts = self.list_facts(&providers);
        let files = Files { code_id: catalog.code_id.clone(), ..Files::new(Rc::clone(&client), &environment) };
        let transaction = self.list_resources(catalog, &providers)?;
        if !compares {
            self.note_ruby_usage(&providers);
            if config.followed.installed.is_some() && config.ruby != "none" {
                let theirs = puppet::facts(&config, self.scratch.path()).context("Could not run Puppet")?;
                self.findings.steering = Some(fact_impact::examine(&config, &client, &run.report, theirs, &our_facts)?);
            }
            return Ok(());
        }

        let applied = apply::transaction(&mut run, transaction, files, &providers);
        self.note_ruby_usage(&providers);
        ensure!(!ragent_base::stop::requested(), "The check was stopped");
        let ours = NoopRun {
            facts: our_facts,
            catalog: Catalog::parse(&document)?,
            report: serde_json::from_slice(&run.report.to_json())?,
            error: applied.err().map(|error| format!("{error:#}")),
        };
        self.scratch.copy_state()?;
        let theirs = puppet::noop_run(&config, self.scratch.path()).context("Could not run Puppet")?;
        self.findings.comparison = Some(compare::compare(&theirs, &ours, self.scratch.path()));
        Ok(())
    }

    /// A real run between the two noop runs would look like a difference between them.
    fn keep_runs_out(&self) -> Result<Option<PidLock>> {
        let path = &self.config.agent_catalog_run_lockfile;
        if !path.parent().is_some_and(|directory| directory.is_dir()) {
            return Ok(None);
        }
        ragent_store::take_puppet_like_name()?;
        let lock = lock::take_run_lock(&self.config)?;
        let busy = || format!("A run is in progress ({} exists); try again, or give --waitforlock", path.display());
        lock.with_context(busy).map(Some)
    }

    fn list_facts(&mut self, providers: &Providers) -> serde_json::Map<String, serde_json::Value> {
        let (mut items, values) = inventory::facts(&self.config, providers);
        self.reword(&mut items);
        self.findings.facts = items;
        values
    }

    fn list_resources<'a>(&mut self, catalog: Catalog, providers: &'a Providers) -> Result<Transaction<'a>> {
        let calls = inventory::calls(&catalog);
        self.findings.catalog_version = Some(catalog.version_text());
        self.findings.puppet_service = inventory::puppet_service(&catalog);
        let host = apply::host(&self.config, apply::local_files(&self.config));
        self.findings.groups_puppet_ignores =
            inventory::groups_puppet_ignores(&catalog, &providers.registry, host.reader());
        self.findings.notes.extend(inventory::notes(&catalog));
        let transaction = Transaction::prepare(catalog, &providers.registry).context("The catalog is not valid")?;
        let mut types = inventory::types(&transaction);
        self.reword(&mut types);
        self.findings.types = types;
        self.findings.functions = inventory::functions(&calls, &transaction, &providers.bridge);
        Ok(transaction)
    }

    /// This ends Ruby.
    fn note_ruby_usage(&mut self, providers: &Providers) {
        providers.bridge.finish();
        let mut usage = providers.bridge.ruby_usage();
        for file in usage.iter_mut().flat_map(|usage| &mut usage.costs).filter_map(|cost| cost.file.as_mut()) {
            *file = self.scratch.as_if_real(&file.to_string_lossy()).into();
        }
        self.findings.ruby = usage;
    }

    fn reword(&self, items: &mut [findings::Item]) {
        for reason in items.iter_mut().filter_map(|item| item.reason.as_mut()) {
            *reason = self.scratch.as_if_real(reason);
        }
    }
}
