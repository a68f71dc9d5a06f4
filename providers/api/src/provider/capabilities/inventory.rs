//! The capability to say what exists on the host: for `ragent resource`, `audit` and purging.

use anyhow::{Result, bail};

use crate::provider::erased::{Erased, own};
use crate::{AnySpec, CatalogIndex, Params, Provider, Reader, Resource, Schema, Value};

pub(super) fn cannot_list(schema: &Schema) -> String {
    format!("Resources of type {} cannot be listed", schema.kind)
}

pub trait Inventory: Provider {
    /// What exists, each with its properties. `catalog` may name more places to look, such as other targets.
    fn instances(&self, _catalog: &CatalogIndex, _host: &Reader) -> Result<Vec<Resource>> {
        bail!(cannot_list(self.schema()))
    }

    /// The resource that removes `instance` when its type is purged, or `None` if the catalog manages it.
    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        if catalog.find(instance.kind, &self.identity(instance)).is_some() {
            return None;
        }
        let mut params = Params::default().with("ensure", "absent");
        for name in ["provider", "target", "user"] {
            params.set(name, instance.params.get(name).cloned().unwrap_or_default());
        }
        Some(Resource::new(instance.kind, &instance.title, params))
    }

    /// One resource's properties as they are on the host.
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let wanted = self.identity(resource);
        let mut catalog = CatalogIndex::default();
        catalog.add(resource.clone());
        let found = self.instances(&catalog, host)?.into_iter().find(|instance| self.identity(instance) == wanted);
        Ok(found.map_or_else(|| Params::default().with("ensure", "absent"), |instance| instance.params))
    }

    /// The desired value of each property, in the form that its [`crate::Change`] has. The next run compares
    /// with these to tell a corrective change from an intended one.
    fn desired(&self, resource: &Resource, _spec: &Self::Spec, _host: &Reader) -> Vec<(&'static str, Value)> {
        self.schema().given_properties(resource)
    }
}

impl<P: Inventory> Inventory for Erased<P> {
    fn instances(&self, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Resource>> {
        self.0.instances(catalog, host)
    }

    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        self.0.purge(instance, catalog)
    }

    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        self.0.inspect(resource, host)
    }

    fn desired(&self, resource: &Resource, spec: &AnySpec, host: &Reader) -> Vec<(&'static str, Value)> {
        self.0.desired(resource, own(spec), host)
    }
}
