//! Adds the resources that others generate.

use std::cell::OnceCell;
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
                if let Some(value) = parent.params.get(name).filter(|_| !resource.params.has(name)) {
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
    pub fn generate(&mut self, host: &Host) {
        let mut claimed = 0;
        for removers in [false, true] {
            let mut position = 0;
            while position < self.members.len() {
                if matches!(self.index[position].kind, "Tidy" | "Resources") == removers {
                    self.generate_from(position, host);
                }
                position += 1;
            }
            (claimed..position).for_each(|position| self.claim(position, host.reader()));
            claimed = position;
        }
    }

    fn generate_from(&mut self, position: usize, host: &Host) {
        self.collect(position);
        if !matches!(self.members[position].body, Body::Managed(..)) {
            return;
        }
        host.attend_to(self.subject(position));
        let awaits_parts = self.members[position].collects.iter().any(|part| self.members[*part].late.is_some());
        if awaits_parts {
            self.make_late(position);
        } else if let Body::Managed(provider, spec) = &mut self.members[position].body
            && let Err(error) = guarded(|| provider.resolve(spec, &self.index))
        {
            self.members[position].body = Body::Broken(format!("{error:#}"));
        }
        let Body::Managed(provider, spec) = &self.members[position].body else { return };
        // What it hands on is evaluated in the turn of the resource that gets it.
        let late = self.members[position].late.as_ref().filter(|_| self.index[position].kind == "Concat_file");
        let resource = late.map_or(&self.index[position], |late| &late.unevaluated);
        match guarded(|| provider.generate(resource, spec, &self.index, host.reader())) {
            Ok(generated) => generated.into_iter().for_each(|resource| self.add(resource, Some(position))),
            Err(error) => {
                let message = format!("Failed to generate additional resources using 'generate': {error:#}");
                (self.members[position].body, self.members[position].late) = (Body::Broken(message), None);
            }
        }
    }

    fn collect(&mut self, position: usize) {
        let Some(provider) = self.provider(position) else { return };
        let resource = &self.index[position];
        // Ruby doesn't see a part that is invalid, so the built-in type is asked too.
        let built_in = self.registry.get(resource.kind).filter(|_| self.members[position].route != Route::Native);
        let askers = built_in.into_iter().chain([provider]);
        match guarded(|| Ok(Vec::from_iter(askers.flat_map(|it| it.collects(resource, &self.index))))) {
            Ok(mut parts) => {
                parts.sort_unstable();
                parts.dedup();
                self.members[position].collects = parts.into();
            }
            Err(crash) => {
                self.members[position].body = Body::Broken(crash.to_string());
                self.members[position].late = None;
            }
        }
    }

    /// Its spec is made anew in its turn.
    fn make_late(&mut self, position: usize) {
        let Some(provider) = self.provider(position) else { return };
        let late =
            || Box::new(Late { provider, unevaluated: self.index[position].clone(), evaluated: OnceCell::new() });
        self.members[position].late.get_or_insert_with(late);
    }
}
