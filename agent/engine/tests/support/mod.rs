//! A provider that does what each resource's parameters tell it to, and keeps a journal of its changes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use ragent_api::{
    AnyProvider, Attribute, Batching, Capabilities, CatalogIndex, Change, Child, Children, Claims, Disturbance,
    Generate, Host, HostSettings, Inventory, Params, Plan, Provider, Reader, References, Refresh, Relation, Relations,
    Resource, Schema, SharedState, Suitability, Value, Writer,
};
use ragent_engine::watch::Repair;
use ragent_engine::{Catalog, Options, Registry, Report, Status, Transaction};

static SCHEMA: Schema = Schema {
    kind: "Step",
    doc: "A change that lasts for one run.",
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("ensure", "Unused."),
        Attribute::parameter("panics", "The method that panics."),
        Attribute::parameter("fails", "The method that returns an error."),
        Attribute::parameter("batch", "The batch key."),
        Attribute::parameter("scope", "Who shares its state. Default: nobody."),
        Attribute::parameter("follows", "Titles that it requires automatically."),
    ],
    ..Schema::DEFAULT
};

#[derive(Clone, Default)]
pub struct Journal {
    /// Titles, in the order of their changes.
    pub applied: Vec<String>,
    pub batches: Vec<Vec<String>>,
    /// How many resources states were read for, in all.
    pub prefetched: usize,
    /// Those that are in sync.
    pub done: BTreeSet<String>,
}

struct Scripted(Rc<RefCell<Journal>>);

fn text(resource: &Resource, name: &str) -> Option<String> {
    resource.params.get(name)?.to_text()
}

fn enter(resource: &Resource, method: &str) -> Result<()> {
    assert_ne!(text(resource, "panics").as_deref(), Some(method), "a private detail");
    ensure!(text(resource, "fails").as_deref() != Some(method), "{method} of {} refused", resource.title);
    Ok(())
}

impl Provider for Scripted {
    type Spec = Resource;
    type State = ();
    type Step = Resource;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        enter(resource, "identity").map(|()| resource.name("name")).unwrap()
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer
            .claims()
            .references()
            .relations()
            .generate()
            .suitability()
            .shared_state()
            .children()
            .refresh()
            .batching()
            .inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Resource> {
        enter(resource, "parse").map(|()| resource.clone())
    }

    fn prefetch(&self, specs: &[&Resource], _: &Reader) -> Result<()> {
        self.0.borrow_mut().prefetched += specs.len();
        enter(specs[0], "prefetch")
    }

    fn plan(&self, spec: &Resource, (): &(), _: &Reader) -> Result<Plan<Resource>> {
        enter(spec, "plan")?;
        let is_done = self.0.borrow().done.contains(&spec.title);
        Ok(if is_done { Plan::InSync } else { Plan::Change(vec![Change::created()], spec.clone()) })
    }

    fn apply(&self, step: &Resource, _: &mut Writer) -> Result<()> {
        enter(step, "apply")?;
        let mut journal = self.0.borrow_mut();
        journal.done.insert(step.title.clone());
        journal.applied.push(step.title.clone());
        Ok(())
    }
}

impl Claims for Scripted {
    fn claims(&self, resource: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        Ok(enter(resource, "claims").map(|()| Vec::new()).unwrap())
    }
}

impl References for Scripted {
    fn resolve(&self, spec: &mut Resource, _: &CatalogIndex) -> Result<()> {
        enter(spec, "resolve")
    }
}

impl Relations for Scripted {
    fn relations(&self, spec: &Resource, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        enter(spec, "relations").unwrap();
        let titles = spec.params.texts("follows").unwrap().unwrap_or_default();
        titles.iter().filter_map(|title| catalog.find(SCHEMA.kind, title)).map(Relation::require).collect()
    }
}

impl Generate for Scripted {
    fn generate(&self, _: &Resource, spec: &Resource, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        enter(spec, "generate").map(|()| Vec::new())
    }
}

impl Suitability for Scripted {
    fn usable(&self, spec: &Resource, _: &Reader) -> Result<Option<&'static str>> {
        enter(spec, "usable").map(|()| None)
    }
}

impl SharedState for Scripted {
    fn scope(&self, spec: &Resource, _: &Reader) -> Option<String> {
        enter(spec, "scope").map(|()| text(spec, "scope").or(Some(spec.title.clone()))).unwrap()
    }

    fn is_current(&self, (): &(), _: Disturbance, _: &Reader) -> bool {
        panic!("a state that can't be vouched for is read again")
    }
}

impl Children for Scripted {
    fn children(&self, spec: &Resource, _: &CatalogIndex, _: &Reader) -> Result<Vec<Child<Resource>>> {
        enter(spec, "children").map(|()| Vec::new())
    }
}

impl Refresh for Scripted {
    fn refresh(&self, spec: &Resource, (): &(), _: &[Change], _: &Reader) -> Result<Option<Resource>> {
        enter(spec, "refresh").map(|()| Some(step(format!("refresh of {}", spec.title), [])))
    }
}

impl Batching for Scripted {
    fn batch_key(&self, step: &Resource) -> Option<String> {
        enter(step, "batch_key").map(|()| text(step, "batch")).unwrap()
    }

    fn apply_batch(&self, steps: &[&Resource], host: &mut Writer) -> Result<()> {
        self.0.borrow_mut().batches.push(steps.iter().map(|step| step.title.clone()).collect());
        steps.iter().try_for_each(|step| enter(step, "apply_batch").and_then(|()| self.apply(step, host)))
    }
}

impl Inventory for Scripted {
    fn inspect(&self, resource: &Resource, _: &Reader) -> Result<Params> {
        enter(resource, "inspect").map(|()| Params::default())
    }

    fn desired(&self, resource: &Resource, _: &Resource, _: &Reader) -> Vec<(&'static str, Value)> {
        enter(resource, "desired").map(|()| Vec::new()).unwrap()
    }
}

pub fn step<const N: usize>(title: impl ToString, parameters: [(&'static str, &str); N]) -> Resource {
    let params = parameters.into_iter().fold(Params::default(), |params, (name, value)| params.with(name, value));
    Resource::new(SCHEMA.kind, title.to_string(), params)
}

pub struct Outcome {
    pub journal: Journal,
    pub report: Report,
}

impl Outcome {
    pub fn titles(&self, wanted: impl Fn(&Status) -> bool) -> Vec<&str> {
        let statuses = self.report.statuses.iter().filter(|status| wanted(status));
        statuses.filter_map(|status| status.reference.strip_prefix("Step[")?.strip_suffix(']')).collect()
    }
}

pub fn run(catalog: Catalog, options: &Options) -> Outcome {
    run_after(Journal::default(), catalog, options)
}

/// On the host as an `earlier` run left it.
pub fn run_after(earlier: Journal, catalog: Catalog, options: &Options) -> Outcome {
    run_or_repair(earlier, catalog, options, None)
}

pub fn run_or_repair(earlier: Journal, catalog: Catalog, options: &Options, repair: Option<Repair>) -> Outcome {
    let journal = Rc::new(RefCell::new(Journal { done: earlier.done, ..Journal::default() }));
    let mut report = Report::default();
    let registry = Registry::new([AnyProvider::new(Scripted(Rc::clone(&journal)))]);
    let transaction = match repair {
        Some(repair) => Transaction::prepare_repair(catalog, &registry, repair),
        None => Transaction::prepare(catalog, &registry),
    };
    transaction.unwrap().apply(Host::new(HostSettings::default(), None), options, &mut report).unwrap();
    assert!(report.transaction_completed);
    Outcome { journal: journal.take(), report }
}
