//! The files that hold a resource's repository, and the edits that bring it in sync.

use std::collections::HashSet;

use anyhow::Result;
use ragent_api::{Change, Params, Plan, Reader, Value};
use ragent_base::text::encode_lossless;

use super::layout::Layout;
use super::options::{self, is_secret, key};
use super::repo_file::{RepoFile, value_lines};
use super::{Spec, index};
use crate::file::Plain;
use crate::lines::Edit;
use crate::property::{Ensure, Property};
use crate::shared::{Patch, SharedFile};
use crate::text::readable;

pub struct Repositories {
    layout: Layout,
    /// The target, if there is one; then yum's other files with the section, unless yum doesn't read the target.
    files: Vec<RepoFile>,
}

impl Repositories {
    pub fn read(spec: &Spec, host: &Reader) -> Result<Self> {
        let Some(target) = &spec.target else {
            return index::find(Some(&spec.name), host).map(|(layout, files)| Self { layout, files });
        };
        let layout = Layout::read(host)?;
        let path = layout.resolve(target);
        let mut files = Vec::new();
        if layout.covers(&path) {
            (_, files) = index::find(Some(&spec.name), host)?;
        }
        let own = RepoFile::read(&path, host)?;
        files.retain(|other| other.file.real_path() != own.file.real_path());
        files.insert(0, own);
        Ok(Self { layout, files })
    }

    /// The files that the resource may edit.
    pub fn involved(&self, spec: &Spec, host: &Reader) -> Result<Vec<SharedFile>> {
        if self.files.is_empty() {
            return Ok(vec![self.new_file(spec, host)?]);
        }
        Ok(self.files.iter().map(|it| it.file.clone()).collect())
    }

    fn new_file(&self, spec: &Spec, host: &Reader) -> Result<SharedFile> {
        let path = self.layout.resolve(spec.target.as_deref().unwrap_or(&format!("{}.repo", spec.name)));
        Ok(RepoFile::read(&path, host)?.file)
    }

    /// The files in which the resource's section counts as present. The first is the one that yum uses.
    pub fn holders<'a>(&'a self, spec: &'a Spec) -> impl Iterator<Item = &'a RepoFile> {
        let searched = if spec.target.is_some() { &self.files[..1] } else { &self.files };
        searched.iter().filter(|file| file.has(&spec.name))
    }

    pub fn plan(&self, spec: &Spec, host: &Reader) -> Result<Plan<Vec<Patch>>> {
        let plan = match (spec.ensure, self.holders(spec).next()) {
            (None | Some(Ensure::Absent), None) => Plan::InSync,
            (Some(Ensure::Present), None) => Plan::Change(vec![Change::created()], self.creation(spec, host)?),
            (Some(Ensure::Absent), Some(_)) => Plan::Change(vec![Change::removed()], self.removal(spec)),
            (_, Some(file)) => update(spec, file, host),
        };
        Ok(plan)
    }

    /// Adds the section. One of that name in another file moves here, since yum takes each id once.
    fn creation(&self, spec: &Spec, host: &Reader) -> Result<Vec<Patch>> {
        let elsewhere = self.files.iter().find(|file| file.has(&spec.name));
        let start = elsewhere.map_or_else(|| format!("[{}]", spec.name), |file| file.text(&spec.name));
        let draft = RepoFile::new(SharedFile::detached(Some(encode_lossless(&start)), Plain));
        patch(spec, &draft, &differing(spec, &draft), host).edit()?;
        let lines = draft.file.document().numbered().map(|(_, line)| Edit::append(line)).collect();
        let mut patches = vec![self.new_file(spec, host)?.patch(lines)];
        if let Some(old) = elsewhere {
            patches.push(old.file.patch(old.remove(&spec.name)));
        }
        Ok(patches)
    }

    fn removal(&self, spec: &Spec) -> Vec<Patch> {
        let mut holders: Vec<_> = self.holders(spec).collect();
        // Two names may lead to one file.
        let mut seen = HashSet::new();
        holders.retain(|holder| seen.insert(holder.file.real_path()));
        holders.iter().map(|holder| holder.file.patch(holder.remove(&spec.name))).collect()
    }
}

fn update(spec: &Spec, file: &RepoFile, host: &Reader) -> Plan<Vec<Patch>> {
    let differing = differing(spec, file);
    let values = describe(&spec.name, file);
    let mut changes = Vec::new();
    for property in &differing {
        let change = property.change(&values).sensitive(is_secret(property.name));
        changes.push(Change { desired: written(property, host), ..change });
    }
    Plan::of(changes, vec![patch(spec, file, &differing, host)])
}

fn differing<'a>(spec: &'a Spec, file: &RepoFile) -> Vec<&'a Property> {
    spec.properties.iter().filter(|property| !holds(property, spec, file)).collect()
}

fn holds(property: &Property, spec: &Spec, file: &RepoFile) -> bool {
    let Some(current) = file.value(&spec.name, key(property.name)) else {
        return property.accepts(|it| it == "absent");
    };
    let is_no_proxy = |value: &str| property.name == "proxy" && ["", "_none_"].contains(&value);
    property.accepts(|wanted| {
        let same = value_lines(wanted).map(str::trim_ascii).eq(value_lines(current).map(str::trim_ascii));
        (wanted != "absent" && same) || (is_no_proxy(wanted) && is_no_proxy(current))
    })
}

fn patch(spec: &Spec, file: &RepoFile, changed: &[&Property], host: &Reader) -> Patch {
    let mut edits = Vec::new();
    for property in changed {
        let value = written(property, host);
        let text = if value.is_absent() { None } else { value.to_text() };
        edits.extend(file.set(&spec.name, key(property.name), text.as_deref()));
    }
    file.file.patch(edits)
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
    let major = version.and_then(|version| version.trim_matches('"').split('.').next()?.parse::<u32>().ok());
    major.is_some_and(|major| major >= 8)
}

pub fn describe(name: &str, file: &RepoFile) -> Params {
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
