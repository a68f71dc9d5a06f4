//! `ssh_authorized_key`: a table in a file that is a user's own.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ragent_api::{
    Capabilities, CatalogIndex, Claims, Footprint, Inventory, Params, Plan, Provider, Reader, Relation, Relations,
    Resource, Schema, Sharing, Value, Writer,
};

use super::access::Access;
use super::key_lines::{KeyLines, key_of};
use crate::file::{self, feasible};
use crate::shared::Patch;
use crate::table::{Format, Table, Wanted};

/// The private parameter of a purge that names a line by its key: numbers would shift as lines go.
pub const PURGED_KEY: &str = "purged_key";

pub type KeyTable = Table<KeyLines>;

pub struct AuthorizedKey;

pub struct Spec {
    pub access: Access,
    pub wanted: Wanted,
    /// Narrows a purge to one key of those that share a comment.
    pub only_key: Option<String>,
}

impl Provider for AuthorizedKey {
    type Spec = Spec;
    type State = KeyTable;
    type Step = Result<Patch>;

    fn schema(&self) -> &'static Schema {
        KeyLines::SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let wanted = Wanted::parse::<KeyLines>(resource)?;
        Ok(Spec { access: access(&resource.params)?, wanted, only_key: resource.params.text(PURGED_KEY)? })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<KeyTable> {
        specs[0].access.open(host).map(Table::new)
    }

    fn plan(&self, spec: &Spec, table: &KeyTable, _: &Reader) -> Result<Plan<Self::Step>> {
        let Some(key) = &spec.only_key else { return Ok(table.plan(&spec.wanted)) };
        Ok(table.removal(table.named(&spec.wanted.name).filter(|row| key_of(row) == *key)))
    }

    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()> {
        feasible(step)?.write(host)
    }

    fn identity(&self, resource: &Resource) -> String {
        KeyLines::name(resource)
    }

    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self> {
        offer.claims().relations().footprint().inventory()
    }
}

impl Claims for AuthorizedKey {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        Ok(file::claims(key_files(&resource.params, host), host))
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
        Ok(self.prefetch(&[&spec], host)?.inspect(&spec.wanted))
    }

    fn desired(&self, _: &Resource, spec: &Spec, _: &Reader) -> Vec<(&'static str, Value)> {
        spec.wanted.desired()
    }
}

fn access(params: &Params) -> Result<Access> {
    let has_target = params.get("target").is_some_and(|target| !target.is_absent());
    let target = if has_target { file::absolute(params, "target")? } else { None };
    let user = params.text("user")?;
    let drop_privileges = params.flag("drop_privileges")?.unwrap_or(true);
    ensure!(user.is_some() || has_target, "Attribute 'user' or 'target' is mandatory");
    Ok(Access { user, target, drop_privileges })
}

fn key_files(params: &Params, host: &Reader) -> Result<Vec<PathBuf>> {
    let access = access(params)?;
    match (access.path(host)?, access.user) {
        (Some(path), _) => Ok(vec![path]),
        // This run may create the user.
        (None, Some(user)) => Ok(vec![Path::new("/home").join(user).join(KeyLines::DEFAULT_TARGET)]),
        (None, None) => Ok(Vec::new()),
    }
}
