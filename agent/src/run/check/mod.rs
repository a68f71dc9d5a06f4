//! `ragent check`: whether this host can swap Puppet for ragent.
//!
//! It goes through the first steps of a real run, with everything that a run writes sent to a scratch directory.

mod compare;
mod findings;
mod inventory;
mod puppet;
mod scratch;
mod steering;
mod text;

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::log::{self, Level};
use ragent_config::{CommandLine, CommandOption, Config, Section, Takes};
use ragent_engine::{Catalog, Transaction};
use ragent_net::{Client, Files, ssl};
use ragent_store::PidLock;

use self::compare::Rehearsal;
use self::findings::Findings;
use self::scratch::Scratch;
use super::bridge::{Plugins, Providers};
use super::fetch::{self, Source};
use super::record::{Heading, Mode, Run};
use super::{apply, certificate, facts};
use crate::commands;
use crate::logging::DefaultLogTarget;

const HELP: &str = "\
Usage: ragent check [OPTIONS]

Fetches this host's catalog and tells whether ragent can take Puppet's place. It lists each type, fact and function
as native, Ruby or unsupported, and each line of puppet.conf that ragent does not honour. Where the installed agent
has other facts, it asks the server whether they give another catalog. It changes nothing on the host.
The exit code is 0 if the swap is safe, 2 if it is not, and 1 if that could not be found out.
Give it any flags that the agent is usually started with.

Options:
  --compare   Also run both agents in noop, and print where their facts, catalogs and intended changes differ
  --json      Print the findings as JSON
";

const OPTIONS: &[CommandOption] =
    &[CommandOption("compare", None, Takes::Nothing), CommandOption("json", None, Takes::Nothing)];

pub fn run(arguments: &[String]) -> Result<u8> {
    let Some(line) = commands::parse(arguments, OPTIONS, HELP)? else { return Ok(0) };
    ensure!(line.words.is_empty(), "`check` takes no arguments but flags, and was given '{}'", line.words.join(" "));
    let findings = examine(&line, line.has("compare"))?;
    commands::print(&if line.has("json") { findings.json() } else { findings.to_string() })?;
    Ok(findings.verdict().exit_code())
}

/// An error means that the settings could not be read.
fn examine(typed: &CommandLine, compares: bool) -> Result<Findings> {
    // So that a refused setting is one finding among the others, rather than the end of the check.
    let mut line = typed.clone();
    for (name, value) in ragent_config::accepted_values() {
        line.imply(name, value);
    }
    let real = commands::load_config(&line, Section::Agent)?;
    let scratch = Scratch::new(&real)?;
    let line = scratch.divert(line, compares);
    let config = commands::configure(&line, Section::Agent, DefaultLogTarget::Console)?;
    if typed.has("json") || !(typed.has("verbose") || typed.has("debug")) {
        log::set_level(Level::Warning);
    }

    let mut findings = Findings::new(&real.followed, inventory::settings(&real)?);
    if real.agent_disabled_lockfile.exists() {
        findings.notes.push("The agent is disabled, and stays so after a swap.".to_owned());
    }
    let mut check = Check { config, line: &line, scratch: &scratch, findings: &mut findings };
    if let Err(error) = check.carry_out(compares) {
        findings.error = Some(scratch.as_if_real(&format!("{error:#}")));
    }
    Ok(findings)
}

/// Whether a script, crontab or unit file seems to run Puppet's agent.
pub fn starts_puppet(script: &str) -> bool {
    script.lines().any(|line| line.contains("puppet agent") && !line.trim_start().starts_with('#'))
}

struct Check<'a> {
    config: Arc<Config>,
    line: &'a CommandLine,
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
        let mut run = Run::begin(&config, Heading::new(&config, Mode::Agent, None))?;
        let client = Rc::new(Client::new(Arc::clone(&config)));
        run.set_host(facts::node_name(&config)?);
        self.findings.node = Some(run.report.host.clone());
        let fetched = fetch::catalog(&mut run, &client);
        let logs = log::finish_capture();
        let errors = logs.iter().filter(|entry| entry.level >= Level::Err);
        let last_error = errors.map(|entry| entry.message).last();
        let environment = run.report.environment.clone();
        self.findings.environment = Some(environment.clone());

        let Ok(Some((catalog, Source::Server { document, providers, .. }))) = fetched else {
            // Facts that can't be run are the likeliest cause, and the check is there to name them.
            let providers = Providers::new(&config, Plugins::Synced { environment: &environment, server: None });
            self.list_facts(&providers);
            fetched?;
            bail!("{}", last_error.unwrap_or_else(|| "The server gave no catalog".to_owned()));
        };
        let our_facts = self.list_facts(&providers);
        let files = Files { code_id: catalog.code_id.clone(), ..Files::new(Rc::clone(&client), &environment) };
        let transaction = self.list_resources(catalog, &providers)?;
        if !compares {
            if config.followed.installed.is_some() && config.ruby != "none" {
                let theirs = puppet::facts(&config, self.line, self.scratch.path()).context("Could not run Puppet")?;
                self.findings.steering = Some(steering::examine(&config, &client, &run.report, theirs, &our_facts)?);
            }
            return Ok(());
        }

        let applied = apply::apply(&mut run, transaction, files);
        providers.bridge.finish();
        ensure!(!ragent_base::stop::requested(), "The check was stopped");
        let ours = Rehearsal {
            facts: our_facts,
            catalog: Catalog::parse(&document)?,
            report: serde_json::from_slice(&run.report.to_json())?,
            error: applied.err().map(|error| format!("{error:#}")),
        };
        self.scratch.copy_state()?;
        let theirs = puppet::rehearse(&config, self.line, self.scratch.path()).context("Could not run Puppet")?;
        self.findings.comparison = Some(compare::compare(&theirs, &ours, self.scratch.path()));
        Ok(())
    }

    /// A real run between the two rehearsals would look like a difference between them.
    fn keep_runs_out(&self) -> Result<Option<PidLock>> {
        let path = &self.config.agent_catalog_run_lockfile;
        if !path.parent().is_some_and(|directory| directory.is_dir()) {
            return Ok(None);
        }
        ragent_store::take_puppet_like_name()?;
        let lock = certificate::patiently(&self.config, || PidLock::acquire(path))?;
        let busy = || format!("A run is in progress ({} exists); try again, or give --waitforlock", path.display());
        lock.with_context(busy).map(Some)
    }

    fn list_facts(&mut self, providers: &Providers) -> serde_json::Map<String, serde_json::Value> {
        let (mut items, values) = inventory::facts(&self.config, &providers.bridge);
        self.reword(&mut items);
        self.findings.facts = items;
        values
    }

    fn list_resources<'a>(&mut self, catalog: Catalog, providers: &'a Providers) -> Result<Transaction<'a>> {
        let calls = inventory::calls(&catalog);
        self.findings.catalog_version = Some(catalog.version_text());
        self.findings.puppet_service = inventory::puppet_service(&catalog);
        let host = apply::host(&self.config, apply::local_files(&self.config));
        self.findings.neglected_groups = inventory::neglected_groups(&catalog, &providers.registry, host.reader());
        self.findings.notes.extend(inventory::notes(&catalog));
        let transaction = Transaction::prepare(catalog, &providers.registry).context("The catalog is not valid")?;
        let mut types = inventory::types(&transaction);
        self.reword(&mut types);
        self.findings.types = types;
        self.findings.functions = inventory::functions(&calls, &transaction, &providers.bridge);
        Ok(transaction)
    }

    fn reword(&self, items: &mut [findings::Item]) {
        for reason in items.iter_mut().filter_map(|item| item.reason.as_mut()) {
            *reason = self.scratch.as_if_real(reason);
        }
    }
}
