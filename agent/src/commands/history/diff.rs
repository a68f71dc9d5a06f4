//! How the catalogs of two runs differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};
use ragent_config::CommandLine;
use ragent_engine::Outline;
use ragent_engine::outline::Item;
use serde::Serialize;
use serde_json::json;

use crate::commands::answer;
use crate::history::{FORMAT, History, RunRecord};
use crate::wording::{located, printable_name};

#[derive(Serialize)]
struct Difference<'a> {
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
pub fn latest(line: &CommandLine, history: &History, newer: RunRecord) -> Result<u8> {
    let is_earlier = |run: &RunRecord| run.number < newer.number && (newer.noop || !run.noop) && run.catalog.is_some();
    let older = history.all().filter(is_earlier).find(|run| run.catalog != newer.catalog);
    match older.or_else(|| history.all().filter(is_earlier).last()) {
        Some(older) => between(line, history, &older, &newer),
        None => between(line, history, &newer, &newer),
    }
}

pub fn between(line: &CommandLine, history: &History, older: &RunRecord, newer: &RunRecord) -> Result<u8> {
    let outline = |run: &RunRecord| {
        run.catalog.as_ref().with_context(|| format!("Run {} had no catalog", run.number))?;
        history.outline(run)?.with_context(|| format!("The catalog of run {} is no longer kept", run.number))
    };
    let old = outline(older)?;
    let new = outline(newer)?;
    let found = differences(&old, &new);
    let document = json!({ "format": FORMAT, "from": older.number, "to": newer.number, "resources": found });
    answer(line, &document, || {
        let name = |run: &RunRecord| format!("run {} ({})", run.number, run.catalog_name());
        let body = if found.is_empty() { "No resource differs\n".to_owned() } else { found.iter().map(text).collect() };
        format!("From {} to {}\n{body}", name(older), name(newer))
    })
}

/// In the order of the new catalog, and then what was removed. A resource that only moved to another line is the same.
fn differences<'a>(old: &'a Outline, new: &'a Outline) -> Vec<Difference<'a>> {
    let declared = |outline: &'a Outline| outline.items.iter().filter(|item| !item.is_added);
    let mut unmatched: HashMap<_, _> = declared(old).map(|item| (item.reference.as_str(), item)).collect();
    let compare = |item: &'a Item, before: Option<&Item>, after: Option<&Item>| {
        let mut from = attributes(old, before);
        let mut to = attributes(new, after);
        let names: BTreeSet<_> = from.keys().chain(to.keys()).cloned().collect();
        let values = names.into_iter().map(|name| (Values { from: from.remove(&name), to: to.remove(&name) }, name));
        let parameters = values.filter(|(it, _)| it.from != it.to).map(|(values, name)| (name, values)).collect();
        let change = match (before, after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        Difference { resource: &item.reference, file: item.file.as_deref(), line: item.line, change, parameters }
    };
    let mut found: Vec<_> =
        declared(new).map(|item| compare(item, unmatched.remove(item.reference.as_str()), Some(item))).collect();
    found.retain(|it| it.change == "added" || !it.parameters.is_empty());
    let removed = declared(old).filter(|item| unmatched.contains_key(item.reference.as_str()));
    found.extend(removed.map(|item| compare(item, Some(item), None)));
    found
}

fn attributes(outline: &Outline, item: Option<&Item>) -> BTreeMap<String, String> {
    let Some(item) = item else { return BTreeMap::new() };
    let containers = Vec::from_iter(item.containers.iter().map(|at| outline[*at].reference.as_str())).join(", ");
    let placed = (!containers.is_empty()).then(|| ("contained in".to_owned(), containers));
    item.parameters.clone().into_iter().chain(placed).collect()
}

fn text(difference: &Difference) -> String {
    let sign = match difference.change {
        "added" => '+',
        "removed" => '-',
        _ => '~',
    };
    let mut text =
        format!("{sign} {}{}\n", printable_name(difference.resource), located(difference.file, difference.line));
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
