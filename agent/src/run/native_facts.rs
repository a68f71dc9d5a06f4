//! The facts that need no Ruby: Facter's core and external facts, and the agent's own.

use anyhow::{Context, Result, bail};
use ragent_base::log;
use ragent_bridge::CoreFacts;
use ragent_config::Config;
use ragent_facts::{Facts, Options};
use serde_json::{Map, Value, json};

use super::modules;

pub fn all(config: &Config) -> Facts {
    let mut facts = gather(config, &options(config));
    facts.values.extend(of_agent(config));
    if config.is_set("environment") {
        facts.values.insert("agent_specified_environment".to_owned(), json!(config.environment));
    }
    facts
}

pub fn options(config: &Config) -> Options {
    let mut external_dirs = modules::fact_directories(config, "facts.d");
    external_dirs.push(config.pluginfactdest.path.clone());
    Options {
        facter: config.followed.facter(),
        external_dirs,
        cache_dir: Some(config.statedir.join("ragent/facts")),
        include_legacy: config.include_legacy_facts,
        ..Options::default()
    }
}

/// Facter's facts and `puppetversion`. What could not be found out is logged.
pub fn gather(config: &Config, options: &Options) -> Facts {
    let mut facts = ragent_facts::gather(options);
    for warning in &facts.problems {
        log::warning!("{warning}");
    }
    facts.values.entry("puppetversion").or_insert_with(|| json!(config.puppet_version));
    facts
}

pub fn of_agent(config: &Config) -> Map<String, Value> {
    let mut facts = Map::new();
    facts.insert("clientcert".to_owned(), json!(config.certname));
    facts.insert("clientversion".to_owned(), json!(config.puppet_version));
    facts.insert("clientnoop".to_owned(), json!(config.noop));
    if let Some(name) = config.followed.release.implementation() {
        facts.insert("implementation".to_owned(), json!(name));
    }
    facts
}

pub(super) fn for_ruby(facts: &Facts) -> CoreFacts {
    let values = facts.withheld.clone().into_iter().chain(facts.values.clone()).collect();
    CoreFacts { values, external: facts.external.iter().cloned().collect(), ..CoreFacts::default() }
}

/// The value of `node_name_fact`, or else `node_name_value`.
pub fn node_name(config: &Config) -> Result<String> {
    let Some(fact) = &config.node_name_fact else { return Ok(config.node_name_value.clone()) };
    let facts = gather(config, &Options { queries: vec![fact.clone()], ..options(config) });
    if let Some(problem) = facts.fatal_problems().next() {
        bail!("The fact {fact}, which node_name_fact names, can't be relied on. {problem}");
    }
    let name =
        facts.values.get(fact).and_then(|value| value.as_str()).or((fact == "clientcert").then_some(&config.certname));
    let name = name.filter(|name| !name.is_empty() && !name.contains(['/', '\0']) && !name.starts_with('.'));
    name.map(str::to_owned).with_context(|| format!("The fact {fact}, which node_name_fact names, holds no node name"))
}
