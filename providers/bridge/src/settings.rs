//! What the agent tells the bridge.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value as Json};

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
    /// Whether Puppet may be loaded in parts.
    pub loads_lazily: bool,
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
    pub native_equivalents: Vec<Json>,
    /// Custom facts whose time to live is not over.
    pub kept: Map<String, Json>,
}
