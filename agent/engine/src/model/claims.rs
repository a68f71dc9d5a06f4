//! Notes which paths are managed, and which of them get a secret.

use std::path::PathBuf;

use anyhow::Result;
use ragent_api::{Reader, Resource, Route, Value};

use super::{Body, Model};
use crate::guard::guarded;

impl Model<'_> {
    /// This goes for an invalid resource too: nothing may purge its file meanwhile.
    pub(super) fn claim(&mut self, position: usize, host: &Reader) {
        let paths = self.paths_of(position, host).unwrap_or_else(|crash| {
            self.members[position].body = Body::Broken(crash.to_string());
            self.members[position].late = None;
            named_paths(&self.index[position])
        });
        paths.iter().for_each(|path| self.index.claim(path));
        if self.writes_secret(position) {
            paths.iter().for_each(|path| host.mark_secret(path));
        }
    }

    /// Call this once a late resource has its values.
    pub fn mark_late_secrets(&self, position: usize, host: &Reader) {
        if self.writes_secret(position) {
            self.paths_of(position, host).iter().flatten().for_each(|path| host.mark_secret(path));
        }
    }

    fn paths_of(&self, position: usize, host: &Reader) -> Result<Vec<PathBuf>> {
        let resource = self.resource(position);
        let native = self.registry.get(resource.kind).filter(|_| !self.is_container(position));
        let plugin = self.provider(position).filter(|_| self.members[position].route != Route::Native);
        let mut paths =
            guarded(|| Ok(Vec::from_iter(native.into_iter().chain(plugin).flat_map(|it| it.claims(resource, host)))))?;
        if native.is_none() && self.members[position].route != Route::Native {
            paths.extend(named_paths(resource));
        }
        Ok(paths)
    }

    fn writes_secret(&self, position: usize) -> bool {
        let resource = self.resource(position);
        match self.registry.get(resource.kind) {
            Some(native) => guarded(|| Ok(native.writes_secret(resource))).unwrap_or(true),
            None => !resource.params.sensitive_names().is_empty(),
        }
    }
}

/// These are known even if the resource's provider can't be asked.
fn named_paths(resource: &Resource) -> Vec<PathBuf> {
    let named =
        ["path", "target", "name"].into_iter().filter_map(|name| resource.params.get(name).and_then(Value::to_text));
    named.chain([resource.title.clone()]).filter(|name| name.starts_with('/')).map(PathBuf::from).collect()
}
