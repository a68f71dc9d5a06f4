//! Notes which paths are managed, and which of them get a secret.

use std::path::PathBuf;

use anyhow::{Result, bail};
use ragent_api::{Reader, Resource, Route, Value};

use super::{Body, Model};
use crate::guard::guarded;

impl Model<'_> {
    /// This goes for an invalid resource too: nothing may purge its file meanwhile.
    pub(super) fn claim(&mut self, position: usize, host: &Reader) {
        let paths = self.paths_of(position, host).unwrap_or_else(|error| {
            let member = &self.members[position];
            if member.problem().is_none() && !matches!(member.body, Body::Dormant) {
                self.members[position].invalidate(format!("{error:#}"));
            }
            self.index.note_unknown_claims(position);
            named_paths(&self.index[position])
        });
        let writes_secret = !paths.is_empty() && self.writes_secret(position);
        for path in &paths {
            self.index.claim(path);
            if writes_secret {
                host.mark_secret(path);
            }
        }
    }

    /// Call this once a late resource has its values.
    pub fn mark_late_secrets(&self, position: usize, host: &Reader) {
        if self.writes_secret(position) {
            for path in self.paths_of(position, host).unwrap_or_default() {
                host.mark_secret(&path);
            }
        }
    }

    pub fn paths_of(&self, position: usize, host: &Reader) -> Result<Vec<PathBuf>> {
        let resource = self.resource(position);
        let member = &self.members[position];
        if self.is_container(position) {
            return Ok(Vec::new());
        }
        if matches!(member.body, Body::Dormant) {
            bail!("it is dormant");
        }
        let built_in = self.registry.get(resource.kind);
        let plugin = match member.route {
            Route::Native => None,
            Route::Ruby | Route::Outside => member.routed_to,
            Route::Unsupported if built_in.is_none() && self.registry.has_plugin_for(resource.kind) => {
                bail!("its plugin can't be used")
            }
            Route::Unsupported => None,
        };
        let mut paths = Vec::new();
        for claimant in built_in.into_iter().chain(plugin).filter_map(|provider| provider.claims.as_ref()) {
            paths.extend(guarded(|| claimant.claims(resource, host))?);
        }
        if built_in.is_none() {
            paths.extend(named_paths(resource));
        }
        Ok(paths)
    }

    fn writes_secret(&self, position: usize) -> bool {
        let resource = self.resource(position);
        match self.registry.get(resource.kind).and_then(|built_in| built_in.claims.as_ref()) {
            Some(claimant) => guarded(|| Ok(claimant.writes_secret(resource))).unwrap_or(true),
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
