//! The facts that a run sends.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use ragent_base::log;
use ragent_bridge::{Bridge, CoreFacts, CustomFacts};
use ragent_config::{Config, RubyFacts};
use ragent_facts::custom::{self, Division, Kept};
use ragent_facts::{Facts, Options, Timing};
use ragent_release::VENDOR_PREFIX;
use serde_json::{Map, Value, json};

use super::modules;

/// Facter's library is on the load path too, and has these where facts would be.
const FACTERS_OWN: [&str; 2] = ["config.rb", "version.rb"];

pub fn options(config: &Config) -> Options {
    Options {
        facter: config.followed.facter(),
        external_dirs: [modules::fact_directories(config, "facts.d"), vec![config.pluginfactdest.path.clone()]]
            .concat(),
        cache_dir: Some(config.statedir.join("ragent/facts")),
        include_legacy: config.include_legacy_facts,
        ..Options::default()
    }
}

/// Facter's facts and `puppetversion`. What could not be found out is logged.
pub fn gather(config: &Config, options: &Options) -> Facts {
    let mut facts = ragent_facts::gather(options);
    for warning in facts.problems.iter() {
        log::warning!("{warning}");
    }
    facts.values.entry("puppetversion").or_insert_with(|| json!(config.puppet_version));
    facts
}

/// The directories in which Puppet's agent looks for facts written in Ruby, in Facter's order.
pub fn ruby_directories(config: &Config) -> Vec<PathBuf> {
    let listed = |list: &str| Vec::from_iter(list.split(':').filter(|it| !it.is_empty()).map(PathBuf::from));
    let in_variable = |name: &str| listed(&std::env::var(name).unwrap_or_default());
    let ruby = ragent_bridge::interpreter(&config.ruby).ok();
    // The vendors' `puppet` command clears it.
    let reads_rubylib = ruby.as_ref().is_none_or(|ruby| !ruby.starts_with(VENDOR_PREFIX));
    let mut load_path = if reads_rubylib { in_variable("RUBYLIB") } else { Vec::new() };
    load_path.extend(ragent_facts::ruby_load_path(ruby.as_deref()));
    let vendored = std::fs::read_dir(&config.vendormoduledir).into_iter().flatten().flatten();
    load_path.extend(BTreeSet::from_iter(vendored.map(|module| module.path().join("lib"))));
    load_path.push(config.libdir.path.clone());

    let mut directories = Vec::from_iter(load_path.iter().map(|directory| directory.join("facter")));
    directories.extend(in_variable("FACTERLIB"));
    directories.extend(ragent_facts::custom_dirs());
    directories.extend(modules::fact_directories(config, "lib/facter"));
    directories.extend(listed(&config.factpath));
    directories.push(config.plugindest.join("facter"));
    directories
}

/// The files in them, in the order in which Facter loads them.
pub fn ruby_files(config: &Config) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut directories = BTreeSet::new();
    for directory in ruby_directories(config).into_iter().filter(|directory| directories.insert(directory.clone())) {
        let names = std::fs::read_dir(&directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let is_fact = |name: &OsString| {
            let is_part_of_facter =
                FACTERS_OWN.iter().any(|own| name == own) && directory.with_extension("rb").exists();
            name.as_bytes().ends_with(b".rb") && !name.as_bytes().starts_with(b".") && !is_part_of_facter
        };
        files.extend(BTreeSet::from_iter(names.filter(is_fact)).iter().map(|name| directory.join(name)));
    }
    files
}

/// Whether some of them have no native equivalent, and so will probably start Ruby.
pub(super) fn expects_ruby(config: &Config) -> bool {
    ruby_files(config).iter().any(|file| !config.native_facts || !custom::is_known(file))
}

fn list_for_message(files: &[(PathBuf, String)]) -> String {
    let by_directory = files.chunk_by(|one, next| one.0.parent() == next.0.parent()).filter_map(|files| {
        let names: Vec<_> = files.iter().filter_map(|(file, _)| Some(file.file_name()?.to_string_lossy())).collect();
        Some(format!("{} in {}", names.join(", "), files[0].0.parent()?.display()))
    });
    by_directory.collect::<Vec<_>>().join("; ")
}

/// Facts for a catalog. It is an error if one is missing that Puppet would have had, since that could change it.
pub(super) fn for_server(config: &Config, bridge: &Bridge) -> Result<Facts> {
    let mut facts = native(config);
    let losses = Vec::from_iter(facts.losses().map(|loss| format!("{}: {}", loss.source, loss.message)));
    ensure!(
        losses.is_empty(),
        "Not sending facts, because the catalog may depend on the missing ones. {}. \
         To go on without a fact, add it to the blocklist in facter.conf",
        losses.join(". ")
    );
    match (add_custom(config, &mut facts, &options(config), bridge), config.ruby_facts) {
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
pub fn add_custom(config: &Config, facts: &mut Facts, options: &Options, bridge: &Bridge) -> Result<Vec<String>> {
    let files = ruby_files(config);
    if files.is_empty() {
        bridge.use_facts(for_ruby(facts));
        return Ok(Vec::new());
    }
    let agent = config.native_facts.then_some(for_stand_ins(config, bridge)?);
    let Division { stand_ins, for_ruby: rest } = custom::stand_in(&files, facts, agent.clone(), options);
    let kept = Kept::load(&rest, facts, options);
    let cached = kept.values();
    let described = stand_ins.iter().map(|it| json!({"file": it.file, "provides": it.provides, "reads": it.reads}));
    bridge.use_facts(CoreFacts { stand_ins: described.collect(), kept: cached.clone(), ..for_ruby(facts) });

    let mut values = if rest.is_empty() || kept.is_whole() {
        cached
    } else {
        let answer = bridge.custom_facts(&options.queries);
        let found = answer
            .map_err(|error| anyhow!("These facts are written in Ruby: {}. {error:#}", list_for_message(&rest)))?;
        for stand_in in stand_ins.iter().filter(|stand_in| found.redone.contains(&stand_in.file)) {
            for name in stand_in.provides.iter() {
                drop(facts.values.shift_remove(*name));
            }
        }
        let first_in_ruby = files.iter().position(|file| rest.iter().any(|(other, _)| other == file));
        let after_it = &files[first_in_ruby.unwrap_or(files.len())..];
        let mut later = stand_ins.clone();
        later.retain(|stand_in| after_it.contains(&stand_in.file) && !found.redone.contains(&stand_in.file));
        if let Some(agent) = agent.filter(|_| !later.is_empty()) {
            custom::look_again(&later, facts, agent, options);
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

fn for_stand_ins(config: &Config, bridge: &Bridge) -> Result<custom::Agent> {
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

pub(super) fn for_ruby(facts: &Facts) -> CoreFacts {
    let values = facts.withheld.clone().into_iter().chain(facts.values.clone()).collect();
    CoreFacts { values, external: facts.external.iter().cloned().collect(), ..CoreFacts::default() }
}

/// All that needs no Ruby: Facter's core and external facts, and the agent's own.
pub(super) fn native(config: &Config) -> Facts {
    let mut facts = gather(config, &options(config));
    facts.values.extend(of_agent(config));
    if config.is_set("environment") {
        facts.values.insert("agent_specified_environment".to_owned(), json!(config.environment));
    }
    facts
}

pub fn of_agent(config: &Config) -> Map<String, Value> {
    let own = [
        ("clientcert", json!(config.certname)),
        ("clientversion", json!(config.puppet_version)),
        ("clientnoop", json!(config.noop)),
    ];
    let implementation = config.followed.release.implementation().map(|name| ("implementation", json!(name)));
    own.into_iter().chain(implementation).map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The value of `node_name_fact`, or else `node_name_value`.
pub(super) fn node_name(config: &Config) -> Result<String> {
    let Some(fact) = &config.node_name_fact else { return Ok(config.node_name_value.clone()) };
    let facts = gather(config, &Options { queries: vec![fact.clone()], ..options(config) });
    if let Some(loss) = facts.losses().next() {
        bail!("The fact {fact}, which node_name_fact names, can't be relied on. {loss}");
    }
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
