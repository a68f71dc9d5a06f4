//! Plugins that run in another process: Puppet's Ruby ones, and outside providers.
//!
//! Both speak the protocol in `docs/providers.md`. A process starts on first need and ends with the run.

mod channel;
mod compiler;
mod foreign;
mod outside;
#[doc(hidden)]
pub mod parsers;
mod peer;
mod ruby;
mod stand_ins;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
pub use compiler::{Compiled, Compiler};
use foreign::Foreign;
use peer::Peer;
use ragent_api::{AnyProvider, Delegate, Resource, Route};
use ragent_base::family::Family;
use ragent_base::log;
pub use ruby::interpreter;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

/// The protocol version that this agent speaks.
const PROTOCOL: u32 = 1;

#[derive(Clone, Default)]
pub struct Settings {
    /// The interpreter; `auto` looks for Puppet's, and `none` forbids Ruby.
    pub ruby: String,
    /// These beat puppet.conf. Ruby leaves out those that its Puppet doesn't have.
    pub puppet_settings: BTreeMap<&'static str, String>,
    /// The section of puppet.conf that Puppet's library goes by.
    pub run_mode: &'static str,
    /// `libdir`, and for a run without a server each module's `lib`.
    pub plugin_directories: Vec<PathBuf>,
    /// For a run without a server.
    pub module_path: Vec<PathBuf>,
    /// The directories of custom facts.
    pub fact_directories: Vec<PathBuf>,
    /// The directories of outside providers.
    pub provider_directories: Vec<PathBuf>,
    /// In lower case.
    pub ruby_types: Vec<String>,
    pub native_types: Vec<String>,
    /// How many fact files may wait for their commands at once.
    pub fact_concurrency: u32,
    /// For what only saves time.
    pub cache_directory: Option<PathBuf>,
    pub caches_code: bool,
    /// Nothing at all will be applied in this run.
    pub strict_noop: bool,
    pub preprocess_deferred: bool,
    /// How long a plugin may take over one request; `None` for ever.
    pub timeout: Option<Duration>,
}

/// The agent's own facts.
#[derive(Clone, Default)]
pub struct CoreFacts {
    pub values: Map<String, Json>,
    /// Those that external facts have set, which outweigh most custom ones.
    pub external: Vec<String>,
    /// The fact files that need not run, each with its `file` and the facts that it `provides` and `reads`.
    pub stand_ins: Vec<Json>,
    /// Custom facts whose time to live is not over.
    pub kept: Map<String, Json>,
}

#[derive(Deserialize)]
pub struct CustomFacts {
    /// A fact without a value is null.
    pub values: Map<String, Json>,
    pub seconds: HashMap<String, f64>,
    /// The files among [`CoreFacts::stand_ins`] that had to run after all.
    pub redone: Vec<PathBuf>,
    #[serde(default)]
    puppet: bool,
}

/// A type's provider, or why it has none.
type Described = Result<&'static AnyProvider, String>;

/// The plugins of one run. Dropping it ends their processes.
pub struct Bridge {
    settings: Settings,
    /// The built-in types, each with its providers.
    native: HashMap<&'static str, &'static [&'static str]>,
    ruby: Rc<Peer>,
    facts: Rc<ruby::Facts>,
    /// Whether this run has needed Puppet's library.
    needs_puppet: Cell<bool>,
    /// Whether the next run is to know that. Only a run that has asked the last one tells the next.
    leaves_marker: Cell<bool>,
    outside: RefCell<Vec<Rc<Peer>>>,
    providers: RefCell<HashMap<(String, Route), Described>>,
    objections: RefCell<HashMap<(&'static str, bool), Option<String>>>,
}

impl Bridge {
    /// Nothing is started yet. `gather` is only called if Ruby is, and no facts have been given by then.
    pub fn new(settings: Settings, native: &[AnyProvider], gather: impl Fn() -> CoreFacts + 'static) -> Self {
        let facts = Rc::new(ruby::Facts::new(gather));
        Self {
            native: native.iter().map(|provider| (provider.schema().kind, provider.schema().providers)).collect(),
            ruby: Rc::new(ruby::peer(&settings, Rc::clone(&facts))),
            settings,
            facts,
            needs_puppet: Cell::default(),
            leaves_marker: Cell::default(),
            outside: RefCell::default(),
            providers: RefCell::default(),
            objections: RefCell::default(),
        }
    }

    /// Lets Ruby load while the agent talks to the server, if there are facts for it or the last run needed it.
    pub fn warm_up(&self, has_facts: bool) {
        self.needs_puppet.set(false);
        self.leaves_marker.set(true);
        self.facts.expects_puppet.set(self.puppet_marker().is_some_and(|marker| marker.exists()));
        if has_facts {
            self.ruby.warm_up("Some facts are written in Ruby");
        } else if self.facts.expects_puppet.get() {
            self.ruby.warm_up("The last run needed it");
        }
    }

    fn puppet_marker(&self) -> Option<PathBuf> {
        Some(self.settings.cache_directory.as_ref()?.join("needs-puppet"))
    }

    fn start_puppet(&self, reason: &str) -> Result<()> {
        self.needs_puppet.set(true);
        self.ruby.start(reason).map(drop)
    }

    /// Whether a module brings a provider for this built-in type that may be the default.
    pub fn has_rival_default(&self, kind: &str) -> bool {
        stand_ins::rival_default(kind, &[], &self.settings.plugin_directories).is_some()
    }

    /// Tells Ruby, should it start, the facts that this run has gathered.
    pub fn use_facts(&self, core: CoreFacts) {
        self.facts.set(core);
    }

    /// The custom facts, or those of them that `queries` name. One that raises is logged and left out, as
    /// in Puppet. An error means that Ruby could not be asked, or that a fact hung or ended it.
    pub fn custom_facts(&self, queries: &[String]) -> Result<CustomFacts> {
        self.ruby.start("Some facts are written in Ruby")?;
        let ask = |puppet: bool| self.ruby.call(json!({"op": "facts", "queries": queries, "puppet": puppet}), None);
        let mut answer = ask(false)?;
        if answer.is_null() {
            log::debug!("A fact may need more than Facter, so all are run again with Puppet loaded");
            self.ruby.close();
            answer = ask(true)?;
        }
        let facts: CustomFacts = serde_json::from_value(answer)?;
        if facts.puppet {
            self.start_puppet("A fact needs Puppet")?;
        }
        Ok(facts)
    }

    /// A compile takes as long as it takes.
    pub fn compiler(&self) -> Compiler {
        self.facts.expects_puppet.set(true);
        Compiler(ruby::peer(&Settings { timeout: None, ..self.settings.clone() }, Rc::clone(&self.facts)))
    }

    /// The types that the plugins' files name.
    pub fn type_names(&self) -> Vec<String> {
        let files = |directory: PathBuf| std::fs::read_dir(directory).into_iter().flatten().flatten();
        let in_ruby = self.settings.plugin_directories.iter().flat_map(|plugins| files(plugins.join("puppet/type")));
        let in_ruby = in_ruby.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".rb")?.to_owned()));
        let programs = self.settings.provider_directories.iter().cloned().flat_map(files);
        let outside = programs.filter_map(|file| file.file_name().into_string().ok());
        in_ruby.chain(outside.filter(|kind| self.outside_program(kind).is_some())).collect()
    }

    /// Whether Ruby can find a function of this name. It is not called.
    pub fn has_function(&self, name: &str) -> Result<bool> {
        self.start_puppet(&format!("The function '{name}' is Deferred"))?;
        Ok(self.ruby.call(json!({"op": "function", "name": name}), None)? == true)
    }

    /// Lets the plugins finish what they put off until the end, and ends their processes.
    pub fn finish(&self) {
        for peer in self.outside.take().iter().chain([&self.ruby]) {
            peer.finish();
        }
        // A marker that is wrong only costs time.
        let _ = match (self.needs_puppet.get(), self.puppet_marker().filter(|_| self.leaves_marker.take())) {
            (true, Some(marker)) if !marker.exists() => ragent_base::atomic::write(&marker, b"", 0o600),
            (false, Some(marker)) => std::fs::remove_file(marker).map_err(Into::into),
            _ => Ok(()),
        };
    }

    fn outside_program(&self, kind: &str) -> Option<PathBuf> {
        outside::find(&self.settings.provider_directories, &kind.to_lowercase())
    }

    fn describe(&self, kind: &str, peer: Rc<Peer>, reason: &str, route: Route) -> Result<&'static AnyProvider> {
        if route == Route::Ruby { self.start_puppet(reason) } else { peer.start(reason).map(drop) }?;
        let described = peer.call(json!({"op": "describe", "type": kind.to_lowercase()}), None)?;
        let provider = Foreign::new(kind, described, peer, route, self.native.contains_key(kind))?;
        // A schema and its provider last as long as the process, which is the run.
        Ok(Box::leak(Box::new(AnyProvider::new(provider))))
    }

    /// Why the host's default provider of a built-in type is left for Puppet to choose.
    fn foreign_default(&self, name: &str) -> Option<String> {
        let has_systemd = || std::fs::read("/proc/1/comm").is_ok_and(|name| name.starts_with(b"systemd"));
        let is_foreign = match name {
            "package" => Family::of_host() == Family::Other,
            "service" => match Family::of_host() {
                Family::Debian => false,
                Family::RedHat => !has_systemd(),
                // A host without Ruby can still have its units managed.
                Family::Other => !has_systemd() || ruby::interpreter(&self.settings.ruby).is_ok(),
            },
            _ => false,
        };
        is_foreign.then(|| format!("The default {name} provider of this system is not built into ragent"))
    }

    fn type_objection(&self, kind: &'static str, names_provider: bool) -> Option<String> {
        let name = kind.to_lowercase();
        let Settings { ruby_types, native_types, plugin_directories, .. } = &self.settings;
        // The two halves of concat only work together.
        let is_listed = |list: &[String]| {
            list.iter().any(|listed| *listed == name || listed.starts_with("concat") && name.starts_with("concat_"))
        };
        let judge = || match self.native.get(kind) {
            _ if is_listed(ruby_types) => Some(format!("Type {name} is listed in ruby_types")),
            _ if is_listed(native_types) => None,
            providers => stand_ins::unknown_version(&name, plugin_directories)
                .or_else(|| stand_ins::rival_default(&name, providers.filter(|_| !names_provider)?, plugin_directories))
                .or_else(|| self.foreign_default(&name).filter(|_| !names_provider)),
        };
        self.objections.borrow_mut().entry((kind, names_provider)).or_insert_with(judge).clone()
    }
}

impl Delegate for Bridge {
    fn objection(&self, resource: &Resource) -> Option<String> {
        if resource.kind != "Resources" {
            return self.type_objection(resource.kind, resource.params.has("provider"));
        }
        // Only Ruby can list a type of Ruby's, and keep the objects that removing its instances takes.
        let purged = resource.name("name").to_lowercase();
        resource.params.flag("purge").ok()?.filter(|purges| *purges)?;
        match self.native.keys().find(|kind| kind.eq_ignore_ascii_case(&purged)) {
            Some(kind) => self.type_objection(kind, false),
            None => self
                .outside_program(&purged)
                .is_none()
                .then(|| format!("The purged type '{purged}' is not built into ragent")),
        }
    }

    fn provider(&self, kind: &str, reason: &str, generated: bool) -> Result<(Route, &'static AnyProvider)> {
        let is_forced = generated || self.settings.ruby_types.contains(&kind.to_lowercase());
        let program = if is_forced { None } else { self.outside_program(kind) };
        let route = if program.is_some() { Route::Outside } else { Route::Ruby };
        let describe = || {
            let peer = program
                .map_or_else(|| Rc::clone(&self.ruby), |program| Rc::new(outside::peer(program, &self.settings)));
            if route == Route::Outside {
                self.outside.borrow_mut().push(Rc::clone(&peer));
            }
            log::debug!("{reason}, so {} takes it", peer.name());
            self.describe(kind, peer, reason, route).map_err(|error| format!("{error:#}"))
        };
        let provider = self.providers.borrow_mut().entry((kind.to_owned(), route)).or_insert_with(describe).clone();
        Ok((route, provider.map_err(|message| anyhow!(message))?))
    }

    fn edits_of(&self, resource: &Resource) -> Vec<(&'static str, Json)> {
        self.ruby.edits_of(resource)
    }

    fn evaluate(&self, Resource { kind, params, .. }: &mut Resource, name: &'static str) -> Result<()> {
        self.start_puppet(&format!("Parameter {name} is Deferred"))?;
        self.ruby.keep_secret(params);
        let request = json!({"op": "evaluate", "value": params.json(name), "for_log": *kind == "Notify"});
        let result = self.ruby.call(request, None)?;
        params.set_json(name, &result).context("its result could not be read")?;
        self.ruby.keep_secret(params);
        Ok(())
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.finish();
    }
}
