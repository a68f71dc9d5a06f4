//! What a provider may do beyond the core, each as a trait of its own.

mod catalog;
mod changes;
mod inventory;
mod state;
mod watching;

use std::rc::Rc;

use anyhow::{Context, Result};
pub use catalog::{Claims, Generate, References, Relation, Relations, Relationship};
pub use changes::{AnyBatching, Batching, Child, Children, Refresh};
pub use inventory::Inventory;
pub use state::{Downloads, Footprint, SharedState, Sharing, Suitability, Timetable};
pub use watching::{Watched, WatchedUnit, Watching};

use super::Provider;
use super::erased::{AnySpec, AnyState, AnyStep, Erased};
use crate::{Reader, Resource, Value};

/// Gives [`AnyProvider`] a field for each capability, and [`Capabilities`] a method of the same name that fills it.
macro_rules! capabilities {
    ($($name:ident: $capability:ident),* $(,)?) => {
        /// A provider as the engine holds it. It is also a [`Provider`].
        #[derive(Clone)]
        pub struct AnyProvider {
            core: Rc<dyn Provider<Spec = AnySpec, State = AnyState, Step = AnyStep>>,
            $(pub $name: Option<Rc<dyn $capability<Spec = AnySpec, State = AnyState, Step = AnyStep>>>,)*
        }

        impl AnyProvider {
            pub fn new<P: Provider>(provider: P) -> Self {
                let provider = Rc::new(Erased(provider));
                let offered = Self { core: Rc::clone(&provider) as _, $($name: None,)* };
                P::capabilities(Capabilities { provider, offered }).offered
            }
        }

        impl<P: Provider> Capabilities<P> {
            $(pub fn $name(mut self) -> Self where P: $capability {
                self.offered.$name = Some(Rc::clone(&self.provider) as _);
                self
            })*
        }
    };
}

capabilities! {
    claims: Claims,
    references: References,
    relations: Relations,
    generate: Generate,
    suitability: Suitability,
    shared_state: SharedState,
    footprint: Footprint,
    downloads: Downloads,
    timetable: Timetable,
    children: Children,
    refresh: Refresh,
    batching: Batching,
    inventory: Inventory,
    watching: Watching,
}

/// See [`Provider::capabilities`].
pub struct Capabilities<P> {
    provider: Rc<Erased<P>>,
    offered: AnyProvider,
}

impl AnyProvider {
    /// See [`Suitability::usable`].
    pub fn usable(&self, spec: &AnySpec, host: &Reader) -> Result<Option<&'static str>> {
        match &self.suitability {
            Some(suitability) => suitability.usable(spec, host),
            None => Ok(self.schema().providers.first().copied()),
        }
    }

    /// See [`Inventory::desired`].
    pub fn desired(&self, resource: &Resource, spec: &AnySpec, host: &Reader) -> Vec<(&'static str, Value)> {
        match &self.inventory {
            Some(inventory) => inventory.desired(resource, spec, host),
            None => self.schema().given_properties(resource),
        }
    }

    pub fn inventory(&self) -> Result<&dyn Inventory<Spec = AnySpec, State = AnyState, Step = AnyStep>> {
        self.inventory.as_deref().with_context(|| inventory::cannot_list(self.schema()))
    }
}

impl std::ops::Deref for AnyProvider {
    type Target = dyn Provider<Spec = AnySpec, State = AnyState, Step = AnyStep>;

    fn deref(&self) -> &Self::Target {
        &*self.core
    }
}
