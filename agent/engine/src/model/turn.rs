//! Makes a resource's spec in its turn, if functions were left to be called or a plugin has set a parameter.

use anyhow::{Result, bail};
use ragent_api::{AnyProvider, AnySpec, Resource, Route};
use serde_json::Value as Json;

use super::admit::validate;
use super::{Body, Evaluated, Model};
use crate::guard::guarded;

impl Model<'_> {
    pub fn is_late(&self, position: usize) -> bool {
        self.members[position].late.is_some() || self.is_edited(position)
    }

    pub fn is_edited(&self, position: usize) -> bool {
        !self.edits_of(position).is_empty()
    }

    /// The resource's provider and spec, or why it has none. If it is late, this calls its functions.
    pub fn spec_now(&self, position: usize) -> Result<(&AnyProvider, &AnySpec), &str> {
        let member = &self.members[position];
        let edits = self.edits_of(position);
        let (provider, declared) = match (&member.late, &member.body) {
            (Some(late), _) => (late.provider, &late.unevaluated),
            (None, Body::Managed(provider, spec)) if edits.is_empty() => return Ok((provider, spec)),
            (None, Body::Managed(provider, _)) => (*provider, &self.index[position]),
            (None, Body::Invalid(problem)) => return Err(problem),
            (None, Body::Container) => return Err("A container has nothing to manage"),
            (None, Body::Dormant) => return Err("It needs a plugin, which this repair has not started"),
        };
        let evaluate = || self.evaluate(position, provider, declared.clone(), &edits);
        let (_, spec) = match &member.late {
            Some(late) if edits.is_empty() => late.evaluated.get_or_init(evaluate),
            _ => member.edited.get_or_init(|| Box::new(evaluate())),
        };
        spec.as_ref().map(|spec| (provider, spec)).map_err(String::as_str)
    }

    /// Ruby keeps the edits to its own resources.
    fn edits_of(&self, position: usize) -> Vec<(&'static str, Json)> {
        match self.members[position].route {
            Route::Native => self.registry.edits_of(&self.index[position]),
            _ => Vec::new(),
        }
    }

    fn evaluate(
        &self,
        position: usize,
        provider: &AnyProvider,
        mut resource: Resource,
        edits: &[(&'static str, Json)],
    ) -> Evaluated {
        let mut make_spec = || {
            for (name, value) in edits {
                if !provider.schema().accepts(name) {
                    bail!("A plugin has set its parameter '{name}', which the built-in type lacks; see ruby_types");
                }
                resource.params.set_json(name, value)?;
            }
            self.registry.evaluate(&mut resource, |_| true)?;
            let mut spec = validate(&resource, provider)?;
            if let Some(references) = &provider.references {
                guarded(|| references.resolve(&mut spec, &self.index))?;
            }
            Ok(spec)
        };
        let spec = make_spec().map_err(|error: anyhow::Error| format!("{error:#}"));
        self.index.reveal(position, &resource);
        (resource, spec)
    }
}
