//! The provider for a type that a plugin manages.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ragent_api::wire::{self, plain_value};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Child, Children, Claims, Generate, Inventory, Params, Plan, Provider, Reader,
    References, Refresh, Relation, Relations, Resource, Route, Schema, Suitability, Value, Watched, Watching, Writer,
    intern, is_metaparameter,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};

use crate::plugin::Plugin;
use crate::protocol::{Description, Listed, Planned, Related, parse_answer};

#[derive(Default)]
pub struct Spec {
    kind: &'static str,
    resource: Rc<Json>,
    /// An error from [`Relations`], which has no way to report one. Planning fails with it.
    relations_error: RefCell<Option<String>>,
    /// Planning has announced some.
    has_children: Cell<bool>,
    /// What planning has said that each property should be.
    desired: RefCell<Map<String, Json>>,
}

impl Spec {
    /// A Ruby resource claims every path among its values, such as the log file that a setting names.
    fn only_mentions(&self, path: &Path) -> bool {
        const NAMING_FILES: [&str; 5] = ["path", "target", "name", "file", "incl"];
        let is_path = |value: &Json| value.as_str().is_some_and(|text| Path::new(text) == path);
        let has_path = |value: &Json| is_path(value) || value.as_array().is_some_and(|list| list.iter().any(is_path));
        let parameters = self.resource["parameters"].as_object().into_iter().flatten();
        let names: Vec<_> = parameters.filter(|(_, value)| has_path(value)).map(|(name, _)| name.as_str()).collect();
        !names.is_empty() && !is_path(&self.resource["title"]) && !names.iter().any(|name| NAMING_FILES.contains(name))
    }
}

pub struct Step {
    operation: &'static str,
    resource: Rc<Json>,
    /// Whatever the plan wanted handed back.
    step: Json,
}

pub struct PluginProvider {
    schema: &'static Schema,
    plugin: Rc<Plugin>,
    route: Route,
    /// The requests that it answers beside `describe`, `plan` and `apply`.
    operations: Vec<String>,
    /// A built-in provider manages other resources of this type, and may have edited the same files.
    is_shared: bool,
}

impl PluginProvider {
    pub fn describe(kind: &str, plugin: Rc<Plugin>, route: Route, is_shared: bool) -> Result<Self> {
        let answer = plugin.call(&json!({"op": "describe", "type": kind.to_lowercase()}), None)?;
        let description: Description = parse_answer(answer, "describe", &plugin.name)?;
        Ok(Self { schema: description.schema(kind), plugin, route, operations: description.operations, is_shared })
    }

    fn offers(&self, operation: &str) -> bool {
        self.operations.iter().any(|offered| offered == operation)
    }

    fn ask<T: DeserializeOwned>(&self, operation: &str, spec: &Spec, host: Option<&Reader>) -> Result<T> {
        let request = json!({"op": operation, "resource": *spec.resource, "reread": self.is_shared});
        parse_answer(self.plugin.call(&request, host)?, operation, &self.plugin.name)
    }

    fn spec(&self, resource: &Resource) -> Spec {
        self.plugin.note_secrets(&resource.params);
        Spec { kind: resource.kind, resource: Rc::new(wire::resource_json(resource)), ..Spec::default() }
    }

    fn resources_in(&self, answer: Json, operation: &str) -> Result<Vec<Resource>> {
        let listing: Vec<Listed> = parse_answer(answer, operation, &self.plugin.name)?;
        listing.iter().map(|listed| listed.to_resource(self.schema.kind)).collect()
    }

    fn send_catalog(&self, catalog: &CatalogIndex) -> Result<()> {
        if self.offers("catalog") { self.plugin.send_catalog(catalog) } else { Ok(()) }
    }

    fn ask_relations(&self, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Relation>> {
        self.send_catalog(catalog)?;
        let mut relations = Vec::new();
        for related in self.ask::<Vec<Related>>("relations", spec, Some(host))? {
            relations.extend(related.relation(catalog)?);
        }
        Ok(relations)
    }
}

impl Provider for PluginProvider {
    type Spec = Spec;
    type State = ();
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        self.schema
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        for (name, _) in resource.params.iter() {
            // Ruby checks its own, and takes some that it does not list.
            if self.route != Route::Ruby && !self.schema.accepts(name) && !is_metaparameter(name) {
                bail!("Type {} has no parameter named '{name}' in {}", resource.kind.to_lowercase(), self.plugin.name);
            }
        }
        Ok(self.spec(resource))
    }

    fn prefetch(&self, _: &[&Spec], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, spec: &Spec, _: &(), host: &Reader) -> Result<Plan<Step>> {
        if let Some(error) = &*spec.relations_error.borrow() {
            bail!("{error}");
        }
        host.yield_to_others();
        let Planned { changes, step, children, desired } = self.ask("plan", spec, Some(host))?;
        if changes.iter().any(|change| change.property.is_empty()) {
            bail!("{} planned a change to no property", self.plugin.name);
        }
        spec.has_children.set(children);
        spec.desired.replace(desired);
        let changes = changes.into_iter().map(Change::from).collect();
        Ok(Plan::of(changes, Step { operation: "apply", resource: Rc::clone(&spec.resource), step }))
    }

    fn apply(&self, Step { operation, resource, step }: &Step, host: &mut Writer) -> Result<()> {
        host.yield_to_others();
        // What it has said before is not about this step.
        self.plugin.take_done();
        let answer = self.plugin.call(&json!({"op": operation, "resource": **resource, "step": step}), Some(host));
        for (property, message) in self.plugin.take_done() {
            host.done(property);
            if let Some(message) = message {
                host.reword(property, message);
            }
        }
        let answer = answer?;
        let Some(failed) = answer["failed"].as_object() else { return Ok(()) };
        let mut result = Ok(());
        for (property, cause) in failed {
            let error = anyhow!(self.plugin.redact(cause.as_str().unwrap_or_default()));
            host.failed(intern(property), &error);
            result = Err(error);
        }
        result
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().references().relations().generate().suitability().children().refresh().inventory().watching()
    }
}

impl Claims for PluginProvider {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        if !self.offers("claims") {
            return Ok(Vec::new());
        }
        self.ask("claims", &self.spec(resource), Some(host)).context("Could not find out which files it manages")
    }
}

impl Watching for PluginProvider {
    fn watches(&self, spec: &Spec, host: &Reader) -> Result<Vec<Watched>> {
        if self.offers("watches") {
            let watches: Vec<Watched> = self.ask("watches", spec, Some(host))?;
            if let Some(path) = watches.iter().filter_map(Watched::path).find(|path| path.is_relative()) {
                bail!("{} wants {} watched, which is not an absolute path", self.plugin.name, path.display());
            }
            return Ok(watches);
        }
        let mut paths: Vec<PathBuf> =
            if self.offers("claims") { self.ask("claims", spec, Some(host))? } else { Vec::new() };
        if self.route == Route::Ruby {
            paths.retain(|path| !spec.only_mentions(path));
        }
        Ok(Watched::through_links(paths, host))
    }
}

impl References for PluginProvider {
    fn collects(&self, resource: &Resource, catalog: &CatalogIndex) -> Result<Vec<usize>> {
        if !self.offers("collects") {
            return Ok(Vec::new());
        }
        self.plugin.send_catalog(catalog)?;
        let parts: Vec<Listed> = self.ask("collects", &self.spec(resource), None)?;
        Ok(parts.iter().filter_map(|part| part.position_in(catalog)).collect())
    }

    fn resolve(&self, spec: &mut Spec, catalog: &CatalogIndex) -> Result<()> {
        self.send_catalog(catalog)?;
        if self.offers("validate") {
            self.plugin.call_and_journal(json!({"op": "validate", "resource": *spec.resource}), None)?;
        }
        Ok(())
    }
}

impl Relations for PluginProvider {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, host: &Reader) -> Vec<Relation> {
        if !self.offers("relations") {
            return Vec::new();
        }
        self.ask_relations(spec, catalog, host).unwrap_or_else(|error| {
            spec.relations_error.replace(Some(format!("Could not work out its automatic relationships: {error:#}")));
            Vec::new()
        })
    }
}

impl Generate for PluginProvider {
    fn generate(&self, _: &Resource, spec: &Spec, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        if !self.offers("generate") {
            return Ok(Vec::new());
        }
        let answer = self.plugin.call_and_journal(json!({"op": "generate", "resource": *spec.resource}), Some(host))?;
        self.resources_in(answer, "generate")
    }
}

impl Suitability for PluginProvider {
    fn usable(&self, spec: &Spec, host: &Reader) -> Result<Option<&'static str>> {
        if !self.offers("usable") || spec.relations_error.borrow().is_some() {
            return Ok(None);
        }
        host.yield_to_others();
        let provider: Option<String> = self.ask("usable", spec, Some(host))?;
        Ok(provider.as_deref().map(intern))
    }
}

impl Children for PluginProvider {
    fn children(&self, spec: &Spec, _: &CatalogIndex, host: &Reader) -> Result<Vec<Child<Spec>>> {
        let mut children = Vec::new();
        if spec.has_children.get() {
            for listed in self.ask::<Vec<Listed>>("children", spec, Some(host))? {
                let resource = listed.to_resource(self.schema.kind)?;
                children.push(Child { spec: self.spec(&resource), title: resource.title, after: listed.after });
            }
        }
        Ok(children)
    }

    fn child_kind(&self, child: &Spec) -> Option<&'static str> {
        Some(child.kind)
    }
}

impl Refresh for PluginProvider {
    fn refresh(&self, spec: &Spec, _: &(), _: &[Change], _: &Reader) -> Result<Option<Step>> {
        Ok(Some(Step { operation: "refresh", resource: Rc::clone(&spec.resource), step: Json::Null }))
    }
}

impl Inventory for PluginProvider {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let kind = self.schema.kind.to_lowercase();
        ensure!(self.offers("instances"), "Resources of type {kind} cannot be listed");
        let answer = self.plugin.call(&json!({"op": "instances", "type": kind}), Some(host))?;
        self.resources_in(answer, "instances")
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        if self.offers("inspect") {
            let listed: Listed = self.ask("inspect", &self.spec(resource), Some(host))?;
            return Ok(listed.to_resource(self.schema.kind)?.params);
        }
        let instances = self.instances(&CatalogIndex::default(), host)?;
        let found = instances.into_iter().find(|instance| self.identity(instance) == self.identity(resource));
        Ok(found.map_or_else(|| Params::default().with("ensure", "absent"), |instance| instance.params))
    }

    /// Only the plugin knows which of its properties are secrets whatever the catalog says.
    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.desired.borrow().iter().map(|(name, value)| (intern(name), plain_value(value))).collect()
    }
}
