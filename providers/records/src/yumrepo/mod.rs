//! `yumrepo`: sections of the files that yum and dnf read.

mod index;
mod layout;
mod options;
mod repo_file;
mod repositories;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use layout::Layout;
use options::{SCHEMA, is_secret};
use ragent_api::{
    Capabilities, CatalogIndex, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Resource, Schema,
    Sharing, Value, Watched, Watching, Writer,
};
#[cfg(test)]
pub use repo_file::Sections;
use repositories::{Repositories, describe};

use crate::file;
use crate::property::{self, Ensure, Property};
use crate::shared::Patch;
use crate::text::is_one_line;

pub struct Yumrepo;

pub struct Spec {
    name: String,
    ensure: Option<Ensure>,
    target: Option<String>,
    properties: Vec<Property>,
}

impl Provider for Yumrepo {
    type Spec = Spec;
    type State = Repositories;
    type Step = Vec<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let name = resource.name("name");
        let params = &resource.params;
        ensure!(!name.is_empty() && is_one_line(&name) && !name.contains([']', '/']), "Invalid repository id {name:?}");
        ensure!(name != "main", "The section 'main' holds yum's own settings, and is no repository");
        Ok(Spec {
            name,
            ensure: Ensure::of(resource, &SCHEMA)?,
            target: target(params)?,
            properties: options::parse(params)?,
        })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Repositories> {
        Repositories::read(specs[0], host)
    }

    fn plan(&self, spec: &Spec, repositories: &Repositories, host: &Reader) -> Result<Plan<Vec<Patch>>> {
        repositories.plan(spec, host)
    }

    fn apply(&self, patches: &Vec<Patch>, host: &mut Writer) -> Result<()> {
        patches.iter().try_for_each(|patch| patch.write(host))
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().footprint().inventory().watching()
    }
}

impl Claims for Yumrepo {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        let target = target(&resource.params).unwrap_or_default();
        Ok(file::claims(possible_files(&resource.name("name"), target.as_deref(), host), host))
    }

    fn writes_secret(&self, Resource { params, .. }: &Resource) -> bool {
        params.iter().any(|(name, _)| is_secret(name) || params.is_sensitive(name))
    }
}

impl Watching for Yumrepo {
    fn watches(&self, spec: &Spec, host: &Reader) -> Result<Vec<Watched>> {
        Ok(Watched::through_links(possible_files(&spec.name, spec.target.as_deref(), host)?, host))
    }

    fn instance_watches(&self, host: &Reader) -> Result<Vec<Watched>> {
        let (layout, files) = index::find(None, host)?;
        let mut watched = Watched::through_links(files.iter().map(|found| &found.file.path), host);
        for directory in layout.directories {
            watched.push(Watched::Entries { directory, ignore: Vec::new() });
        }
        Ok(watched)
    }
}

impl Footprint for Yumrepo {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        let involved = Repositories::read(spec, host).and_then(|found| found.involved(spec, host));
        match involved.as_deref() {
            Ok([only]) => only.sharing(),
            _ => Sharing::Unknown,
        }
    }
}

impl Inventory for Yumrepo {
    fn instances(&self, _: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        let (_, files) = index::find(None, host)?;
        let mut seen = HashSet::from(["main"]);
        let mut found = Vec::new();
        for file in &files {
            for name in file.names() {
                if seen.insert(name) {
                    found.push(Resource::new(SCHEMA.kind, name, describe(name, file)));
                }
            }
        }
        Ok(found)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let found = self.prefetch(&[&spec], host)?;
        let described = found.holders(&spec).next().map(|file| describe(&spec.name, file));
        Ok(described.unwrap_or_else(property::absent))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        property::desired(spec.ensure, &spec.properties).into_iter().filter(|(name, _)| !is_secret(name)).collect()
    }
}

fn target(params: &Params) -> Result<Option<String>> {
    Ok(params.text("target")?.filter(|target| target != "absent" && !target.is_empty()))
}

/// The files that hold the repository, or may come to.
fn possible_files(name: &str, target: Option<&str>, host: &Reader) -> Result<Vec<PathBuf>> {
    let (layout, holders) = match index::find(Some(name), host) {
        Ok(found) => found,
        Err(_) => (Layout::read(host)?, Vec::new()),
    };
    if let Some(target) = target {
        return Ok(vec![layout.resolve(target)]);
    }
    let own = format!("{name}.repo");
    // The usual directory may only be made in this run.
    let mut paths = vec![layout.resolve(&own), PathBuf::from("/etc/yum.repos.d").join(own)];
    paths.extend(holders.iter().map(|holder| holder.file.path.clone()));
    Ok(paths)
}
