//! Capabilities that shape the graph, before anything is applied.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::provider::erased::{Erased, own, own_mut};
use crate::{AnySpec, CatalogIndex, Provider, Reader, Resource};

/// For a type that manages paths, wholly or in part. Tidy and purge leave those alone.
/// Unless it has [`crate::Watching`], they are also what the daemon watches.
pub trait Claims: Provider {
    /// It is asked about invalid resources too. After an error, no tidy or purge removes anything.
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>>;

    /// Whether the resource puts a secret into the paths that it claims. No diff then shows their content.
    fn writes_secret(&self, resource: &Resource) -> bool {
        !resource.params.sensitive_names().is_empty()
    }
}

impl<P: Claims> Claims for Erased<P> {
    fn claims(&self, resource: &Resource, host: &Reader) -> Result<Vec<PathBuf>> {
        self.0.claims(resource, host)
    }

    fn writes_secret(&self, resource: &Resource) -> bool {
        self.0.writes_secret(resource)
    }
}

/// For a type whose work takes in other resources' parameters.
pub trait References: Provider {
    /// The resources that go into this one's work, such as a file's fragments. It waits for what they
    /// wait for, so that nothing of one that fails or is held back is applied.
    fn collects(&self, _resource: &Resource, _catalog: &CatalogIndex) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    /// Completes a spec from the other resources that it names, such as a file's bucket.
    fn resolve(&self, spec: &mut Self::Spec, catalog: &CatalogIndex) -> Result<()>;
}

impl<P: References> References for Erased<P> {
    fn collects(&self, resource: &Resource, catalog: &CatalogIndex) -> Result<Vec<usize>> {
        self.0.collects(resource, catalog)
    }

    fn resolve(&self, spec: &mut AnySpec, catalog: &CatalogIndex) -> Result<()> {
        self.0.resolve(own_mut(spec), catalog)
    }
}

/// Automatic edges, such as Puppet's `autorequire` makes.
pub trait Relations: Provider {
    /// Look neighbours up in `catalog`; don't scan it.
    fn relations(&self, spec: &Self::Spec, catalog: &CatalogIndex, host: &Reader) -> Vec<Relation>;
}

impl<P: Relations> Relations for Erased<P> {
    fn relations(&self, spec: &AnySpec, catalog: &CatalogIndex, host: &Reader) -> Vec<Relation> {
        self.0.relations(own(spec), catalog, host)
    }
}

/// An automatic edge between the resource at hand and `other`, a position in the [`CatalogIndex`].
#[derive(Clone, Copy, Debug)]
pub struct Relation {
    pub relationship: Relationship,
    pub other: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relationship {
    Require,
    Subscribe,
    Before,
    Notify,
}

impl Relation {
    pub fn require(other: usize) -> Self {
        Self { relationship: Relationship::Require, other }
    }

    pub fn before(other: usize) -> Self {
        Self { relationship: Relationship::Before, other }
    }
}

/// For a type that adds resources before the run starts.
pub trait Generate: Provider {
    /// They share this one's container, tags, noop, schedule and explicit order. One that the catalog already
    /// holds is left out. Their parameters are not checked against the schema, so they can carry private ones.
    fn generate(
        &self,
        resource: &Resource,
        spec: &Self::Spec,
        catalog: &CatalogIndex,
        host: &Reader,
    ) -> Result<Vec<Resource>>;
}

impl<P: Generate> Generate for Erased<P> {
    fn generate(
        &self,
        resource: &Resource,
        spec: &AnySpec,
        catalog: &CatalogIndex,
        host: &Reader,
    ) -> Result<Vec<Resource>> {
        self.0.generate(resource, own(spec), catalog, host)
    }
}
