//! One application of one catalog.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ragent_api::{Host, Params, Resource, Role, Route, log};

use crate::graph::outline::Draft;
use crate::graph::{self, Cycle, Declared, Focus, Graph};
use crate::memory::Memory;
use crate::model::{Body, Model};
use crate::walk::{self, Record};
use crate::{Catalog, Progress, Registry, Report, types};

#[derive(Clone, Debug)]
pub struct Options {
    pub noop: bool,
    /// Under `noop`, whether `noop => false` still has a resource applied. Never so for the `--noop` flag.
    pub resources_may_opt_out_of_noop: bool,
    /// Whether a noop event is worded as the change itself, rather than by its two values.
    pub words_noop_as_change: bool,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    /// `ignoreschedules`
    pub ignore_schedules: bool,
    pub default_schedules: bool,
    /// Whether neighbouring changes, such as package installs, may be made together.
    pub batch_changes: bool,
    pub evaltrace: bool,
    /// `graphdir`, if `graph` is on.
    pub graph_folder: Option<PathBuf>,
    pub graph_focus: Focus,
    /// Where each catalog that is new gets its [`crate::Outline`]. The folder must exist.
    pub outline_folder: Option<PathBuf>,
    /// `statefile`
    pub state_file: Option<PathBuf>,
    /// `statettl`; `None` keeps entries for ever.
    pub state_ttl: Option<Duration>,
    /// `transactionstorefile`. Puppet keeps it in agent runs only.
    pub transaction_store: Option<PathBuf>,
    /// Where refreshes are noted until they have been made.
    pub owed_refreshes: Option<PathBuf>,
    /// Where the files and properties that hold secrets are noted.
    pub secret_places: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            noop: false,
            resources_may_opt_out_of_noop: false,
            words_noop_as_change: false,
            tags: Vec::new(),
            skip_tags: Vec::new(),
            ignore_schedules: false,
            default_schedules: true,
            batch_changes: true,
            evaltrace: false,
            graph_folder: None,
            graph_focus: Focus::Everything,
            outline_folder: None,
            state_file: None,
            state_ttl: None,
            transaction_store: None,
            owed_refreshes: None,
            secret_places: None,
        }
    }
}

pub struct Transaction<'registry> {
    /// Without its resources and edges, which `model` has taken.
    catalog: Catalog,
    model: Model<'registry>,
    declared: Vec<Declared>,
    draft: Draft,
    when_sound: Option<Box<dyn FnOnce() + 'registry>>,
}

impl<'registry> Transaction<'registry> {
    /// Validates a catalog without looking at the host.
    pub fn prepare(mut catalog: Catalog, registry: &'registry Registry) -> Result<Self> {
        let draft = Draft::of(&catalog);
        let (entries, edges) = (std::mem::take(&mut catalog.entries), std::mem::take(&mut catalog.edges));
        let mut model = Model::new(entries, &edges, registry)?;
        let declared = graph::declared_relationships(&mut model, 0)?;
        Ok(Self { catalog, model, declared, draft, when_sound: None })
    }

    /// Has `action` called before anything is applied, unless the catalog has an invalid resource or a cycle.
    pub fn when_sound(&mut self, action: impl FnOnce() + 'registry) {
        self.when_sound = Some(Box::new(action));
    }

    /// For a catalog that is not going to be applied: fails if it has an invalid resource or a cycle.
    pub fn ensure_sound(&self, host: &Host) -> Result<()> {
        if let Some((resource, problem)) = first_invalid(&self.model) {
            bail!("{resource}: {problem}");
        }
        let (_, cycles) = Graph::build(&self.model, &self.declared, host.reader());
        cycles.first().map_or(Ok(()), |cycle| bail!("It has a dependency cycle:\n{}", cycle.description))
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Each resource that is no container: who will manage it, and why if that is no built-in provider.
    pub fn routes(&self) -> impl Iterator<Item = (&Resource, Route, Option<&str>)> {
        let all = self.model.index.resources().iter().zip(&self.model.members);
        all.filter(|(_, member)| !matches!(member.body, Body::Container)).map(|(resource, member)| match &member.body {
            Body::Broken(problem) if member.late.is_none() => (resource, Route::Unsupported, Some(problem.as_str())),
            _ => (resource, member.route, member.reason.as_deref()),
        })
    }

    /// The content of `classes.txt`.
    pub fn class_list(&self) -> String {
        self.catalog.classes.iter().flat_map(|class| [class, "\n"]).collect()
    }

    /// The content of `resources.txt`: the resources that have something to manage.
    pub fn resource_list(&self) -> String {
        let manages = |body: &Body| match body {
            Body::Container => false,
            Body::Managed(provider, _) => provider.schema().named(Role::Property).next().is_some(),
            Body::Broken(_) => true,
        };
        let all = self.model.members.iter().zip(self.model.index.resources());
        all.filter(|(member, _)| manages(&member.body))
            .map(|(_, resource)| format!("{resource}\n").to_lowercase())
            .collect()
    }

    /// Applies the catalog, and puts into `report` its identity, each resource's status and the times taken.
    /// Failed resources are no error. An error means that nothing was applied, as with a dependency cycle.
    pub fn apply(self, mut host: Host, options: &Options, report: &mut Report) -> Result<()> {
        let (started, Self { mut catalog, mut model, mut declared, draft, when_sound }) = (Instant::now(), self);
        let when_sound = when_sound.filter(|_| first_invalid(&model).is_none());
        report.configuration_version = catalog.version.clone();
        (report.code_id, report.catalog_uuid) = (catalog.code_id.take(), catalog.catalog_uuid.take());
        host.set_static_metadata(
            std::mem::take(&mut catalog.metadata),
            std::mem::take(&mut catalog.recursive_metadata),
        );

        let in_catalog = model.members.len();
        if options.default_schedules {
            types::default_schedules().for_each(|schedule| model.add(schedule, None));
        }
        model.add(Resource::new("Filebucket", "puppet", Params::default()), None);
        model.generate(&host);
        declared.extend(graph::declared_relationships(&mut model, in_catalog)?);
        if !catalog.version.is_null() {
            log::info(format_args!("Applying configuration version '{}'", catalog.version_text()));
        }

        let (graph, cycles) = Graph::build(&model, &declared, host.reader());
        for (position, problem) in &graph.unplaced {
            (model.members[*position].body, model.members[*position].late) = (Body::Broken(problem.clone()), None);
        }
        if let Some(folder) = &options.graph_folder
            && let Err(error) = graph.write_dot_files(&model, &cycles, &options.graph_focus, folder)
        {
            log::err(format_args!("{error:#}"));
        }
        match options.outline_folder.as_ref().map(|folder| draft.keep(folder, &model, &graph, host.reader())) {
            Some(Ok(())) => report.outline = Some(draft.fingerprint.clone()),
            Some(Err(error)) => log::warning(format_args!("Could not add the catalog to the history: {error:#}")),
            None => {}
        }
        if !cycles.is_empty() {
            report_cycles(&model, &cycles, report);
            bail!("One or more resource dependency cycles detected in graph");
        }

        when_sound.into_iter().for_each(|action| action());

        let mut memory = Memory::load(options, &host);
        Progress::start(model.members.len(), (0..model.members.len()).filter(|at| !model.is_container(*at)).count());
        report.transaction_completed = walk::walk(&model, &graph, &host, options, &mut memory, report);
        Progress::end();
        if options.outline_folder.is_some() {
            report.backgrounds = draft.backgrounds(&model, &report.statuses, host.reader());
        }
        if let Err(error) = host.sync() {
            log::err(format_args!("{error:#}"));
            report.transaction_completed = false;
        }
        report.add_time("transaction_evaluation", started.elapsed());
        memory.save(options, &host);
        report.add_time("catalog_application", started.elapsed());
        Ok(())
    }
}

fn first_invalid<'a>(model: &'a Model) -> Option<(&'a Resource, &'a str)> {
    model.index.resources().iter().zip(&model.members).find_map(|(resource, member)| match &member.body {
        Body::Broken(problem) if member.late.is_none() => Some((resource, problem.as_str())),
        _ => None,
    })
}

fn report_cycles(model: &Model, cycles: &[Cycle], report: &mut Report) {
    let descriptions: Vec<_> = cycles.iter().map(|cycle| cycle.description.as_str()).collect();
    let plural = if cycles.len() == 1 { "" } else { "s" };
    log::err(format_args!("Found {} dependency cycle{plural}:\n{}", cycles.len(), descriptions.join("\n")));
    for &position in cycles.iter().flat_map(|cycle| &cycle.positions).filter(|position| !model.is_container(**position))
    {
        let mut record = Record::new(model, position, None);
        record.fail_quietly("resource is part of a dependency cycle");
        report.statuses.push(record.status);
    }
}
