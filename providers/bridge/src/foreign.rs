//! The provider for a type that another process manages.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ragent_api::wire::{self, plain_value};
use ragent_api::{
    Attribute, Capabilities, CatalogIndex, Change, Child, Children, Claims, Generate, Inventory, Params, Plan,
    Provider, Reader, References, Refresh, Relation, Relations, Relationship, Resource, Route, Schema, Suitability,
    Writer, intern,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};

use crate::peer::Peer;

pub struct Foreign {
    schema: &'static Schema,
    peer: Rc<Peer>,
    route: Route,
    /// The requests that it answers beside `describe`, `plan` and `apply`.
    operations: Vec<String>,
    /// A built-in provider manages other resources of this type, and may have edited the same files.
    is_shared: bool,
}

#[derive(Clone)]
pub struct Spec {
    kind: &'static str,
    resource: Rc<Json>,
    /// An error from a step of the run that has no way to report one.
    trouble: RefCell<Option<String>>,
    /// The children that planning has announced.
    has_children: Cell<bool>,
    /// What planning has said that each property should be.
    desired: RefCell<Map<String, Json>>,
}

pub struct Step {
    operation: &'static str,
    resource: Rc<Json>,
    /// Whatever the plan wanted handed back.
    step: Json,
}

#[derive(Deserialize)]
struct Description {
    #[serde(default)]
    doc: String,
    namevar: Option<String>,
    #[serde(default)]
    properties: Vec<String>,
    #[serde(default)]
    parameters: Vec<String>,
    /// By attribute.
    #[serde(default)]
    docs: HashMap<String, String>,
    #[serde(default)]
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct Planned {
    changes: Vec<PlannedChange>,
    #[serde(default)]
    step: Json,
    #[serde(default)]
    children: bool,
    #[serde(default)]
    desired: Map<String, Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PlannedChange {
    property: String,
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

#[derive(Deserialize)]
struct Related {
    relationship: String,
    #[serde(rename = "type")]
    kind: String,
    title: String,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "type")]
    kind: Option<String>,
    title: String,
    #[serde(default)]
    parameters: Map<String, Json>,
    #[serde(default)]
    sensitive_parameters: Vec<String>,
    /// For a child: the position of an earlier one that it waits for.
    after: Option<usize>,
}

impl Foreign {
    pub fn new(kind: &str, description: Json, peer: Rc<Peer>, route: Route, is_shared: bool) -> Result<Self> {
        let Description { doc, namevar, properties, parameters, docs, operations } =
            understood(description, "describe", &peer)?;
        let doc_of = |name: &str| intern(docs.get(name).map_or("", String::as_str));
        let namevar = namevar.as_deref().unwrap_or("name");
        let properties = properties.iter().map(|name| Attribute::property(intern(name), doc_of(name)));
        let attributes = [Attribute::namevar(intern(namevar), doc_of(namevar))]
            .into_iter()
            .chain(properties)
            .chain(parameters.iter().map(|name| Attribute::parameter(intern(name), doc_of(name))));
        let refreshes = operations.iter().any(|operation| operation == "refresh");
        let schema = Schema {
            kind: intern(kind),
            doc: intern(&doc),
            attributes: attributes.collect::<Vec<_>>().leak(),
            refreshes,
            ..Schema::DEFAULT
        };
        Ok(Self { schema: Box::leak(Box::new(schema)), peer, route, operations, is_shared })
    }

    fn offers(&self, operation: &str) -> bool {
        self.operations.iter().any(|offered| offered == operation)
    }

    fn ask<T: DeserializeOwned>(&self, operation: &str, spec: &Spec, host: &Reader) -> Result<T> {
        let request = json!({"op": operation, "resource": *spec.resource, "reread": self.is_shared});
        understood(self.peer.call(request, Some(host))?, operation, &self.peer)
    }

    fn resource(&self, listed: Listed) -> Result<Resource> {
        let mut params = Params::default();
        listed.parameters.iter().try_for_each(|(name, value)| params.set_json(intern(name), value))?;
        for name in listed.sensitive_parameters.iter() {
            params.mark_sensitive(intern(name));
        }
        Ok(Resource::new(listed.kind.as_deref().map_or(self.schema.kind, type_name), listed.title, params))
    }

    fn spec(&self, resource: &Resource) -> Spec {
        self.peer.keep_secret(&resource.params);
        Spec {
            kind: resource.kind,
            resource: Rc::new(wire::resource_json(resource)),
            trouble: RefCell::default(),
            has_children: Cell::default(),
            desired: RefCell::default(),
        }
    }
}

fn type_name(name: &str) -> &'static str {
    let (first, rest) = name.split_at_checked(1).unwrap_or_default();
    intern(&format!("{}{}", first.to_uppercase(), rest.to_lowercase()))
}

/// The error says where the answer went wrong, but doesn't quote it.
fn understood<T: DeserializeOwned>(answer: Json, operation: &str, peer: &Peer) -> Result<T> {
    serde_json::from_value(answer).or_else(|error| {
        let detail =
            Some(error.to_string()).filter(|text| text.starts_with("missing field")).map(|text| format!(": {text}"));
        bail!(
            "{} gave an answer to '{operation}' that does not follow the protocol{}",
            peer.name(),
            detail.unwrap_or_default()
        )
    })
}

impl From<PlannedChange> for Change {
    fn from(planned: PlannedChange) -> Self {
        let PlannedChange { shown, message, diff, sensitive, cancels_refresh, refreshes_self, .. } = planned;
        let change =
            Change::new(intern(&planned.property), plain_value(&planned.previous), plain_value(&planned.desired));
        Self {
            shown,
            message,
            event: planned.event.as_deref().map(intern),
            diff,
            sensitive,
            cancels_refresh,
            refreshes_self,
            ..change
        }
    }
}

impl Provider for Foreign {
    type Spec = Spec;
    type State = ();
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        self.schema
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().references().relations().generate().suitability().children().refresh().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        // Ruby checks its own, and takes some that it does not list.
        let is_known =
            |name: &str| self.route == Route::Ruby || self.schema.accepts(name) || ragent_api::is_metaparameter(name);
        if let Some((name, _)) = resource.params.iter().find(|(name, _)| !is_known(name)) {
            bail!("Type {} has no parameter named '{name}' in {}", resource.kind.to_lowercase(), self.peer.name());
        }
        Ok(self.spec(resource))
    }

    fn prefetch(&self, _: &[&Spec], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, spec: &Spec, _: &(), host: &Reader) -> Result<Plan<Step>> {
        if let Some(trouble) = &*spec.trouble.borrow() {
            bail!("{trouble}");
        }
        host.yield_to_others();
        let Planned { changes, step, children, desired } = self.ask("plan", spec, host)?;
        ensure!(
            changes.iter().all(|change| !change.property.is_empty()),
            "{} planned a change to no property",
            self.peer.name()
        );
        spec.has_children.set(children);
        spec.desired.replace(desired);
        Ok(Plan::of(
            changes.into_iter().map(Change::from).collect(),
            Step { operation: "apply", resource: Rc::clone(&spec.resource), step },
        ))
    }

    fn apply(&self, Step { operation, resource, step }: &Step, host: &mut Writer) -> Result<()> {
        host.yield_to_others();
        self.peer.take_done();
        let result = self.peer.call(json!({"op": operation, "resource": **resource, "step": step}), Some(host));
        for (property, message) in self.peer.take_done() {
            host.done(property);
            if let Some(message) = message {
                host.reword(property, message);
            }
        }
        let mut last = Ok(());
        for (property, cause) in result?["failed"].as_object().into_iter().flatten() {
            let error = anyhow::anyhow!(self.peer.redact(cause.as_str().unwrap_or_default()));
            host.failed(intern(property), &error);
            last = Err(error);
        }
        last
    }
}

impl Claims for Foreign {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        if !self.offers("claims") {
            return Ok(Vec::new());
        }
        self.ask("claims", &self.spec(resource), host).context("Could not find out which files it manages")
    }
}

impl References for Foreign {
    fn resolve(&self, spec: &mut Spec, catalog: &CatalogIndex) -> Result<()> {
        if self.offers("catalog") {
            self.peer.inform(catalog)?;
        }
        if self.offers("validate") {
            self.peer.call_and_keep(json!({"op": "validate", "resource": *spec.resource}), None)?;
        }
        Ok(())
    }

    fn collects(&self, resource: &Resource, catalog: &CatalogIndex) -> Result<Vec<usize>> {
        if !self.offers("collects") {
            return Ok(Vec::new());
        }
        self.peer.inform(catalog)?;
        let answer = self.peer.call(json!({"op": "collects", "resource": *self.spec(resource).resource}), None)?;
        let parts: Vec<Listed> = understood(answer, "collects", &self.peer)?;
        Ok(parts.iter().filter_map(|part| catalog.find(type_name(part.kind.as_deref()?), &part.title)).collect())
    }
}

impl Relations for Foreign {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Vec<Relation> {
        let ask = || {
            if self.offers("catalog") {
                self.peer.inform(catalog)?;
            }
            let relation = |Related { relationship, kind, title }| {
                let relationship = match relationship.as_str() {
                    "require" => Relationship::Require,
                    "subscribe" => Relationship::Subscribe,
                    "before" => Relationship::Before,
                    "notify" => Relationship::Notify,
                    other => return Some(Err(anyhow::anyhow!("'{other}' is no relationship"))),
                };
                let other = catalog.find(&kind, &title).or_else(|| catalog.find(type_name(&kind), &title))?;
                Some(Ok(Relation { relationship, other }))
            };
            self.ask::<Vec<Related>>("relations", spec, host)?.into_iter().filter_map(relation).collect::<Result<_>>()
        };
        let relations = if self.offers("relations") { ask() } else { Ok(Vec::new()) };
        relations.unwrap_or_else(|error| {
            spec.trouble.replace(Some(format!("Could not work out its automatic relationships: {error:#}")));
            Vec::new()
        })
    }
}

impl Generate for Foreign {
    fn generate(&self, _: &Resource, spec: &Spec, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        if !self.offers("generate") {
            return Ok(Vec::new());
        }
        let answer = self.peer.call_and_keep(json!({"op": "generate", "resource": *spec.resource}), Some(host))?;
        understood::<Vec<Listed>>(answer, "generate", &self.peer)?
            .into_iter()
            .map(|listed| self.resource(listed))
            .collect()
    }
}

impl Suitability for Foreign {
    fn usable(&self, spec: &Spec, host: &Reader) -> Result<Option<&'static str>> {
        if !self.offers("usable") || spec.trouble.borrow().is_some() {
            return Ok(None);
        }
        host.yield_to_others();
        Ok(self.ask::<Option<String>>("usable", spec, host)?.as_deref().map(intern))
    }
}

impl Children for Foreign {
    fn children(&self, spec: &Spec, _: &CatalogIndex, host: &Reader) -> Result<Vec<Child<Spec>>> {
        let listed: Vec<Listed> = if spec.has_children.get() { self.ask("children", spec, host)? } else { Vec::new() };
        let child = |listed: Listed| {
            let after = listed.after;
            let resource = self.resource(listed)?;
            Ok(Child { spec: self.spec(&resource), title: resource.title, after })
        };
        listed.into_iter().map(child).collect()
    }

    fn child_kind(&self, child: &Spec) -> Option<&'static str> {
        Some(child.kind)
    }
}

impl Refresh for Foreign {
    fn refresh(&self, spec: &Spec, _: &(), _: &[Change], _: &Reader) -> Result<Option<Step>> {
        Ok(Some(Step { operation: "refresh", resource: Rc::clone(&spec.resource), step: Json::Null }))
    }
}

impl Inventory for Foreign {
    /// Only the plugin knows which of its properties are secrets whatever the catalog says.
    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, ragent_api::Value)> {
        spec.desired.borrow().iter().map(|(name, value)| (intern(name), plain_value(value))).collect()
    }

    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let kind = self.schema.kind.to_lowercase();
        self.offers("instances").then_some(()).with_context(|| format!("Resources of type {kind} cannot be listed"))?;
        let answer = self.peer.call(json!({"op": "instances", "type": kind}), Some(host))?;
        understood::<Vec<Listed>>(answer, "instances", &self.peer)?
            .into_iter()
            .map(|listed| self.resource(listed))
            .collect()
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        if self.offers("inspect") {
            return Ok(self.resource(self.ask("inspect", &self.spec(resource), host)?)?.params);
        }
        let instances = self.instances(&CatalogIndex::default(), host)?;
        let found = instances.into_iter().find(|instance| self.identity(instance) == self.identity(resource));
        Ok(found.map_or_else(|| Params::default().with("ensure", "absent"), |instance| instance.params))
    }
}
