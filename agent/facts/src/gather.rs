//! Puts core, external and environment facts together.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::blocklist::Blocklist;
use crate::cache::{Cache, Resolved};
use crate::external::{self, Kind};
use crate::facter_conf::FacterConf;
use crate::host::Host;
use crate::resolver::{Output, Resolver};
use crate::resolvers::{self, hostname};
use crate::timeout::{self, JobError};
use crate::tree::{self, Tree};
use crate::{Facts, Options, Problem, Timing, severity};

pub(crate) fn gather(host: Host, options: &Options) -> Facts {
    let runs_executables = host.env(external::NESTING_VARIABLE).is_none();
    let mut collector = Collector::new(host, options);
    // As in Facter, so that core facts show what an executable has done to the host.
    let external = collector.external_facts(runs_executables);
    collector.add_core_facts();
    for (name, value) in external {
        collector.facts.legacy.remove(&name);
        collector.facts.external.insert(name.clone());
        if collector.config.force_dot_resolution {
            tree::set(&mut collector.facts.values, &name, value);
        } else {
            collector.facts.values.insert(name, value);
        }
    }
    tree::normalize(&mut collector.facts.values);
    collector.facts
}

/// The name service is given all the time it takes: a guess here would enrol the host under another name.
pub(crate) fn default_certname(host: Host) -> String {
    let options = Options::default();
    let mut collector = Collector::new(host, &options);
    let overrides = collector.external_facts(false);
    let overridden = |name: &str| overrides.get(name).and_then(|value| value.as_str()).map(String::from);
    let names = hostname::Names::find(&collector.host, collector.host.canonical_name);
    let hostname = overridden("hostname").unwrap_or(names.hostname);
    let domain = overridden("domain").or(names.domain).unwrap_or_default();
    format!("{hostname}.{domain}").trim_end_matches('.').to_lowercase()
}

struct Collector<'a> {
    host: Arc<Host>,
    options: &'a Options,
    config: FacterConf,
    blocklist: Blocklist,
    cache: Arc<Cache>,
    facts: Facts,
}

type Timed = (Resolved, Duration);

fn timed(resolve: impl FnOnce() -> Resolved) -> Timed {
    let started = Instant::now();
    let resolved = resolve();
    (resolved, started.elapsed())
}

impl<'a> Collector<'a> {
    fn new(host: Host, options: &'a Options) -> Self {
        let mut facts = Facts::default();
        let config = FacterConf::load(&host, options.config_file.as_deref(), &mut facts.problems);
        facts.blocked = if options.use_blocklist { config.blocklist.clone() } else { Vec::new() };
        facts.ttls.clone_from(&config.ttls);
        let blocklist = Blocklist::new(facts.blocked.clone());
        let cache = Arc::new(Cache { dir: options.cache_dir.clone(), ttls: config.ttls.clone() });
        Collector { host: Arc::new(host), options, config, blocklist, cache, facts }
    }

    fn add_core_facts(&mut self) {
        let options = self.options;
        let with_legacy = options.force_legacy
            || !options.queries.is_empty()
            || (options.include_legacy && !self.config.hides_legacy);
        let wanted: Vec<_> = resolvers::ALL.iter().filter(|resolver| self.needs(resolver)).collect();
        let jobs = wanted.iter().map(|&resolver| {
            let host = Arc::clone(&self.host);
            let cache = Arc::clone(&self.cache);
            move || timed(|| cache.core(resolver, || resolver.run(&host)))
        });
        let results = timeout::run_all(jobs, self.host.timeout);
        for (resolver, result) in wanted.iter().zip(results) {
            let mut output = self.record(resolver.name, resolver.name, result);
            self.blocklist.apply(resolver, &mut output);
            tree::merge(&mut self.facts.values, output.structured);
            if with_legacy {
                self.facts.legacy.extend(output.legacy.keys().cloned());
                self.facts.values.extend(output.legacy);
            } else {
                self.facts.withheld.extend(output.legacy);
            }
        }
    }

    fn needs(&self, resolver: &Resolver) -> bool {
        let queries = &self.options.queries;
        let is_asked_for = queries.is_empty() || queries.iter().any(|query| resolver.answers(query));
        is_asked_for && !self.blocklist.blocks_all_of(resolver)
    }

    /// The environment wins, then the first file that sets a name. Executables run one at a time, as
    /// their authors expect.
    fn external_facts(&mut self, runs_executables: bool) -> Tree {
        let mut facts = external::from_environment(&self.host);
        for (path, kind) in self.external_files() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if self.blocklist.blocks_file(&name) || (kind == Kind::Executable && !runs_executables) {
                continue;
            }
            let host = Arc::clone(&self.host);
            let cache = Arc::clone(&self.cache);
            let file = path.clone();
            let command_timeout = self.options.external_timeout;
            let job =
                move || timed(|| cache.external(&file, || external::resolve(&host, &file, kind, command_timeout)));
            // An executable is killed at its own timeout; this one is for a file on a dead mount.
            let mut job_timeout = self.host.timeout;
            if kind == Kind::Executable {
                job_timeout = job_timeout.saturating_add(command_timeout);
            }
            let result = timeout::run_one(job, job_timeout);
            for (name, value) in self.record(&name, path.display(), result).structured {
                facts.entry(name).or_insert(value);
            }
        }
        facts.retain(|name, _| !self.blocklist.blocks(name));
        facts
    }

    fn external_files(&mut self) -> Vec<(PathBuf, Kind)> {
        let mut dirs = match self.config.external_dirs.as_slice() {
            [] => external::default_dirs(&self.host),
            configured => configured.to_vec(),
        };
        dirs.extend(self.options.external_dirs.iter().cloned());
        let mut seen = HashSet::new();
        dirs.retain(|dir| seen.insert(dir.clone()));
        let jobs = dirs.iter().cloned().map(|dir| move || external::files_in(&dir));
        let mut files = Vec::new();
        for (dir, listing) in dirs.iter().zip(timeout::run_all(jobs, self.host.timeout)) {
            let (reason, is_fatal) = match listing {
                Ok(Ok(found)) => {
                    files.extend(found);
                    continue;
                }
                Ok(Err(error)) => (error.to_string(), severity::is_fatal(&error)),
                Err(job_error) => (job_error.to_string(), true),
            };
            let message = format!("{reason}; its facts are missing");
            self.facts.problems.push(Problem { is_fatal, ..Problem::new(dir.display(), message) });
        }
        files
    }

    /// Notes a result's cost and problems, and returns its facts.
    fn record(&mut self, name: &str, source: impl Display, result: Result<Timed, JobError>) -> Output {
        match result {
            Ok((Resolved { output, cached }, elapsed)) => {
                self.facts.timings.push(Timing { fact: name.to_owned(), elapsed, cached });
                self.facts.problems.extend(output.problems.iter().map(|message| Problem::new(&source, message)));
                self.facts
                    .problems
                    .extend(output.fatal_problems.iter().map(|message| Problem::fatal(&source, message)));
                output
            }
            Err(failure) => {
                self.facts.problems.push(Problem::fatal(source, format!("{failure}; its facts are missing")));
                Output::default()
            }
        }
    }
}
