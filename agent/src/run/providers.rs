//! The providers of one run: the built-in ones, and behind them Ruby and outside providers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use ragent_api::{AnyProvider, Delegate, HostSettings, Mode};
use ragent_base::checksum::Algorithm;
use ragent_base::plugins::InstalledModules;
use ragent_bridge::Bridge;
use ragent_config::{Config, Origin, Section, Settings};
use ragent_engine::Registry;
use ragent_release::Behaviour;

use super::{fact_files, modules, native_facts};

/// What Puppet's library must agree with the agent on, wherever the values came from.
const SHARED_SETTINGS: [&str; 17] = [
    "certname",
    "config",
    "confdir",
    "codedir",
    "vardir",
    "ssldir",
    "rundir",
    "logdir",
    "publicdir",
    "libdir",
    "statedir",
    "clientbucketdir",
    "plugindest",
    "pluginfactdest",
    "digest_algorithm",
    "show_diff",
    "noop",
];

const MAX_FACT_CONCURRENCY: u32 = 64;

/// Where a run's plugins are.
#[derive(Clone, Copy)]
pub enum Plugins<'a> {
    /// Pluginsync has delivered them. `server` is `host:port`.
    Synced { environment: &'a str, server: Option<&'a str> },
    /// In the modules on this host.
    Local,
}

/// Fresh providers, which know nothing of any earlier run.
pub struct Providers {
    pub registry: Registry,
    pub bridge: Rc<Bridge>,
    /// Where facts written in Ruby are looked for.
    pub fact_directories: Vec<PathBuf>,
}

fn built_in(modules: InstalledModules) -> Vec<AnyProvider> {
    let modules = Rc::new(modules);
    [ragent_core::providers(&modules), ragent_records::providers(&modules), ragent_system::providers()].concat()
}

/// The built-in types alone.
pub fn built_in_registry() -> Registry {
    registry(built_in(InstalledModules::default()), None)
}

fn registry(mut providers: Vec<AnyProvider>, delegate: Option<Rc<dyn Delegate>>) -> Registry {
    providers.push(ragent_core::purging_provider(&providers, delegate.clone()));
    Registry::with_delegate(providers, delegate)
}

pub(super) fn digest(settings: &Settings) -> Algorithm {
    Algorithm::from_name(settings.digest_algorithm.name()).unwrap_or_default()
}

pub(super) fn host_settings(settings: &Settings, environment: &str) -> HostSettings {
    HostSettings {
        show_diff: settings.show_diff,
        environment: environment.to_owned(),
        digest: digest(settings),
        bucket_directory: settings.clientbucketdir.path.clone(),
        vardir: settings.vardir.path.clone(),
        takes_content_literally: settings.followed.release.has(Behaviour::TakesContentLiterally),
        is_undo: false,
    }
}

/// Where the files and properties that hold secrets are noted.
pub(super) fn secret_places(settings: &Settings) -> PathBuf {
    settings.statedir.join("ragent_secret_places.json")
}

/// The one place where noop is decided.
pub fn mode(config: &Config) -> Mode {
    match (config.noop, config.origin("noop")) {
        (false, _) => Mode::Enforce,
        (true, Origin::CommandLine) => Mode::StrictNoop,
        (true, _) => Mode::Noop,
    }
}

impl Providers {
    /// No process is started until something needs one.
    pub fn new(config: &Arc<Config>, plugins: Plugins) -> Self {
        let (module_path, module_libraries) = match plugins {
            Plugins::Local => (modules::path(config), modules::directories(config, "lib")),
            Plugins::Synced { .. } => Default::default(),
        };
        let plugin_directories = [&module_libraries[..], std::slice::from_ref(&config.libdir.path)].concat();
        let fact_directories = fact_files::directories(config);
        let lower_case = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect();
        let settings = ragent_bridge::Settings {
            ruby: config.ruby.clone(),
            puppet_settings: puppet_settings(config, plugins),
            run_mode: if config.section() == Section::Agent { "agent" } else { "user" },
            fact_directories: fact_directories.clone(),
            provider_directories: std::env::split_paths(&config.providerpath)
                .chain(plugin_directories.iter().map(|directory| directory.join("ragent/providers")))
                .collect(),
            plugin_directories,
            module_path: module_path.into_iter().filter(|directory| directory.is_dir()).collect(),
            ruby_types: lower_case(&config.ruby_types),
            native_types: lower_case(&config.native_types),
            fact_concurrency: config.fact_concurrency.min(MAX_FACT_CONCURRENCY),
            cache_directory: config.statedir.is_dir().then(|| config.statedir.join("ragent/ruby")),
            caches_code: config.ruby_code_cache,
            loads_lazily: config.ruby_lazy_loading,
            strict_noop: mode(config) == Mode::StrictNoop,
            preprocess_deferred: config.preprocess_deferred,
            timeout: Some(config.plugin_timeout).filter(|timeout| !timeout.is_zero()),
        };
        let native = built_in(InstalledModules::new(settings.plugin_directories.clone()));
        let shared = Arc::clone(config);
        let bridge =
            Rc::new(Bridge::new(settings, &native, move || native_facts::for_ruby(&native_facts::all(&shared))));
        let mut registry = registry(native, Some(Rc::clone(&bridge) as _));
        registry.preprocess_deferred = config.preprocess_deferred;
        Self { registry, bridge, fact_directories }
    }

    /// Also knows the types that only the record of a run holds.
    pub(super) fn for_undo(config: &Arc<Config>, plugins: Plugins) -> Self {
        let mut providers = Self::new(config, plugins);
        providers.registry.add([ragent_records::undo_providers(), ragent_system::undo_providers()].concat());
        providers
    }

    /// The names of the built-in types and of the plugins', sorted.
    pub fn type_names(&self) -> BTreeSet<String> {
        let built_in = self.registry.iter().map(|provider| provider.schema().kind.to_lowercase());
        built_in.chain(self.bridge.type_names()).collect()
    }

    pub fn of_type(&self, kind: &str) -> Result<&AnyProvider> {
        if let Some(built_in) = self.registry.get(kind) {
            return Ok(built_in);
        }
        let reason = format!("Could not find type {kind} among those of `ragent describe --list`");
        Ok(self.registry.delegated(kind, &reason, false)?.1)
    }
}

/// What Puppet's library can't read from puppet.conf.
fn puppet_settings(config: &Config, plugins: Plugins) -> BTreeMap<&'static str, String> {
    let mut settings: BTreeMap<_, _> =
        config.overrides().iter().map(|(name, value)| (name, value.to_owned())).collect();
    for name in SHARED_SETTINGS {
        if let Ok(value) = config.show(name) {
            settings.insert(name, value);
        }
    }
    settings.insert("environment", config.environment.clone());
    if let Plugins::Synced { environment, server } = plugins {
        settings.insert("environment", environment.to_owned());
        // The run has chosen its server, so the library must not choose again.
        if let Some((host, port)) = server.and_then(|server| server.rsplit_once(':')) {
            settings.insert("server", host.to_owned());
            settings.insert("serverport", port.to_owned());
            settings.insert("server_list", String::new());
        }
    }
    settings
}
