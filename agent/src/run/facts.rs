//! The facts that a run sends.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use ragent_api::log;
use ragent_bridge::{Bridge, CoreFacts};
use ragent_config::{Config, RubyFacts};
use ragent_facts::{Facts, Options};
use serde_json::json;

pub fn options(config: &Config) -> Options {
    Options {
        external_dirs: vec![config.pluginfactdest.path.clone()],
        cache_dir: Some(config.statedir.join("ragent/facts")),
        include_legacy: config.include_legacy_facts,
        ..Options::default()
    }
}

/// Facter's facts and `puppetversion`. What could not be found out is logged.
pub fn gather(config: &Config, options: &Options) -> Facts {
    let mut facts = ragent_facts::gather(options);
    facts.problems.iter().for_each(log::warning);
    facts.values.entry("puppetversion").or_insert_with(|| json!(config.puppet_version));
    facts
}

/// The folders in which Puppet's agent looks for facts written in Ruby.
pub fn ruby_folders(config: &Config) -> Vec<PathBuf> {
    let from_environment = std::env::var("FACTERLIB").unwrap_or_default();
    let named = config.factpath.split(':').chain(from_environment.split(':')).filter(|folder| !folder.is_empty());
    named.map(PathBuf::from).chain([config.plugindest.join("facter"), config.libdir.join("facter")]).collect()
}

/// The files in them, as a list for a message.
pub fn written_in_ruby(config: &Config) -> Option<String> {
    let files =
        ruby_folders(config).into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let files: BTreeSet<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "rb")).collect();
    let files = Vec::from_iter(files);
    let by_folder = files.chunk_by(|one, next| one.parent() == next.parent()).filter_map(|files| {
        let names: Vec<_> = files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy())).collect();
        Some(format!("{} in {}", names.join(", "), files[0].parent()?.display()))
    });
    Some(by_folder.collect::<Vec<_>>().join("; ")).filter(|list| !list.is_empty())
}

/// Facts for the server. Left out quietly, those written in Ruby would change the catalog unnoticed.
pub(super) fn for_server(config: &Config, bridge: &Bridge) -> Result<Facts> {
    let mut facts = native(config);
    match (add_custom(config, &mut facts, &[], bridge), config.ruby_facts) {
        (Err(error), RubyFacts::Fail) => bail!(
            "Not sending facts, because the catalog may depend on the missing ones. {error:#}. \
             To go on without them, set ruby_facts = warn"
        ),
        (Err(error), RubyFacts::Warn) => log::warning(format_args!(
            "Sending facts without those written in Ruby (ruby_facts = warn), so the catalog may differ from \
             Puppet's. {error:#}"
        )),
        (Ok(()), _) => {}
    }
    Ok(facts)
}

/// Adds the facts written in Ruby, or those that `queries` ask for. Without any such file, Ruby is not started.
pub fn add_custom(config: &Config, facts: &mut Facts, queries: &[String], bridge: &Bridge) -> Result<()> {
    bridge.use_facts(for_ruby(facts));
    let Some(files) = written_in_ruby(config) else { return Ok(()) };
    let custom = bridge.custom_facts(queries);
    facts.values.extend(custom.map_err(|error| anyhow!("These facts are written in Ruby: {files}. {error:#}"))?);
    Ok(())
}

pub(super) fn for_ruby(facts: &Facts) -> CoreFacts {
    let values = facts.withheld.clone().into_iter().chain(facts.values.clone()).collect();
    CoreFacts { values, external: facts.external.iter().cloned().collect() }
}

/// All that needs no Ruby: Facter's core and external facts, and the agent's own.
pub(super) fn native(config: &Config) -> Facts {
    let mut facts = gather(config, &options(config));
    let own = [
        ("clientcert", json!(config.certname)),
        ("clientversion", json!(config.puppet_version)),
        ("clientnoop", json!(config.noop)),
    ];
    facts.values.extend(own.map(|(name, value)| (name.to_owned(), value)));
    if config.is_set("environment") {
        facts.values.insert("agent_specified_environment".to_owned(), json!(config.environment));
    }
    facts
}

/// The value of `node_name_fact`, or else `node_name_value`.
pub(super) fn node_name(config: &Config) -> Result<String> {
    let Some(fact) = &config.node_name_fact else { return Ok(config.node_name_value.clone()) };
    let facts = gather(config, &Options { queries: vec![fact.clone()], ..options(config) });
    let name =
        facts.values.get(fact).and_then(|value| value.as_str()).or((fact == "clientcert").then_some(&config.certname));
    let name = name.filter(|name| !name.is_empty() && !name.contains(['/', '\0']) && !name.starts_with('.'));
    name.map(str::to_owned).with_context(|| format!("The fact {fact}, which node_name_fact names, holds no node name"))
}

pub(super) fn document(config: &Config, node: &str, facts: &Facts) -> String {
    let now = Timestamp::now();
    let expiration =
        now.saturating_add(SignedDuration::try_from(config.runinterval).unwrap_or_default()).unwrap_or(now);
    json!({ "name": node, "values": facts.values, "timestamp": now.to_string(), "expiration": expiration.to_string() })
        .to_string()
}
