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
        match self.registry.get(resource.kind).filter(|_| !self.is_container(position)) {
            Some(native) => guarded(|| Ok(native.claims(resource, host))),
            None if self.members[position].route == Route::Native => Ok(Vec::new()),
            None => Ok(named_paths(resource)),
        }
    }

    fn writes_secret(&self, position: usize) -> bool {
        let resource = self.resource(position);
        match self.registry.get(resource.kind) {
            Some(native) => guarded(|| Ok(native.writes_secret(resource))).unwrap_or(true),
            None => !resource.params.sensitive_names().is_empty(),
        }
    }
}

/// Of a type that is not built in, only the paths that it names can be known.
fn named_paths(resource: &Resource) -> Vec<PathBuf> {
    let named =
        ["path", "target", "name"].into_iter().filter_map(|name| resource.params.get(name).and_then(Value::to_text));
    named.chain([resource.title.clone()]).filter(|name| name.starts_with('/')).map(PathBuf::from).collect()
}
