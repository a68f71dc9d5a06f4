//! One application of one catalog: build, walk, persist.

use std::mem::take;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use ragent_api::{Host, Resource, Role, Route};
use ragent_base::log;

use crate::catalog::Catalog;
use crate::graph::{self, Cycle, Declared, Graph};
use crate::model::{Body, Dormant, Model};
use crate::options::Options;
use crate::outline::Draft;
use crate::persisted::Persisted;
use crate::registry::Registry;
use crate::report::Report;
use crate::walk::{self, Recorder, Scope};
use crate::watch::{Repair, Selection};

/// The cycles themselves have been logged.
#[derive(Debug, thiserror::Error)]
#[error("One or more resource dependency cycles detected in graph")]
pub struct CyclesFound;

pub struct Transaction<'registry> {
    /// Without its resources and edges, which `model` has taken.
    catalog: Catalog,
    model: Model<'registry>,
    declared: Vec<Declared>,
    draft: Draft,
    when_sound: Option<Box<dyn FnOnce() + 'registry>>,
    repair: Option<Repair>,
}

impl<'registry> Transaction<'registry> {
    /// Validates a catalog without looking at the host.
    pub fn prepare(catalog: Catalog, registry: &'registry Registry) -> Result<Self> {
        Self::prepare_without(&[], catalog, registry)
    }

    /// The same for a partial run. `catalog` must be the one that gave the repair's baseline.
    pub fn prepare_repair(catalog: Catalog, registry: &'registry Registry, repair: Repair) -> Result<Self> {
        if !repair.can_do_without_plugins() {
            return Ok(Self { repair: Some(repair), ..Self::prepare(catalog, registry)? });
        }
        let mut transaction = Self::prepare_without(&repair.baseline.dormant, catalog, registry)?;
        for &(owner, relationship, other) in &repair.baseline.edges {
            ensure!(owner.max(other) < transaction.model.members.len(), "The baseline is that of another catalog");
            transaction.declared.push(Declared::recalled(owner, relationship, other));
        }
        Ok(Self { repair: Some(repair), ..transaction })
    }

    fn prepare_without(dormant: &[Dormant], mut catalog: Catalog, registry: &'registry Registry) -> Result<Self> {
        let draft = Draft::of(&catalog);
        let mut model = Model::new(take(&mut catalog.entries), &take(&mut catalog.edges), dormant, registry)?;
        let declared = graph::declared_relationships(&mut model, 0)?;
        Ok(Self { catalog, model, declared, draft, when_sound: None, repair: None })
    }

    /// Has `action` called before anything is applied, unless the catalog has an invalid resource or a cycle.
    pub fn when_sound(&mut self, action: impl FnOnce() + 'registry) {
        self.when_sound = Some(Box::new(action));
    }

    /// For a catalog that is not going to be applied: fails if it has an invalid resource or a cycle.
    pub fn ensure_sound(&self, host: &Host) -> Result<()> {
        if let Some((resource, problem)) = self.model.first_invalid() {
            bail!("{resource}: {problem}");
        }
        let (_, cycles) = Graph::build(&self.model, &self.declared, host.reader());
        if let Some(cycle) = cycles.first() {
            bail!("It has a dependency cycle:\n{}", cycle.description);
        }
        Ok(())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// The same for two catalogs that ask for the same.
    pub fn digest(&self) -> String {
        self.draft.digest(&self.model)
    }

    /// The catalog's name in the history.
    pub fn outline(&self) -> &str {
        &self.draft.fingerprint
    }

    /// Each resource that is no container: who will manage it, and why if that is no built-in provider.
    pub fn routes(&self) -> impl Iterator<Item = (&Resource, Route, Option<&str>)> {
        let managed = self.model.iter().filter(|(_, member)| !matches!(member.body, Body::Container));
        managed.map(|(resource, member)| match member.problem() {
            Some(problem) => (resource, Route::Unsupported, Some(problem)),
            None => (resource, member.route, member.reason.as_deref()),
        })
    }

    /// The content of `classes.txt`.
    pub fn class_list(&self) -> String {
        self.catalog.classes.iter().flat_map(|class| [class, "\n"]).collect()
    }

    /// The content of `resources.txt`: the resources that have something to manage.
    pub fn resource_list(&self) -> String {
        let managing = self.model.iter().filter(|(_, member)| match &member.body {
            Body::Container => false,
            Body::Managed(provider, _) => provider.schema().named(Role::Property).next().is_some(),
            Body::Invalid(_) | Body::Dormant => true,
        });
        managing.map(|(resource, _)| format!("{resource}\n").to_lowercase()).collect()
    }

    /// Applies the catalog, and puts into `report` its identity, each resource's status and the times taken.
    /// Failed resources are no error. An error means that nothing was applied, as with a dependency cycle.
    pub fn apply(mut self, mut host: Host, options: &Options, report: &mut Report) -> Result<()> {
        let started = Instant::now();
        let observes_since = options.observes.then(Timestamp::now);
        report.configuration_version = self.catalog.version.clone();
        report.code_id = self.catalog.code_id.take();
        report.catalog_uuid = self.catalog.catalog_uuid.take();
        host.set_mode(options.mode);
        host.set_static_metadata(take(&mut self.catalog.metadata), take(&mut self.catalog.recursive_metadata));

        let graph = self.build(&host, options, report)?;

        let mut persisted = Persisted::load(options, &host);
        let selection = self.repair.as_ref().map(|repair| Selection::new(repair, &self.model, &graph));
        let scope = Scope { draft: &self.draft, selection: selection.as_ref(), observes_since };
        walk::walk(&self.model, &graph, &host, options, scope, &mut persisted, report);
        if options.observes && self.repair.is_none() {
            report.baseline.describe_plugins(&self.model, &graph, &self.draft);
        }
        report.add_time("transaction_evaluation", started.elapsed());

        self.persist(persisted, &host, options, report);
        report.add_time("catalog_application", started.elapsed());
        Ok(())
    }

    /// Generates resources, and orders them all. The graph has no cycle.
    fn build(&mut self, host: &Host, options: &Options, report: &mut Report) -> Result<Graph> {
        let is_valid = self.model.first_invalid().is_none();
        let first_added = self.model.members.len();
        for resource in &options.implicit_resources {
            self.model.add(resource.clone(), None);
        }
        match &self.repair {
            None => self.model.generate(host, true),
            // The full run has said all this, and most of what is generated will have no turn.
            Some(repair) => drop(log::buffered(|| self.model.generate(host, !repair.can_do_without_plugins()))),
        }
        self.declared.extend(graph::declared_relationships(&mut self.model, first_added)?);
        if !self.catalog.version.is_null() {
            log::info!("Applying configuration version '{}'", self.catalog.version_text());
        }

        let (graph, cycles) = Graph::build(&self.model, &self.declared, host.reader());
        for (position, problem) in &graph.unplaced {
            self.model.members[*position].invalidate(problem.clone());
        }
        if let Some(directory) = &options.graph_directory
            && let Err(error) = graph.write_dot_files(&self.model, &cycles, &options.graph_focus, directory)
        {
            log::error!("{error:#}");
        }
        if self.repair.is_some() {
            report.outline = Some(self.draft.fingerprint.clone());
        } else if let Some(directory) = &options.outline_directory {
            match self.draft.keep(directory, &self.model, &graph, host.reader()) {
                Ok(()) => report.outline = Some(self.draft.fingerprint.clone()),
                Err(error) => log::warning!("Could not add the catalog to the history: {error:#}"),
            }
        }
        if !cycles.is_empty() {
            report_cycles(&self.model, &cycles, report);
            bail!(CyclesFound);
        }
        if is_valid && let Some(action) = self.when_sound.take() {
            action();
        }
        Ok(graph)
    }

    fn persist(&self, persisted: Persisted, host: &Host, options: &Options, report: &mut Report) {
        if let Err(error) = host.sync() {
            log::error!("{error:#}");
            report.transaction_completed = false;
        }
        if let Some(mut journal) = host.journal() {
            journal.finish();
        }
        if report.outline.is_some() {
            let eventful = report.statuses.iter().filter(|status| !status.events.is_empty());
            let references = eventful.map(|status| &*status.reference);
            report.backgrounds = self.draft.backgrounds(&self.model, references, host.reader());
        }
        let has_worked = || report.statuses.iter().any(|status| status.changed() || status.failed());
        if self.repair.is_none() || has_worked() {
            persisted.save(options, host);
        }
    }
}

fn report_cycles(model: &Model, cycles: &[Cycle], report: &mut Report) {
    let descriptions: Vec<_> = cycles.iter().map(|cycle| cycle.description.as_str()).collect();
    let plural = if cycles.len() == 1 { "" } else { "s" };
    log::error!("Found {} dependency cycle{plural}:\n{}", cycles.len(), descriptions.join("\n"));
    for &position in cycles.iter().flat_map(|cycle| &cycle.positions) {
        if !model.is_container(position) {
            let mut recorder = Recorder::new(model, position, None);
            recorder.fail_quietly("resource is part of a dependency cycle");
            report.statuses.push(recorder.status);
        }
    }
}
