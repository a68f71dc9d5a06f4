//! Finds where two noop runs differ.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use ragent_api::Resource;
use ragent_engine::Catalog;
use serde_json::{Map, Value, json};

use super::findings::{Comparison, Difference};

/// One agent's noop run.
pub struct Rehearsal {
    pub facts: Map<String, Value>,
    pub catalog: Catalog,
    /// In the form that a server is sent.
    pub report: Value,
    /// Why the catalog was not applied.
    pub error: Option<String>,
}

pub fn compare(theirs: &Rehearsal, ours: &Rehearsal, scratch: &Path) -> Comparison {
    let mut facts = Vec::new();
    compare_maps(&theirs.facts, &ours.facts, &[], &mut facts);
    let (their_plan, our_plan) = (plan(&theirs.report, scratch), plan(&ours.report, scratch));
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
    let count = |plan: &Plan| plan.values().filter(|steps| steps.iter().any(|step| step.starts_with(CHANGE))).count();
    Comparison {
        puppet_changes: count(&their_plan),
        ragent_changes: count(&our_plan),
        facts,
        catalog: compare_catalogs(&theirs.catalog, &ours.catalog),
        changes,
    }
}

/// These change from one moment to the next.
fn is_volatile(path: &[&str]) -> bool {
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
fn compare_catalogs(theirs: &Catalog, ours: &Catalog) -> Vec<Difference> {
    fn by_reference(catalog: &Catalog) -> BTreeMap<String, &Resource> {
        catalog.resources().map(|resource| (resource.to_string(), resource)).collect()
    }
    let mut found = Vec::new();
    if theirs.environment != ours.environment {
        let (puppet, ragent) = (json!(theirs.environment), json!(ours.environment));
        found.push(Difference { name: "environment".to_owned(), puppet, ragent });
    }
    let (theirs, ours) = (by_reference(theirs), by_reference(ours));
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

/// What an agent would do about each resource that is not in sync.
type Plan = BTreeMap<String, BTreeSet<String>>;

const CHANGE: &str = "changes ";
const FAILURE: &str = "fails";

fn plan(report: &Value, scratch: &Path) -> Plan {
    let statuses = report["resource_statuses"].as_object().into_iter().flatten();
    // A tidy of /tmp meets the check's own files.
    let statuses = statuses.filter(|(reference, _)| !reference.contains(&*scratch.to_string_lossy()));
    let steps = |status: &Value| {
        let events = status["events"].as_array().into_iter().flatten();
        let mut steps: BTreeSet<_> = events.filter_map(step).collect();
        let has_failed = status["failed"] == true && !steps.iter().any(|step| step.starts_with(FAILURE));
        steps.extend(has_failed.then(|| FAILURE.to_owned()));
        steps
    };
    statuses.map(|(reference, status)| (reference.clone(), steps(status))).filter(|it| !it.1.is_empty()).collect()
}

fn step(event: &Value) -> Option<String> {
    let message = event["message"].as_str().unwrap_or_default();
    let message = message.trim_end_matches(" (corrective)").trim_end_matches(" (noop)");
    match (event["status"].as_str()?, event["property"].as_str()) {
        ("failure", _) => Some(format!("{FAILURE}: {message}")),
        ("noop", Some(property)) => Some(format!("{CHANGE}{property}: {message}")),
        _ => None,
    }
}

fn compare_plans(theirs: &Plan, ours: &Plan) -> Vec<Difference> {
    // The agents word their errors differently.
    fn gist(steps: Option<&BTreeSet<String>>) -> BTreeSet<&str> {
        steps.into_iter().flatten().map(|step| if step.starts_with(FAILURE) { FAILURE } else { step }).collect()
    }
    let references: BTreeSet<_> = theirs.keys().chain(ours.keys()).collect();
    let differing = references.into_iter().filter(|it| gist(theirs.get(*it)) != gist(ours.get(*it)));
    differing
        .map(|it| Difference { name: it.clone(), puppet: json!(theirs.get(it)), ragent: json!(ours.get(it)) })
        .collect()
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
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.name.as_str())), ["memoryfree", "os.name"]);
    }

    #[test]
    fn failures_agree_whatever_their_words_and_changes_only_with_the_same_values() {
        let report = |why: &str, mode: &str| {
            let failure = json!({"events": [{"status": "failure", "message": why}]});
            let change = json!({"events": [{"status": "noop", "property": "mode", "message": mode}]});
            let statuses = json!({"Exec[a]": failure, "File[/b]": change, format!("File[/scratch/{why}]"): change});
            plan(&json!({"resource_statuses": statuses}), Path::new("/scratch"))
        };
        assert_eq!(compare_plans(&report("x", "0644 (noop)"), &report("y", "0644 (noop) (corrective)")), []);
        assert_eq!(compare_plans(&report("x", "0644"), &report("x", "0600"))[0].name, "File[/b]");
    }
}
