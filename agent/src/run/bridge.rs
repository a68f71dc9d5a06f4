//! The providers of one run: the built-in ones, and behind them Ruby and outside providers.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use ragent_api::AnyProvider;
use ragent_bridge::Bridge;
use ragent_config::{Config, Origin};
use ragent_engine::Registry;

use super::facts;

/// What Puppet's library must agree with the agent on, wherever the values came from.
const SHARED_SETTINGS: [&str; 16] = [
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
];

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
}

pub fn built_in() -> Vec<AnyProvider> {
    [ragent_core::providers(), ragent_records::providers(), ragent_system::providers()].into_iter().flatten().collect()
}

impl Providers {
    /// No process is started until something needs one.
    pub fn new(config: &Arc<Config>, plugins: Plugins) -> Self {
        let module_path = if matches!(plugins, Plugins::Local) { module_path(config) } else { Vec::new() };
        let modules = module_path.iter().flat_map(|folder| std::fs::read_dir(folder).into_iter().flatten().flatten());
        let module_libraries: Vec<_> = modules.map(|module| module.path().join("lib")).collect();
        let plugin_folders = [&module_libraries[..], std::slice::from_ref(&config.libdir.path)].concat();
        let lower_case = |names: &[String]| names.iter().map(|name| name.to_lowercase()).collect();
        let is_strict_noop = config.noop && config.origin("noop") == Origin::CommandLine;
        let settings = ragent_bridge::Settings {
            ruby: config.ruby.clone(),
            puppet_flags: puppet_flags(config, plugins),
            fact_folders: module_libraries
                .iter()
                .map(|library| library.join("facter"))
                .chain(facts::ruby_folders(config))
                .collect(),
            provider_folders: std::env::split_paths(&config.providerpath)
                .chain(plugin_folders.iter().map(|folder| folder.join("ragent/providers")))
                .collect(),
            plugin_folders,
            module_path: module_path.into_iter().filter(|folder| folder.is_dir()).collect(),
            ruby_types: lower_case(&config.ruby_types),
            native_types: lower_case(&config.native_types),
            fact_concurrency: config.fact_concurrency.min(64),
            cache_folder: config.statedir.is_dir().then(|| config.statedir.join("ragent/ruby")),
            caches_code: config.ruby_code_cache,
            strict_noop: is_strict_noop,
            preprocess_deferred: config.preprocess_deferred,
            timeout: Some(config.plugin_timeout).filter(|timeout| !timeout.is_zero()),
        };
        let (native, shared) = (built_in(), Arc::clone(config));
        let bridge = Rc::new(Bridge::new(settings, &native, move || facts::for_ruby(&facts::native(&shared))));
        let mut registry = Registry::with_delegate(native, Some(Rc::clone(&bridge) as _));
        registry.preprocess_deferred = config.preprocess_deferred;
        Self { registry, bridge }
    }
}

/// The folders of modules for a run without a server.
pub fn module_path(config: &Config) -> Vec<PathBuf> {
    let split = |list: &str| std::env::split_paths(list).flat_map(std::path::absolute).collect::<Vec<_>>();
    let of_environment = || {
        let own =
            split(&config.environmentpath).into_iter().map(|folder| folder.join(&config.environment).join("modules"));
        own.chain(split(&config.basemodulepath)).collect()
    };
    config.modulepath.as_deref().map_or_else(of_environment, split)
}

fn puppet_flags(config: &Config, plugins: Plugins) -> Vec<String> {
    let (environment, server) = match plugins {
        Plugins::Synced { environment, server } => (environment, server.and_then(|server| server.rsplit_once(':'))),
        Plugins::Local => (config.environment.as_str(), None),
    };
    let shared = SHARED_SETTINGS.into_iter().chain(["noop"]).filter_map(|name| Some((name, config.show(name).ok()?)));
    // The run has chosen its server, so the library must not choose again.
    let chosen =
        server.into_iter().flat_map(|(host, port)| [("server", host), ("serverport", port), ("server_list", "")]);
    let own = chosen.chain([("environment", environment)]).map(|(name, value)| (name, value.to_owned()));
    let flag = |(name, value): (&str, String)| match value.as_str() {
        "true" => vec![format!("--{name}")],
        "false" => vec![format!("--no-{name}")],
        _ => vec![format!("--{name}"), value],
    };
    shared.chain(own).flat_map(flag).collect()
}
