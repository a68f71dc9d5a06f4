//! Runs the host's own Puppet agent in noop, and collects what it saw.

use std::path::Path;

use anyhow::{Context, Result};
use ragent_api::{Command, log, process};
use ragent_config::{CommandLine, Config};
use ragent_engine::Catalog;
use serde_json::{Map, Value, json};

use super::compare::Rehearsal;

const SCRIPT: &str = include_str!("rehearsal.rb");

/// Puppet gets the flags of `line` and reads puppet.conf by itself, so that a setting read differently shows.
pub fn rehearse(config: &Config, line: &CommandLine, scratch: &Path) -> Result<Rehearsal> {
    let flags = Config::names().into_iter().filter_map(|name| Some((name.to_owned(), json!(line.setting(name)?))));
    let mut flags: Map<_, _> = flags.collect();
    // This process holds the real lock.
    flags.insert("agent_catalog_run_lockfile".to_owned(), json!(scratch.join("state/run.lock").to_string_lossy()));
    // Only ragent was given these, to get past a refusal.
    ragent_config::accepted_values().for_each(|(name, _)| _ = flags.remove(name));

    let input = json!({"settings": flags, "folder": scratch.to_string_lossy()}).to_string();
    let command = Command::new(ragent_bridge::interpreter(&config.ruby)?).args(["-e", SCRIPT]).input(input);
    let command = std::env::var_os("HOME").into_iter().fold(command, |command, home| command.env("HOME", home));
    let output = process::run(&command.keep_locale().combined().sensitive(true))?.text();
    log::debug(format_args!("Puppet said:\n{output}"));

    let errors: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("Error: ")).collect();
    let cause = errors.first().copied().or(output.lines().next()).unwrap_or("it printed nothing");
    let read = |name| ragent_store::read(&scratch.join(name))?.with_context(|| cause.to_owned());
    let report: Value = serde_json::from_slice(&read("report.json")?).context("Its report is not JSON")?;
    let catalog = Catalog::parse(&read("catalog.json")?).context("Its catalog could not be read")?;
    let failure = errors.iter().find_map(|error| error.strip_prefix("Failed to apply catalog: "));
    let error = (report["transaction_completed"] != true).then(|| failure.unwrap_or(cause).to_owned());
    let facts = serde_json::from_slice(&read("facts.json")?).context("Its facts are not JSON")?;
    Ok(Rehearsal { facts, catalog, report, error })
}
