//! Sorts a host's types, facts, functions and settings by how ragent deals with them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use ragent_api::{Reader, Resource, Value};
use ragent_bridge::Bridge;
use ragent_config::{Config, Treatment};
use ragent_engine::{Catalog, Registry, Transaction};
use serde_json::Map;

use super::findings::{DeclaredResource, Item, SettingStatus, Support, UnhonouredSetting};
use crate::run::providers::Providers;
use crate::run::{facts, native_facts};

const LIBUSER: &str = "/usr/sbin/lgroupmod";

fn declaration(resource: &Resource) -> DeclaredResource {
    DeclaredResource { resource: resource.to_string(), file: resource.file, line: resource.line }
}

fn sorted(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by(|one, other| (one.support, &one.name).cmp(&(other.support, &other.name)));
    items
}

pub fn types(transaction: &Transaction) -> Vec<Item> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (resource, route, reason) in transaction.routes() {
        let reason = reason.map(|reason| ragent_base::log::redact(reason, &resource.params.secrets()));
        groups.entry((route, resource.kind.to_lowercase(), reason)).or_default().push(declaration(resource));
    }
    let item = |((route, name, reason), resources)| Item { name, support: Support::from(route), reason, resources };
    groups.into_iter().map(item).collect()
}

/// Each fact with its origin, and the values that the server gets.
pub fn facts(config: &Config, providers: &Providers) -> (Vec<Item>, Map<String, serde_json::Value>) {
    let item = |name: &str, support, reason| Item { name: name.to_owned(), support, reason, resources: Vec::new() };
    let mut items = Vec::new();
    let mut found = native_facts::all(config);
    let from_ruby = match facts::add_custom(config, &mut found, &native_facts::options(config), providers) {
        Ok(names) => names,
        Err(error) => {
            items.push(item("custom facts", Support::Unsupported, Some(format!("{error:#}"))));
            Vec::new()
        }
    };
    for name in found.values.keys() {
        let support = if found.external.contains(name) {
            Support::External
        } else if from_ruby.contains(name) {
            Support::Ruby
        } else {
            Support::Native
        };
        items.push(item(name, support, None));
    }
    (sorted(items), found.values)
}

/// The Deferred functions of each resource that has any, nested ones included.
pub fn calls(catalog: &Catalog) -> HashMap<String, BTreeSet<String>> {
    let of_resource = |resource: &Resource| {
        let mut names = BTreeSet::new();
        for (_, value) in resource.params.iter() {
            value.walk(&mut |value| {
                if let Value::Deferred(call) = value {
                    names.insert(call.0.clone());
                }
            });
        }
        (!names.is_empty()).then(|| (resource.to_string(), names))
    };
    catalog.resources().filter_map(of_resource).collect()
}

/// A class's own parameters are never evaluated, so only those of the routed resources count.
pub fn functions(calls: &HashMap<String, BTreeSet<String>>, transaction: &Transaction, bridge: &Bridge) -> Vec<Item> {
    let mut callers = BTreeMap::<_, Vec<_>>::new();
    for (resource, ..) in transaction.routes() {
        for name in calls.get(&resource.to_string()).into_iter().flatten() {
            callers.entry(name.clone()).or_default().push(declaration(resource));
        }
    }
    let item = |(name, resources): (String, _)| {
        let (support, reason) = match bridge.has_function(&name) {
            Ok(true) => (Support::Ruby, None),
            Ok(false) => (Support::Unsupported, Some("Neither Puppet nor a synced module has it".to_owned())),
            Err(error) => (Support::Unsupported, Some(format!("{error:#}"))),
        };
        Item { name, support, reason, resources }
    };
    sorted(callers.into_iter().map(item).collect())
}

pub fn settings(config: &Config) -> Result<Vec<UnhonouredSetting>> {
    let setting = |it: ragent_config::Unhonoured| {
        let (status, reason) = match it.treatment {
            Treatment::Refused(reason) => (SettingStatus::Refused, reason),
            Treatment::Unused => (SettingStatus::Unused, "it steers a server, another command or Puppet's own logs"),
            Treatment::Unknown => (SettingStatus::Unknown, "ragent knows no such setting, and passes over it"),
        };
        UnhonouredSetting { name: it.name, status, reason, file: config.config.display().to_string(), line: it.line }
    };
    Ok(ragent_config::unhonoured(&config.config)?.into_iter().map(setting).collect())
}

/// Whether the catalog wants Puppet's daemon, if it says.
pub fn puppet_service(catalog: &Catalog) -> Option<bool> {
    let is_puppets = |it: &&Resource| it.kind == "Service" && ["puppet", "puppet.service"].contains(&&*it.name("name"));
    let service = catalog.resources().find(is_puppets)?;
    let wish = |name| Some(matches!(&*service.params.text(name).ok()??, "running" | "true"));
    wish("ensure").max(wish("enable"))
}

/// The groups whose members ragent would change. Without libuser, Puppet passes over `members`, so such a list may
/// have been wrong for years.
pub fn groups_puppet_ignores(catalog: &Catalog, registry: &Registry, host: &Reader) -> Vec<String> {
    if Path::new(LIBUSER).exists() {
        return Vec::new();
    }
    let groups = catalog.resources().filter(|resource| resource.kind == "Group");
    groups.filter(|group| members_differ(group, registry, host) == Some(true)).map(Resource::to_string).collect()
}

/// `None` if the group names no members, does not exist, or can't be looked at.
fn members_differ(group: &Resource, registry: &Registry, host: &Reader) -> Option<bool> {
    let lists = group.params.texts("members").ok()??;
    let wanted: BTreeSet<_> = lists.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
    let found = registry.get("Group")?.inventory().ok()?.inspect(group, host).ok()?;
    if found.get("ensure").is_some_and(Value::is_absent) {
        return None;
    }
    let current: BTreeSet<_> = found.texts("members").ok().flatten().unwrap_or_default().into_iter().collect();
    let is_whole = group.params.flag("auth_membership").ok().flatten() == Some(true);
    Some(if is_whole { wanted != current } else { !wanted.is_subset(&current) })
}

/// What an operator should know, though it does not stand in the way.
pub fn notes(catalog: &Catalog) -> Vec<String> {
    let mut notes = Vec::new();
    for resource in catalog.resources().filter(|resource| is_puppet_job(resource)) {
        notes.push(format!("{resource} seems to start `puppet agent`, which after a swap starts ragent."));
    }
    notes
}

fn is_puppet_job(resource: &Resource) -> bool {
    let is_job = |path: &str| path.starts_with("/etc/cron") || path.contains("/systemd/system/");
    let script = match resource.kind {
        "Cron" => resource.params.text("command"),
        "File" if is_job(&resource.name("path")) => resource.params.text("content"),
        _ => return false,
    };
    script.ok().flatten().is_some_and(|script| starts_puppet(&script))
}

/// Whether a script, crontab or unit file seems to run Puppet's agent.
pub fn starts_puppet(script: &str) -> bool {
    script.lines().any(|line| line.contains("puppet agent") && !line.trim_start().starts_with('#'))
}
