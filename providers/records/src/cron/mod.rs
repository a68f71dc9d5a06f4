//! `cron`: jobs in users' crontabs.

mod crontab;
pub(crate) mod jobs;
mod spec;
mod spool;
pub(crate) mod undo;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use crontab::Crontab;
use jobs::{Job, job_line};
use ragent_api::{
    Capabilities, CatalogIndex, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Relation, Relations,
    Resource, Schema, Sharing, Suitability, Value, Watched, Watching, Writer,
};
use ragent_base::log::Level;
use spec::{PURGED_JOB, SCHEMA, Spec};

use crate::file::feasible;
use crate::property::{self, text_of};
use crate::shared::Patch;
use crate::text::readable;

/// Starts the title of a job that has no name.
const UNNAMED: &str = "unmanaged:";

pub struct Cron;

impl Provider for Cron {
    type Spec = Spec;
    type State = Crontab;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        Spec::parse(resource)
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Crontab> {
        Crontab::read(&specs[0].user, host)
    }

    fn plan(&self, spec: &Spec, crontab: &Crontab, _: &Reader) -> Result<Plan<Self::Step>> {
        Ok(crontab.plan(spec))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }

    fn identity(&self, resource: &Resource) -> String {
        resource.name("name").trim_ascii().to_owned()
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().suitability().footprint().inventory().watching()
    }
}

impl Claims for Cron {
    fn claims(&self, resource: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        let Ok(user) = spec::owner(&resource.params) else { return Ok(Vec::new()) };
        Ok(spool::possible_files(&user).into())
    }
}

impl Watching for Cron {
    fn watches(&self, spec: &Spec, _: &Reader) -> Result<Vec<Watched>> {
        Ok(spool::possible_files(&spec.user).map(Watched::Content).into())
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        // crontab(1) writes a new table under one of these names first.
        let ignore = vec!["tmp.*".to_owned(), "#tmp.*".to_owned()];
        let new_tables =
            spool::SPOOLS.map(|spool| Watched::Entries { directory: spool.into(), ignore: ignore.clone() });
        let tables = spool::owners(host).into_iter().filter_map(|owner| spool::spool_file(&owner, host));
        Ok(tables.map(Watched::Content).chain(new_tables).collect())
    }
}

impl Relations for Cron {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let names_user = catalog.find(SCHEMA.kind, &spec.name).is_some_and(|own| catalog[own].params.has("user"));
        match catalog.find("User", &spec.user) {
            Some(user) if names_user => vec![Relation::require(user)],
            _ => Vec::new(),
        }
    }
}

impl Suitability for Cron {
    fn usable(&self, _: &Spec, host: &Reader) -> Result<Option<&'static str>> {
        spool::program(host).map(|_| Some("crontab"))
    }
}

impl Footprint for Cron {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        spool::open(&spec.user, host).map_or(Sharing::Unknown, |file| file.sharing())
    }
}

impl Inventory for Cron {
    /// A job without a name is listed under the resource that adopts it, or else as Puppet names it.
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        spool::program(host)?;
        let declared = declared_by_user(catalog);
        let mut users: BTreeSet<_> = spool::owners(host).into_iter().collect();
        users.insert(spec::own_name());
        let mut found = Vec::new();
        let mut unnamed = 0;
        for user in users {
            let crontab = match Crontab::read(&user, host) {
                Ok(crontab) => crontab,
                Err(error) => {
                    host.log(Level::Warning, format_args!("{error:#}"));
                    continue;
                }
            };
            let mut titles = titles_by_line(declared.get(&user).map_or(&[], Vec::as_slice), &crontab);
            for job in crontab.all() {
                let title = if let Some((name, _)) = &job.name {
                    name.clone()
                } else if let Some(title) = titles.remove(&job.line) {
                    title
                } else {
                    unnamed += 1;
                    let command = readable(&text_of(&job.values, "command"));
                    let words: Vec<_> = command.split_ascii_whitespace().collect();
                    format!("{UNNAMED}{}-{unnamed}", words.join("_"))
                };
                found.push(Resource::new(SCHEMA.kind, title, describe(job, &user)));
            }
        }
        Ok(found)
    }

    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        if catalog.find(SCHEMA.kind, &instance.title).is_some() {
            return None;
        }
        let mut params = property::absent().with("user", text_of(&instance.params, "user"));
        if instance.title.starts_with(UNNAMED) {
            params.set(PURGED_JOB, job_line(&instance.params));
        }
        Some(Resource::new(SCHEMA.kind, &instance.title, params))
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        let found = if resource.params.has("user") || resource.params.has("target") {
            Crontab::read(&spec.user, host)?.matching(&spec).last().map(|job| describe(job, &spec.user))
        } else {
            let mut catalog = CatalogIndex::default();
            catalog.add(resource.clone());
            self.instances(&catalog, host)?.into_iter().find(|job| job.title == spec.name).map(|job| job.params)
        };
        Ok(found.unwrap_or_else(property::absent))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        let mut desired = property::desired(spec.ensure, &spec.properties);
        if let Some(settings) = &spec.environment {
            desired.push(("environment", settings.clone().into()));
        }
        desired
    }
}

fn describe(job: &Job, user: &str) -> Params {
    property::describe("present", &job.values).with("user", user).with("target", user)
}

fn declared_by_user(catalog: &CatalogIndex) -> HashMap<String, Vec<&Resource>> {
    let mut declared = HashMap::<_, Vec<_>>::new();
    for (_, resource) in catalog.of_kind(SCHEMA.kind) {
        let user = spec::owner(&resource.params).unwrap_or_else(|_| text_of(&resource.params, "user"));
        declared.entry(user).or_default().push(resource);
    }
    declared
}

/// The title of the resource that stands for each job. One that is invalid keeps every job with its command.
fn titles_by_line(resources: &[&Resource], crontab: &Crontab) -> HashMap<usize, String> {
    let mut titles = HashMap::new();
    for resource in resources {
        let jobs = match Spec::parse(resource) {
            Ok(spec) => crontab.matching(&spec),
            Err(_) => crontab.unnamed_with_command(text_of(&resource.params, "command").trim_ascii()),
        };
        titles.extend(jobs.into_iter().map(|job| (job.line, resource.title.clone())));
    }
    titles
}
