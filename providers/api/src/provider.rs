//! The provider interface.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::{CatalogIndex, Change, Disturbance, Params, Plan, Reader, Resource, Role, Schema, Value, Writer};

/// Manages one type of resource.
///
/// A provider keeps nothing between calls: the run owns every `State`, and `apply` never sees one,
/// so whatever is believed about the host came from reading it. Only `apply` gets a [`Writer`], and
/// under noop it is never called. An error or a panic fails the resources that the call was about.
pub trait Provider: 'static {
    /// One resource's validated parameters.
    type Spec: 'static;
    /// What `prefetch` read for the resources of one scope.
    type State: 'static;
    /// One resource's intended change.
    type Step: 'static;

    fn schema(&self) -> &'static Schema;

    /// Validates a resource without looking at the host.
    fn parse(&self, resource: &Resource) -> Result<Self::Spec>;

    /// Reads what the resources of one scope share. `specs` are the current one, and some or all still to come.
    /// It is called on first need, and again when the state may be stale (see `is_current`).
    fn prefetch(&self, specs: &[&Self::Spec], host: &Reader) -> Result<Self::State>;

    fn plan(&self, spec: &Self::Spec, state: &Self::State, host: &Reader) -> Result<Plan<Self::Step>>;

    /// Carries out a step. If it can fail half-way, it tells [`Writer::done`] of each property as it goes.
    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()>;

    /// The name to which the resource answers beside its title, in canonical form.
    /// It must not fail, so that a resource with a bad parameter is still known to be managed.
    fn identity(&self, resource: &Resource) -> String {
        resource.name(self.schema().namevar())
    }

    /// Paths that the resource manages wholly or in part. Tidy and purge leave them alone.
    fn claims(&self, _resource: &Resource, _host: &Reader) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Whether the resource puts a secret into the paths that it claims. No diff then shows their content.
    fn writes_secret(&self, resource: &Resource) -> bool {
        !resource.params.sensitive_names().is_empty()
    }

    /// The resources whose parameters go into this one's work, such as a file's fragments. It waits for what they
    /// wait for, so that nothing of one that fails or is held back is applied.
    fn collects(&self, _resource: &Resource, _catalog: &CatalogIndex) -> Vec<usize> {
        Vec::new()
    }

    /// Completes a spec from the other resources that it names, such as a file's bucket.
    fn resolve(&self, _spec: &mut Self::Spec, _catalog: &CatalogIndex) -> Result<()> {
        Ok(())
    }

    /// Called for each resource before the first is applied, to say what it will want from the server.
    fn foresee(&self, _spec: &Self::Spec, _host: &Reader) {}

    /// Who shares a `State`, such as the path of one crontab. With `None`, each resource gets its own.
    fn scope(&self, _spec: &Self::Spec, _host: &Reader) -> Option<String> {
        None
    }

    /// Whether `state` still holds after a probe or a write anywhere on the host. If it is kept across a
    /// probe and a resource then looks out of sync, the engine reads the state again before acting.
    fn is_current(&self, _state: &Self::State, _since: Disturbance, _host: &Reader) -> bool {
        false
    }

    /// The name for the report's `provider_used`. An error says why no provider can work on this host yet:
    /// the resource then waits until nothing else is ready, and fails if that is still so.
    fn usable(&self, _spec: &Self::Spec, _host: &Reader) -> Result<Option<&'static str>> {
        Ok(self.schema().providers.first().copied())
    }

    /// Automatic edges. Look neighbours up in `catalog`; don't scan it.
    fn relations(&self, _spec: &Self::Spec, _catalog: &CatalogIndex, _host: &Reader) -> Vec<Relation> {
        Vec::new()
    }

    /// Resources to add before the run starts. They share this one's container, tags, noop, schedule and
    /// explicit order. One that the catalog already holds is left out. Their parameters are not checked
    /// against the schema, so they can carry private ones.
    fn generate(
        &self,
        _resource: &Resource,
        _spec: &Self::Spec,
        _catalog: &CatalogIndex,
        _host: &Reader,
    ) -> Result<Vec<Resource>> {
        Ok(Vec::new())
    }

    /// Resources of the same type that are only known when this one's turn comes, such as a folder's
    /// files. They are applied right after it, and their failures and events count as its own.
    fn children(&self, _spec: &Self::Spec, _catalog: &CatalogIndex, _host: &Reader) -> Result<Vec<Child<Self::Spec>>> {
        Ok(Vec::new())
    }

    /// The type of a child, where that is not the type of its parent.
    fn child_kind(&self, _child: &Self::Spec) -> Option<&'static str> {
        None
    }

    /// What to do about a notification, on fresh state. `applied` are the resource's own changes in this run.
    fn refresh(
        &self,
        _spec: &Self::Spec,
        _state: &Self::State,
        _applied: &[Change],
        _host: &Reader,
    ) -> Result<Option<Self::Step>> {
        Ok(None)
    }

    /// Whether the resource may have its turn while edits to shared files are unsaved.
    fn sharing(&self, _spec: &Self::Spec, _host: &Reader) -> Sharing {
        Sharing::Unknown
    }

    /// Steps with the same key go to `apply_batch` together, if their resources are neighbours in the run
    /// with no order between them.
    fn batch_key(&self, _step: &Self::Step) -> Option<String> {
        None
    }

    /// How many resources a batch may span.
    fn batch_limit(&self) -> usize {
        usize::MAX
    }

    /// Whether a step can change what its neighbours find, as an install does by its dependencies.
    /// A batch then ends at a resource that is in sync, and goes through [`Provider::divide_batch`].
    fn minds_order(&self) -> bool {
        false
    }

    /// The sizes of the consecutive parts that end as their steps would one by one. Each part after the first is
    /// planned and divided again in its turn. On an error, every step goes alone.
    fn divide_batch(&self, steps: &[&Self::Step], _host: &mut Writer) -> Result<Vec<usize>> {
        Ok(vec![steps.len()])
    }

    /// May start on what nobody can see of a batch. [`Provider::apply_batch`] follows, with the same steps.
    fn prepare_batch(&self, _steps: &[&Self::Step], _host: &mut Writer) {}

    /// Carries out several steps at once. On an error each resource is planned again and applied singly.
    fn apply_batch(&self, steps: &[&Self::Step], host: &mut Writer) -> Result<()> {
        steps.iter().try_for_each(|step| self.apply(step, host))
    }

    /// What exists on the host, each with its properties, for `ragent resource` and for purging.
    /// `catalog` may name more places to look, such as other targets.
    fn instances(&self, _catalog: &CatalogIndex, _host: &Reader) -> Result<Vec<Resource>> {
        bail!("Resources of type {} cannot be listed", self.schema().kind)
    }

    /// The resource that removes `instance` when its type is purged, or `None` if the catalog manages it.
    fn purge(&self, instance: &Resource, catalog: &CatalogIndex) -> Option<Resource> {
        let managed = catalog.find(instance.kind, &self.identity(instance)).is_some();
        let mut params = Params::default().with("ensure", "absent");
        for name in ["provider", "target", "user"] {
            params.set(name, instance.params.get(name).cloned().unwrap_or_default());
        }
        (!managed).then(|| Resource::new(instance.kind, &instance.title, params))
    }

    /// One resource's properties as they are on the host, for `ragent resource` and `audit`.
    fn inspect(&self, resource: &Resource, host: &Reader) -> Result<Params> {
        let (wanted, mut catalog) = (self.identity(resource), CatalogIndex::default());
        catalog.add(resource.clone());
        let found = self.instances(&catalog, host)?.into_iter().find(|instance| self.identity(instance) == wanted);
        Ok(found.map_or_else(|| Params::default().with("ensure", "absent"), |instance| instance.params))
    }

    /// The desired value of each property, in the form that its [`Change`] has. The next run compares
    /// with these to tell a corrective change from an intended one.
    fn desired(&self, resource: &Resource, _spec: &Self::Spec, _host: &Reader) -> Vec<(&'static str, Value)> {
        let given = |name| Some((name, resource.params.get(name)?.clone()));
        self.schema().named(Role::Property).filter_map(given).collect()
    }
}

/// See [`Provider::sharing`].
#[derive(Clone, Debug, PartialEq)]
pub enum Sharing {
    /// It sees the unsaved edits of one file, and does nothing but hand more to [`Writer::save`].
    Edits {
        /// See [`crate::Unsaved::path`].
        path: PathBuf,
        /// How the file is read and written, as with whose rights. Edits wait together only if this is the same.
        access: String,
    },
    /// It neither sees nor affects the files with unsaved edits.
    Apart,
    /// The edits are saved before its turn.
    Unknown,
}

/// An automatic edge between the resource at hand and `other`, a position in the [`CatalogIndex`].
#[derive(Clone, Copy, Debug)]
pub struct Relation {
    pub relationship: Relationship,
    pub other: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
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

/// See [`Provider::children`].
pub struct Child<Spec> {
    pub title: String,
    pub spec: Spec,
    /// An earlier child whose failure holds this one back.
    pub after: Option<usize>,
}

/// Inside an `impl Provider`: the items of a type that has nothing of its own to check or change on the host.
#[macro_export]
macro_rules! changes_nothing {
    () => {
        type State = ();
        type Step = ();

        fn prefetch(&self, _: &[&Self::Spec], _: &$crate::Reader) -> $crate::Result<()> {
            Ok(())
        }

        fn plan(&self, _: &Self::Spec, _: &(), _: &$crate::Reader) -> $crate::Result<$crate::Plan<()>> {
            Ok($crate::Plan::InSync)
        }

        fn sharing(&self, _: &Self::Spec, _: &$crate::Reader) -> $crate::Sharing {
            $crate::Sharing::Apart
        }

        fn apply(&self, _: &(), _: &mut $crate::Writer) -> $crate::Result<()> {
            Ok(())
        }
    };
}
