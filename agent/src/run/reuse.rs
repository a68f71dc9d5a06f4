//! The deploy stamp, and whether the cached catalog is still what the server would compile.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ragent_api::FileKind;
use ragent_base::checksum::Algorithm;
use ragent_base::remote::{Query, Remote};
use ragent_config::{Config, Origin};
use ragent_net::{Client, Files};
use serde_json::{Map, Value};

use super::baseline;
use super::current::Run;
use super::environment::EnvironmentChoice;
use crate::display::rough_duration;
use crate::state::cache::Cached;
use crate::state::deploys::CompileInputs;

/// They go into a request for a catalog, or say who compiles it.
const REQUEST_SETTINGS: [&str; 9] = [
    "deploy_stamp",
    "rich_data",
    "server",
    "server_list",
    "serverport",
    "srv_domain",
    "static_catalogs",
    "supported_checksum_types",
    "use_srv_records",
];

/// The checksum of the stamp's content.
pub(super) fn read_stamp(source: &str, client: &Rc<Client>, environment: &str) -> Result<String> {
    let query = Query { follow_links: true, checksum: Algorithm::Sha256, source_permissions: "ignore" };
    let found = Files::new(Rc::clone(client), environment).metadata(source, &query);
    let found = found.with_context(|| format!("Could not read the deploy stamp {source}"))?;
    let found = found.with_context(|| format!("Environment '{environment}' has no deploy stamp {source}"))?;
    let is_file = found.kind != FileKind::Directory && found.checksum.algorithm.is_digest();
    ensure!(is_file, "The deploy stamp {source} is not a file");
    Ok(found.checksum.value)
}

/// For the daemon's poll: the environment that the next run will ask for, and its stamp.
pub fn poll_stamp(config: &Config) -> Result<(String, String)> {
    let source = config.deploy_stamp.as_deref().context("deploy_stamp is not set")?;
    // The daemon backs off by itself. A server's `Retry-After` is still obeyed.
    let mut overrides = config.overrides().clone();
    overrides.set("server_retries", "0");
    let client = Rc::new(Client::new(Arc::new(config.reload(&overrides)?)));
    let environment = EnvironmentChoice::offline(config).name;
    let stamp = read_stamp(source, &client, &environment)?;
    Ok((environment, stamp))
}

/// Whether a deploy has reached the host once this run has its catalog.
pub(super) fn records_inputs(run: &Run) -> bool {
    let has_own_tags = ["tags", "skip_tags"].iter().any(|name| run.config.origin(name) == Origin::CommandLine);
    baseline::is_binding(run) && (run.has_daemon || !has_own_tags)
}

/// The stamp must have been read before the plugins and the catalog, or a deploy between them would be missed.
pub(super) fn inputs(run: &Run, stamp: String, facts: &Map<String, Value>, document: &[u8]) -> CompileInputs {
    CompileInputs {
        stamp,
        request: request_digest(run),
        plugins: plugins_digest(&run.config),
        facts: fact_digests(facts, &run.config.volatile_facts),
        catalog: digest(document),
    }
}

/// The cached catalog and its inputs, as far as can be told without the server and the facts. An error says why not.
pub(super) fn candidate(run: &Run) -> Result<(Cached, CompileInputs)> {
    let config = &run.config;
    let environment = &run.report.environment;
    let inputs = run.state.deploys.of(environment).context("no catalog of this environment has a deploy stamp yet")?;
    let cached = run.state.cache.own(&run.report.host, environment);
    let cached = cached.filter(|cached| digest(&cached.document) == inputs.catalog);
    let cached = cached.context("the catalog that was compiled last is not in the cache")?;
    let age = cached.age().unwrap_or(Duration::MAX);
    let is_young = age < config.catalog_reuse && !config.cached_catalog_max_age.exceeded_by(age);
    ensure!(is_young, "the cached catalog is {} old", rough_duration(age.as_secs().min(i64::MAX as u64) as i64));

    let history = run.state.history.open()?;
    let last = history.runs(false).find(|run| run.command == "agent").context("no run is on record")?;
    ensure!(!last.has_failed() && !last.cached_on_failure, "run {} had failures", last.number);
    ensure!(request_digest(run) == inputs.request, "the certificate or a setting has changed");
    ensure!(plugins_digest(config) == inputs.plugins, "the plugins on this host have changed");
    Ok((cached, inputs))
}

pub(super) fn ensure_same_facts(config: &Config, facts: &Map<String, Value>, inputs: &CompileInputs) -> Result<()> {
    let now = fact_digests(facts, &config.volatile_facts);
    let mut names: Vec<_> = now.keys().chain(inputs.facts.keys()).map(String::as_str).collect();
    names.retain(|name| now.get(*name) != inputs.facts.get(*name));
    names.sort_unstable();
    names.dedup();
    if !names.is_empty() {
        bail!("these facts have changed: {}", names.join(", "));
    }
    Ok(())
}

/// These change from one moment to the next.
pub fn is_volatile(path: &[&str]) -> bool {
    match path {
        ["load_averages" | "system_uptime", ..] | ["processors", "speed"] => true,
        ["uptime" | "uptime_days" | "uptime_hours" | "uptime_seconds"] => true,
        ["memoryfree" | "memoryfree_mb" | "swapfree" | "swapfree_mb"] => true,
        ["memory" | "mountpoints", _, amount] => {
            ["available", "available_bytes", "used", "used_bytes", "capacity"].contains(amount)
        }
        _ => false,
    }
}

fn fact_digests(facts: &Map<String, Value>, also_volatile: &[String]) -> BTreeMap<String, String> {
    let mut digests = BTreeMap::new();
    for (name, value) in facts {
        if let Some(steady) = steady_part(value, &[name], also_volatile) {
            digests.insert(name.clone(), digest(steady.to_string().as_bytes()));
        }
    }
    digests
}

/// With the keys of its maps sorted.
fn steady_part(value: &Value, path: &[&str], also_volatile: &[String]) -> Option<Value> {
    if is_volatile(path) || also_volatile.contains(&path.join(".")) {
        return None;
    }
    let Value::Object(parts) = value else { return Some(value.clone()) };
    let mut steady = Map::new();
    for (key, part) in parts {
        if let Some(part) = steady_part(part, &[path, &[key.as_str()]].concat(), also_volatile) {
            steady.insert(key.clone(), part);
        }
    }
    steady.sort_keys();
    Some(Value::Object(steady))
}

fn digest(bytes: &[u8]) -> String {
    Algorithm::Sha256.of(bytes).value
}

/// The certificate gives the trusted facts.
fn request_digest(run: &Run) -> String {
    let mut text = run.report.host.clone();
    for name in REQUEST_SETTINGS {
        text += &format!("\n{}", run.config.show(name).unwrap_or_default());
    }
    digest(&[text.into_bytes(), std::fs::read(&run.config.hostcert).unwrap_or_default()].concat())
}

/// A run in another environment, even a noop run, leaves that one's plugins.
fn plugins_digest(config: &Config) -> String {
    let mut lines = Vec::new();
    list_files(&config.plugindest, &mut lines);
    list_files(&config.pluginfactdest, &mut lines);
    lines.sort_unstable();
    digest(lines.join("\n").as_bytes())
}

fn list_files(directory: &Path, lines: &mut Vec<String>) {
    for entry in std::fs::read_dir(directory).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(found) if found.is_dir() => list_files(&entry.path(), lines),
            Ok(found) => lines.push(format!(
                "{} {} {} {}",
                entry.path().display(),
                found.len(),
                found.mtime(),
                found.mtime_nsec()
            )),
            Err(_) => {}
        }
    }
}
