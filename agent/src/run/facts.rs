//! The facts that a run sends.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use ragent_api::log;
use ragent_config::{Config, RubyFacts};
use ragent_facts::{Facts, Options};
use serde_json::json;

pub fn options(config: &Config) -> Options {
    Options {
        external_dirs: vec![config.pluginfactdest.path.clone()],
        cache_dir: Some(config.vardir.join("ragent/facts")),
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

/// The files of facts that Puppet would load and ragent can't, as a list for a message.
pub fn written_in_ruby(config: &Config) -> Option<String> {
    let from_environment = std::env::var("FACTERLIB").unwrap_or_default();
    let named = config.factpath.split(':').chain(from_environment.split(':')).filter(|folder| !folder.is_empty());
    let folders = named.map(PathBuf::from).chain([config.plugindest.join("facter"), config.libdir.join("facter")]);
    let files = folders.flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let files: BTreeSet<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "rb")).collect();
    let files = Vec::from_iter(files);
    let by_folder = files.chunk_by(|one, next| one.parent() == next.parent()).filter_map(|files| {
        let names: Vec<_> = files.iter().filter_map(|file| Some(file.file_name()?.to_string_lossy())).collect();
        Some(format!("{} in {}", names.join(", "), files[0].parent()?.display()))
    });
    Some(by_folder.collect::<Vec<_>>().join("; ")).filter(|list| !list.is_empty())
}

/// Facts for the server. Left out quietly, those written in Ruby would change the catalog unnoticed.
pub(super) fn for_server(config: &Config) -> Result<Facts> {
    match (written_in_ruby(config), config.ruby_facts) {
        (Some(files), RubyFacts::Fail) => bail!(
            "Not sending facts, because these are written in Ruby, which ragent does not run, and the catalog may \
             depend on them: {files}. To go on without them, set ruby_facts = warn"
        ),
        (Some(files), RubyFacts::Warn) => log::warning(format_args!(
            "Sending facts without those written in Ruby (ruby_facts = warn), so the catalog may differ from \
             Puppet's: {files}"
        )),
        (None, _) => {}
    }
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
    Ok(facts)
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
