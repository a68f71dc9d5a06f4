//! The provider interface: five methods that every type needs, and capabilities that it may offer.

mod capabilities;
mod erased;

use anyhow::Result;
pub use capabilities::{
    AnyBatching, AnyProvider, Batching, Capabilities, Child, Children, Claims, Downloads, Footprint, Generate,
    Inventory, References, Refresh, Relation, Relations, Relationship, SharedState, Sharing, Suitability, Timetable,
    Watched, WatchedUnit, Watching,
};
pub use erased::{AnySpec, AnyState, AnyStep};

use crate::{Plan, Reader, Resource, Schema, Writer};

/// Manages one type of resource.
///
/// A provider keeps nothing between calls: the run owns every `State`, and `apply` never sees one,
/// so whatever is believed about the host came from reading it. Only `apply` gets a [`Writer`], and
/// under noop it is never called. An error or a panic fails the resources that the call was about.
pub trait Provider: 'static {
    /// One resource's validated parameters.
    type Spec: 'static;
    /// What `prefetch` read from the host.
    type State: 'static;
    /// One resource's intended change.
    type Step: 'static;

    fn schema(&self) -> &'static Schema;

    /// Validates a resource without looking at the host.
    fn parse(&self, resource: &Resource) -> Result<Self::Spec>;

    /// Reads the host for the first of `specs`. There are more only with [`SharedState`].
    fn prefetch(&self, specs: &[&Self::Spec], host: &Reader) -> Result<Self::State>;

    fn plan(&self, spec: &Self::Spec, state: &Self::State, host: &Reader) -> Result<Plan<Self::Step>>;

    /// Carries out a step. If it can fail half-way, it tells [`Writer::done`] of each property as it goes.
    fn apply(&self, step: &Self::Step, host: &mut Writer) -> Result<()>;

    /// The name to which the resource answers beside its title, in canonical form.
    /// It must not fail, so that a resource with a bad parameter is still known to be managed.
    fn identity(&self, resource: &Resource) -> String {
        resource.name(self.schema().namevar())
    }

    /// Names the optional traits that the provider implements. The engine uses no others.
    fn capabilities(offer: Capabilities<Self>) -> Capabilities<Self>
    where
        Self: Sized,
    {
        offer
    }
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

        fn apply(&self, _: &(), _: &mut $crate::Writer) -> $crate::Result<()> {
            Ok(())
        }
    };
}
