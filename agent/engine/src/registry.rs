//! The providers of one run.

use std::collections::BTreeMap;
use std::rc::Rc;

use ragent_api::AnyProvider;

use crate::catalog::capitalize;
use crate::types::{Purge, Schedules};

pub struct Registry {
    providers: BTreeMap<&'static str, Rc<AnyProvider>>,
}

impl Registry {
    /// Adds the engine's own types, `schedule` and `resources`, to `providers`.
    pub fn new(providers: impl IntoIterator<Item = AnyProvider>) -> Self {
        let entry = |provider: AnyProvider| (provider.schema().kind, Rc::new(provider));
        let mut providers: BTreeMap<_, _> = providers.into_iter().map(entry).collect();
        providers.extend([entry(AnyProvider::new(Purge::over(providers.clone()))), entry(AnyProvider::new(Schedules))]);
        Self { providers }
    }

    /// The provider of a type, whose name may be in any case.
    pub fn get(&self, kind: &str) -> Option<&AnyProvider> {
        self.providers.get(kind).or_else(|| self.providers.get(&*capitalize(kind))).map(Rc::as_ref)
    }

    /// In the order of their types' names.
    pub fn iter(&self) -> impl Iterator<Item = &AnyProvider> {
        self.providers.values().map(Rc::as_ref)
    }
}
