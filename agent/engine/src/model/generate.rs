//! Adds the resources that others generate.

use std::rc::Rc;

use ragent_api::{Host, Resource, Route};

use super::{Body, Late, Member, Model};
use crate::guard::guarded;

impl Model<'_> {
    /// Adds a resource that the catalog does not declare, unless it has one of that name.
    pub fn add(&mut self, mut resource: Resource, generated_by: Option<usize>) {
        let identity =
            self.registry.get(resource.kind).and_then(|provider| guarded(|| Ok(provider.identity(&resource))).ok());
        if identity.iter().chain([&resource.title]).any(|name| self.index.find(resource.kind, name).is_some()) {
            return;
        }
        let mut containment = Rc::from([]);
        let mut tags = vec![ragent_api::intern(&resource.kind.to_lowercase())];
        if let Some(parent) = generated_by {
            containment = Rc::clone(&self.members[parent].containment);
            let parent = &self.index[parent];
            for name in ["noop", "schedule", "loglevel"] {
                if !resource.params.has(name)
                    && let Some(value) = parent.params.get(name)
                {
                    resource.params.set(name, value.clone());
                }
            }
            tags.extend(&parent.tags);
        }
        for tag in tags {
            if !resource.tags.contains(&tag) {
                resource.tags.push(tag);
            }
        }
        let has_functions = resource.params.deferred().next().is_some();
        let deferral = if has_functions { self.call_functions(&mut resource) } else { Ok(None) };
        let position = self.index.add(resource);
        self.members.push(Member::new(generated_by, containment));
        self.admit(position, deferral);
    }

    /// Lets each resource add others. Those that remove things go last, so that they see all that is managed.
    /// Unless the run `may_purge`, they add none.
    pub fn generate(&mut self, host: &Host, may_purge: bool) {
        let mut first_unclaimed = 0;
        for removes in [false, true] {
            // The list grows meanwhile.
            let mut position = 0;
            while position < self.members.len() {
                if self.schema(position).removes_unmanaged == removes {
                    self.generate_from(position, host, may_purge);
                }
                position += 1;
            }
            for position in first_unclaimed..self.members.len() {
                self.claim(position, host.reader());
            }
            first_unclaimed = self.members.len();
        }
    }

    fn generate_from(&mut self, position: usize, host: &Host, may_purge: bool) {
        self.collect(position);
        self.resolve_references(position);
        let member = &self.members[position];
        let Body::Managed(provider, spec) = &member.body else { return };
        let Some(generator) = &provider.generate else { return };
        if !may_purge && self.purges(position) {
            return;
        }
        let resource = match &member.late {
            Some(late) if self.schema(position).passes_on_deferred => &late.unevaluated,
            _ => &self.index[position],
        };
        let generate = || generator.generate(resource, spec, &self.index, host.reader());
        match host.for_resource(&self.subject(position), || guarded(generate)) {
            Ok(generated) => {
                for resource in generated {
                    self.add(resource, Some(position));
                }
            }
            Err(error) => {
                let problem = format!("Failed to generate additional resources using 'generate': {error:#}");
                self.members[position].invalidate(problem);
            }
        }
    }

    fn collect(&mut self, position: usize) {
        let Some(provider) = self.provider(position) else { return };
        let resource = &self.index[position];
        // Ruby doesn't see a part that is invalid, so the built-in type is asked too.
        let built_in = self.registry.get(resource.kind).filter(|_| self.members[position].route != Route::Native);
        let mut parts = Vec::new();
        for references in built_in.into_iter().chain([provider]).filter_map(|it| it.references.as_ref()) {
            match guarded(|| references.collects(resource, &self.index)) {
                Ok(found) => parts.extend(found),
                Err(error) => return self.members[position].invalidate(format!("{error:#}")),
            }
        }
        parts.sort_unstable();
        parts.dedup();
        self.members[position].collects = parts.into();
    }

    fn resolve_references(&mut self, position: usize) {
        let awaits_parts = self.members[position].collects.iter().any(|part| self.members[*part].late.is_some());
        let member = &mut self.members[position];
        let Body::Managed(provider, spec) = &mut member.body else { return };
        if awaits_parts {
            // Its spec is made anew in its turn.
            member.late.get_or_insert_with(|| Late::new(provider, self.index[position].clone()));
        } else if let Some(references) = &provider.references
            && let Err(error) = guarded(|| references.resolve(spec, &self.index))
        {
            member.body = Body::Invalid(format!("{error:#}"));
        }
    }
}
