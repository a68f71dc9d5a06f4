//! Finds where two noop runs differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ragent_api::Resource;
use ragent_engine::Catalog;
use serde_json::{Map, Value, json};

use super::findings::{Comparison, Difference};
use crate::run::reuse::is_volatile;

/// One agent's noop run.
pub struct NoopRun {
    pub facts: Map<String, Value>,
    pub catalog: Catalog,
    /// In the form that a server is sent.
    pub report: Value,
    /// Why the catalog was not applied.
    pub error: Option<String>,
}

pub fn compare(theirs: &NoopRun, ours: &NoopRun, scratch: &Path) -> Comparison {
    let their_plan = plan(&theirs.report, scratch);
    let our_plan = plan(&ours.report, scratch);
    let changes = match (&theirs.error, &ours.error) {
        (None, None) => compare_plans(&their_plan, &our_plan),
        // A host that neither agent can converge has proved nothing.
        (puppet, ragent) => {
            let outcome = |error: &Option<String>| {
                json!([error.as_ref().map_or("applies it".to_owned(), |error| format!("fails: {error}"))])
            };
            vec![Difference { name: "The whole catalog".to_owned(), puppet: outcome(puppet), ragent: outcome(ragent) }]
        }
    };
    let count =
        |plan: &Plan| plan.values().filter(|steps| steps.keys().any(|step| *step != PlannedStep::Fails)).count();
    Comparison {
        puppet_changes: count(&their_plan),
        ragent_changes: count(&our_plan),
        facts: compare_facts(&theirs.facts, &ours.facts),
        catalog: compare_catalogs(&theirs.catalog, &ours.catalog),
        changes,
    }
}

pub fn compare_facts(theirs: &Map<String, Value>, ours: &Map<String, Value>) -> Vec<Difference> {
    let mut found = Vec::new();
    compare_maps(theirs, ours, &[], &mut found);
    found
}

fn compare_maps(theirs: &Map<String, Value>, ours: &Map<String, Value>, path: &[&str], found: &mut Vec<Difference>) {
    for key in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        let path = [path, &[key.as_str()]].concat();
        match (theirs.get(key), ours.get(key)) {
            (Some(Value::Object(theirs)), Some(Value::Object(ours))) => compare_maps(theirs, ours, &path, found),
            (Some(theirs), Some(ours)) if theirs == ours || is_volatile(&path) => {}
            (theirs, ours) => {
                found.push(Difference { name: path.join("."), puppet: json!(theirs), ragent: json!(ours) })
            }
        }
    }
}

/// Values are never shown: a catalog holds secrets that nobody marked as such.
pub fn compare_catalogs(theirs: &Catalog, ours: &Catalog) -> Vec<Difference> {
    fn by_reference(catalog: &Catalog) -> BTreeMap<String, &Resource> {
        catalog.resources().map(|resource| (resource.to_string(), resource)).collect()
    }
    let mut found = Vec::new();
    if theirs.environment != ours.environment {
        let puppet = json!(theirs.environment);
        let ragent = json!(ours.environment);
        found.push(Difference { name: "environment".to_owned(), puppet, ragent });
    }
    let theirs = by_reference(theirs);
    let ours = by_reference(ours);
    for reference in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        let (Some(one), Some(other)) = (theirs.get(reference), ours.get(reference)) else {
            let [puppet, ragent] = [&theirs, &ours].map(|all| json!(all.get(reference).map(|_| "declared")));
            found.push(Difference { name: reference.clone(), puppet, ragent });
            continue;
        };
        let names: BTreeSet<_> = one.params.iter().chain(other.params.iter()).map(|(name, _)| name).collect();
        for name in names.into_iter().filter(|name| one.params.get(name) != other.params.get(name)) {
            let [puppet, ragent] = match (one.params.has(name), other.params.has(name)) {
                (true, true) => [json!("one value"), json!("another value")],
                (theirs, ours) => [theirs, ours].map(|has| json!(has.then_some("set"))),
            };
            found.push(Difference { name: format!("{reference}/{name}"), puppet, ragent });
        }
    }
    found
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum PlannedStep {
    Changes { property: String, from: Vec<String>, to: Vec<String> },
    Fails,
}

/// What an agent would do about each resource that is not in sync, with the agent's own words for it.
type Plan = BTreeMap<String, BTreeMap<PlannedStep, String>>;

fn plan(report: &Value, scratch: &Path) -> Plan {
    let mut plan = Plan::new();
    for (reference, status) in report["resource_statuses"].as_object().into_iter().flatten() {
        let events = status["events"].as_array().into_iter().flatten();
        let mut steps: BTreeMap<_, _> = events.filter_map(step).collect();
        if status["failed"] == true {
            steps.entry(PlannedStep::Fails).or_insert_with(|| "fails".to_owned());
        }
        // A tidy of /tmp meets the check's own files.
        if !steps.is_empty() && !reference.contains(&*scratch.to_string_lossy()) {
            plan.insert(reference.clone(), steps);
        }
    }
    plan
}

fn step(event: &Value) -> Option<(PlannedStep, String)> {
    let message = event["message"].as_str().unwrap_or_default();
    let message = message.trim_end_matches(" (corrective)").trim_end_matches(" (noop)");
    match (event["status"].as_str()?, event["property"].as_str()) {
        ("failure", _) => Some((PlannedStep::Fails, format!("fails: {message}"))),
        ("noop", Some(property)) => {
            let from = texts(&event["previous_value"]);
            let mut to = texts(&event["desired_value"]);
            // Content that comes with a new file is named only in the words.
            if property == "ensure" {
                to.extend(checksums(message));
            }
            Some((
                PlannedStep::Changes { property: property.to_owned(), from, to },
                format!("changes {property}: {message}"),
            ))
        }
        _ => None,
    }
}

/// A value whatever its form: Puppet reports numbers, symbols and lists of one in several ways.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        other => vec![other.to_string()],
    }
}

fn checksums(message: &str) -> impl Iterator<Item = String> {
    message.split('\'').filter(|word| word.starts_with('{') && word.contains('}')).map(str::to_owned)
}

fn compare_plans<'a>(theirs: &'a Plan, ours: &'a Plan) -> Vec<Difference> {
    let steps = |plan: &'a Plan, reference: &str| plan.get(reference).map(|steps| steps.keys().collect::<Vec<_>>());
    let words =
        |plan: &Plan, reference: &str| json!(plan.get(reference).map(|steps| steps.values().collect::<Vec<_>>()));
    let mut found = Vec::new();
    for reference in theirs.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
        if steps(theirs, reference) != steps(ours, reference) {
            found.push(Difference {
                name: reference.clone(),
                puppet: words(theirs, reference),
                ragent: words(ours, reference),
            });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_differ_by_leaf_and_volatile_ones_only_by_presence() {
        let theirs =
            json!({"os": {"name": "a", "same": 1}, "uptime": "1", "memoryfree": "2", "memory": {"swap": {"used": 1}}});
        let ours = json!({"os": {"name": "b", "same": 1}, "uptime": "2", "memory": {"swap": {"used": 2}}});
        let mut found = Vec::new();
        compare_maps(theirs.as_object().unwrap(), ours.as_object().unwrap(), &[], &mut found);
        assert_eq!(found.iter().map(|it| it.name.as_str()).collect::<Vec<_>>(), ["memoryfree", "os.name"]);
    }

    #[test]
    fn plans_agree_whatever_their_words_and_only_with_the_same_values() {
        let report = |words: &str, mode: Value| {
            let failure = json!({"events": [{"status": "failure", "message": words}]});
            let event = json!({"status": "noop", "property": "mode", "message": words, "desired_value": mode});
            let change = json!({"events": [event]});
            let statuses = json!({"Exec[a]": failure, "File[/b]": change, format!("File[/scratch/{words}]"): change});
            plan(&json!({"resource_statuses": statuses}), Path::new("/scratch"))
        };
        assert_eq!(compare_plans(&report("x", json!("644")), &report("y", json!([644]))), []);
        assert_eq!(compare_plans(&report("x", json!("644")), &report("x", json!("600")))[0].name, "File[/b]");
    }
}
