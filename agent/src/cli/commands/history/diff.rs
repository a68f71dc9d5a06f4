//! How the catalogs of two runs differ.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use ragent_engine::Outline;
use ragent_engine::outline::Item;
use serde::Serialize;
use serde_json::json;

use crate::cli::arguments::Arguments;
use crate::cli::output;
use crate::display::{location, printable_name};
use crate::state::FORMAT;
use crate::state::history::{History, RunRecord};

#[derive(Serialize)]
struct ResourceDiff<'a> {
    resource: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    /// `added`, `removed` or `changed`
    change: &'static str,
    parameters: BTreeMap<String, Values>,
}

#[derive(Serialize)]
struct Values {
    from: Option<String>,
    to: Option<String>,
}

/// Compares the run's catalog with the last other one before it. For a real run, only real ones count.
pub fn latest(line: &Arguments, history: &History, newer: RunRecord) -> Result<u8> {
    let is_earlier = |run: &RunRecord| run.number < newer.number && (newer.noop || !run.noop) && run.catalog.is_some();
    let older = history.all().filter(is_earlier).find(|run| run.catalog != newer.catalog);
    match older.or_else(|| history.all().filter(is_earlier).last()) {
        Some(older) => between(line, history, &older, &newer),
        None => between(line, history, &newer, &newer),
    }
}

pub fn between(line: &Arguments, history: &History, older: &RunRecord, newer: &RunRecord) -> Result<u8> {
    let old = outline_of(history, older)?;
    let new = outline_of(history, newer)?;
    let found = differences(&old, &new);
    let document = json!({ "format": FORMAT, "from": older.number, "to": newer.number, "resources": found });
    output::json_or_text(line, &document, || {
        let name = |run: &RunRecord| format!("run {} ({})", run.number, run.catalog_name());
        let body = if found.is_empty() { "No resource differs\n".to_owned() } else { found.iter().map(text).collect() };
        format!("From {} to {}\n{body}", name(older), name(newer))
    })
}

fn outline_of(history: &History, run: &RunRecord) -> Result<Outline> {
    ensure!(run.catalog.is_some(), "Run {} had no catalog", run.number);
    history.outline(run)?.with_context(|| format!("The catalog of run {} is no longer kept", run.number))
}

fn declared(outline: &Outline) -> impl Iterator<Item = &Item> {
    outline.items.iter().filter(|item| !item.is_added)
}

/// In the order of the new catalog, and then what was removed. A resource that only moved to another line is the same.
fn differences<'a>(old: &'a Outline, new: &'a Outline) -> Vec<ResourceDiff<'a>> {
    let mut unmatched: HashMap<_, _> = declared(old).map(|item| (item.reference.as_str(), item)).collect();
    let mut found = Vec::new();
    for item in declared(new) {
        let Some(before) = unmatched.remove(item.reference.as_str()) else {
            found.push(ResourceDiff::new(item, "added", Attributes::new(), attributes(new, item)));
            continue;
        };
        let difference = ResourceDiff::new(item, "changed", attributes(old, before), attributes(new, item));
        if !difference.parameters.is_empty() {
            found.push(difference);
        }
    }
    for item in declared(old).filter(|item| unmatched.contains_key(item.reference.as_str())) {
        found.push(ResourceDiff::new(item, "removed", attributes(old, item), Attributes::new()));
    }
    found
}

impl<'a> ResourceDiff<'a> {
    fn new(item: &'a Item, change: &'static str, before: Attributes, after: Attributes) -> Self {
        let mut parameters = BTreeMap::new();
        for name in before.keys().chain(after.keys()) {
            if before.get(name) != after.get(name) {
                parameters
                    .insert(name.clone(), Values { from: before.get(name).cloned(), to: after.get(name).cloned() });
            }
        }
        ResourceDiff { resource: &item.reference, file: item.file.as_deref(), line: item.line, change, parameters }
    }
}

type Attributes = BTreeMap<String, String>;

fn attributes(outline: &Outline, item: &Item) -> Attributes {
    let mut attributes: Attributes = item.parameters.clone().into_iter().collect();
    let containers: Vec<_> = item.containers.iter().map(|at| outline[*at].reference.as_str()).collect();
    if !containers.is_empty() {
        attributes.insert("contained in".to_owned(), containers.join(", "));
    }
    attributes
}

fn text(difference: &ResourceDiff) -> String {
    let sign = match difference.change {
        "added" => '+',
        "removed" => '-',
        _ => '~',
    };
    let mut text =
        format!("{sign} {}{}\n", printable_name(difference.resource), location(difference.file, difference.line));
    for (name, Values { from, to }) in &difference.parameters {
        let [from, to] = [from, to].map(|value| printable_name(value.as_deref().unwrap_or("undef")));
        match sign {
            '+' => text += &format!("    {name}: {to}\n"),
            '~' => text += &format!("    {name}: {from} -> {to}\n"),
            _ => {}
        }
    }
    text
}
