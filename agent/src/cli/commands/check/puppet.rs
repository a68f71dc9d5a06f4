//! Runs the host's own Puppet agent in noop, and collects what it saw.

use std::path::Path;

use anyhow::{Context, Result};
use ragent_api::Command;
use ragent_base::{log, process};
use ragent_config::Config;
use ragent_engine::Catalog;
use serde_json::{Map, Value, json};

use super::compare::NoopRun;

const NOOP_RUN: &str = include_str!("noop_run.rb");

/// The facts that Puppet would send, given the plugins that are in `scratch`. It asks for no catalog.
pub fn facts(config: &Config, scratch: &Path) -> Result<Map<String, Value>> {
    let output = run(config, scratch, true)?;
    serde_json::from_slice(&kept(scratch, "facts.json", &output)?).context("Its facts are not JSON")
}

pub fn noop_run(config: &Config, scratch: &Path) -> Result<NoopRun> {
    let output = run(config, scratch, false)?;
    let read = |name| kept(scratch, name, &output);
    let report: Value = serde_json::from_slice(&read("report.json")?).context("Its report is not JSON")?;
    let catalog = Catalog::parse(&read("catalog.json")?).context("Its catalog could not be read")?;
    let failure = output.lines().find_map(|line| line.strip_prefix("Error: Failed to apply catalog: "));
    let error = (report["transaction_completed"] != true).then(|| failure.unwrap_or(cause(&output)).to_owned());
    let facts = serde_json::from_slice(&read("facts.json")?).context("Its facts are not JSON")?;
    Ok(NoopRun { facts, catalog, report, error })
}

fn kept(scratch: &Path, name: &str, output: &str) -> Result<Vec<u8>> {
    ragent_store::read(&scratch.join(name))?.with_context(|| cause(output).to_owned())
}

fn cause(output: &str) -> &str {
    let error = output.lines().find_map(|line| line.strip_prefix("Error: "));
    error.or(output.lines().next()).unwrap_or("it printed nothing")
}

/// Puppet gets the command's flags and reads puppet.conf by itself, so that a setting read differently shows.
fn run(config: &Config, scratch: &Path, facts_only: bool) -> Result<String> {
    let mut flags: Map<_, _> = config.overrides().iter().map(|(name, value)| (name.to_owned(), json!(value))).collect();
    // This process holds the real lock.
    flags.insert("agent_catalog_run_lockfile".to_owned(), json!(scratch.join("state/run.lock").to_string_lossy()));
    // Only ragent was given these, to get past a refusal.
    for (name, _) in ragent_config::accepted_values() {
        flags.remove(name);
    }

    let input = json!({"settings": flags, "directory": scratch.to_string_lossy(), "facts_only": facts_only});
    let script = [ragent_bridge::PUPPET_SETUP, NOOP_RUN].concat();
    let mut command =
        Command::new(ragent_bridge::interpreter(&config.ruby)?).args(["-e", &script]).input(input.to_string());
    if let Some(home) = std::env::var_os("HOME") {
        command = command.env("HOME", home);
    }
    let output = process::run(&command.keep_locale().combined().sensitive(true))?.text();
    log::debug!("Puppet said:\n{output}");
    Ok(output)
}
