//! `mount`: entries of fstab, and the live mounts that they describe.
//!
//! A resource goes through [`spec`] (parse), [`state`] (prefetch), [`plan`] and [`step`] (apply).

mod fstab;
mod plan;
mod spec;
mod state;
mod step;
pub(crate) mod undo;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fstab::{Entry, mount_point};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Refresh,
    Relation, Relations, Resource, Schema, Sharing, Value, Watched, Watching, Writer,
};
use spec::{FSTAB, SCHEMA, Spec, Status};
use state::State;
use step::Step;

use crate::file;
use crate::property::{self, text_of};

pub struct Mount;

impl Provider for Mount {
    type Spec = Spec;
    type State = State;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        Spec::parse(resource)
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<State> {
        State::read(&specs[0].target, host)
    }

    fn plan(&self, spec: &Spec, state: &State, host: &Reader) -> Result<Plan<Step>> {
        Ok(plan::plan(spec, state, host))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        step.apply(host)
    }

    fn identity(&self, resource: &Resource) -> String {
        mount_point(&resource.name("name"))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.refresh().claims().relations().footprint().inventory().watching()
    }
}

impl Refresh for Mount {
    fn refresh(&self, spec: &Spec, state: &State, applied: &[Change], host: &Reader) -> Result<Option<Step>> {
        Ok(plan::refresh(spec, state, applied, host))
    }
}

impl Claims for Mount {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        let target = file::target(&resource.params, FSTAB);
        let mut paths = file::claims(target.map(|path| vec![path]), host);
        let point = PathBuf::from(self.identity(resource));
        if point.is_absolute() {
            paths.push(point);
        }
        Ok(paths)
    }
}

impl Watching for Mount {
    fn watches(&self, spec: &Spec, host: &Reader) -> Result<Vec<Watched>> {
        let mut watched = Watched::through_links([&spec.target], host);
        if spec.is_path() {
            // The kernel lists a mount under its real path.
            let real = host.canonical(&spec.point).ok().flatten();
            watched.push(Watched::Mount(real.unwrap_or_else(|| spec.point.clone().into())));
        }
        Ok(watched)
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links([FSTAB], host))
    }
}

impl Relations for Mount {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        let above = Path::new(&spec.point).ancestors().skip(1);
        let mounts_above = above.filter_map(|path| catalog.find("Mount", path.to_str()?));
        let mut relations: Vec<_> = mounts_above.map(Relation::require).collect();
        if spec.is_path() && spec.point != "/" {
            relations.extend(catalog.files_beneath(&spec.point).into_iter().map(Relation::before));
        }
        relations
    }
}

impl Footprint for Mount {
    /// An edit of fstab can only wait for others if no command will read it.
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        if spec.ensure == Some(Status::Mounted) {
            return Sharing::Unknown;
        }
        match State::read(&spec.target, host) {
            Ok(state) if !state.status(spec, host).is_mounted() => file::sharing(&spec.target, host),
            _ => Sharing::Unknown,
        }
    }
}

impl Inventory for Mount {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let state = State::read(Path::new(FSTAB), host)?;
        let mut by_point = BTreeMap::new();
        for point in state.mounted.iter() {
            by_point.insert(point, describe(&state, None, Status::Ghost));
        }
        for entry in state.entries.all(&state.fstab.document()) {
            let status = if state.mounted.contains(&entry.point) { Status::Mounted } else { Status::Unmounted };
            by_point.insert(&entry.point, describe(&state, Some(entry), status));
        }
        // Those beneath come first, so that a purge unmounts them first.
        Ok(by_point.into_iter().rev().map(|(point, params)| Resource::new(SCHEMA.kind, point, params)).collect())
    }

    /// The root and what fstab does not list, such as /proc, are never purged.
    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let is_ghost = text_of(&instance.params, "ensure") == Status::Ghost.name();
        if instance.title == "/" || is_ghost || catalog.find(SCHEMA.kind, &instance.title).is_some() {
            return None;
        }
        Some(Resource::new(SCHEMA.kind, &instance.title, property::absent()))
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = Spec::parse(resource)?;
        let state = State::read(&spec.target, host)?;
        Ok(describe(&state, state.entry_of(&spec), state.status(&spec, host)))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        let mut desired = property::desired(None, &spec.properties);
        if let Some(status) = spec.ensure {
            desired.insert(0, ("ensure", status.name().into()));
        }
        desired
    }
}

fn describe(state: &State, entry: Option<&Entry>, status: Status) -> Params {
    if status == Status::Absent {
        return property::absent();
    }
    let values = entry.map(Entry::values).unwrap_or_default();
    property::describe(status.name(), &values).with("target", &*state.fstab.path.to_string_lossy())
}
