//! The providers of one run.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};
use ragent_api::{AnyProvider, Delegate, Resource, Route, Schema, capitalize};

pub struct Registry {
    providers: BTreeMap<&'static str, AnyProvider>,
    delegate: Option<Rc<dyn Delegate>>,
    /// The type that the `schedule` metaparameter names.
    pub(crate) schedule_kind: Option<&'static str>,
    /// Whether Deferred functions are all called before the run, or each when its resource's turn comes.
    pub preprocess_deferred: bool,
}

impl Registry {
    pub fn new(providers: impl IntoIterator<Item = AnyProvider>) -> Self {
        Self::with_delegate(providers, None)
    }

    /// `delegate` gets what no provider here can take.
    pub fn with_delegate(providers: impl IntoIterator<Item = AnyProvider>, delegate: Option<Rc<dyn Delegate>>) -> Self {
        let providers: BTreeMap<_, _> = providers.into_iter().map(|it| (it.schema().kind, it)).collect();
        let schedule_kind = providers.iter().find(|(_, provider)| provider.timetable.is_some()).map(|(kind, _)| *kind);
        Self { providers, delegate, schedule_kind, preprocess_deferred: true }
    }

    pub fn add(&mut self, providers: impl IntoIterator<Item = AnyProvider>) {
        self.providers.extend(providers.into_iter().map(|provider| (provider.schema().kind, provider)));
    }

    /// The provider of a type, whose name may be in any case.
    pub fn get(&self, kind: &str) -> Option<&AnyProvider> {
        self.providers.get(kind).or_else(|| self.providers.get(&*capitalize(kind)))
    }

    /// That of the built-in type, even for a resource that the delegate manages.
    pub(crate) fn schema(&self, kind: &str) -> &'static Schema {
        self.providers.get(kind).map_or(&Schema::DEFAULT, |provider| provider.schema())
    }

    pub fn objection(&self, resource: &Resource) -> Option<String> {
        self.delegate.as_ref()?.objection(resource)
    }

    pub(crate) fn has_plugin_for(&self, kind: &str) -> bool {
        self.delegate.as_ref().is_some_and(|delegate| delegate.has_plugin_for(kind))
    }

    pub(crate) fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, serde_json::Value)> {
        self.delegate.as_ref().map(|delegate| delegate.edits_of(resource)).unwrap_or_default()
    }

    /// The delegate's provider for a type. `reason` says why no built-in one will do, and starts any error.
    pub fn delegated(&self, kind: &str, reason: &str, generated: bool) -> Result<(Route, &'static AnyProvider)> {
        let Some(delegate) = &self.delegate else { bail!("{reason}") };
        delegate.provider(&capitalize(kind), reason, generated).map_err(|error| anyhow!("{reason}, and {error:#}"))
    }

    /// Calls the Deferred functions in those parameters that are `wanted`.
    pub(crate) fn evaluate(&self, resource: &mut Resource, wanted: impl Fn(&str) -> bool) -> Result<()> {
        let deferred = resource.params.deferred().filter(|(name, _)| wanted(name));
        let calls: Vec<_> = deferred.map(|(name, function)| (name, function.to_owned())).collect();
        for (name, function) in calls {
            let evaluated = match &self.delegate {
                Some(delegate) => delegate.evaluate(resource, name),
                None => Err(anyhow!("there is no Ruby to run it")),
            };
            if let Err(error) = evaluated {
                bail!("Parameter {name} calls the Deferred function '{function}', which failed: {error:#}");
            }
        }
        Ok(())
    }

    /// In the order of their types' names.
    pub fn iter(&self) -> impl Iterator<Item = &AnyProvider> {
        self.providers.values()
    }
}
