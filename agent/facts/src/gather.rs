//! Puts core, external and environment facts together.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::blocklist::Blocklist;
use crate::cache::{Cache, Resolved};
use crate::config::Config;
use crate::external::{self, Kind};
use crate::host::Host;
use crate::resolver::{Output, Resolver};
use crate::resolvers::{self, hostname};
use crate::tree::{self, Tree};
use crate::watch::{self, Failure};
use crate::{Facts, Options, Problem, Timing, loss};

pub(crate) fn gather(host: Host, options: &Options) -> Facts {
    let runs_executables = host.env(external::NESTING_MARK).is_none();
    let mut run = Run::new(host, options);
    // As in Facter, so that core facts show what an executable has done to the host.
    let external = run.external_facts(runs_executables);
    run.add_core_facts();
    for (name, value) in external {
        run.facts.legacy.remove(&name);
        run.facts.external.insert(name.clone());
        if run.config.force_dot_resolution {
            tree::set(&mut run.facts.values, &name, value);
        } else {
            run.facts.values.insert(name, value);
        }
    }
    tree::normalize(&mut run.facts.values);
    run.facts
}

/// The name service is given all the time it takes: a guess here would enrol the host under another name.
pub(crate) fn default_certname(host: Host) -> String {
    let options = Options::default();
    let mut run = Run::new(host, &options);
    let overrides = run.external_facts(false);
    let overridden = |name: &str| overrides.get(name).and_then(|value| value.as_str()).map(String::from);
    let names = hostname::Names::find(&run.host, run.host.canonical_name);
    let hostname = overridden("hostname").unwrap_or(names.hostname);
    let domain = overridden("domain").or(names.domain).unwrap_or_default();
    format!("{hostname}.{domain}").trim_end_matches('.').to_lowercase()
}

struct Run<'a> {
    host: Arc<Host>,
    options: &'a Options,
    config: Config,
    blocklist: Blocklist,
    cache: Arc<Cache>,
    facts: Facts,
}

type Timed = (Resolved, Duration);

fn timed(resolve: impl FnOnce() -> Resolved) -> Timed {
    let started = Instant::now();
    (resolve(), started.elapsed())
}

impl<'a> Run<'a> {
    fn new(host: Host, options: &'a Options) -> Self {
        let mut facts = Facts::default();
        let config = Config::load(&host, options.config_file.as_deref(), &mut facts.problems);
        facts.blocked = if options.use_blocklist { config.blocklist.clone() } else { Vec::new() };
        facts.ttls.clone_from(&config.ttls);
        let blocklist = Blocklist::new(facts.blocked.clone());
        let cache = Arc::new(Cache { dir: options.cache_dir.clone(), ttls: config.ttls.clone() });
        Run { host: Arc::new(host), options, config, blocklist, cache, facts }
    }

    fn add_core_facts(&mut self) {
        let Options { queries, include_legacy, force_legacy, .. } = self.options;
        let with_legacy = *force_legacy || !queries.is_empty() || (*include_legacy && !self.config.hides_legacy);
        let is_asked_for =
            |resolver: &Resolver| queries.is_empty() || queries.iter().any(|query| resolver.answers(query));
        let wanted: Vec<_> =
            resolvers::ALL.iter().filter(|each| is_asked_for(each) && !self.blocklist.blocks_all_of(each)).collect();
        let jobs = wanted.iter().map(|&resolver| {
            let host = Arc::clone(&self.host);
            let cache = Arc::clone(&self.cache);
            move || timed(|| cache.core(resolver, || resolver.run(&host)))
        });
        for (resolver, result) in wanted.iter().zip(watch::all(jobs, self.host.timeout)) {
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
            let timeout = self.options.external_timeout;
            let job = move || timed(|| cache.external(&file, || external::resolve(&host, &file, kind, timeout)));
            // An executable is killed at its own timeout; this one is for a file on a dead mount.
            let patience = if kind == Kind::Executable { timeout } else { Duration::ZERO };
            let result = watch::one(job, patience.saturating_add(self.host.timeout));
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
        for (dir, listing) in dirs.iter().zip(watch::all(jobs, self.host.timeout)) {
            let is_loss = listing.as_ref().map_or(true, |listing| listing.as_ref().is_err_and(loss::is_loss));
            let problem = match listing {
                Ok(Ok(found)) => {
                    files.extend(found);
                    continue;
                }
                Ok(Err(error)) => error.to_string(),
                Err(failure) => failure.to_string(),
            };
            let message = format!("{problem}; its facts are missing");
            self.facts.problems.push(Problem { is_loss, ..Problem::new(dir.display(), message) });
        }
        files
    }

    /// Notes a result's cost and problems, and returns its facts.
    fn record(&mut self, name: &str, source: impl Display, result: Result<Timed, Failure>) -> Output {
        match result {
            Ok((Resolved { output, cached }, elapsed)) => {
                self.facts.timings.push(Timing { fact: name.to_owned(), elapsed, cached });
                self.facts.problems.extend(output.problems.iter().map(|message| Problem::new(&source, message)));
                self.facts.problems.extend(output.losses.iter().map(|message| Problem::loss(&source, message)));
                output
            }
            Err(failure) => {
                self.facts.problems.push(Problem::loss(source, format!("{failure}; its facts are missing")));
                Output::default()
            }
        }
    }
}
