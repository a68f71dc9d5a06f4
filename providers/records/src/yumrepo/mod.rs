//! `yumrepo`: sections of the files that yum and dnf read.

mod index;
mod layout;
mod options;
mod repo_file;
mod watch;

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use layout::Layout;
pub use layout::may_configure_yum;
use options::{SCHEMA, is_secret, key};
use ragent_api::{
    Capabilities, CatalogIndex, Change, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Resource, Schema,
    Sharing, Value, Writer,
};
#[cfg(test)]
pub use repo_file::Sections;
use repo_file::{RepoFile, value_lines};

use crate::file::{self, Plain};
use crate::lines::{Edit, encode, readable};
use crate::property::{self, Ensure, Property, is_one_line};
use crate::shared::{Patch, SharedFile};

pub struct Yumrepo;

pub struct Spec {
    name: String,
    ensure: Option<Ensure>,
    target: Option<String>,
    properties: Vec<Property>,
}

pub struct Repositories {
    layout: Layout,
    /// The target, if there is one; then yum's other files with the section, unless yum doesn't read the target.
    files: Vec<RepoFile>,
}

impl Repositories {
    fn read(spec: &Spec, host: &Reader) -> Result<Self> {
        let Some(target) = &spec.target else {
            return index::find(Some(&spec.name), host).map(|(layout, files)| Self { layout, files });
        };
        let layout = Layout::read(host)?;
        let path = layout.resolve(target);
        let mut files = Vec::new();
        if layout.covers(&path) {
            files = index::find(Some(&spec.name), host)?.1;
        }
        let own = RepoFile::read(&path, host)?;
        files.retain(|other| other.file.real_path() != own.file.real_path());
        files.insert(0, own);
        Ok(Self { layout, files })
    }

    /// The files that the resource may edit.
    fn involved(&self, spec: &Spec, host: &Reader) -> Result<Vec<SharedFile>> {
        if self.files.is_empty() {
            return Ok(vec![self.new_home(spec, host)?]);
        }
        Ok(self.files.iter().map(|it| it.file.clone()).collect())
    }

    fn new_home(&self, spec: &Spec, host: &Reader) -> Result<SharedFile> {
        let path = self.layout.resolve(spec.target.as_deref().unwrap_or(&format!("{}.repo", spec.name)));
        Ok(RepoFile::read(&path, host)?.file)
    }

    /// The files in which the resource's section counts as present. The first is the one that yum uses.
    fn holders<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a RepoFile> {
        let searched = if spec.target.is_some() { &self.files[..1] } else { &self.files };
        searched.iter().filter(|file| file.has(&spec.name))
    }

    /// Adds the section. One of that name in another file moves here, since yum takes each id once.
    fn creation(&self, spec: &Spec, host: &Reader) -> Result<Vec<Patch>> {
        let elsewhere = self.files.iter().find(|file| file.has(&spec.name));
        let start = elsewhere.map_or_else(|| format!("[{}]", spec.name), |file| file.text(&spec.name));
        let draft = RepoFile::new(SharedFile::detached(Some(encode(&start)), Plain));
        let edits = edits(spec, &draft, spec.properties.iter().filter(|it| !holds(it, spec, &draft)), host);
        draft.file.patch(edits).edit()?;
        let lines = draft.file.document().numbered().map(|(_, line)| Edit::append(line)).collect();
        let added = self.new_home(spec, host)?.patch(lines);
        Ok([added].into_iter().chain(elsewhere.map(|old| old.file.patch(old.remove(&spec.name)))).collect())
    }
}

fn holds(property: &Property, spec: &Spec, file: &RepoFile) -> bool {
    let Some(current) = file.value(&spec.name, key(property.name)) else {
        return property.accepts(|it| it == "absent");
    };
    let is_no_proxy = |value: &str| property.name == "proxy" && ["", "_none_"].contains(&value);
    property.accepts(|wanted| {
        let same = value_lines(wanted).map(str::trim_ascii).eq(value_lines(current).map(str::trim_ascii));
        wanted != "absent" && same || is_no_proxy(wanted) && is_no_proxy(current)
    })
}

fn edits<'a>(spec: &Spec, file: &RepoFile, set: impl Iterator<Item = &'a Property>, host: &Reader) -> Vec<Edit> {
    let edit = |property: &Property| {
        let text = Some(written(property, host)).filter(|value| !value.is_absent()).and_then(|value| value.to_text());
        file.set(&spec.name, key(property.name), text.as_deref())
    };
    set.flat_map(edit).collect()
}

fn written(property: &Property, host: &Reader) -> Value {
    let is_empty = property.name == "proxy" && property.text() == "_none_" && has_empty_proxy(host);
    if is_empty { "".into() } else { property.value().clone() }
}

/// From release 8 on, "no proxy" is spelled as an empty value.
fn has_empty_proxy(host: &Reader) -> bool {
    let release = host.read("/etc/os-release").ok().flatten().unwrap_or_default();
    let release = String::from_utf8_lossy(&release);
    let version = release.lines().find_map(|line| line.strip_prefix("VERSION_ID="));
    version.and_then(|it| it.trim_matches('"').split('.').next()?.parse().ok()).is_some_and(|major: u32| major >= 8)
}

fn describe(name: &str, file: &RepoFile) -> Params {
    let mut params = Params::default().with("ensure", "present");
    for option in options::names() {
        let Some(value) = file.value(name, key(option)) else { continue };
        params.set(option, readable(value));
        if is_secret(option) {
            params.mark_sensitive(option);
        }
    }
    params
}

fn target(params: &Params) -> Result<Option<String>> {
    Ok(params.text("target")?.filter(|target| target != "absent" && !target.is_empty()))
}

impl Provider for Yumrepo {
    type Spec = Spec;
    type State = Repositories;
    type Step = Vec<Patch>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().footprint().inventory()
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

    fn plan(&self, spec: &Spec, found: &Repositories, host: &Reader) -> Result<Plan<Vec<Patch>>> {
        Ok(match (spec.ensure, found.holders(spec).next()) {
            (None | Some(Ensure::Absent), None) => Plan::InSync,
            (Some(Ensure::Present), None) => Plan::Change(vec![Change::created()], found.creation(spec, host)?),
            (Some(Ensure::Absent), Some(_)) => {
                // Two names may lead to one file.
                let mut seen = HashSet::new();
                let distinct = found.holders(spec).filter(|it| seen.insert(it.file.real_path()));
                Plan::Change(vec![Change::removed()], distinct.map(|it| it.file.patch(it.remove(&spec.name))).collect())
            }
            (_, Some(file)) => {
                let lacking: Vec<_> = spec.properties.iter().filter(|it| !holds(it, spec, file)).collect();
                let values = describe(&spec.name, file);
                let changes = lacking
                    .iter()
                    .map(|it| Change {
                        desired: written(it, host),
                        sensitive: is_secret(it.name),
                        ..it.change(&values)
                    })
                    .collect();
                Plan::of(changes, vec![file.file.patch(edits(spec, file, lacking.into_iter(), host))])
            }
        })
    }

    fn apply(&self, patches: &Vec<Patch>, host: &mut Writer) -> Result<()> {
        patches.iter().try_for_each(|patch| patch.write(host))
    }
}

impl Claims for Yumrepo {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        let name = resource.name("name");
        let target = target(&resource.params).ok().flatten();
        Ok(file::claims(host, |host| {
            let (layout, files) =
                index::find(Some(&name), host).or_else(|_| anyhow::Ok((Layout::read(host)?, Vec::new())))?;
            let own = format!("{name}.repo");
            let mut paths = vec![layout.resolve(target.as_ref().unwrap_or(&own))];
            if target.is_none() {
                // The directory may only be made in this run.
                paths.push(PathBuf::from("/etc/yum.repos.d").join(own));
                paths.extend(files.iter().map(|it| it.file.path.clone()));
            }
            Ok(paths)
        }))
    }

    fn writes_secret(&self, Resource { params, .. }: &Resource) -> bool {
        params.iter().any(|(name, _)| is_secret(name) || params.is_sensitive(name))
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
        let sections = files.iter().flat_map(|file| file.names().map(move |name| (name, file)));
        let distinct = sections.filter(|(name, _)| seen.insert(name));
        Ok(distinct.map(|(name, file)| Resource::new(SCHEMA.kind, name, describe(name, file))).collect())
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let found = self.prefetch(&[&spec], host)?;
        let described = found.holders(&spec).next().map(|file| describe(&spec.name, file));
        Ok(described.unwrap_or_else(|| Params::default().with("ensure", "absent")))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        property::desired(spec.ensure, &spec.properties).into_iter().filter(|(name, _)| !is_secret(name)).collect()
    }
}
