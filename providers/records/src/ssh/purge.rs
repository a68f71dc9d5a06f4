//! The removals behind a user's `purge_ssh_keys`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ragent_api::{CatalogIndex, Provider, Reader, Resource};
use ragent_base::log::Level;

use super::access::Access;
use super::authorized_key::{AuthorizedKey, KeyTable, PURGED_KEY};
use super::key_lines::{KeyLines, key_of};
use crate::property::{self, Ensure};
use crate::table::{Format, PURGED_NAME, Row};
use crate::text::readable;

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
            Ok(file) => KeyTable::new(file),
            Err(error) => {
                host.log(Level::Warning, format_args!("Could not purge SSH keys: {error:#}"));
                continue;
            }
        };
        let shown = path.to_string_lossy();
        let mut seen = HashSet::new();
        let mut unnamed = 0;
        for row in table.all().into_iter().filter(|row| !is_managed(row, &table, catalog, host)) {
            if row.name.is_empty() {
                unnamed += 1;
            }
            if !seen.insert((&row.name, key_of(row))) {
                continue;
            }
            let name = readable(&row.name);
            let mut title = if name.is_empty() { format!("{shown}:unnamed-{unnamed}") } else { name.clone() };
            if catalog.find(KeyLines::SCHEMA.kind, &title).is_some() || !titles.insert(title.clone()) {
                title = format!("{shown}:{}:{name}", row.lines[0] + 1);
            }
            let params = property::absent().with("user", user).with("target", &*shown);
            let params = params.with(PURGED_NAME, &row.name).with(PURGED_KEY, key_of(row));
            removals.push(Resource::new(KeyLines::SCHEMA.kind, title, params));
        }
    }
    Ok(removals)
}

/// Borrowing the comment of a managed key does not protect another key, nor does being managed in another file.
fn is_managed(row: &Row, table: &KeyTable, catalog: &CatalogIndex, host: &Reader) -> bool {
    let Some(position) = catalog.find(KeyLines::SCHEMA.kind, &row.name) else { return false };
    let resource = &catalog[position];
    // An invalid resource fails by itself, and must not cost its key.
    let Ok(spec) = AuthorizedKey.parse(resource) else { return true };
    let Ok(path) = spec.access.path(host) else { return true };
    let resolved = |path: &Path| host.follow(path).unwrap_or_else(|_| path.to_owned());
    let is_here = path.is_some_and(|path| path == table.file.path || resolved(&path) == resolved(&table.file.path));
    let is_its_line = match spec.wanted.ensure {
        Some(Ensure::Absent) => spec.only_key.is_none_or(|key| key == key_of(row)),
        _ => table.find(&spec.wanted).is_some_and(|kept| key_of(kept) == key_of(row)),
    };
    is_here && spec.wanted.name == row.name && is_its_line
}
