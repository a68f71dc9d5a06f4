//! A run without a server, on a catalog that the host's Puppet library compiles.

use std::sync::Arc;

use anyhow::{Context, Result};
use ragent_base::log;
use ragent_bridge::{Compiled, Compiler};
use ragent_config::{CommandLine, Config, Section};
use ragent_engine::Catalog;

use super::bridge::{Plugins, Providers};
use super::{Outcome, apply, facts, modules};

/// `code` holds the arguments of `puppet apply` that name the manifest.
pub fn compile_and_apply(config: &Arc<Config>, line: &CommandLine, code: &[String]) -> Result<Outcome> {
    ragent_net::pause(super::splay(config));
    let Some((mut compiler, mut compiled)) = compile(config, code)? else { return Ok(Outcome::Failed) };
    let mut line = line.clone();
    line.insist("environment", &compiled.environment);
    line.insist("modulepath", &std::env::join_paths(&compiled.module_path)?.to_string_lossy());
    // Those files describe the agent's catalog.
    if !config.is_set("write_catalog_summary") {
        line.insist("write_catalog_summary", "false");
    }
    let settled = crate::commands::load_config(&line, Section::User)?;

    // Puppet may have found more modules, as by a wildcard in environment.conf. Their facts must count.
    let fact_sources = |config| ["lib/facter", "facts.d"].map(|name| modules::directories(config, name));
    if compiled.environment == config.environment && fact_sources(config) != fact_sources(&settled) {
        let Some(again) = compile(&settled, code)? else { return Ok(Outcome::Failed) };
        (compiler, compiled) = again;
    }
    let catalog = Catalog::parse(&serde_json::to_vec(&compiled.catalog)?).context("Could not read Puppet's catalog")?;
    // The default processor would only fill a directory with what `history` holds.
    let processes_reports = config.report && config.is_set("reports") && config.show("reports")? != "none";
    let compiler = processes_reports.then_some(compiler);

    let outcome = apply::standalone(&settled, catalog)?;
    if let Some(Err(error)) = compiler.map(|compiler| compiler.process_report(&config.lastrunreport)) {
        log::error!("Could not send report: {error:#}");
    }
    Ok(outcome)
}

/// `None` once Puppet has logged its error.
fn compile(config: &Arc<Config>, code: &[String]) -> Result<Option<(Compiler, Compiled)>> {
    let providers = Providers::new(config, Plugins::Local);
    let facts = facts::for_server(config, &providers.bridge)?;
    let compiler = providers.bridge.compiler();
    drop(providers);
    let compiled = compiler.compile(code, &facts.values).context("Could not compile the manifest")?;
    Ok(compiled.map(|compiled| (compiler, compiled)))
}
