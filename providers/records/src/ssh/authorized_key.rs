//! `ssh_authorized_key`, and the removals behind a user's `purge_ssh_keys`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ragent_api::{
    Capabilities, CatalogIndex, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Relation, Relations,
    Resource, Schema, Sharing, Value, Writer,
};
use ragent_base::log::Level;

use super::access::Access;
use super::key_lines::KeyLines;
use crate::file::{self, feasible};
use crate::lines::readable;
use crate::property::{self, Ensure, text_of};
use crate::shared::Patch;
use crate::table::{self, Format, Record, Wanted};

type Table = table::Table<KeyLines>;

pub struct AuthorizedKey;

/// Private parameters of a purge, which name a line by what it holds: numbers would shift as lines go.
const PURGED_COMMENT: &str = "purged_comment";
const PURGED_KEY: &str = "purged_key";

pub struct Spec {
    access: Access,
    wanted: Wanted,
    /// Narrows a purge to one key of those that share a comment.
    only_key: Option<String>,
}

fn access(params: &Params) -> Result<Access> {
    let has_target = params.get("target").is_some_and(|target| !target.is_absent());
    let target = if has_target { file::absolute(params, "target")? } else { None };
    let user = params.text("user")?;
    let drop_privileges = params.flag("drop_privileges")?.unwrap_or(true);
    ensure!(user.is_some() || has_target, "Attribute 'user' or 'target' is mandatory");
    Ok(Access { user, target, drop_privileges })
}

impl Provider for AuthorizedKey {
    type Spec = Spec;
    type State = Table;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        KeyLines::SCHEMA
    }

    fn identity(&self, resource: &Resource) -> String {
        KeyLines::name(resource)
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().footprint().inventory()
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let wanted = match resource.params.text(PURGED_COMMENT)? {
            Some(name) => Wanted { name, ensure: Some(Ensure::Absent), properties: Vec::new() },
            None => Wanted::parse::<KeyLines>(resource)?,
        };
        Ok(Spec { access: access(&resource.params)?, wanted, only_key: resource.params.text(PURGED_KEY)? })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Table> {
        specs[0].access.open(host).map(Table::new)
    }

    fn plan(&self, spec: &Spec, table: &Table, _: &Reader) -> Result<Plan<Self::Step>> {
        let plan = match &spec.only_key {
            Some(key) => table.removal(table.named(&spec.wanted.name).filter(|record| key_of(record) == *key)),
            None => table.plan(&spec.wanted),
        };
        Ok(plan)
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }
}

impl Claims for AuthorizedKey {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(host, |host| {
            let access = access(&resource.params)?;
            // For a user whom this run creates.
            let usual = access.user.as_ref().map(|user| Path::new("/home").join(user).join(KeyLines::DEFAULT_TARGET));
            Ok(Vec::from_iter(access.path(host)?.or(usual)))
        }))
    }
}

impl Relations for AuthorizedKey {
    fn relations(&self, spec: &Spec, catalog: &CatalogIndex, _: &Reader) -> Vec<Relation> {
        spec.access.user.iter().filter_map(|user| catalog.find("User", user)).map(Relation::require).collect()
    }
}

impl Footprint for AuthorizedKey {
    fn sharing(&self, spec: &Spec, host: &Reader) -> Sharing {
        spec.access.sharing(host)
    }
}

impl Inventory for AuthorizedKey {
    /// As in Puppet, there is no default file to list. Users purge their own keys.
    fn instances(&self, _: &CatalogIndex, _: &Reader) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let spec = self.parse(resource)?;
        let table = self.prefetch(&[&spec], host)?;
        Ok(table.describe(table.find(&spec.wanted)))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        property::desired(spec.wanted.ensure, &spec.wanted.properties)
    }
}

fn key_of(record: &Record) -> String {
    text_of(&record.values, "key")
}

/// The resources that remove from `files` each key that the catalog does not put there.
/// A file that `user` may not read is passed over with a warning, since the same run may repair it.
pub fn unmanaged_ssh_keys(
    user: &str,
    files: &[PathBuf],
    catalog: &CatalogIndex,
    host: &Reader,
) -> Result<Vec<Resource>> {
    let mut removals = Vec::new();
    let mut titles = HashSet::new();
    if host.user(user)?.is_none() {
        return Ok(removals);
    }
    for path in files {
        let access = Access { user: Some(user.to_owned()), target: Some(path.clone()), drop_privileges: true };
        let table = match access.open(host) {
            Ok(file) => Table::new(file),
            Err(error) => {
                host.log(Level::Warning, format_args!("Could not purge SSH keys: {error:#}"));
                continue;
            }
        };
        let shown = path.to_string_lossy();
        let mut seen = HashSet::new();
        let mut unnamed = 0;
        for record in table.all().into_iter().filter(|record| !is_managed(record, &table, catalog, host)) {
            unnamed += usize::from(record.name.is_empty());
            if !seen.insert((&record.name, key_of(record))) {
                continue;
            }
            let name = readable(&record.name);
            let mut title = if name.is_empty() { format!("{shown}:unnamed-{unnamed}") } else { name.clone() };
            if catalog.find(KeyLines::SCHEMA.kind, &title).is_some() || !titles.insert(title.clone()) {
                title = format!("{shown}:{}:{name}", record.lines[0] + 1);
            }
            let params = Params::default().with("ensure", "absent").with("user", user).with("target", &*shown);
            let params = params.with(PURGED_COMMENT, &record.name).with(PURGED_KEY, key_of(record));
            removals.push(Resource::new(KeyLines::SCHEMA.kind, title, params));
        }
    }
    Ok(removals)
}

/// Borrowing the comment of a managed key does not protect another key, nor does being managed in another file.
fn is_managed(record: &Record, table: &Table, catalog: &CatalogIndex, host: &Reader) -> bool {
    let Some(position) = catalog.find(KeyLines::SCHEMA.kind, &record.name) else { return false };
    let resource = &catalog[position];
    // An invalid resource fails by itself, and must not cost its key.
    let Ok(spec) = AuthorizedKey.parse(resource) else { return true };
    let Ok(path) = spec.access.path(host) else { return true };
    let resolved = |path: &Path| host.follow(path).unwrap_or_else(|_| path.to_owned());
    let is_here = path.is_some_and(|path| path == table.file.path || resolved(&path) == resolved(&table.file.path));
    let is_its_line = match spec.wanted.ensure {
        Some(Ensure::Absent) => spec.only_key.is_none_or(|key| key == key_of(record)),
        _ => table.find(&spec.wanted).is_some_and(|kept| key_of(kept) == key_of(record)),
    };
    is_here && spec.wanted.name == record.name && is_its_line
}
