//! Custom facts that need no Ruby: those of fact files with a native equivalent, and those with a time to live.

pub(crate) mod apt;
mod context;
mod known_files;
mod outputs;
pub(crate) mod parsers;
mod ruby_cache;
mod stdlib;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ragent_base::checksum::Algorithm;
use ragent_base::log;

pub use self::context::Agent;
use self::context::Context;
use self::known_files::KnownFile;
use self::outputs::Outputs;
pub use self::ruby_cache::RubyFactCache;
use crate::host::Host;
use crate::tree::{self, Tree};
use crate::{COMMAND_TIMEOUT, Facts, Options, Timing, timeout};

/// A fact file whose facts came from its native equivalent.
#[derive(Clone, Debug)]
pub struct NativeEquivalent {
    pub file: PathBuf,
    pub provides: &'static [&'static str],
    /// If Ruby redefines one of these facts, or of the above, the file has to run after all.
    pub reads: &'static [&'static str],
    outputs: Arc<Outputs>,
}

#[derive(Default)]
pub struct FactFiles {
    pub native_equivalents: Vec<NativeEquivalent>,
    /// The files that only Ruby can run, each with its SHA-256.
    pub for_ruby: Vec<(PathBuf, String)>,
}

/// A fact file that has a native equivalent.
struct Candidate<'a> {
    file: &'a Path,
    digest: String,
    known: &'static KnownFile,
    outputs: Arc<Outputs>,
}

/// Adds to `facts` what the known ones among `files` would give. With queries, only what those need.
/// Without `agent`, all are left to Ruby.
pub fn run_native_equivalents(
    files: &[PathBuf],
    facts: &mut Facts,
    agent: Option<Agent>,
    options: &Options,
) -> FactFiles {
    run_with_outputs(files, facts, agent, options, &Arc::default())
}

fn run_with_outputs(
    files: &[PathBuf],
    facts: &mut Facts,
    agent: Option<Agent>,
    options: &Options,
    outputs: &Arc<Outputs>,
) -> FactFiles {
    let mut fact_files = FactFiles::default();
    let mut candidates = Vec::new();
    for file in files {
        let source = std::fs::read(file).ok();
        let digest = source.as_ref().map(|source| Algorithm::Sha256.of(source).value).unwrap_or_default();
        match source.and_then(|source| KnownFile::recognise(file, &source)) {
            Some(known) if agent.is_some() && !redefines_a_fact(known, facts) => {
                candidates.push(Candidate { file, digest, known, outputs: Arc::clone(outputs) });
            }
            _ => fact_files.for_ruby.push((file.clone(), digest)),
        }
    }
    let Some(agent) = agent.map(Arc::new) else { return fact_files };
    let host = Arc::new(Host::live(options.facter, options.timeout));
    keep_needed(&mut candidates, &options.queries);

    let (dependent, independent): (Vec<_>, Vec<_>) =
        candidates.iter().partition(|one| candidates.iter().any(|other| one.known.reads_from(other.known)));
    for round in [independent, dependent] {
        let jobs = round.iter().map(|&&Candidate { known, .. }| {
            let context = Context {
                host: Arc::clone(&host),
                agent: Arc::clone(&agent),
                inputs: inputs_of(known, facts),
                blocked: facts.blocked.clone(),
                cache_dir: options.cache_dir.clone(),
                outputs: Arc::clone(outputs),
                found: Tree::new(),
            };
            move || resolve(known, context)
        });
        let results = timeout::run_all(jobs, 3 * COMMAND_TIMEOUT);
        for (candidate, result) in round.into_iter().zip(results) {
            fact_files.record(candidate, result.unwrap_or_else(|error| Err(error.into())), facts);
        }
    }
    fact_files
}

impl FactFiles {
    fn record(&mut self, candidate: &Candidate, result: Result<(Tree, Duration)>, facts: &mut Facts) {
        let file = candidate.file.to_owned();
        match result {
            Ok((found, elapsed)) => {
                let fact = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
                facts.timings.push(Timing { fact, elapsed, cached: false });
                facts.values.extend(found);
                let KnownFile { provides, reads, .. } = candidate.known;
                let outputs = Arc::clone(&candidate.outputs);
                self.native_equivalents.push(NativeEquivalent { file, provides, reads, outputs });
            }
            Err(reason) => {
                log::debug!("{} is left to Ruby: {reason:#}", file.display());
                self.for_ruby.push((file, candidate.digest.clone()));
            }
        }
    }
}

/// Finds the facts of `equivalents` anew. A file that ran in Ruby may have changed what they read.
/// A command runs again only if a file that it depends on has changed.
pub fn rerun_native_equivalents(equivalents: &[NativeEquivalent], facts: &mut Facts, agent: Agent, options: &Options) {
    let Some(NativeEquivalent { outputs, .. }) = equivalents.first() else { return };
    let files: Vec<_> = equivalents.iter().map(|equivalent| equivalent.file.clone()).collect();
    let mut fresh = facts.clone();
    fresh.values.retain(|name, _| !equivalents.iter().any(|equivalent| equivalent.provides.contains(&name.as_str())));
    let fact_files = run_with_outputs(&files, &mut fresh, Some(agent), options, outputs);
    for &name in fact_files.native_equivalents.iter().flat_map(|equivalent| equivalent.provides) {
        match fresh.values.get(name) {
            Some(value) => facts.values.insert(name.to_owned(), value.clone()),
            None => facts.values.shift_remove(name),
        };
    }
}

pub fn is_known(file: &Path) -> bool {
    std::fs::read(file).is_ok_and(|source| KnownFile::recognise(file, &source).is_some())
}

/// Which of two definitions wins is for Facter to say.
fn redefines_a_fact(known: &KnownFile, facts: &Facts) -> bool {
    known.provides.iter().any(|name| facts.get(name).is_some())
}

/// Keeps the files that answer a query, and those that they read from.
fn keep_needed(candidates: &mut Vec<Candidate>, queries: &[String]) {
    if queries.is_empty() {
        return;
    }
    let is_asked_for =
        |known: &KnownFile| known.provides.iter().any(|name| queries.iter().any(|query| tree::within(query, name)));
    let asked: Vec<_> =
        candidates.iter().map(|candidate| candidate.known).filter(|known| is_asked_for(known)).collect();
    candidates
        .retain(|Candidate { known, .. }| is_asked_for(known) || asked.iter().any(|other| other.reads_from(known)));
}

fn inputs_of(known: &KnownFile, facts: &Facts) -> Tree {
    known.reads.iter().filter_map(|&name| Some((name.to_owned(), facts.get(name)?.clone()))).collect()
}

fn resolve(known: &KnownFile, mut context: Context) -> Result<(Tree, Duration)> {
    let started = Instant::now();
    (known.resolve)(&mut context)?;
    Ok((context.found, started.elapsed()))
}
