//! `cron`: jobs in users' crontabs.

mod crontab;
pub(crate) mod jobs;
mod spec;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use jobs::{Job, Jobs, TIME_FIELDS, job_line, name_line};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Relation,
    Relations, Resource, Schema, Sharing, Suitability, Value, Writer,
};
use ragent_base::log::Level;
use spec::{PURGED_JOB, SCHEMA, Spec};

use crate::file::feasible;
use crate::lines::{Edit, readable};
use crate::property::{self, Ensure, Property, text_of, texts_of};
use crate::records::Records;
use crate::shared::{Patch, SharedFile};

/// Starts the title of a job that has no name.
const UNNAMED: &str = "unmanaged:";

pub struct Cron;

pub struct Crontab {
    file: SharedFile,
    jobs: Rc<Records<Jobs>>,
}

impl Crontab {
    fn read(user: &str, host: &Reader) -> Result<Self> {
        let file = crontab::open(user, host)?;
        Ok(Self { jobs: Records::of(&file), file })
    }

    /// Only jobs without a name.
    fn with_command(&self, command: &str) -> impl Iterator<Item = &Job> + use<'_> {
        self.jobs.named(&jobs::unnamed(command))
    }

    /// The jobs that a resource stands for. It manages the last.
    fn matching(&self, spec: &Spec) -> Vec<&Job> {
        if let Some(line) = &spec.purged_job {
            let purged = jobs::read(&[(0, line)]);
            let alike = purged.iter().flat_map(|job| self.with_command(&text_of(&job.values, "command")));
            // Only one, since another resource may have adopted its twin.
            let is_meant = |job: &&Job| readable(&job_line(&job.values)) == *line;
            return Vec::from_iter(alike.filter(is_meant).last());
        }
        let named = Vec::from_iter(self.jobs.named(&spec.name));
        let adopted = || self.with_command(&spec.command()?).find(|job| spec.adopts(job));
        if named.is_empty() { Vec::from_iter(adopted()) } else { named }
    }

    fn creation(&self, spec: &Spec) -> Result<Patch> {
        let job = updated_line(Params::default(), spec.properties.iter())?;
        let lines = [name_line(&spec.name)].into_iter().chain(spec.environment.iter().flatten().cloned()).chain([job]);
        Ok(self.file.patch(lines.map(Edit::append).collect()))
    }

    fn update(&self, spec: &Spec, job: &Job) -> Plan<Result<Patch>> {
        let lacking: Vec<_> = spec.properties.iter().filter(|property| !property.holds(&job.values)).collect();
        let mut changes: Vec<_> = lacking.iter().map(|property| property.change(&job.values)).collect();
        let mut edits = Vec::new();
        let current = texts_of(&job.values, "environment");
        if let Some(wanted) = spec.environment.as_ref().filter(|wanted| sorted(wanted) != sorted(&current)) {
            let change = Property::new("environment", wanted.clone()).change(&job.values);
            let previous = change.previous.to_string();
            changes.push(change.shown(previous, wanted.join(",")));
            // Settings are only known to be a job's own below its name.
            let name = job.name.is_none().then(|| name_line(&spec.name));
            edits.extend(name.into_iter().chain(wanted.iter().cloned()).map(|line| Edit::Insert(job.line, line)));
            edits.extend(job.environment_lines.iter().copied().map(Edit::Remove));
        }
        if lacking.is_empty() {
            return Plan::of(changes, Ok(self.file.patch(edits)));
        }
        let patch = updated_line(job.values.clone(), lacking.into_iter()).map(|line| {
            edits.push(Edit::Replace(job.line, line));
            self.file.patch(edits)
        });
        Plan::Change(changes, patch)
    }
}

fn sorted(settings: &[String]) -> Vec<&str> {
    let mut settings: Vec<_> = settings.iter().map(String::as_str).collect();
    settings.sort_unstable();
    settings
}

fn updated_line<'a>(mut values: Params, set: impl Iterator<Item = &'a Property>) -> Result<String> {
    for property in set {
        values.set(property.name, property.value().clone());
        if TIME_FIELDS.contains(&property.name) && !property.value().is_absent() {
            values.set("special", Value::Undef);
        }
    }
    ensure!(!text_of(&values, "command").is_empty(), "no command specified, cannot create");
    Ok(job_line(&values))
}

fn describe(job: &Job, user: &str) -> Params {
    let mut params = Params::default().with("ensure", "present");
    for (name, value) in job.values.iter() {
        params.set(name, property::reported(value));
    }
    params.with("user", user).with("target", user)
}

/// The catalog's jobs by crontab. One that is invalid has no spec, and keeps every job with its command.
type Declared = HashMap<String, Vec<(String, Result<Spec, String>)>>;

fn declared(catalog: &CatalogIndex) -> Declared {
    let mut declared = Declared::new();
    for (_, resource) in catalog.of_kind(SCHEMA.kind) {
        let spec = Spec::parse(resource).map_err(|_| text_of(&resource.params, "command").trim_ascii().to_owned());
        let user = spec::owner(&resource.params).unwrap_or_else(|_| text_of(&resource.params, "user"));
        declared.entry(user).or_default().push((resource.title.clone(), spec));
    }
    declared
}

impl Provider for Cron {
    type Spec = Spec;
    type State = Crontab;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        resource.name("name").trim_ascii().to_owned()
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().suitability().footprint().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        Spec::parse(resource)
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Crontab> {
        Crontab::read(&specs[0].user, host)
    }

    fn plan(&self, spec: &Spec, crontab: &Crontab, _: &Reader) -> Result<Plan<Self::Step>> {
        let jobs = crontab.matching(spec);
        Ok(match (spec.ensure, jobs.last()) {
            (None | Some(Ensure::Absent), None) => Plan::InSync,
            (Some(Ensure::Present), None) => Plan::Change(vec![Change::created()], crontab.creation(spec)),
            (Some(Ensure::Absent), Some(_)) => {
                let edits = jobs.iter().flat_map(|job| job.lines()).map(Edit::Remove).collect();
                Plan::Change(vec![Change::removed()], Ok(crontab.file.patch(edits)))
            }
            (_, Some(job)) => crontab.update(spec, job),
        })
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl Claims for Cron {
    fn claims(&self, resource: &Resource, _: &Reader) -> Result<Vec<PathBuf>> {
        let Ok(user) = spec::owner(&resource.params) else { return Ok(Vec::new()) };
        Ok(crontab::SPOOLS.iter().map(|spool| Path::new(spool).join(&user)).collect())
    }
}

impl Relations for Cron {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let user = catalog.find("User", &spec.user);
        let names_user = catalog.find(SCHEMA.kind, &spec.name).is_some_and(|own| catalog[own].params.has("user"));
        Vec::from_iter(user.filter(|_| names_user).map(Relation::require))
    }
}

impl Suitability for Cron {
    fn usable(&self, _: &Spec, host: &Reader) -> Result<Option<&'static str>> {
        crontab::program(host).map(|_| Some("crontab"))
    }
}

impl Footprint for Cron {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        crontab::open(&spec.user, host).map_or(Sharing::Unknown, |file| file.sharing())
    }
}

impl Inventory for Cron {
    /// A job without a name is listed under the resource that adopts it, or else as Puppet names it.
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        crontab::program(host)?;
        let declared = declared(catalog);
        let mut found = Vec::new();
        let mut unnamed = 0;
        for user in crontab::owners(host).into_iter().chain([spec::own_name()]).collect::<BTreeSet<_>>() {
            let crontab = match Crontab::read(&user, host) {
                Ok(crontab) => crontab,
                Err(error) => {
                    host.log(Level::Warning, format_args!("{error:#}"));
                    continue;
                }
            };
            let mut adopted = HashMap::new();
            for (title, spec) in declared.get(&user).into_iter().flatten() {
                let jobs = match spec {
                    Ok(spec) => crontab.matching(spec),
                    Err(command) => crontab.with_command(command).collect(),
                };
                adopted.extend(jobs.into_iter().map(|job| (job.line, title)));
            }
            for job in crontab.jobs.all(&crontab.file.document()) {
                let known = job.name.as_ref().map(|(name, _)| name).or(adopted.get(&job.line).copied());
                let title = known.cloned().unwrap_or_else(|| {
                    unnamed += 1;
                    let command = readable(&text_of(&job.values, "command"));
                    format!("{UNNAMED}{}-{unnamed}", Vec::from_iter(command.split_ascii_whitespace()).join("_"))
                });
                found.push(Resource::new(SCHEMA.kind, title, describe(job, &user)));
            }
        }
        Ok(found)
    }

    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let mut params = Params::default().with("ensure", "absent").with("user", text_of(&instance.params, "user"));
        if instance.title.starts_with(UNNAMED) {
            params.set(PURGED_JOB, job_line(&instance.params));
        }
        catalog
            .find(SCHEMA.kind, &instance.title)
            .is_none()
            .then(|| Resource::new(SCHEMA.kind, &instance.title, params))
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
        Ok(found.unwrap_or_else(|| Params::default().with("ensure", "absent")))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        let environment = spec.environment.clone().map(|settings| ("environment", settings.into()));
        property::desired(spec.ensure, &spec.properties).into_iter().chain(environment).collect()
    }
}
