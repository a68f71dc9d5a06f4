//! Finds each resource its provider, and validates it.

use anyhow::{Result, bail};
use ragent_api::{AnyProvider, AnySpec, Resource, Route, is_metaparameter};
use ragent_base::log::{Level, redact};

use super::{Body, Late, Model};
use crate::guard::guarded;

/// `Some` is the whole resource, if functions are left to be called at its turn.
pub type Deferral = Result<Option<Resource>, String>;

impl<'registry> Model<'registry> {
    /// Calls the Deferred functions that must be called before the run, and takes the rest out of `resource`.
    pub(super) fn call_functions(&self, resource: &mut Resource) -> Deferral {
        let deferred = resource.params.deferred().map(|(name, _)| name);
        let early: Vec<_> = deferred.filter(|name| self.is_needed_early(resource, name)).collect();
        if let Err(error) = self.registry.evaluate(resource, |name| early.contains(&name)) {
            return Err(redact(&format!("{error:#}"), &resource.params.secrets()));
        }
        let late: Vec<_> = resource.params.deferred().map(|(name, _)| name).collect();
        let whole = (!late.is_empty()).then(|| resource.clone());
        for name in late {
            resource.params.postpone(name);
        }
        Ok(whole)
    }

    /// Puppet can't wait for these parameters either: it fails on them.
    fn is_needed_early(&self, resource: &Resource, name: &str) -> bool {
        let schema = self.registry.schema(resource.kind);
        self.registry.preprocess_deferred
            || is_metaparameter(name)
            || matches!(name, "name" | "path" | "provider")
            || name == schema.namevar() && !schema.defers_namevar
            || (schema.is_read_early)(&resource.params, name)
    }

    pub(super) fn admit(&mut self, position: usize, deferral: Deferral) {
        let whole = deferral.as_ref().ok().and_then(Option::as_ref);
        if whole.is_some() {
            self.index.expect_late(position);
        }
        let reason = self.why_not_built_in(position, whole.unwrap_or(&self.index[position]));
        let kind = self.index[position].kind;
        let built_in = self.registry.get(kind);
        let routed = match (&reason, built_in) {
            (None, Some(built_in)) => Ok((Route::Native, built_in)),
            _ => self.registry.delegated(kind, reason.as_deref().unwrap_or_default(), self.has_ruby_parent(position)),
        };
        let namer = built_in.or(routed.as_ref().ok().map(|(_, provider)| *provider));
        let named = guarded(|| self.register_name(position, namer));

        let resource = &self.index[position];
        let member = &mut self.members[position];
        member.route = routed.as_ref().map_or(Route::Unsupported, |(route, _)| *route);
        member.routed_to = routed.as_ref().ok().map(|(_, provider)| *provider);
        member.reason = reason.map(Into::into);
        let (unevaluated, provider) = match (deferral, named.and(routed)) {
            (Err(problem), _) => return member.invalidate(problem),
            (_, Err(error)) => return member.invalidate(format!("{error:#}")),
            (Ok(unevaluated), Ok((_, provider))) => (unevaluated, provider),
        };
        member.late = unevaluated.map(|unevaluated| Late::new(provider, unevaluated));
        let spec =
            validate(resource, provider).or_else(|error| validate_with_placeholders(resource, provider).ok_or(error));
        member.body = match spec {
            Ok(spec) => Body::Managed(provider, spec),
            Err(error) => Body::Invalid(format!("{error:#}")),
        };
    }

    /// What Ruby generates holds Ruby objects, such as the provider that listed it.
    fn has_ruby_parent(&self, position: usize) -> bool {
        self.members[position].generated_by.is_some_and(|parent| self.members[parent].route == Route::Ruby)
    }

    fn why_not_built_in(&self, position: usize, resource: &Resource) -> Option<String> {
        let kind = || resource.kind.to_lowercase();
        let Some(schema) = self.registry.get(resource.kind).map(|provider| provider.schema()) else {
            return Some(format!("Resource type '{}' is not built into ragent", kind()));
        };
        if self.members[position].generated_by.is_some() {
            // What a built-in provider generates may carry private parameters.
            return self.has_ruby_parent(position).then(|| "It was generated in Ruby".into());
        }
        if let Some((name, _)) =
            resource.params.iter().find(|(name, _)| !schema.accepts(name) && !is_metaparameter(name))
        {
            return Some(format!("Type {} has no parameter named '{name}' in ragent", kind()));
        }
        match resource.params.text("provider").unwrap_or_default() {
            Some(wanted) if !schema.providers.contains(&wanted.as_str()) => {
                Some(format!("Provider '{wanted}' of type {} is not built into ragent", kind()))
            }
            _ => self.registry.objection(resource),
        }
    }

    /// Lets references find the resource by its namevar.
    fn register_name(&mut self, position: usize, provider: Option<&AnyProvider>) -> Result<()> {
        let resource = &self.index[position];
        let identity = provider.map_or_else(|| resource.name("path"), |provider| provider.identity(resource));
        let rival = self.index.alias(position, &identity).err().map(|rival| &self.index[rival]);
        match rival.zip(provider) {
            Some((rival, provider)) if provider.schema().is_exclusive && provider.identity(rival) == identity => {
                bail!("{identity} is already managed by {rival}")
            }
            _ => Ok(()),
        }
    }

    /// Why one of the resources that this one collects can't be used. If they are late, this calls their functions.
    pub fn invalid_part(&self, position: usize) -> Option<String> {
        self.members[position].collects.iter().find_map(|&part| {
            let problem = self.spec_now(part).err()?;
            Some(format!("{}: {}", self.index[part], self.subject(part).redact(problem)))
        })
    }
}

/// A late resource needs a spec for its automatic relationships, even if a required parameter is still to come.
fn validate_with_placeholders(resource: &Resource, provider: &AnyProvider) -> Option<AnySpec> {
    resource.params.postponed_names().next()?;
    // A word and a path: one of them suits nearly every parameter.
    ["deferred", "/deferred"].into_iter().find_map(|placeholder| {
        let mut trial = resource.clone();
        for name in resource.params.postponed_names() {
            trial.params.set(name, placeholder);
        }
        validate(&trial, provider).ok()
    })
}

pub(super) fn validate(resource: &Resource, provider: &AnyProvider) -> Result<AnySpec> {
    let params = &resource.params;
    params.flag("noop")?;
    params.choice("loglevel", &Level::NAMED)?;
    params.text("schedule")?;
    params.text("provider")?;
    guarded(|| provider.parse(resource))
}
