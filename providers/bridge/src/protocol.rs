//! What a plugin answers. `docs/providers.md` describes each field.

use std::collections::HashMap;

use anyhow::{Result, bail};
use ragent_api::wire::plain_value;
use ragent_api::{
    Attribute, CatalogIndex, Change, Params, Relation, Relationship, Resource, Schema, capitalize, intern,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};

pub const VERSION: u32 = 1;

/// The error says where the answer went wrong, but doesn't quote it, since it could hold a secret.
pub fn parse_answer<T: DeserializeOwned>(answer: Json, operation: &str, plugin: &str) -> Result<T> {
    let cause = match serde_json::from_value(answer) {
        Ok(parsed) => return Ok(parsed),
        Err(error) => error.to_string(),
    };
    let detail = if cause.starts_with("missing field") { format!(": {cause}") } else { String::new() };
    bail!("{plugin} gave an answer to '{operation}' that does not follow the protocol{detail}")
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Description {
    doc: String,
    namevar: Option<String>,
    properties: Vec<String>,
    parameters: Vec<String>,
    /// By attribute.
    docs: HashMap<String, String>,
    pub operations: Vec<String>,
}

impl Description {
    /// A schema lasts as long as the process, which is the run.
    pub fn schema(&self, kind: &str) -> &'static Schema {
        let doc_of = |name: &str| intern(self.docs.get(name).map_or("", String::as_str));
        let namevar = self.namevar.as_deref().unwrap_or("name");
        let mut attributes = vec![Attribute::namevar(intern(namevar), doc_of(namevar))];
        attributes.extend(self.properties.iter().map(|name| Attribute::property(intern(name), doc_of(name))));
        attributes.extend(self.parameters.iter().map(|name| Attribute::parameter(intern(name), doc_of(name))));
        Box::leak(Box::new(Schema {
            kind: intern(kind),
            doc: intern(&self.doc),
            attributes: attributes.leak(),
            refreshes: self.operations.iter().any(|operation| operation == "refresh"),
            ..Schema::DEFAULT
        }))
    }
}

#[derive(Deserialize)]
pub struct Planned {
    pub changes: Vec<PlannedChange>,
    #[serde(default)]
    pub step: Json,
    #[serde(default)]
    pub children: bool,
    #[serde(default)]
    pub desired: Map<String, Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlannedChange {
    pub property: String,
    previous: Json,
    desired: Json,
    shown: Option<(String, String)>,
    message: Option<String>,
    event: Option<String>,
    diff: Option<String>,
    sensitive: bool,
    cancels_refresh: bool,
    refreshes_self: bool,
}

impl From<PlannedChange> for Change {
    fn from(planned: PlannedChange) -> Self {
        Self {
            shown: planned.shown,
            message: planned.message,
            event: planned.event.as_deref().map(intern),
            diff: planned.diff,
            sensitive: planned.sensitive,
            cancels_refresh: planned.cancels_refresh,
            refreshes_self: planned.refreshes_self,
            ..Self::new(intern(&planned.property), plain_value(&planned.previous), plain_value(&planned.desired))
        }
    }
}

#[derive(Deserialize)]
pub struct Related {
    relationship: String,
    #[serde(rename = "type")]
    kind: String,
    title: String,
}

impl Related {
    /// `None` if the catalog lacks the other resource.
    pub fn relation(&self, catalog: &CatalogIndex) -> Result<Option<Relation>> {
        let relationship = match self.relationship.as_str() {
            "require" => Relationship::Require,
            "subscribe" => Relationship::Subscribe,
            "before" => Relationship::Before,
            "notify" => Relationship::Notify,
            other => bail!("'{other}' is no relationship"),
        };
        let other =
            catalog.find(&self.kind, &self.title).or_else(|| catalog.find(&capitalize(&self.kind), &self.title));
        Ok(other.map(|other| Relation { relationship, other }))
    }
}

#[derive(Deserialize)]
pub struct Listed {
    #[serde(rename = "type")]
    kind: Option<String>,
    title: String,
    #[serde(default)]
    parameters: Map<String, Json>,
    #[serde(default)]
    sensitive_parameters: Vec<String>,
    /// For a child: the position of an earlier one that it waits for.
    pub after: Option<usize>,
}

impl Listed {
    pub fn to_resource(&self, default_kind: &'static str) -> Result<Resource> {
        let mut params = Params::default();
        for (name, value) in &self.parameters {
            params.set_json(intern(name), value)?;
        }
        for name in &self.sensitive_parameters {
            params.mark_sensitive(intern(name));
        }
        let kind = self.kind.as_ref().map_or(default_kind, |kind| intern(&capitalize(kind)));
        Ok(Resource::new(kind, &self.title, params))
    }

    pub fn position_in(&self, catalog: &CatalogIndex) -> Option<usize> {
        catalog.find(&capitalize(self.kind.as_ref()?), &self.title)
    }
}
