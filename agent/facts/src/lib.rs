//! Facter's core and external facts, read natively.
//!
//! [`gather`] never fails, and never waits longer than its timeouts allow. Whatever it had to
//! leave out is named in [`Facts::problems`], which the caller must log. A missing fact can
//! change a catalog, so none may be asked for while there are [`Facts::fatal_problems`].

mod blocklist;
mod cache;
pub mod custom;
mod external;
mod facter_conf;
mod gather;
mod host;
#[doc(hidden)]
pub mod parsers;
mod rbconfig;
mod resolver;
mod resolvers;
mod severity;
mod show;
#[cfg(test)]
mod tests;
mod timeout;
mod tree;
mod yaml;

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ragent_release::{Installation, Release, Version};
use serde_json::{Map, Value};

use crate::host::Host;
pub use crate::show::{Format, render};

/// What Facter allows each command.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

/// What to gather, and how long to wait for it.
#[derive(Clone, Debug)]
pub struct Options {
    /// The release of Facter or OpenFact whose facts to give.
    pub facter: Version,
    /// Directories of external facts, such as `pluginfactdest`, searched after Facter's own.
    pub external_dirs: Vec<PathBuf>,
    /// Where facts with a time to live in facter.conf are kept. `None` turns the cache off.
    pub cache_dir: Option<PathBuf>,
    /// Whether the flat legacy facts (`osfamily`, `ipaddress`) are included.
    pub include_legacy: bool,
    /// Includes them even if facter.conf sets `show-legacy` to false, as `--show-legacy` does.
    pub force_legacy: bool,
    /// A facter.conf to read in place of the host's.
    pub config_file: Option<PathBuf>,
    /// Whether facter.conf's blocklist applies.
    pub use_blocklist: bool,
    /// How long all core facts together may take.
    pub timeout: Duration,
    /// How long each executable external fact may take.
    pub external_timeout: Duration,
    /// Dotted queries. If there are any, core facts that none of them needs are skipped, and
    /// legacy facts can be asked for whatever `include_legacy` says.
    pub queries: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            facter: Release::default().usual_facter(),
            external_dirs: Vec::new(),
            cache_dir: None,
            include_legacy: true,
            force_legacy: false,
            config_file: None,
            use_blocklist: true,
            timeout: Duration::from_secs(60),
            external_timeout: COMMAND_TIMEOUT,
            queries: Vec::new(),
        }
    }
}

/// The facts of one moment.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Values by name, as Puppet would send them. The agent adds its own (`puppetversion`, `client*`).
    pub values: Map<String, Value>,
    /// What each group of core facts and each external file cost.
    pub timings: Vec<Timing>,
    /// What failed or hung.
    pub problems: Vec<Problem>,
    /// The names that external facts and the environment have set.
    pub external: BTreeSet<String>,
    /// The legacy facts that were not asked for. Plugins still go by them.
    pub withheld: Map<String, Value>,
    legacy: BTreeSet<String>,
    /// What facter.conf says, for the custom facts.
    blocked: Vec<String>,
    ttls: Vec<(String, Duration)>,
}

impl Facts {
    /// A fact as plugins see it.
    fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name).or_else(|| self.withheld.get(name))
    }

    /// The fatal problems: each cost a fact which Facter would have had.
    pub fn fatal_problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|problem| problem.is_fatal)
    }

    /// Whether `name` is one of the legacy facts in [`Facts::values`].
    pub fn is_legacy(&self, name: &str) -> bool {
        self.legacy.contains(name)
    }

    /// What `puppet facts show` prints for `queries`, ready for [`render`]: every fact if there is
    /// no query, and the bare value if `value_only` is set and there is exactly one.
    pub fn select(&self, queries: &[String], value_only: bool) -> Value {
        show::select(&self.values, queries, value_only)
    }
}

/// Displays as a line of `puppet facts show --timing`.
#[derive(Clone, Debug)]
pub struct Timing {
    pub fact: String,
    pub elapsed: Duration,
    pub cached: bool,
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.cached { "cached " } else { "" };
        write!(f, "{prefix}fact '{}', took: ({:.6}) seconds", self.fact, self.elapsed.as_secs_f64())
    }
}

/// Displays as a whole warning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The name of a core fact, or the path of an external fact or of facter.conf.
    pub source: String,
    pub message: String,
    /// It cost a fact which Facter would have had, so no catalog may be asked for.
    pub is_fatal: bool,
}

impl Problem {
    fn new(source: impl fmt::Display, message: impl fmt::Display) -> Self {
        Problem { source: source.to_string(), message: message.to_string(), is_fatal: false }
    }

    fn fatal(source: impl fmt::Display, message: impl fmt::Display) -> Self {
        Problem { is_fatal: true, ..Problem::new(source, message) }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Facts: {}: {}", self.source, self.message)
    }
}

/// Gathers this host's facts afresh. It blocks, and uses threads of its own.
pub fn gather(options: &Options) -> Facts {
    gather::gather(Host::live(options.facter, options.timeout), options)
}

/// The directories that `ruby`, or else Puppet's Ruby, searches without being told to.
pub fn ruby_load_path(ruby: Option<&Path>) -> Vec<PathBuf> {
    let config = rbconfig::RbConfig::find(&default_host(), ruby);
    config.map(|config| config.load_path()).unwrap_or_default()
}

/// The directories of custom facts that facter.conf names.
pub fn custom_dirs() -> Vec<PathBuf> {
    // Gathering names the file's problems.
    facter_conf::FacterConf::load(&default_host(), None, &mut Vec::new()).custom_dirs
}

/// Puppet's default certname: the `hostname` and `domain` facts, joined and in lower case.
/// `FACTER_*` and external data files can override either; no executable fact is run.
pub fn fqdn() -> String {
    let mut host = default_host();
    if let Some(agent) = Installation::find(Path::new("/")) {
        host.facter = agent.facter.unwrap_or(agent.release.usual_facter());
    }
    gather::default_certname(host)
}

fn default_host() -> Host {
    let options = Options::default();
    Host::live(options.facter, options.timeout)
}
