//! The facts that a run sends: the native ones, and those of the modules' fact files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use ragent_base::log;
use ragent_bridge::{Bridge, CoreFacts, CustomFacts};
use ragent_config::{Config, RubyFacts};
use ragent_facts::custom::{self, FactFiles, RubyFactCache};
use ragent_facts::{Facts, Options, Timing};
use ragent_net::Client;
use serde_json::{Map, Value, json};

use super::current::Run;
use super::fact_files;
use super::native_facts::{self, for_ruby};
use super::providers::{Plugins, Providers};

/// Whether some fact files have no native equivalent, and so will probably start Ruby.
pub(super) fn expects_ruby(config: &Config, providers: &Providers) -> bool {
    let files = fact_files::files_in(&providers.fact_directories);
    files.iter().any(|file| !config.native_facts || !custom::is_known(file))
}

/// Facts for a catalog. It is an error if one is missing that Puppet would have had, since that could change it.
pub(super) fn for_server(config: &Config, providers: &Providers) -> Result<Facts> {
    let mut facts = native_facts::all(config);
    let fatal_problems: Vec<_> =
        facts.fatal_problems().map(|problem| format!("{}: {}", problem.source, problem.message)).collect();
    ensure!(
        fatal_problems.is_empty(),
        "Not sending facts, because the catalog may depend on the missing ones. {}. \
         To go on without a fact, add it to the blocklist in facter.conf",
        fatal_problems.join(". ")
    );
    match (add_custom(config, &mut facts, &native_facts::options(config), providers), config.ruby_facts) {
        (Err(error), RubyFacts::Fail) => bail!(
            "Not sending facts, because the catalog may depend on the missing ones. {error:#}. \
             To go on without them, set ruby_facts = warn"
        ),
        (Err(error), RubyFacts::Warn) => log::warning!(
            "Sending facts without those written in Ruby (ruby_facts = warn), so the catalog may differ from \
             Puppet's. {error:#}"
        ),
        (Ok(_), _) => {}
    }
    Ok(facts)
}

/// Adds the facts of the modules' fact files, or those that the queries ask for. Ruby is only started for a file
/// without a native equivalent. Returns the names of the facts that came from Ruby.
pub fn add_custom(config: &Config, facts: &mut Facts, options: &Options, providers: &Providers) -> Result<Vec<String>> {
    let bridge = &providers.bridge;
    let files = fact_files::files_in(&providers.fact_directories);
    if files.is_empty() {
        bridge.use_facts(for_ruby(facts));
        return Ok(Vec::new());
    }
    let agent = if config.native_facts { Some(agent_for_native_equivalents(config, bridge)?) } else { None };
    let FactFiles { native_equivalents, for_ruby: rest } =
        custom::run_native_equivalents(&files, facts, agent.clone(), options);
    let kept = RubyFactCache::load(&rest, facts, options);
    let cached = kept.values();
    let described =
        native_equivalents.iter().map(|it| json!({"file": it.file, "provides": it.provides, "reads": it.reads}));
    bridge.use_facts(CoreFacts { native_equivalents: described.collect(), kept: cached.clone(), ..for_ruby(facts) });

    let mut values = if rest.is_empty() || kept.is_complete() {
        cached
    } else {
        let answer = bridge.custom_facts(&options.queries);
        let found = answer
            .map_err(|error| anyhow!("These facts are written in Ruby: {}. {error:#}", list_for_message(&rest)))?;
        for equivalent in native_equivalents.iter().filter(|equivalent| found.redone.contains(&equivalent.file)) {
            for name in equivalent.provides.iter() {
                facts.values.shift_remove(*name);
            }
        }
        let first_in_ruby = files.iter().position(|file| rest.iter().any(|(other, _)| other == file));
        let after_it = &files[first_in_ruby.unwrap_or(files.len())..];
        let mut later = native_equivalents.clone();
        later.retain(|equivalent| after_it.contains(&equivalent.file) && !found.redone.contains(&equivalent.file));
        if let Some(agent) = agent
            && !later.is_empty()
        {
            custom::rerun_native_equivalents(&later, facts, agent, options);
        }
        facts.timings.extend(timings(&found, &cached));
        if options.queries.is_empty() {
            kept.renew(&found.values);
        }
        found.values
    };
    values.retain(|_, value| !value.is_null());
    let names = values.keys().cloned().collect();
    facts.values.extend(values);
    Ok(names)
}

fn agent_for_native_equivalents(config: &Config, bridge: &Bridge) -> Result<custom::Agent> {
    Ok(custom::Agent {
        vardir: config.show("vardir")?,
        environmentpath: config.show("environmentpath")?,
        server: config.server.clone(),
        contested_types: ["package", "service"].into_iter().filter(|kind| bridge.has_rival_default(kind)).collect(),
    })
}

fn timings(found: &CustomFacts, cached: &Map<String, Value>) -> impl Iterator<Item = Timing> {
    found.values.keys().filter_map(|fact| {
        let elapsed = Duration::try_from_secs_f64(*found.seconds.get(fact)?).ok()?;
        Some(Timing { fact: fact.clone(), elapsed, cached: cached.contains_key(fact) })
    })
}

fn list_for_message(files: &[(PathBuf, String)]) -> String {
    let by_directory = files.chunk_by(|one, next| one.0.parent() == next.0.parent()).filter_map(|files| {
        let names: Vec<_> = files.iter().filter_map(|(file, _)| Some(file.file_name()?.to_string_lossy())).collect();
        Some(format!("{} in {}", names.join(", "), files[0].0.parent()?.display()))
    });
    by_directory.collect::<Vec<_>>().join("; ")
}

/// The facts as a server gets them.
pub fn document(config: &Config, node: &str, values: &Map<String, Value>) -> String {
    let now = Timestamp::now();
    let interval = SignedDuration::try_from(config.runinterval).unwrap_or_default();
    let expiration = now.saturating_add(interval).unwrap_or(now);
    json!({ "name": node, "values": values, "timestamp": now.to_string(), "expiration": expiration.to_string() })
        .to_string()
}

/// Gathers them with a Ruby of their own, outside a request for a catalog.
pub(super) fn fresh_document(config: &Arc<Config>, node: &str, environment: &str) -> Result<String> {
    let providers = Providers::new(config, Plugins::Synced { environment, server: None });
    Ok(document(config, node, &for_server(config, &providers)?.values))
}

/// `announce` is given the server.
pub(super) fn upload(
    config: &Arc<Config>,
    client: &Client,
    node: &str,
    environment: &str,
    announce: impl FnOnce(String),
) -> Result<()> {
    let document = fresh_document(config, node, environment)?;
    announce(client.choose_server()?);
    Ok(client.put_facts(node, environment, document)?)
}

pub(super) fn resubmit(run: &mut Run, client: &Client) {
    let started = Instant::now();
    let node = &run.report.host;
    let announce = |server| log::info!("Uploading facts for {node} to {server}");
    if let Err(error) = upload(&run.config, client, node, &run.report.environment, announce) {
        log::error!("Failed to submit facts: {error:#}");
    }
    run.report.add_time("resubmit_facts", started.elapsed());
}
