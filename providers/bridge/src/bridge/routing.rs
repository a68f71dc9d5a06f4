//! Decides which resources go to a plugin, and to which.

use std::rc::Rc;

use anyhow::{Context, Result, anyhow};
use ragent_api::{AnyProvider, Delegate, Resource, Route};
use ragent_base::family::Family;
use ragent_base::log;
use serde_json::{Value as Json, json};

use super::Bridge;
use crate::native_equivalents::{rival_default, unknown_version};
use crate::plugin::Plugin;
use crate::provider::PluginProvider;
use crate::{outside, ruby};

impl Delegate for Bridge {
    fn objection(&self, resource: &Resource) -> Option<String> {
        if resource.kind != "Resources" {
            return self.type_objection(resource.kind, resource.params.has("provider"));
        }
        if !matches!(resource.params.flag("purge"), Ok(Some(true))) {
            return None;
        }
        // Only Ruby can list a type of Ruby's, and keep the objects that removing its instances takes.
        let purged = resource.name("name").to_lowercase();
        if let Some(kind) = self.native.keys().find(|kind| kind.eq_ignore_ascii_case(&purged)) {
            return self.type_objection(kind, false);
        }
        let is_ruby = self.outside_program(&purged).is_none();
        is_ruby.then(|| format!("The purged type '{purged}' is not built into ragent"))
    }

    fn provider(&self, kind: &str, reason: &str, generated: bool) -> Result<(Route, &'static AnyProvider)> {
        let needs_ruby = generated || self.settings.ruby_types.contains(&kind.to_lowercase());
        let program = if needs_ruby { None } else { self.outside_program(kind) };
        let route = if program.is_some() { Route::Outside } else { Route::Ruby };
        let mut providers = self.providers.borrow_mut();
        let provider = providers.entry((kind.to_owned(), route)).or_insert_with(|| {
            let mut plugin = Rc::clone(&self.ruby);
            if let Some(program) = program {
                plugin = Rc::new(outside::plugin(program, self.settings.timeout));
                self.outside.borrow_mut().push(Rc::clone(&plugin));
            }
            self.describe(kind, plugin, reason, route).map_err(|error| format!("{error:#}"))
        });
        Ok((route, provider.clone().map_err(|message| anyhow!(message))?))
    }

    fn has_plugin_for(&self, kind: &str) -> bool {
        let ruby_file = format!("puppet/type/{}.rb", kind.to_lowercase());
        let is_in_ruby = self.settings.plugin_directories.iter().any(|directory| directory.join(&ruby_file).exists());
        is_in_ruby || self.outside_program(kind).is_some()
    }

    fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, Json)> {
        self.ruby.edits_of(resource)
    }

    fn evaluate(&self, Resource { kind, params, .. }: &mut Resource, name: &'static str) -> Result<()> {
        self.start_puppet(&format!("Parameter {name} is Deferred"))?;
        self.ruby.note_secrets(params);
        let request = json!({"op": "evaluate", "value": params.json(name), "for_log": *kind == "Notify"});
        let result = self.ruby.call(&request, None)?;
        params.set_json(name, &result).context("its result could not be read")?;
        self.ruby.note_secrets(params);
        Ok(())
    }
}

impl Bridge {
    fn describe(&self, kind: &str, plugin: Rc<Plugin>, reason: &str, route: Route) -> Result<&'static AnyProvider> {
        log::debug!("{reason}, so {} takes it", plugin.name);
        if route == Route::Ruby {
            self.needs_puppet.set(true);
        }
        plugin.start(reason)?;
        let provider = PluginProvider::describe(kind, plugin, route, self.native.contains_key(kind))?;
        // A provider lasts as long as the process, which is the run.
        Ok(Box::leak(Box::new(AnyProvider::new(provider))))
    }

    fn type_objection(&self, kind: &'static str, names_provider: bool) -> Option<String> {
        let mut known = self.objections.borrow_mut();
        known.entry((kind, names_provider)).or_insert_with(|| self.find_objection(kind, names_provider)).clone()
    }

    fn find_objection(&self, kind: &str, names_provider: bool) -> Option<String> {
        let name = kind.to_lowercase();
        if is_listed(&name, &self.settings.ruby_types) {
            return Some(format!("Type {name} is listed in ruby_types"));
        }
        if is_listed(&name, &self.settings.native_types) {
            return None;
        }
        let directories = &self.settings.plugin_directories;
        let objection = unknown_version(&name, directories);
        if objection.is_some() || names_provider {
            return objection;
        }
        let rival = self.native.get(kind).and_then(|built_in| rival_default(&name, built_in, directories));
        if rival.is_none() && self.lacks_default_provider(&name) {
            return Some(format!("The default {name} provider of this system is not built into ragent"));
        }
        rival
    }

    fn lacks_default_provider(&self, name: &str) -> bool {
        let has_systemd = || std::fs::read("/proc/1/comm").is_ok_and(|name| name.starts_with(b"systemd"));
        match name {
            "package" => Family::of_host() == Family::Other,
            "service" => match Family::of_host() {
                Family::Debian => false,
                Family::RedHat => !has_systemd(),
                // A host without Ruby can still have its units managed.
                Family::Other => !has_systemd() || ruby::interpreter(&self.settings.ruby).is_ok(),
            },
            _ => false,
        }
    }
}

/// The two halves of concat only work together.
fn is_listed(name: &str, list: &[String]) -> bool {
    list.iter().any(|listed| listed == name || listed.starts_with("concat") && name.starts_with("concat_"))
}
