//! A provider with its associated types erased, so that one registry can hold them all.

use std::any::Any;
use std::path::PathBuf;

use anyhow::Result;

use crate::{
    CatalogIndex, Change, Child, Disturbance, Params, Plan, Provider, Reader, Relation, Resource, Schema, Sharing,
    Value, Writer,
};

pub type AnySpec = Box<dyn Any>;
pub type AnyState = Box<dyn Any>;
pub type AnyStep = Box<dyn Any>;

/// Made by [`AnyProvider::new`]; used as a [`Provider`].
pub struct AnyProvider(Box<dyn Provider<Spec = AnySpec, State = AnyState, Step = AnyStep>>);

impl AnyProvider {
    pub fn new(provider: impl Provider) -> Self {
        Self(Box::new(Erased(provider)))
    }
}

impl std::ops::Deref for AnyProvider {
    type Target = dyn Provider<Spec = AnySpec, State = AnyState, Step = AnyStep>;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

struct Erased<P>(P);

const OWN_VALUES: &str = "a provider is only handed its own values";

fn own<T: 'static>(boxed: &AnySpec) -> &T {
    boxed.downcast_ref().expect(OWN_VALUES)
}

fn erase<T: 'static>(value: T) -> Box<dyn Any> {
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
        self.0.prefetch(&specs.iter().map(|spec| own(spec)).collect::<Vec<_>>(), host).map(erase)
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

    fn claims(&self, resource: &Resource, host: &Reader) -> Vec<PathBuf> {
        self.0.claims(resource, host)
    }

    fn writes_secret(&self, resource: &Resource) -> bool {
        self.0.writes_secret(resource)
    }

    fn collects(&self, resource: &Resource, catalog: &CatalogIndex) -> Vec<usize> {
        self.0.collects(resource, catalog)
    }

    fn resolve(&self, spec: &mut AnySpec, catalog: &CatalogIndex) -> Result<()> {
        self.0.resolve(spec.downcast_mut().expect(OWN_VALUES), catalog)
    }

    fn scope(&self, spec: &AnySpec, host: &Reader) -> Option<String> {
        self.0.scope(own(spec), host)
    }

    fn is_current(&self, state: &AnyState, since: Disturbance, host: &Reader) -> bool {
        self.0.is_current(own(state), since, host)
    }

    fn usable(&self, spec: &AnySpec, host: &Reader) -> Result<Option<&'static str>> {
        self.0.usable(own(spec), host)
    }

    fn relations(&self, spec: &AnySpec, catalog: &CatalogIndex, host: &Reader) -> Vec<Relation> {
        self.0.relations(own(spec), catalog, host)
    }

    fn generate(
        &self,
        resource: &Resource,
        spec: &AnySpec,
        catalog: &CatalogIndex,
        host: &Reader,
    ) -> Result<Vec<Resource>> {
        self.0.generate(resource, own(spec), catalog, host)
    }

    fn children(&self, spec: &AnySpec, catalog: &CatalogIndex, host: &Reader) -> Result<Vec<Child<AnySpec>>> {
        let children = self.0.children(own(spec), catalog, host)?.into_iter();
        Ok(children.map(|Child { title, spec, after }| Child { title, spec: erase(spec), after }).collect())
    }

    fn child_kind(&self, child: &AnySpec) -> Option<&'static str> {
        self.0.child_kind(own(child))
    }

    fn refresh(&self, spec: &AnySpec, state: &AnyState, applied: &[Change], host: &Reader) -> Result<Option<AnyStep>> {
        Ok(self.0.refresh(own(spec), own(state), applied, host)?.map(erase))
    }

    fn sharing(&self, spec: &AnySpec, host: &Reader) -> Sharing {
        self.0.sharing(own(spec), host)
    }

    fn batch_key(&self, step: &AnyStep) -> Option<String> {
        self.0.batch_key(own(step))
    }

    fn batch_limit(&self) -> usize {
        self.0.batch_limit()
    }

    fn foresee(&self, spec: &AnySpec, host: &Reader) {
        self.0.foresee(own(spec), host);
    }

    fn minds_order(&self) -> bool {
        self.0.minds_order()
    }

    fn divide_batch(&self, steps: &[&AnyStep], host: &mut Writer) -> Result<Vec<usize>> {
        self.0.divide_batch(&steps.iter().map(|step| own(step)).collect::<Vec<_>>(), host)
    }

    fn prepare_batch(&self, steps: &[&AnyStep], host: &mut Writer) {
        self.0.prepare_batch(&steps.iter().map(|step| own(step)).collect::<Vec<_>>(), host);
    }

    fn apply_batch(&self, steps: &[&AnyStep], host: &mut Writer) -> Result<()> {
        self.0.apply_batch(&steps.iter().map(|step| own(step)).collect::<Vec<_>>(), host)
    }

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
