//! Finds out whether the facts in which the agents differ change the host's catalog.

use anyhow::Result;
use ragent_config::Config;
use ragent_engine::{Catalog, Report};
use ragent_net::{CatalogRequest, Client};
use serde_json::{Map, Value};

use super::compare;
use super::findings::FactImpact;
use crate::run::facts;
use crate::run::reuse::is_volatile;

/// `report` names the node and the environment that the server settled on.
pub fn examine(
    config: &Config,
    client: &Client,
    report: &Report,
    mut theirs: Map<String, Value>,
    ours: &Map<String, Value>,
) -> Result<FactImpact> {
    let facts = compare::compare_facts(&theirs, ours);
    if facts.is_empty() {
        return Ok(FactImpact { facts, catalog: Vec::new() });
    }
    copy_volatile(ours, &mut theirs, &[]);
    let compile = |values: &Map<String, Value>| {
        let request = CatalogRequest {
            node: &report.host,
            environment: &report.environment,
            reason: "the check is made in it",
            transaction_uuid: report.transaction_uuid.as_deref().unwrap_or_default(),
            job_id: None,
        };
        let document = facts::document(config, &report.host, values);
        anyhow::Ok(client.catalog(&request, &document, |catalog| Catalog::parse(&catalog))?)
    };
    let before = compile(ours)?;
    let mut catalog = compare::compare_catalogs(&compile(&theirs)?, &before);
    if !catalog.is_empty() {
        // Some catalogs change with each compile.
        let unsteady = compare::compare_catalogs(&compile(ours)?, &before);
        catalog.retain(|difference| unsteady.iter().all(|other| other.name != difference.name));
    }
    Ok(FactImpact { facts, catalog })
}

/// So that only the agents differ, and not the moments at which they looked.
fn copy_volatile(from: &Map<String, Value>, to: &mut Map<String, Value>, path: &[&str]) {
    for (key, value) in from {
        let path = [path, &[key.as_str()]].concat();
        match (value, to.get_mut(key)) {
            (Value::Object(inner), Some(Value::Object(other))) => copy_volatile(inner, other, &path),
            (_, Some(other)) if is_volatile(&path) => other.clone_from(value),
            _ => {}
        }
    }
}
