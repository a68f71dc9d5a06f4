//! Finds each resource its provider, and validates it.

use anyhow::{Result, bail};
use ragent_api::log::{Level, Subject};
use ragent_api::{AnyProvider, AnySpec, Resource, Route, is_metaparameter};

use super::timing::is_read_early;
use super::{Body, Late, Model};
use crate::guard::guarded;

/// `Some` is the whole resource, if functions are left to be called at its turn.
pub type Deferral = Result<Option<Resource>, String>;

fn scrubbed(resource: &Resource, error: &anyhow::Error) -> String {
    Subject { secrets: resource.params.secrets(), ..Subject::default() }.scrub(&format!("{error:#}"))
}

impl<'registry> Model<'registry> {
    /// Calls the Deferred functions that must be called before the run, and takes the rest out of `resource`.
    pub(super) fn call_functions(&self, resource: &mut Resource) -> Deferral {
        let namevar = self
            .registry
            .get(resource.kind)
            .map(|provider| provider.schema().namevar())
            .filter(|_| resource.kind != "Exec");
        let is_early = |name: &&str| {
            self.registry.preprocess_deferred
                || Some(*name) == namevar
                || is_read_early(resource.kind, &resource.params, name)
        };
        let early = Vec::from_iter(resource.params.deferred().map(|(name, _)| name).filter(is_early));
        let is_needed_now = |name: &str| early.contains(&name);
        self.registry.evaluate(resource, is_needed_now).map_err(|error| scrubbed(resource, &error))?;
        let late: Vec<_> = resource.params.deferred().map(|(name, _)| name).collect();
        let whole = (!late.is_empty()).then(|| resource.clone());
        late.into_iter().for_each(|name| resource.params.postpone(name));
        Ok(whole)
    }

    pub(super) fn admit(&mut self, position: usize, deferral: Deferral) {
        let whole = deferral.as_ref().ok().and_then(Option::as_ref);
        if whole.is_some() {
            self.index.expect_late(position);
        }
        let reason = self.misfit(position, whole.unwrap_or(&self.index[position]));
        let (kind, native) = (self.index[position].kind, self.registry.get(self.index[position].kind));
        let routed = match (&reason, native) {
            (None, Some(native)) => Ok((Route::Native, native)),
            (reason, _) => {
                self.registry.delegated(kind, reason.as_deref().unwrap_or_default(), self.has_ruby_parent(position))
            }
        };
        let named = guarded(|| self.register_name(position, native.or(routed.as_ref().ok().map(|routed| routed.1))));
        let (member, resource) = (&mut self.members[position], &self.index[position]);
        (member.route, member.reason) =
            (routed.as_ref().map_or(Route::Unsupported, |routed| routed.0), reason.map(Into::into));
        member.body = match (deferral, named.and(routed)) {
            (Err(message), _) => Body::Broken(message),
            (_, Err(error)) => Body::Broken(format!("{error:#}")),
            (Ok(late), Ok((_, provider))) => {
                member.late =
                    late.map(|unevaluated| Box::new(Late { provider, unevaluated, evaluated: Default::default() }));
                validate(resource, provider)
                    .or_else(|error| validate_with_placeholders(resource, provider).ok_or(error))
                    .map_or_else(|error| Body::Broken(format!("{error:#}")), |spec| Body::Managed(provider, spec))
            }
        };
    }

    /// What Ruby generates holds Ruby objects, such as the provider that listed it.
    fn has_ruby_parent(&self, position: usize) -> bool {
        self.members[position].generated_by.is_some_and(|parent| self.members[parent].route == Route::Ruby)
    }

    /// Why no built-in provider can take the resource.
    fn misfit(&self, position: usize, resource: &Resource) -> Option<String> {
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
            Some((rival, provider)) if rival.kind == "File" && provider.identity(rival) == identity => {
                bail!("{identity} is already managed by {rival}")
            }
            _ => Ok(()),
        }
    }

    /// Why one of the resources that this one collects can't be used. If they are late, this calls their functions.
    pub fn invalid_part(&self, position: usize) -> Option<String> {
        self.members[position].collects.iter().find_map(|&part| {
            let problem = self.spec_now(part).err()?;
            Some(format!("{}: {}", self.index[part], self.subject(part).scrub(problem)))
        })
    }
}

/// A late resource needs a spec for its automatic relationships, even if a required parameter is still to come.
fn validate_with_placeholders(resource: &Resource, provider: &AnyProvider) -> Option<AnySpec> {
    resource.params.postponed_names().next()?;
    // A word and a path: one of them suits nearly every parameter.
    ["deferred", "/deferred"].into_iter().find_map(|placeholder| {
        let mut stand_in = resource.clone();
        for name in resource.params.postponed_names() {
            stand_in.params.set(name, placeholder);
        }
        validate(&stand_in, provider).ok()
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
