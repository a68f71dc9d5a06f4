//! The plugins of one run.

mod routing;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use ragent_api::{AnyProvider, Route};
use ragent_base::{atomic, log};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use crate::compiler::Compiler;
use crate::native_equivalents::rival_default;
use crate::paths_in;
use crate::plugin::Plugin;
use crate::settings::{CoreFacts, Settings};
use crate::usage::RubyUsage;
use crate::{outside, ruby};

#[derive(Deserialize)]
pub struct CustomFacts {
    /// A fact without a value is null.
    pub values: Map<String, Json>,
    pub seconds: HashMap<String, f64>,
    /// The files among [`CoreFacts::native_equivalents`] that had to run after all.
    pub redone: Vec<PathBuf>,
}

/// A type's provider, or why it has none.
type Described = Result<&'static AnyProvider, String>;

/// Dropping it ends the plugins' processes.
pub struct Bridge {
    settings: Settings,
    /// The built-in types, each with its providers.
    native: HashMap<&'static str, &'static [&'static str]>,
    ruby: Rc<Plugin>,
    startup: Rc<ruby::Startup>,
    /// Whether this run has needed Ruby for its catalog.
    needs_puppet: Cell<bool>,
    /// Whether the next run is to know that. Only a run that has asked the last one tells the next.
    leaves_marker: Cell<bool>,
    usage: RefCell<Option<RubyUsage>>,
    outside: RefCell<Vec<Rc<Plugin>>>,
    providers: RefCell<HashMap<(String, Route), Described>>,
    objections: RefCell<HashMap<(&'static str, bool), Option<String>>>,
}

impl Bridge {
    /// Nothing is started yet. `gather` is only called if Ruby is, and no facts have been given by then.
    pub fn new(settings: Settings, native: &[AnyProvider], gather: impl Fn() -> CoreFacts + 'static) -> Self {
        let startup = Rc::new(ruby::Startup::new(gather));
        Self {
            native: native.iter().map(|provider| (provider.schema().kind, provider.schema().providers)).collect(),
            ruby: Rc::new(ruby::plugin(&settings, Rc::clone(&startup), None)),
            settings,
            startup,
            needs_puppet: Cell::default(),
            leaves_marker: Cell::default(),
            usage: RefCell::default(),
            outside: RefCell::default(),
            providers: RefCell::default(),
            objections: RefCell::default(),
        }
    }

    /// Lets Ruby load while the agent talks to the server, if there are facts for it or the last run needed it.
    pub fn warm_up(&self, has_facts: bool) {
        self.needs_puppet.set(false);
        self.leaves_marker.set(true);
        if has_facts {
            self.ruby.warm_up("Some facts are written in Ruby");
        } else if self.puppet_marker().is_some_and(|marker| marker.exists()) {
            self.ruby.warm_up("The last run needed it");
        }
    }

    fn puppet_marker(&self) -> Option<PathBuf> {
        Some(self.settings.cache_directory.as_ref()?.join("needs-puppet"))
    }

    fn start_puppet(&self, reason: &str) -> Result<()> {
        self.needs_puppet.set(true);
        self.ruby.start(reason)
    }

    /// Whether a module brings a provider for this built-in type that may be the default.
    pub fn has_rival_default(&self, kind: &str) -> bool {
        rival_default(kind, &[], &self.settings.plugin_directories).is_some()
    }

    /// Tells Ruby, should it start, the facts that this run has gathered.
    pub fn use_facts(&self, core: CoreFacts) {
        self.startup.facts.replace(Some(core));
    }

    /// The custom facts, or those of them that `queries` name. One that raises is logged and left out, as
    /// in Puppet. An error means that Ruby could not be asked, or that a fact hung or ended it.
    pub fn custom_facts(&self, queries: &[String]) -> Result<CustomFacts> {
        self.ruby.start("Some facts are written in Ruby")?;
        Ok(serde_json::from_value(self.ruby.call(&json!({"op": "facts", "queries": queries}), None)?)?)
    }

    /// A compile takes as long as it takes.
    pub fn compiler(&self) -> Compiler {
        let settings = Settings { timeout: None, ..self.settings.clone() };
        Compiler(ruby::plugin(&settings, Rc::clone(&self.startup), Some("a manifest is compiled")))
    }

    /// The types that the plugins' files name.
    pub fn type_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for directory in &self.settings.plugin_directories {
            for path in paths_in(&directory.join("puppet/type")) {
                names.extend(file_name(&path).strip_suffix(".rb").map(str::to_owned));
            }
        }
        for directory in &self.settings.provider_directories {
            for path in paths_in(directory) {
                let name = file_name(&path).split('.').next().unwrap_or_default();
                if self.outside_program(name).is_some() {
                    names.push(name.to_owned());
                }
            }
        }
        names
    }

    /// Whether Ruby can find a function of this name. It is not called.
    pub fn has_function(&self, name: &str) -> Result<bool> {
        self.start_puppet(&format!("The function '{name}' is Deferred"))?;
        Ok(self.ruby.call(&json!({"op": "function", "name": name}), None)? == true)
    }

    /// Lets the plugins finish what they put off until the end, and ends their processes.
    pub fn finish(&self) {
        for plugin in self.outside.take() {
            plugin.finish();
        }
        if let Some(answer) = self.ruby.finish() {
            let usage: Option<RubyUsage> = serde_json::from_value(answer).ok();
            for line in usage.iter().flat_map(RubyUsage::lines) {
                log::debug!("Ruby cost {}", line.trim_start());
            }
            self.usage.replace(usage);
        }
        if self.leaves_marker.take()
            && let Some(marker) = self.puppet_marker()
        {
            // A marker that is wrong only costs time.
            if !self.needs_puppet.get() {
                let _ = std::fs::remove_file(marker);
            } else if !marker.exists() {
                let _ = atomic::write(&marker, b"", 0o600);
            }
        }
    }

    /// What Ruby has cost, once it has finished.
    pub fn ruby_usage(&self) -> Option<RubyUsage> {
        self.usage.borrow().clone()
    }

    fn outside_program(&self, kind: &str) -> Option<PathBuf> {
        outside::find(&self.settings.provider_directories, &kind.to_lowercase())
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.finish();
    }
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
