//! A provider with its associated types boxed, so that one registry can hold them all.

use std::any::Any;

use anyhow::Result;

use super::Provider;
use crate::{Plan, Reader, Resource, Schema, Writer};

pub type AnySpec = Box<dyn Any>;
pub type AnyState = Box<dyn Any>;
pub type AnyStep = Box<dyn Any>;

pub(super) struct Erased<P>(pub P);

const OWN_VALUES: &str = "a provider is only handed its own values";

pub(super) fn own<T: 'static>(boxed: &AnySpec) -> &T {
    boxed.downcast_ref().expect(OWN_VALUES)
}

pub(super) fn own_mut<T: 'static>(boxed: &mut AnySpec) -> &mut T {
    boxed.downcast_mut().expect(OWN_VALUES)
}

pub(super) fn own_all<'a, T: 'static>(boxes: &[&'a AnySpec]) -> Vec<&'a T> {
    boxes.iter().map(|boxed| own(boxed)).collect()
}

pub(super) fn erase<T: 'static>(value: T) -> Box<dyn Any> {
    Box::new(value)
}

impl<P: Provider> Provider for Erased<P> {
    type Spec = AnySpec;
    type State = AnyState;
    type Step = AnyStep;

    fn schema(&self) -> &'static Schema {
        self.0.schema()
    }

    fn parse(&self, resource: &Resource) -> Result<AnySpec> {
        self.0.parse(resource).map(erase)
    }

    fn prefetch(&self, specs: &[&AnySpec], host: &Reader) -> Result<AnyState> {
        self.0.prefetch(&own_all(specs), host).map(erase)
    }

    fn plan(&self, spec: &AnySpec, state: &AnyState, host: &Reader) -> Result<Plan<AnyStep>> {
        Ok(self.0.plan(own(spec), own(state), host)?.map(erase))
    }

    fn apply(&self, step: &AnyStep, host: &mut Writer) -> Result<()> {
        self.0.apply(own(step), host)
    }

    fn identity(&self, resource: &Resource) -> String {
        self.0.identity(resource)
    }
}
