//! A run without a server, on a given catalog or on one that the host's Puppet library compiles.

use std::sync::Arc;

use anyhow::{Context, Result};
use ragent_base::{log, stop};
use ragent_bridge::{Compiled, Compiler};
use ragent_config::Config;
use ragent_engine::Catalog;
use ragent_net::Files;

use super::current::{self, Invocation, Run};
use super::identity::RunKind;
use super::outcome::Outcome;
use super::providers::{Plugins, Providers};
use super::report::FinishedRun;
use super::splay::splay;
use super::{apply, facts, modules, rollback};
use crate::state::State;

pub fn apply_catalog(config: &Arc<Config>, catalog: Catalog, invocation: &Invocation) -> Result<FinishedRun> {
    let state = Arc::new(State::new(config));
    current::prepare_directories(config, &state.store)?;
    let mut run = Run::begin(config, &state, RunKind::Apply, invocation)?;
    let applied = apply_in(&mut run, catalog);
    let outcome = apply::conclude(&run, applied);
    Ok(run.finish(outcome, None))
}

fn apply_in(run: &mut Run, catalog: Catalog) -> Result<Outcome> {
    if let Some(rolled_back) = rollback::resume(run)? {
        return Ok(rolled_back);
    }
    let providers = Providers::new(&run.config, Plugins::Local);
    let files = Files { code_id: catalog.code_id.clone(), ..apply::local_files(&run.config) };
    let transaction = apply::prepare(run, catalog, &providers).inspect_err(|_| providers.bridge.finish())?;
    apply::transaction(run, transaction, files, &providers)
}

/// `code` holds the arguments of `puppet apply` that name the manifest.
/// `print` comes before the report processors, which may stall.
pub fn apply_manifest(
    config: &Arc<Config>,
    code: &[String],
    invocation: &Invocation,
    print: impl FnOnce(FinishedRun) -> Outcome,
) -> Result<Outcome> {
    stop::sleep(splay(config));
    let Some((mut compiler, mut compiled)) = compile(config, code)? else { return Ok(Outcome::Failed) };
    let mut overrides = config.overrides().clone();
    overrides.set("environment", &compiled.environment);
    overrides.set("modulepath", &std::env::join_paths(&compiled.module_path)?.to_string_lossy());
    // Those files describe the agent's catalog.
    if !config.is_set("write_catalog_summary") {
        overrides.set("write_catalog_summary", "false");
    }
    let settled = Arc::new(config.reload(&overrides)?);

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

    let outcome = print(apply_catalog(&settled, catalog, invocation)?);
    if let Some(compiler) = compiler
        && let Err(error) = compiler.process_report(&config.lastrunreport)
    {
        log::error!("Could not send report: {error:#}");
    }
    Ok(outcome)
}

/// `None` once Puppet has logged its error.
fn compile(config: &Arc<Config>, code: &[String]) -> Result<Option<(Compiler, Compiled)>> {
    let providers = Providers::new(config, Plugins::Local);
    let facts = facts::for_server(config, &providers)?;
    let compiler = providers.bridge.compiler();
    drop(providers);
    let compiled = compiler.compile(code, &facts.values).context("Could not compile the manifest")?;
    Ok(compiled.map(|compiled| (compiler, compiled)))
}
